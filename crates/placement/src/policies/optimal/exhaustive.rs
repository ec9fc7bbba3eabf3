//! Branch and bound over every assignment, slot by slot.

use packetloom_topology::{Device, HostId, NicId};

use super::EPSILON;
use super::local_search::LinkLoads;
use super::problem::Problem;
use packetloom_flow::{Flow, Routing};

/// With more slots than this, the search would not end within any sensible effort.
const MOST_SLOTS: usize = 48;
/// The work that one optimal routing counts as, per link of the fabric.
const ROUTING_WORK: u64 = 500;

/// Improves `best`, an assignment with its load, and tells whether it is now proven optimal.
pub(super) fn search(
    problem: &Problem,
    best: &mut (Vec<HostId>, f64),
    bound: f64,
    work: u64,
) -> bool {
    if best.1 <= bound + EPSILON || problem.slots.len() > MOST_SLOTS {
        return best.1 <= bound + EPSILON;
    }
    let mut search = Search {
        problem,
        links: LinkLoads::new(problem),
        flows: problem.background_flows(),
        hosts: Vec::new(),
        equivalent: equivalent_hosts(problem),
        best,
        bound,
        work,
    };
    search.extend()
}

struct Search<'a> {
    problem: &'a Problem<'a>,
    links: LinkLoads<'a>,
    /// Where the links' loads are only a guide: the flows among the slots assigned so far.
    flows: Vec<Flow>,
    hosts: Vec<HostId>,
    /// For each of the problem's hosts, an earlier one that it cannot be told from.
    equivalent: Vec<Option<HostId>>,
    best: &'a mut (Vec<HostId>, f64),
    bound: f64,
    work: u64,
}

impl Search<'_> {
    /// Tries every way to complete `hosts`. False if the work ran out first.
    fn extend(&mut self) -> bool {
        let problem = self.problem;
        if self.hosts.len() == problem.slots.len() {
            self.links.work += ROUTING_WORK * u64::from(problem.model.topology().link_count());
            let load = problem.max_load(&self.hosts);
            if load < self.best.1 - EPSILON {
                *self.best = (self.hosts.clone(), load);
            }
            return true;
        }
        for (index, &host) in problem.hosts.iter().enumerate() {
            let earlier_is_free =
                self.equivalent[index].is_some_and(|earlier| !self.hosts.contains(&earlier));
            if earlier_is_free || self.hosts.contains(&host) || self.best.1 <= self.bound + EPSILON
            {
                continue;
            }
            let (mark, flows) = (self.links.mark(), self.flows.len());
            let is_hopeless = self.assign(host) >= self.best.1 - EPSILON;
            if self.links.work > self.work || !is_hopeless && !self.extend() {
                return false;
            }
            self.hosts.pop();
            self.links.undo_to(mark);
            self.flows.truncate(flows);
        }
        true
    }

    /// Puts the next slot on `host`, and returns a load that no completion can go below.
    fn assign(&mut self, host: HostId) -> f64 {
        let (problem, slot) = (self.problem, self.hosts.len());
        self.hosts.push(host);
        let connections = problem.slots[slot]
            .connections
            .iter()
            .filter(|connection| connection.from.max(connection.to) == slot);
        if matches!(problem.model.conditions().routing, Routing::Optimal | Routing::Valiant) {
            self.flows
                .extend(connections.flat_map(|connection| problem.flows(connection, &self.hosts)));
            self.links.work += u64::from(problem.model.topology().link_count());
            return problem.model.cut_bound(&self.flows);
        }
        let mark = self.links.mark();
        self.links.add_connections(connections, &self.hosts, 1.0);
        self.links.highest_since(mark)
    }
}

/// Hosts with the same cables to the same switches are interchangeable, unless a hash tells them
/// apart.
fn equivalent_hosts(problem: &Problem) -> Vec<Option<HostId>> {
    let (model, topology) = (problem.model, problem.model.topology());
    let is_hashed = !matches!(model.conditions().routing, Routing::EvenSplit | Routing::Optimal);
    let cables = |host| {
        let ports = topology.nics_of(host).flat_map(|nic| topology.ports(Device::Nic(NicId(nic))));
        ports.map(|port| (port.peer, model.capacity(port.link)))
    };
    let earlier = |pair: &[HostId]| {
        let is_alike = problem.is_complete && !is_hashed && cables(pair[0]).eq(cables(pair[1]));
        is_alike.then_some(pair[0])
    };
    [None].into_iter().chain(problem.hosts.windows(2).map(earlier)).collect()
}
