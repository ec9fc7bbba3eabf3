//! The traffic and the timing of each algorithm.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_collectives::algorithms::{Auto, Direct, HalvingDoubling, Hierarchical, Ring, Tree};
use packetloom_collectives::{
    Algorithm, Call, CollectiveJob, Layout, Library, Operation, Tuning, Workload,
};
use packetloom_units::{Bytes, Rate, Time};

use crate::network::{Network, Record};

fn workload(
    algorithm: impl Algorithm + 'static,
    call: Call,
    layout: &Layout,
    step_latency: Time,
) -> Arc<dyn Workload> {
    let mut library = Library::new(Arc::new(algorithm), Tuning::default());
    library.tuning.step_latency = Some(step_latency);
    CollectiveJob::new(call).schedule(layout.members()).unwrap().workload(layout, &library).unwrap()
}

fn allreduce(size: Bytes) -> Call {
    Call::new(Operation::Allreduce, size)
}

#[test]
fn a_ring_sends_the_closed_form_and_keeps_its_link_busy() {
    let call = allreduce(Bytes::from_mib(96));
    let ring = workload(Ring::default(), call, &Layout::one_per_host(8), Time::from_us(4));
    let outcome = Network::USUAL.run(&*ring);
    assert!((0..8).all(|rank| outcome.bytes_from(rank) == 176_160_768));
    // The launch, the first step's latency and copy, and the last hop are all that is not hidden.
    // Each of two channels copies a slice of 768 KiB, at 82.4% of 450 GB/s between them.
    let exposed = Time::from_ns(8_400 + 4_000 + 2_000)
        + Rate::from_bps(2_966_400_000_000).time_to_send(Bytes::from_kib(2 * 768));
    assert_eq!(outcome.completed(), Time::from_ps(3_523_215_360) + exposed);
}

#[test]
fn an_empty_allreduce_costs_each_algorithm_its_number_of_steps() {
    let (call, layout) = (allreduce(Bytes::ZERO), Layout::one_per_host(16));
    let hops = |workload: Arc<dyn Workload>| {
        Network::USUAL.run(&*workload).completed().as_ps() / 2_000_000
    };
    assert_eq!(hops(workload(Ring::default(), call, &layout, Time::ZERO)), 30);
    assert_eq!(hops(workload(Tree::default(), call, &layout, Time::ZERO)), 8);
    assert_eq!(hops(workload(HalvingDoubling::default(), call, &layout, Time::ZERO)), 8);
    assert_eq!(hops(workload(Direct::default(), call, &layout, Time::ZERO)), 2);
}

#[test]
fn no_rank_of_a_double_tree_sends_more_than_twice_the_buffer() {
    let size = Bytes::from_mib(16);
    for ranks in 2..20 {
        let tree =
            workload(Tree::default(), allreduce(size), &Layout::one_per_host(ranks), Time::ZERO);
        let outcome = Network::USUAL.run(&*tree);
        assert!((0..ranks).all(|rank| outcome.bytes_from(rank) <= 2 * size.get()), "{ranks}");
        assert!(
            outcome.completed() < Network::USUAL.rate.time_to_send(size).scaled(2.3),
            "{ranks}"
        );
    }
}

#[test]
fn the_automatic_choice_is_a_tree_when_small_and_a_ring_when_large() {
    let layout = Layout::one_per_host(16);
    let peers = |size| {
        let auto = workload(Auto::default(), allreduce(size), &layout, Time::from_us(4));
        let mut peers = BTreeSet::new();
        auto.demands(6, &mut |demand| _ = peers.insert(demand.dst));
        Vec::from_iter(peers)
    };
    assert_eq!(peers(Bytes::from_kib(4)), [4, 5, 7]);
    assert_eq!(peers(Bytes::from_mib(256)), [7]);
}

#[test]
fn traffic_between_servers_stays_on_its_rail_and_loads_every_nic_alike() {
    let (layout, size) = (Layout::packed(32, 8), Bytes::from_mib(32));
    let alltoall = Call::new(Operation::Alltoall, size);
    for (workload, per_nic) in [
        (workload(Ring::default(), allreduce(size), &layout, Time::ZERO), size * 62 / 32 / 8),
        (workload(Hierarchical::default(), allreduce(size), &layout, Time::ZERO), size * 6 / 4 / 8),
        (workload(Direct::default(), alltoall, &layout, Time::ZERO), size * 24 / 32),
    ] {
        let mut nics = BTreeMap::<_, Bytes>::new();
        for sent in
            Network::USUAL.run(&*workload).sent().filter(|sent| sent.src / 8 != sent.dst / 8)
        {
            let rail = sent.rail.map_or(sent.src % 8, u32::from);
            assert_eq!(rail, sent.dst % 8);
            *nics.entry((sent.src / 8, rail)).or_default() += sent.bytes;
        }
        assert_eq!(Vec::from_iter(nics.into_values()), [per_nic; 32]);
    }
}

#[test]
fn an_all_to_all_reaches_every_peer_once_with_few_connections_open() {
    let call = Call::new(Operation::Alltoall, Bytes::new(200 * 1000));
    let direct = workload(Direct::default(), call, &Layout::one_per_host(200), Time::ZERO);
    let outcome = Network { jitter: Time::from_us(20), ..Network::USUAL }.run(&*direct);
    outcome.completed();
    let (mut open, mut pairs) = ([0; 200], BTreeSet::new());
    for (_, record) in &outcome.log {
        match record {
            Record::Sent(sent) => {
                assert!(sent.closes_connection && sent.bytes == Bytes::new(1000));
                assert!(pairs.insert((sent.src, sent.dst)));
                open[sent.src as usize] += 1;
                assert!(open[sent.src as usize] <= 32);
            }
            Record::Acked(acked) => open[acked.src as usize] -= 1,
            Record::Delivered(_) => {}
        }
    }
    assert_eq!(pairs.len(), 200 * 199);
}

#[test]
fn a_skewed_all_to_all_follows_zipf_and_returns_the_way_it_came() {
    let matrix = |returning| {
        let mut call = Call::new(Operation::Alltoall, Bytes::new(2500));
        (call.skew, call.returning) = (1.0, returning);
        let direct = workload(Direct::default(), call, &Layout::one_per_host(4), Time::ZERO);
        let outcome = Network::USUAL.run(&*direct);
        BTreeMap::from_iter(outcome.sent().map(|sent| ((sent.src, sent.dst), sent.bytes.get())))
    };
    let (there, back) = (matrix(false), matrix(true));
    assert_eq!(BTreeSet::from_iter(there.values().copied()), [300, 400, 600, 1200].into());
    assert!(there.iter().all(|(&(src, dst), bytes)| back[&(dst, src)] == *bytes));
}

#[test]
fn demands_and_the_compute_bound_agree_with_a_run() {
    let mut job = CollectiveJob::new(allreduce(Bytes::new(3_000_001)));
    (job.iterations, job.compute) = (3, Time::from_ms(160));
    let schedule = job.schedule(12).unwrap().scaled(0.5);
    let workload = schedule.workload(&Layout::packed(12, 4), &Library::default()).unwrap();
    let outcome = Network::USUAL.run(&*workload);
    for rank in 0..12 {
        let mut demand = Bytes::ZERO;
        workload.demands(rank, &mut |message| demand += message.bytes);
        assert_eq!(demand.get(), outcome.bytes_from(rank));
        let silent = workload.compute_bound(rank).silent;
        assert_eq!(silent, Time::from_ms(240));
        assert!(outcome.completed() >= silent + Network::USUAL.rate.time_to_send(demand));
    }
}
