//! Improves an assignment by swapping hosts, with link loads kept up to date flow by flow.

use packetloom_topology::{HostId, LinkId};

use super::problem::{Problem, Tie};
use packetloom_flow::Flow;

/// Enough to steer the search. What it finds is then scored in full.
const DETOUR_SAMPLES: u16 = 8;

/// Tries each of `swaps`, and keeps those that do not raise the [`Board::strain`]. A swap is of a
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
    let mut board = Board::new(problem);
    for (index, slot) in problem.slots.iter().enumerate() {
        board.add_ties(slot.ties.iter().filter(|tie| tie.from == index), &hosts, 1.0);
    }
    let limit = board.work.saturating_add(work);
    for (a, b) in swaps {
        if board.work > limit {
            break;
        }
        let of_b = problem.slots.get(b).into_iter().flat_map(|slot| &slot.ties);
        let ties =
            problem.slots[a].ties.iter().chain(of_b.filter(|tie| tie.from != a && tie.to != a));
        let (mark, strain) = (board.mark(), board.strain);
        board.add_ties(ties.clone(), &hosts, -1.0);
        hosts.swap(a, b);
        board.add_ties(ties, &hosts, 1.0);
        if board.strain > strain * (1.0 + 1e-12) {
            hosts.swap(a, b);
            board.undo_to(mark);
        }
        board.commit();
    }
    hosts.truncate(slots);
    hosts
}

/// The load of every link under a partial or whole assignment.
pub(super) struct Board<'a> {
    problem: &'a Problem<'a>,
    loads: Vec<f64>,
    /// The sum of the loads' sixth powers. Unlike the highest load, it falls with every step
    /// towards a lower one.
    strain: f64,
    /// Each change since the last commit: the link, and its load before.
    trail: Vec<(LinkId, f64)>,
    pub work: u64,
}

impl<'a> Board<'a> {
    /// With the running jobs' traffic only.
    pub fn new(problem: &'a Problem<'a>) -> Self {
        let loads = vec![0.0; problem.model.topology().link_count() as usize];
        let mut board = Self { problem, loads, strain: 0.0, trail: Vec::new(), work: 0 };
        board.add(&problem.background_flows(), 1.0);
        board.commit();
        board
    }

    pub fn add_ties<'t>(
        &mut self,
        ties: impl Iterator<Item = &'t Tie>,
        hosts: &[HostId],
        sign: f64,
    ) {
        let flows: Vec<Flow> = ties.flat_map(|tie| self.problem.flows(tie, hosts)).collect();
        self.work += 1 + 4 * flows.len() as u64;
        self.add(&flows, sign);
    }

    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    /// The highest load among the links changed since `mark`.
    pub fn highest_since(&self, mark: usize) -> f64 {
        self.trail[mark..].iter().map(|(link, _)| self.loads[link.index()]).fold(0.0, f64::max)
    }

    pub fn undo_to(&mut self, mark: usize) {
        for (link, load) in self.trail.split_off(mark).into_iter().rev() {
            self.set(link, load);
        }
    }

    fn commit(&mut self) {
        self.trail.clear();
    }

    fn add(&mut self, flows: &[Flow], sign: f64) {
        let model = self.problem.model;
        model.route_sampling(flows, DETOUR_SAMPLES, &mut |link, rate| {
            let before = self.loads[link.index()];
            self.trail.push((link, before));
            self.set(link, before + sign * rate / model.capacity(link));
            self.work += 1;
        });
    }

    fn set(&mut self, link: LinkId, load: f64) {
        let sixth = |load: f64| (load * load * load) * (load * load * load);
        self.strain += sixth(load) - sixth(self.loads[link.index()]);
        self.loads[link.index()] = load;
    }
}
