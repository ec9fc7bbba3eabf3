//! `dps`: places each job where its reduction tree leaves the busiest link least loaded.

#[cfg(test)]
mod brute_force;
mod candidates;
mod fewest_links;
mod problem;
mod usage;

use packetloom_topology::reduction::Sharing;
use packetloom_topology::{Domains, HostId, SwitchId};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::candidates::{Candidate, SumMode, SwitchGraph};
use self::usage::NetworkUsage;
use super::packing::FewestRacks;
use super::room_index::RoomIndex;
use crate::{Allocation, Cluster, Decision, PlacementModel, Policy, Request};

/// Of the roots that give the least highest load, so many are compared by their links.
const TIES_COMPARED: usize = 4;
/// On a fabric of more racks than this, a job of at most `SMALL_JOB` workers is offered only
/// the emptiest: one for each worker, and `SPARE_RACKS` more.
const MANY_RACKS: u32 = 256;
const SMALL_JOB: u32 = 64;
const SPARE_RACKS: usize = 16;
/// So many of the tightest racks are tried for a place under one leaf.
const LEAVES_TRIED: usize = 32;
const RACKS: usize = Domains::RACK_LEVEL;

/// Places a job where the busiest link of its reduction tree is least loaded, and then on the
/// fewest links. It knows the load and the switch memory that running jobs hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Dps {}

impl PlacementModel for Dps {
    fn policy(&self, cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        let capacities = cluster.hosts().filter_map(|host| candidates::first_cable(cluster, host));
        let topology = cluster.topology();
        let tiers = (0..topology.switch_count()).map(|at| topology.tier(SwitchId(at).into()));
        Box::new(DpsPolicy {
            top_tier: tiers.max().unwrap_or(0),
            usage: NetworkUsage::new(cluster),
            racks: RoomIndex::ungrouped(cluster.domains().racks().count()),
            best_capacity: capacities.map(|cable| cable.capacity).fold(0.0, f64::max),
        })
    }
}

#[derive(Clone)]
struct DpsPolicy {
    usage: NetworkUsage,
    racks: RoomIndex,
    /// Of any host's first cable.
    best_capacity: f64,
    top_tier: u32,
}

impl Policy for DpsPolicy {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let gpus = request.gpus;
        let workers = gpus.div_ceil(cluster.server_gpus().max(1));
        let mut chosen = match cluster.tightest_used_host(gpus) {
            Some(host) => return cluster.take_from(host, gpus).into(),
            None if workers < 2 => Vec::new(),
            None => self.choose(workers, request.in_network, cluster).unwrap_or_default(),
        };
        cluster.sort_by_locality(&mut chosen);
        // Other hosts make up for servers smaller than the largest, and for a fabric with no tree.
        let is_chosen = FxHashSet::from_iter(&chosen);
        let others = cluster.idle_hosts_by_locality().filter(|host| !is_chosen.contains(host));
        cluster.take(chosen.iter().copied().chain(others), gpus).into()
    }

    /// The loads of a later time are not known, and without loads the fewest links win.
    fn reserve(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        if request.gpus <= cluster.server_gpus() || request.gpus > cluster.all_idle_gpus() {
            return self.place(request, cluster);
        }
        FewestRacks.place(request, cluster)
    }

    fn on_started(&mut self, job: &Allocation, cluster: &Cluster) {
        self.usage.add(job, cluster);
    }

    fn on_finished(&mut self, job: &Allocation, _cluster: &Cluster) {
        self.usage.remove(job.request.id);
    }
}

impl DpsPolicy {
    /// Settles for less of the switches only where no place has more.
    fn choose(&mut self, workers: u32, in_network: bool, cluster: &Cluster) -> Option<Vec<HostId>> {
        self.racks.update(cluster.idle_gpus(RACKS));
        let takes_remainder = self.usage.allocator.resources().sharing == Sharing::Remainder;
        let modes = [
            in_network.then_some(SumMode::WholePool),
            (in_network && takes_remainder).then_some(SumMode::AnyPool),
            Some(SumMode::OnHosts),
        ];
        let mut modes = modes.into_iter().flatten().peekable();
        if let Some(hosts) = self.under_one_leaf(workers, *modes.peek()?, cluster) {
            return Some(hosts);
        }
        let graph = self.part_of_fabric(workers, cluster);
        let graph = graph.or_else(|| SwitchGraph::new(&self.usage, cluster))?;
        modes.find_map(|mode| best_hosts(&graph, workers, mode))
    }

    /// No place beats the fastest hosts under one leaf that sums them, so that needs no search.
    fn under_one_leaf(
        &self,
        workers: u32,
        mode: SumMode,
        cluster: &Cluster,
    ) -> Option<Vec<HostId>> {
        let racks = self.racks.tightest(0, workers * cluster.server_gpus());
        racks.take(LEAVES_TRIED).find_map(|rack| {
            let cables = cluster.idle_hosts_in(RACKS, rack);
            let cables = cables.filter_map(|host| candidates::first_cable(cluster, host));
            let fastest = cables.filter(|cable| cable.capacity == self.best_capacity);
            let cables = Vec::from_iter(fastest.take(workers as usize));
            let last = cables.get(workers as usize - 1)?;
            let is_best = cables.iter().all(|cable| cable.leaf == last.leaf)
                && candidates::can_sum(&self.usage, cluster, last, mode);
            is_best.then(|| cables.iter().map(|cable| cable.host).collect())
        })
    }

    /// For a small job on a large fabric, whose cost must not grow with the fabric.
    fn part_of_fabric(&self, workers: u32, cluster: &Cluster) -> Option<SwitchGraph<'_>> {
        if workers > SMALL_JOB || cluster.domains().racks().count() <= MANY_RACKS {
            return None;
        }
        let racks = self.racks.emptiest(0).take(workers as usize + SPARE_RACKS);
        let hosts =
            racks.flat_map(|rack| cluster.idle_hosts_in(RACKS, rack).take(workers as usize));
        SwitchGraph::above(hosts, self.top_tier, &self.usage, cluster)
    }
}

fn best_hosts(graph: &SwitchGraph<'_>, workers: u32, mode: SumMode) -> Option<Vec<HostId>> {
    let (mut least, mut tied) = (f64::MAX, Vec::<Candidate>::new());
    for candidate in graph.candidates(workers, mode) {
        let to_beat = if tied.len() < TIES_COMPARED { least } else { least.next_down() };
        let Some(peak) = candidate.problem.least_peak(to_beat) else { continue };
        if peak < std::mem::replace(&mut least, peak) {
            tied.clear();
        }
        tied.push(candidate);
        if tied.len() == TIES_COMPARED && least <= graph.least_possible_peak() {
            break;
        }
    }
    let solve = |candidate: &Candidate| {
        let solution = fewest_links::solve(&candidate.problem, least)?;
        Some((solution.cost, candidate.hosts(&solution.workers)))
    };
    tied.iter().filter_map(solve).min_by_key(|(cost, _)| *cost).map(|(_, hosts)| hosts)
}
