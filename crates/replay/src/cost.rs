//! What it takes to time a set of jobs by their real programs, at each level.

use crate::contention::JobSet;
use crate::{Fidelity, trial};

/// A message costs the packet engine about as much as so many packet-hops.
const HOPS_PER_MESSAGE: f64 = 3.0;
/// The hybrid level simulates about so many packet-hops for the root of those of one iteration.
const HYBRID_HOPS: f64 = 3000.0;
/// It sets out to simulate all of a run with fewer packet-hops than this.
const LEAST_HYBRID_HOPS: f64 = 8e6;
/// Setting up a run at the flow level costs about one step for so many links.
const LINKS_PER_STEP: f64 = 10.0;

/// How a set is timed by its real programs.
#[derive(Clone, Copy)]
pub(crate) struct Method {
    pub level: Fidelity,
    /// Of its slowest job.
    pub iterations: u32,
}

impl Method {
    /// At `level`, but as packets where the hybrid level would save little and only add its error.
    pub fn at(level: Fidelity, iterations: u32, set: &JobSet) -> Self {
        let exact = Self { level: Fidelity::Packet, iterations };
        let is_small = level == Fidelity::Hybrid && exact.packet_hops(set) <= LEAST_HYBRID_HOPS;
        if is_small { exact } else { Self { level, iterations } }
    }

    /// About how many packet-hops the trials of `set` simulate.
    pub fn packet_hops(self, set: &JobSet) -> f64 {
        let once = set.iter().map(|job| job.packet_hops + HOPS_PER_MESSAGE * job.work.messages);
        let (mut all_once, mut together, mut ideals) = (0.0, 0.0, 0.0);
        let at_level = |once: f64, whole: f64| match self.level {
            Fidelity::Hybrid => (HYBRID_HOPS * once.sqrt()).min(whole),
            _ => whole,
        };
        for (once, repeats) in once.zip(trial::repeats(set, self.iterations)) {
            (all_once, together) = (all_once + once, together + once * repeats);
            ideals += at_level(once, once * f64::from(trial::ITERATIONS_ALONE));
        }
        at_level(all_once, together) + ideals
    }

    /// About how many steps they take at the flow level, on a fabric of so many `links`.
    pub fn steps(self, set: &JobSet, links: u32) -> f64 {
        let repeats =
            trial::repeats(set, self.iterations).map(|it| it + f64::from(trial::ITERATIONS_ALONE));
        let steps: f64 =
            set.iter().zip(repeats).map(|(job, repeats)| job.work.operations * repeats).sum();
        steps + (1 + set.len()) as f64 * f64::from(links) / LINKS_PER_STEP
    }
}
