//! `dps`: places each job where its reduction tree leaves the busiest link least loaded.

#[cfg(test)]
mod brute_force;
mod candidates;
mod fewest_links;
mod ledger;
mod problem;

use packetloom_topology::HostId;
use packetloom_topology::reduction::Sharing;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::candidates::{Candidate, Outlook, Survey};
use self::ledger::Ledger;
use crate::{Allocation, Cluster, Decision, PlacementModel, Policy, Request};

/// Of the roots that give the least highest load, so many are compared by their links.
const TIES_COMPARED: usize = 4;

/// Places a job where the busiest link of its reduction tree is least loaded, and then on the
/// fewest links. It knows the load and the switch memory that running jobs hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Dps {}

impl PlacementModel for Dps {
    fn policy(&self, cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(Planner(Ledger::new(cluster)))
    }
}

#[derive(Clone)]
struct Planner(Ledger);

impl Policy for Planner {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let (gpus, in_order) = (request.gpus, cluster.domains().hosts_in_order());
        let workers = gpus.div_ceil(cluster.server_gpus().max(1));
        let mut chosen = match cluster.tightest_used_host(gpus) {
            Some(host) => return cluster.take_from(host, gpus).into(),
            None if workers < 2 => Vec::new(),
            None => self.choose(workers, request.in_network, cluster).unwrap_or_default(),
        };
        cluster.sort_by_locality(&mut chosen);
        // Other hosts make up for servers smaller than the largest, and for a fabric with no tree.
        let mut is_chosen = vec![false; in_order.len()];
        chosen.iter().for_each(|host| is_chosen[host.index()] = true);
        let others = in_order.into_iter().filter(|host| !is_chosen[host.index()]);
        cluster.take(chosen.iter().copied().chain(others), gpus).into()
    }

    fn on_started(&mut self, job: &Allocation, cluster: &Cluster) {
        self.0.add(job, cluster);
    }

    fn on_finished(&mut self, job: &Allocation, _cluster: &Cluster) {
        self.0.remove(job.request.id);
    }
}

impl Planner {
    /// Settles for less of the switches only where no place has more.
    fn choose(&self, workers: u32, in_network: bool, cluster: &Cluster) -> Option<Vec<HostId>> {
        let survey = Survey::new(&self.0, cluster)?;
        let takes_remainder = self.0.forest.resources().sharing == Sharing::Remainder;
        let outlooks = [
            in_network.then_some(Outlook::WholePool),
            (in_network && takes_remainder).then_some(Outlook::AnyPool),
            Some(Outlook::OnHosts),
        ];
        outlooks.into_iter().flatten().find_map(|outlook| best_hosts(&survey, workers, outlook))
    }
}

fn best_hosts(survey: &Survey<'_>, workers: u32, outlook: Outlook) -> Option<Vec<HostId>> {
    let (mut least, mut tied) = (f64::MAX, Vec::<Candidate>::new());
    for candidate in survey.candidates(workers, outlook) {
        let to_beat = if tied.len() < TIES_COMPARED { least } else { least.next_down() };
        let Some(peak) = candidate.problem.least_peak(to_beat) else { continue };
        if peak < std::mem::replace(&mut least, peak) {
            tied.clear();
        }
        tied.push(candidate);
        if tied.len() == TIES_COMPARED && least <= survey.least_possible_peak() {
            break;
        }
    }
    let solve = |candidate: &Candidate| {
        let solution = fewest_links::solve(&candidate.problem, least)?;
        Some((solution.cost, candidate.hosts(&solution.workers)))
    };
    tied.iter().filter_map(solve).min_by_key(|(cost, _)| *cost).map(|(_, hosts)| hosts)
}
