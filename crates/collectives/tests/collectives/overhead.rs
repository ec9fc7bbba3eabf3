//! The library's own overheads, against the closed forms of NCCL's tuning model.

use std::sync::Arc;

use packetloom_collectives::algorithms::{Auto, Direct, Nvls, Ring, Tree};
use packetloom_collectives::{
    Algorithm, Call, CollectiveJob, Gpu, Layout, Library, LoneCall, Operation, Protocol, Tuning,
    Workload,
};
use packetloom_units::{Bytes, Time};

use crate::network::Network;

fn workload(
    algorithm: impl Algorithm + 'static,
    (operation, size): (Operation, Bytes),
    layout: &Layout,
    tune: impl FnOnce(&mut Tuning),
) -> Arc<dyn Workload> {
    let mut library = Library::new(Arc::new(algorithm), Tuning::default());
    tune(&mut library.tuning);
    let job = CollectiveJob::new(Call::new(operation, size));
    job.schedule(layout.members()).unwrap().workload(layout, &library).unwrap()
}

/// A ring allreduce on links that take no time.
fn time(layout: &Layout, size: Bytes, protocol: Protocol) -> Time {
    let call = (Operation::Allreduce, size);
    let ring = workload(Ring::default(), call, layout, |tuning| tuning.protocol = protocol);
    Network::FREE.run(&*ring).completed()
}

#[test]
fn only_the_hops_between_servers_take_the_latency_of_the_network() {
    let empty = |layout, protocol| time(&layout, Bytes::ZERO, protocol);
    assert_eq!(empty(Layout::packed(8, 8), Protocol::Simple), Time::from_ns(8_400 + 14 * 3_400));
    assert_eq!(empty(Layout::one_per_host(8), Protocol::Ll), Time::from_ns(6_600 + 14 * 5_000));
    // Some blocks pass between the two servers four times in their 30 hops.
    assert_eq!(
        empty(Layout::packed(16, 8), Protocol::Simple),
        Time::from_ns(8_400 + 26 * 3_400 + 4 * 14_000)
    );
}

#[test]
fn a_step_takes_longer_on_blackwell_unless_its_latency_is_stated() {
    for (stated, step_ns) in [(None, 1_200), (Some(Time::from_ns(700)), 700)] {
        let tune = |it: &mut Tuning| (it.gpu, it.config.hop_latency) = (Gpu::B200, stated);
        let call = (Operation::Allreduce, Bytes::ZERO);
        let ring = workload(Ring::default(), call, &Layout::packed(8, 8), tune);
        assert_eq!(Network::FREE.run(&*ring).completed(), Time::from_ns(6_600 + 14 * step_ns));
    }
}

#[test]
fn a_deep_pipeline_keeps_the_size_of_its_chunks_whatever_their_number() {
    for mib in [264, 344, 520] {
        let call = (Operation::Allreduce, Bytes::from_mib(mib));
        let nvls = workload(Nvls::default(), call, &Layout::packed(64, 8), |_| ());
        let planned = nvls.as_planned().unwrap();
        let (messages, _) = LoneCall::new(planned, planned.first_call().unwrap()).traffic();
        // Each of 64 GPUs sends seven messages in and seven out for each 512 KiB, and each tree fourteen.
        let chunks = 2 * mib;
        let expected = chunks * (64 * 14 + 8 * 14);
        assert!((expected..=expected * 11 / 10).contains(&messages), "{mib}: {messages}");
    }
}

#[test]
fn a_large_ring_runs_at_the_rate_of_its_protocol() {
    let size = Bytes::from_mib(1024);
    // Each of 24 channels takes a step's latency for each of its chunks, besides the copying.
    let limited =
        |rate: f64, chunk: f64, step_ns: f64| 24.0 * chunk / (24.0 * chunk / rate + step_ns);
    for (protocol, expected) in [
        (Protocol::Simple, limited(370.8, 2_097_152.0, 3_400.0)),
        (Protocol::Ll128, limited(0.92 * 370.8, 576_000.0, 1_900.0)),
        (Protocol::Ll, limited(141.0, 32_768.0, 600.0)),
    ] {
        let seconds = time(&Layout::packed(8, 8), size, protocol).as_secs_f64();
        let bus_bandwidth = 1.75 * size.get() as f64 / seconds / 1e9;
        assert!(
            (0.98..=1.0).contains(&(bus_bandwidth / expected)),
            "{protocol:?}: {bus_bandwidth}"
        );
    }
}

#[test]
fn each_call_gets_the_algorithm_protocol_and_channels_that_nccl_would_give_it() {
    use Operation::{Allgather, Allreduce, Alltoall};
    let (server, two, apart) =
        (Layout::packed(8, 8), Layout::packed(16, 8), Layout::one_per_host(64));
    let gib = 1 << 20;
    for (gpu, layout, operation, kib, expected) in [
        (Gpu::H100, &server, Allreduce, 1, "ring ll 1"),
        (Gpu::H100, &server, Allreduce, gib, "nvls simple 16"),
        (Gpu::H100, &Layout::packed(4, 4), Allreduce, gib, "ring simple 24"),
        (Gpu::H100, &server, Allgather, gib, "ring simple 24"),
        (Gpu::A100, &server, Allreduce, gib, "ring simple 24"),
        (Gpu::H100, &two, Allreduce, 16, "tree ll 4"),
        (Gpu::H100, &two, Allreduce, 1 << 10, "tree ll128 16"),
        (Gpu::H100, &two, Allreduce, gib, "nvls-tree simple 16"),
        (Gpu::H100, &two, Alltoall, 1, "direct simple 1"),
        (Gpu::H100, &apart, Allgather, 64, "pat simple 2"),
        (Gpu::H100, &apart, Allgather, gib, "ring simple 2"),
    ] {
        let call = (operation, Bytes::from_kib(kib));
        let auto = workload(Auto::default(), call, layout, |tuning| tuning.gpu = gpu);
        let planned = auto.as_planned().unwrap();
        let it = planned.choice(planned.first_call().unwrap());
        let found = format!("{} {} {}", it.algorithm.unwrap(), it.protocol, it.channels);
        assert_eq!(found, expected, "{gpu:?}, {} ranks, {call:?}", layout.members());
    }
}

#[test]
fn flags_cross_the_wire_beside_the_data() {
    let (layout, size) = (Layout::one_per_host(4), Bytes::new(960_000));
    for (protocol, expected) in
        [(Protocol::Simple, 1_440_000), (Protocol::Ll128, 1_536_000), (Protocol::Ll, 2_880_000)]
    {
        let tune = |tuning: &mut Tuning| tuning.protocol = protocol;
        let ring = workload(Ring::default(), (Operation::Allreduce, size), &layout, tune);
        let outcome = Network::USUAL.run(&*ring);
        assert_eq!(outcome.bytes_from(0), expected, "{protocol}");
        assert_eq!(outcome.sent().map(|sent| sent.data()).sum::<Bytes>(), size * 6);
    }
}

#[test]
fn ll_copies_once_along_a_chain_and_simple_at_every_hop() {
    let beyond_latency = |protocol| {
        let [empty, full] = [0, 28_200].map(|bytes| {
            let tune = |it: &mut Tuning| (it.protocol, it.channels) = (protocol, Some(1));
            let call = (Operation::Broadcast, Bytes::new(bytes));
            let chain = workload(Ring::default(), call, &Layout::packed(8, 8), tune);
            Network::FREE.run(&*chain).completed().as_ns_f64()
        });
        full - empty
    };
    assert!((beyond_latency(Protocol::Ll) - 28_200.0 / 141.0).abs() < 0.1);
    assert!((beyond_latency(Protocol::Simple) - 7.0 * 28_200.0 / 370.8).abs() < 0.1);
}

#[test]
fn under_nvls_each_port_carries_the_buffer_and_one_part_of_it() {
    for heads in [2, 3, 5, 8] {
        let (layout, size) = (Layout::packed(heads, 8), Bytes::from_mib(60));
        let nvls = workload(Nvls::default(), (Operation::Allreduce, size), &layout, |_| ());
        let outcome = Network::USUAL.run(&*nvls);
        let expected = size.get() as f64 * (1.0 + 1.0 / f64::from(heads));
        for rank in 0..heads {
            let received = outcome.sent().filter(|it| it.dst == rank).map(|it| it.bytes.get());
            for bytes in [outcome.bytes_from(rank), received.sum()] {
                assert!((bytes as f64 / expected - 1.0).abs() < 1e-4, "{heads}: {bytes}");
            }
        }
    }
}

#[test]
fn a_simple_tree_keeps_whole_chunks() {
    let tune = |it: &mut Tuning| (it.protocol, it.channels) = (Protocol::Simple, Some(8));
    let call = (Operation::Allreduce, Bytes::from_mib(16));
    let outcome =
        Network::USUAL.run(&*workload(Tree::default(), call, &Layout::packed(16, 8), tune));
    let sizes = Vec::from_iter(outcome.sent().map(|sent| sent.bytes));
    assert_eq!(sizes, [Bytes::from_kib(512); 32 * 15 * 2]);
}

#[test]
fn a_host_posts_one_message_at_a_time_and_at_its_share_of_the_nic() {
    let time = |size, gap, share| {
        let tune = |it: &mut Tuning| (it.config.p2p_gap, it.config.nic_share) = (Some(gap), share);
        let call = (Operation::Alltoall, size);
        let direct = workload(Direct::default(), call, &Layout::one_per_host(11), tune);
        let planned = direct.as_planned().unwrap();
        let lone = LoneCall::new(planned, planned.first_call().unwrap());
        let (run, estimate) =
            (Network::USUAL.run(&*direct).completed(), lone.seconds(&planned.tuning().config));
        assert!((estimate / run.as_secs_f64() - 1.0).abs() < 0.05, "{estimate} against {run}");
        run
    };
    // The tenth message leaves after nine others.
    let [slow, slower] = [100, 200].map(|gap| time(Bytes::ZERO, Time::from_us(gap), 1.0));
    assert_eq!(slower - slow, Time::from_us(900));
    let [slow, slower] = [0.5, 0.25].map(|share| time(Bytes::new(55_000_000), Time::ZERO, share));
    // All ten messages take 200 µs longer, but for the one slice that the last does not wait for.
    let slice = Tuning::default().chunk.get() as f64 / 5e6;
    assert!(((slower - slow).as_us_f64() - (10.0 - slice) * 200.0).abs() < 1e-3);
}
