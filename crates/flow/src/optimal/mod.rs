//! Optimal routing: the split of traffic over all paths that gives the least highest load.

mod approximate;
mod exact;
mod graph;

use self::graph::Graph;
use super::{Flow, FlowModel};

/// Larger linear programs take seconds.
const EXACT_VARIABLES: usize = 2500;

/// How to solve for the optimal routing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Solver {
    /// Exact for a small problem, and approximate for a large one.
    BySize,
    /// A linear program.
    Exact,
    /// Iterative, until within 1% of its own lower bound or out of work.
    Approximate,
}

/// The result of routing for the least highest load.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptimalRouting {
    /// The bytes on each link, by its index.
    pub bytes: Vec<f64>,
    /// No routing has a highest bytes / capacity below this.
    pub lower_bound: f64,
}

impl FlowModel {
    /// Routes `flows`, each of which must have a path, over minimal and longer paths alike.
    pub fn route_optimally(&self, flows: &[Flow], solver: Solver) -> OptimalRouting {
        let graph = Graph::new(self, flows);
        let mut bytes = vec![0.0; self.topology().link_count() as usize];
        self.split_evenly(flows, &mut |link, share| bytes[link.index()] += share);
        let even: Vec<f64> = graph.edges.iter().map(|edge| bytes[edge.link.index()]).collect();
        let cut_bound = graph.cut_bound();
        let is_exact = match solver {
            Solver::BySize => exact::size(&graph) <= EXACT_VARIABLES,
            other => other == Solver::Exact,
        };
        let (traffic, bound) = if graph.max_load(&even) <= cut_bound * (1.0 + 1e-9) {
            (even, cut_bound)
        } else if let Some(traffic) = is_exact.then(|| exact::solve(&graph)).flatten() {
            let optimum = graph.max_load(&traffic);
            (traffic, optimum)
        } else {
            approximate::solve(&graph, even)
        };
        for (edge, traffic) in graph.edges.iter().zip(traffic) {
            bytes[edge.link.index()] = traffic.max(0.0);
        }
        OptimalRouting { bytes, lower_bound: bound.max(self.forced_load(&graph)) }
    }

    /// A quick lower bound on the highest bytes / capacity under any routing.
    pub fn cut_bound(&self, flows: &[Flow]) -> f64 {
        let graph = Graph::new(self, flows);
        graph.cut_bound().max(self.forced_load(&graph))
    }

    fn forced_load(&self, graph: &Graph) -> f64 {
        graph.forced.iter().map(|(&link, bytes)| bytes / self.capacity(link)).fold(0.0, f64::max)
    }
}
