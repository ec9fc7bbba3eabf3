//! Improves an assignment by swapping hosts, with link loads kept up to date flow by flow.

use packetloom_topology::{HostId, LinkId};

use super::problem::{Connection, Problem};
use packetloom_flow::Flow;

/// Enough to steer the search. What it finds is then scored in full.
const DETOUR_SAMPLES: u16 = 8;

/// Tries each of `swaps`, and keeps those that do not raise the [`LinkLoads::cost`]. A swap is of a
/// slot's host with another slot's, or, past the slots, with a host that no job has.
pub(super) fn improve(
    problem: &Problem,
    start: Vec<HostId>,
    work: u64,
    swaps: impl Iterator<Item = (usize, usize)>,
) -> Vec<HostId> {
    let slots = start.len();
    let mut hosts = start.clone();
    let mut used = start;
    used.sort_unstable();
    hosts.extend(problem.hosts.iter().filter(|host| used.binary_search(host).is_err()));
    let mut links = LinkLoads::new(problem);
    for (index, slot) in problem.slots.iter().enumerate() {
        links.add_connections(
            slot.connections.iter().filter(|connection| connection.from == index),
            &hosts,
            1.0,
        );
    }
    let limit = links.work.saturating_add(work);
    for (a, b) in swaps {
        if links.work > limit {
            break;
        }
        let of_b = problem.slots.get(b).into_iter().flat_map(|slot| &slot.connections);
        let connections = problem.slots[a]
            .connections
            .iter()
            .chain(of_b.filter(|connection| connection.from != a && connection.to != a));
        let (mark, cost) = (links.mark(), links.cost);
        links.add_connections(connections.clone(), &hosts, -1.0);
        hosts.swap(a, b);
        links.add_connections(connections, &hosts, 1.0);
        if links.cost > cost * (1.0 + 1e-12) {
            hosts.swap(a, b);
            links.undo_to(mark);
        }
        links.commit();
    }
    hosts.truncate(slots);
    hosts
}

/// The load of every link under a partial or whole assignment.
pub(super) struct LinkLoads<'a> {
    problem: &'a Problem<'a>,
    loads: Vec<f64>,
    /// The sum of the loads' sixth powers. Unlike the highest load, it falls with every step
    /// towards a lower one.
    cost: f64,
    /// Each change since the last commit: the link, and its load before.
    undo_log: Vec<(LinkId, f64)>,
    pub work: u64,
}

impl<'a> LinkLoads<'a> {
    /// With the running jobs' traffic only.
    pub fn new(problem: &'a Problem<'a>) -> Self {
        let loads = vec![0.0; problem.model.topology().link_count() as usize];
        let mut links = Self { problem, loads, cost: 0.0, undo_log: Vec::new(), work: 0 };
        links.add(&problem.background_flows(), 1.0);
        links.commit();
        links
    }

    pub fn add_connections<'t>(
        &mut self,
        connections: impl Iterator<Item = &'t Connection>,
        hosts: &[HostId],
        sign: f64,
    ) {
        let flows: Vec<Flow> =
            connections.flat_map(|connection| self.problem.flows(connection, hosts)).collect();
        self.work += 1 + 4 * flows.len() as u64;
        self.add(&flows, sign);
    }

    pub fn mark(&self) -> usize {
        self.undo_log.len()
    }

    /// The highest load among the links changed since `mark`.
    pub fn highest_since(&self, mark: usize) -> f64 {
        self.undo_log[mark..].iter().map(|(link, _)| self.loads[link.index()]).fold(0.0, f64::max)
    }

    pub fn undo_to(&mut self, mark: usize) {
        for (link, load) in self.undo_log.split_off(mark).into_iter().rev() {
            self.set(link, load);
        }
    }

    fn commit(&mut self) {
        self.undo_log.clear();
    }

    fn add(&mut self, flows: &[Flow], sign: f64) {
        let model = self.problem.model;
        model.route_sampling(flows, DETOUR_SAMPLES, &mut |link, rate| {
            let before = self.loads[link.index()];
            self.undo_log.push((link, before));
            self.set(link, before + sign * rate / model.capacity(link));
            self.work += 1;
        });
    }

    fn set(&mut self, link: LinkId, load: f64) {
        let sixth = |load: f64| (load * load * load) * (load * load * load);
        self.cost += sixth(load) - sixth(self.loads[link.index()]);
        self.loads[link.index()] = load;
    }
}
