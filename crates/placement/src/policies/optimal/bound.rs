//! A load that no placement can go below, under any routing.

use std::collections::{BTreeMap, BTreeSet};

use packetloom_topology::{Device, NicId};

use super::problem::{Job, Problem};

/// The most of: the running jobs' own load, the NIC links' load, and what must leave some rack.
pub(super) fn lower_bound(problem: &Problem) -> f64 {
    let racks = racks(problem);
    let running = problem.model.cut_bound(&problem.background_flows());
    let best = Rack {
        hosts: racks.iter().map(|rack| rack.hosts).max().unwrap_or(usize::MAX),
        uplink_capacity: racks.iter().map(|rack| rack.uplink_capacity).fold(0.0, f64::max),
    };
    let of_job = |job| nic_load(problem, job).max(cut_load(problem, job, racks.len(), &best));
    let of_jobs = problem.jobs.iter().map(of_job);
    of_jobs.fold(running, f64::max)
}

/// A NIC carries the same wherever its slot is.
fn nic_load(problem: &Problem, job: &Job) -> f64 {
    let mut rates: BTreeMap<(NicId, bool), f64> = BTreeMap::new();
    for slot in job.slots.clone() {
        let sent =
            problem.slots[slot].connections.iter().filter(|connection| connection.from == slot);
        for flow in sent.flat_map(|connection| problem.flows(connection, &problem.hosts)) {
            *rates.entry((flow.src, true)).or_default() += flow.bytes;
            *rates.entry((flow.dst, false)).or_default() += flow.bytes;
        }
    }
    let loads = rates.iter().map(|(&(nic, _), rate)| rate / problem.model.nic_capacity(nic));
    loads.fold(0.0, f64::max)
}

/// Hosts that share switches, as the wiring has it, whatever the placement domains say.
struct Rack {
    hosts: usize,
    /// In bytes per second, from its switches to all others.
    uplink_capacity: f64,
}

/// The racks of the problem's hosts, or none if some switch belongs to two.
fn racks(problem: &Problem) -> Vec<Rack> {
    let (model, topology) = (problem.model, problem.model.topology());
    let mut hosts_under: BTreeMap<BTreeSet<Device>, usize> = BTreeMap::new();
    for &host in &problem.hosts {
        let ports = topology.nics_of(host).flat_map(|nic| topology.ports(Device::Nic(NicId(nic))));
        *hosts_under.entry(ports.map(|port| port.peer).collect()).or_default() += 1;
    }
    let mut seen = BTreeSet::new();
    if !hosts_under
        .keys()
        .flatten()
        .all(|&leaf| matches!(leaf, Device::Switch(_)) && seen.insert(leaf))
    {
        return Vec::new();
    }
    let rack = |(leaves, hosts): (BTreeSet<Device>, usize)| {
        let ports = leaves.iter().flat_map(|&leaf| topology.ports(leaf));
        let uplinks = ports.filter(|port| matches!(port.peer, Device::Switch(_)));
        Rack { hosts, uplink_capacity: uplinks.map(|port| model.capacity(port.link)).sum() }
    };
    hosts_under.into_iter().map(rack).collect()
}

/// Some rack holds at least an even share of the job, and sends what its slots cannot keep inside.
/// None of the `racks` has more hosts or uplinks than `best`.
fn cut_load(problem: &Problem, job: &Job, racks: usize, best: &Rack) -> f64 {
    if job.slots.len() <= best.hosts {
        return 0.0;
    }
    let rates_from = |slot: usize| {
        let mut rates: BTreeMap<usize, f64> = BTreeMap::new();
        for connection in
            problem.slots[slot].connections.iter().filter(|connection| connection.from == slot)
        {
            *rates.entry(connection.to - job.slots.start).or_default() += connection.rate;
        }
        rates
    };
    let rates: Vec<_> = job.slots.clone().map(rates_from).collect();
    let thinnest = rates.iter().flat_map(BTreeMap::values).copied().fold(f64::INFINITY, f64::min);
    let any_cut = if is_strongly_connected(&rates) { thinnest } else { 0.0 };
    let sizes = job.slots.len().div_ceil(racks)..=best.hosts;
    let least = sizes.map(|size| leaving(&rates, size)).fold(f64::INFINITY, f64::min);
    least.max(any_cut) / best.uplink_capacity
}

/// The least that any `size` slots send to others: each has at most `size - 1` peers inside.
fn leaving(rates: &[BTreeMap<usize, f64>], size: usize) -> f64 {
    let sum_of_least = |mut values: Vec<f64>, count: usize| {
        values.sort_by(f64::total_cmp);
        values.iter().take(count).sum::<f64>()
    };
    let outside = |peers: &BTreeMap<usize, f64>| {
        sum_of_least(peers.values().copied().collect(), peers.len().saturating_sub(size - 1))
    };
    sum_of_least(rates.iter().map(outside).collect(), size)
}

fn is_strongly_connected(rates: &[BTreeMap<usize, f64>]) -> bool {
    let forwards: Vec<Vec<usize>> = rates.iter().map(|to| to.keys().copied().collect()).collect();
    let mut backwards = vec![Vec::new(); rates.len()];
    for (from, peers) in forwards.iter().enumerate() {
        peers.iter().for_each(|&to| backwards[to].push(from));
    }
    [forwards, backwards].iter().all(|peers| {
        let (mut reached, mut open) = (BTreeSet::from([0]), vec![0]);
        while let Some(slot) = open.pop() {
            open.extend(peers[slot].iter().filter(|&&peer| reached.insert(peer)));
        }
        reached.len() == rates.len()
    })
}
