//! Flow assignment: puts connections on paths one at a time, each where it overloads least.

use std::cmp::Reverse;
use std::sync::Arc;

use packetloom_collectives::Message;
use packetloom_topology::LinkId;
use rustc_hash::{FxHashMap, FxHashSet};

use packetloom_flow::FlowModel;

/// One connection that crosses the fabric.
#[derive(Clone)]
pub(super) struct Connection {
    /// All that it carries.
    pub demand: Message,
    /// What it would send if the fabric let it, in bytes per second.
    pub rate: f64,
    /// Where it is now.
    pub path: Path,
    /// Where it could be pinned. Empty if it stays where it is.
    pub choices: Arc<[Path]>,
}

/// A path, with an entropy that makes the ECMP hash choose it.
#[derive(Clone)]
pub(super) struct Path {
    pub entropy: u16,
    pub links: Vec<LinkId>,
}

/// The connections of one job.
#[derive(Clone)]
pub(super) struct JobDemand {
    pub connections: Vec<Connection>,
    /// If the job is to have its paths to itself, the share of them that it may take.
    pub reserved: Option<f64>,
}

/// The demand on every link.
pub(super) struct LinkDemands<'a> {
    model: &'a FlowModel,
    demand: FxHashMap<LinkId, f64>,
    /// How many connections each job has on each link.
    own: FxHashMap<(usize, LinkId), u32>,
    reserved: FxHashSet<LinkId>,
}

/// Loads are compared in millionths of a link, so that rounding cannot break a tie.
const FULL: f64 = 1e6;

impl<'a> LinkDemands<'a> {
    /// The slowdown of a job that gets all it asks for.
    pub const NO_SLOWDOWN: u64 = FULL as u64;

    /// Gives each connection its path: first those that cannot move, then those of the jobs with
    /// reserved paths, then the rest, with one connection of each job in turn.
    pub fn assign(model: &'a FlowModel, jobs: &mut [JobDemand]) -> Self {
        let mut all = Self {
            model,
            demand: FxHashMap::default(),
            own: FxHashMap::default(),
            reserved: FxHashSet::default(),
        };
        let mut turns = Vec::new();
        for (job, demand) in jobs.iter().enumerate() {
            for (turn, connection) in demand.connections.iter().enumerate() {
                turns.push((!connection.choices.is_empty(), demand.reserved.is_none(), turn, job));
            }
        }
        turns.sort_unstable();
        for (_, _, turn, job) in turns {
            let JobDemand { connections, reserved } = &mut jobs[job];
            let connection = &mut connections[turn];
            all.choose(job, connection, *reserved);
            for &link in &connection.path.links {
                *all.demand.entry(link).or_default() += connection.rate;
                *all.own.entry((job, link)).or_default() += 1;
                if reserved.is_some() && model.is_between_switches(link) {
                    all.reserved.insert(link);
                }
            }
        }
        all
    }

    /// Puts `other` in place of one of the assigned `jobs`, if that lowers its slowdown while
    /// every other job stays where it is. Returns whether it did.
    pub fn replace_if_better(
        model: &FlowModel,
        jobs: &mut [JobDemand],
        job: usize,
        other: JobDemand,
    ) -> bool {
        let mut trial = jobs.to_vec();
        for connection in trial.iter_mut().flat_map(|demand| &mut demand.connections) {
            connection.choices = Arc::default();
        }
        let before = LinkDemands::assign(model, &mut trial).slowdown(&trial[job]);
        trial[job] = other;
        let is_better = LinkDemands::assign(model, &mut trial).slowdown(&trial[job]) < before;
        if is_better {
            jobs[job] = trial.swap_remove(job);
        }
        is_better
    }

    /// How many times slower than it asks the job's worst connection runs, in millionths.
    pub fn slowdown(&self, demand: &JobDemand) -> u64 {
        let links = demand.connections.iter().flat_map(|connection| &connection.path.links);
        links.map(|&link| self.load(link, 0.0)).fold(Self::NO_SLOWDOWN, u64::max)
    }

    /// Among equally loaded paths a connection avoids its own job's others, which always send when
    /// it does. After that it stays where it is, so that a review disturbs little.
    fn choose(&self, job: usize, connection: &mut Connection, reserved: Option<f64>) {
        let count = connection.choices.len();
        let allowed = match reserved {
            Some(share) if count > 1 => {
                ((share * count as f64).round() as usize).clamp(1, count - 1)
            }
            _ => count,
        };
        let cost = |path: &&Path| {
            let is_barred = |link: &&LinkId| reserved.is_none() && self.reserved.contains(link);
            let mut loads: Vec<_> =
                path.links.iter().map(|&link| self.load(link, connection.rate)).collect();
            loads.sort_unstable_by_key(|&load| Reverse(load));
            let own: u32 = path.links.iter().filter_map(|&link| self.own.get(&(job, link))).sum();
            (
                path.links.iter().filter(is_barred).count(),
                loads,
                own,
                path.links != connection.path.links,
            )
        };
        if let Some(best) = connection.choices[..allowed].iter().min_by_key(cost) {
            connection.path = best.clone();
        }
    }

    fn load(&self, link: LinkId, added: f64) -> u64 {
        let demand = self.demand.get(&link).unwrap_or(&0.0) + added;
        (FULL * demand / self.model.capacity(link)).round() as u64
    }
}
