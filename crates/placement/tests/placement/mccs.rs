//! The provider's decisions, judged by the links that the steered jobs would use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_collectives::algorithms::Ring;
use packetloom_collectives::{
    Call, CollectiveJob, Layout, Library, Operation, Steering, Tuning, Workload,
};
use packetloom_flow::{Conditions, Demand, FlowModel};
use packetloom_placement::mccs::{FlowAssignment, Mccs, Provider, Rings, Tenant};
use packetloom_topology::kinds::LeafSpine;
use packetloom_topology::{GpuId, LinkId, Settings, Topology, TopologyModel};
use packetloom_units::{Bytes, Rate, Time};

/// Two leaves of four hosts under four spines.
fn fabric() -> Arc<Topology> {
    Arc::new(LeafSpine::new(2, 4, 4).build(&Settings::default()).unwrap())
}

fn ring(hosts: &[u32], priority: i32) -> Tenant {
    let mut job = CollectiveJob::new(Call::new(Operation::Allreduce, Bytes::new(50_000_000)));
    job.compute = Time::from_ms(2);
    let seat = |(rank, &host)| packetloom_collectives::RankLocation::new(rank, host);
    let layout = Layout::new((0..).zip(hosts).map(seat).collect());
    let mut library = Library::new(Arc::new(Ring::default()), Tuning::default());
    library.tuning.channels = Some(1);
    let workload = job.schedule(layout.members()).unwrap().workload(&layout, &library).unwrap();
    Tenant::new(workload, hosts.iter().copied().map(GpuId).collect(), priority)
}

/// Four jobs that each have one host under each leaf.
fn pairs(priorities: [i32; 4]) -> Vec<Tenant> {
    (0..).zip(priorities).map(|(host, priority)| ring(&[host, host + 4], priority)).collect()
}

fn config(flow_assignment: FlowAssignment) -> Mccs {
    let mut config = Mccs::default();
    config.flow_assignment = flow_assignment;
    config
}

/// The links between switches that `workload` uses, once for each connection on them.
fn uplinks(workload: Arc<dyn Workload>, gpus: &[GpuId], seed: u64) -> Vec<LinkId> {
    let mut conditions = Conditions::default();
    conditions.seed = seed;
    let (model, mut links) = (FlowModel::new(fabric(), conditions), Vec::new());
    for flow in model.traffic(&Demand::of(workload), gpus).unwrap().flows {
        model.routes().trace(seed, flow.src, flow.dst, flow.entropy, |port| links.push(port.link));
    }
    links.retain(|&link| model.is_between_switches(link));
    links
}

fn steered_uplinks(tenant: &Tenant, steering: &Arc<Steering>, seed: u64) -> Vec<LinkId> {
    let steered = tenant.workload.as_planned().unwrap().steered(Arc::clone(steering));
    uplinks(Arc::new(steered), &tenant.gpus, seed)
}

/// The uplinks of each of `tenants` when they all run.
fn decide(config: Mccs, tenants: &[Tenant], seed: u64) -> Vec<Vec<LinkId>> {
    let changes = Provider::new(config, fabric(), seed, tenants.into()).review(&[0, 1, 2, 3], &[]);
    changes.iter().map(|(job, steering)| steered_uplinks(&tenants[*job], steering, seed)).collect()
}

#[test]
fn a_locality_ring_leaves_each_rack_once() {
    let tenant = ring(&[0, 4, 1, 5, 2, 6], 0);
    let mut config = Mccs::default();
    config.rings = Rings::Locality;
    let ordered = config.ordered(tenant.workload.as_planned().unwrap(), &fabric()).unwrap();
    assert_eq!(uplinks(Arc::clone(&tenant.workload), &tenant.gpus, 1).len(), 12);
    assert_eq!(uplinks(Arc::new(ordered), &tenant.gpus, 1).len(), 4);
}

#[test]
fn fair_assignment_gives_each_connection_its_own_uplink_under_any_hash() {
    for seed in 0..20 {
        let links = decide(config(FlowAssignment::Fair), &pairs([0; 4]), seed).concat();
        assert_eq!((links.len(), BTreeSet::from_iter(&links).len()), (16, 16));
    }
}

#[test]
fn priority_assignment_keeps_the_others_off_the_reserved_paths() {
    let mut tenants = pairs([0, 0, 1, 0]);
    tenants[0] = ring(&[0, 4, 1, 5], 0);
    for seed in 0..20 {
        let mut links = decide(config(FlowAssignment::Priority), &tenants, seed);
        let reserved = links.remove(2);
        assert!(links.concat().iter().all(|link| !reserved.contains(link)));
    }
}

#[test]
fn a_review_moves_only_what_a_slow_link_hinders() {
    let tenants = pairs([0; 4]);
    let mut provider = Provider::new(config(FlowAssignment::Fair), fabric(), 1, tenants.clone());
    let first = BTreeMap::from_iter(provider.review(&[0, 1, 2], &[]));
    assert!(provider.review(&[0, 1], &[]).is_empty());

    let slow = steered_uplinks(&tenants[1], &first[&1], 1)[0];
    let changes = provider.review(&[0, 1], &[(slow, Rate::from_gbps(100))]);
    assert_eq!(Vec::from_iter(changes.iter().map(|(job, _)| *job)), [1]);
    assert!(!steered_uplinks(&tenants[1], &changes[0].1, 1).contains(&slow));
}

#[test]
fn a_lower_job_sends_while_the_higher_one_computes_until_that_leaves() {
    let mut config = config(FlowAssignment::Fair);
    config.traffic_scheduling = true;
    let one_spine = Arc::new(LeafSpine::new(2, 1, 4).build(&Settings::default()).unwrap());
    let mut provider = Provider::new(config, one_spine, 1, pairs([1, 0, 0, 0]));
    let changes = provider.review(&[0, 1], &[]);
    let opens = |job: usize, us| changes[job].1.window.unwrap().next_open(Time::from_us(us));
    // The higher job sends for 1 ms, which gets a tenth more, and computes for 2 ms.
    assert_eq!(
        [opens(0, 1099), opens(0, 1101), opens(1, 0)],
        [1099, 3100, 1100].map(Time::from_us)
    );
    assert_eq!(provider.review(&[1], &[])[0].1.window, None);
}
