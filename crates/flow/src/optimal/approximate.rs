//! Nearly optimal routing, with a proof of how near.
//!
//! A link's price grows exponentially with its load. Each round finds every pair's cheapest path
//! and shifts traffic to it from the pair's dearer ones. Any prices also give a lower bound, by
//! duality: the traffic's cheapest total cost over the cost of all capacity.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::Graph;

/// The search ends when its highest load is this near the lower bound.
const TOLERANCE: f64 = 0.01;
/// Or after this many visits to an edge, which take some tens of seconds.
const WORK_LIMIT: usize = 2_000_000_000;
const ROUND_LIMIT: usize = 5000;

/// The best traffic per edge found, which is at worst `incumbent`, and a lower bound on the load.
pub(super) fn solve(graph: &Graph, incumbent: Vec<f64>) -> (Vec<f64>, f64) {
    let (mut best, mut bound) = (incumbent, graph.cut_bound());
    let mut search = Search::new(graph, graph.max_load(&best));
    for _ in 0..ROUND_LIMIT {
        if graph.max_load(&best) <= bound * (1.0 + TOLERANCE) || search.work > WORK_LIMIT {
            break;
        }
        search.shift_traffic();
        bound = bound.max(search.reprice());
        if search.highest < graph.max_load(&best) {
            best.clone_from(&search.traffic);
        }
    }
    (best, bound)
}

struct Search<'a> {
    graph: &'a Graph,
    /// For each pair in the order of the graph's demands: its paths, with the bytes on each.
    paths: Vec<Vec<(Vec<usize>, f64)>>,
    traffic: Vec<f64>,
    prices: Vec<f64>,
    /// The highest load when prices were last set.
    highest: f64,
    /// How steeply prices rise towards the highest load.
    steepness: f64,
    work: usize,
}

impl<'a> Search<'a> {
    fn new(graph: &'a Graph, highest: f64) -> Self {
        let pairs = graph.demands.values().map(|demands| demands.len()).sum();
        let zeros = vec![0.0; graph.edges.len()];
        let (paths, traffic) = (vec![Vec::new(); pairs], zeros.clone());
        let mut search =
            Self { graph, paths, traffic, prices: zeros, highest, steepness: 4.0, work: 0 };
        (0..graph.edges.len()).for_each(|edge| search.add(edge, 0.0));
        search
    }

    fn shift_traffic(&mut self) {
        let mut pair = 0;
        for (&source, demands) in &self.graph.demands {
            let tree = self.cheapest_paths(source);
            for (&destination, &bytes) in demands {
                let mut paths = std::mem::take(&mut self.paths[pair]);
                let step = |&edge: &usize| tree[self.graph.edges[edge].from].1;
                let cheapest = std::iter::successors(tree[destination].1, step).collect::<Vec<_>>();
                if paths.is_empty() {
                    cheapest.iter().for_each(|&edge| self.add(edge, bytes));
                    paths.push((cheapest, bytes));
                } else if paths.iter().all(|(path, _)| *path != cheapest) {
                    paths.push((cheapest, 0.0));
                }
                self.level(&mut paths);
                self.paths[pair] = paths;
                pair += 1;
            }
        }
    }

    /// Moves one pair's traffic from each dearer path to its cheapest, until they cost the same.
    fn level(&mut self, paths: &mut Vec<(Vec<usize>, f64)>) {
        let cost = |path: &[usize]| path.iter().map(|&edge| self.prices[edge]).sum::<f64>();
        paths.sort_by(|a, b| cost(&a.0).total_cmp(&cost(&b.0)));
        let Some(((cheap, gained), dearer)) = paths.split_first_mut() else { return };
        for (dear, bytes) in dearer.iter_mut().rev() {
            let only = |a: &[usize], b: &[usize]| -> Vec<usize> {
                a.iter().copied().filter(|edge| !b.contains(edge)).collect()
            };
            let (from, to) = (only(dear, cheap), only(cheap, dear));
            let cost = |edges: &[usize]| edges.iter().map(|&edge| self.prices[edge]).sum::<f64>();
            let capacities = from.iter().chain(&to).map(|&edge| self.graph.edges[edge].capacity);
            let narrowest = capacities.fold(f64::INFINITY, f64::min);
            let even = libm::log(cost(&from) / cost(&to)) * narrowest * self.highest;
            let moved = (even / (2.0 * self.steepness)).min(*bytes);
            if moved > 0.0 {
                from.iter().for_each(|&edge| self.add(edge, -moved));
                to.iter().for_each(|&edge| self.add(edge, moved));
                (*bytes, *gained) = (*bytes - moved, *gained + moved);
            }
            self.work += 10 * dear.len();
        }
        paths.retain(|(_, bytes)| *bytes > 0.0);
    }

    /// Sets prices for the present loads, and returns the lower bound that they give.
    fn reprice(&mut self) -> f64 {
        let graph = self.graph;
        self.highest = graph.max_load(&self.traffic);
        (0..graph.edges.len()).for_each(|edge| self.add(edge, 0.0));
        let mut cheapest = 0.0;
        for (&source, demands) in &graph.demands {
            let tree = self.cheapest_paths(source);
            cheapest += demands.iter().map(|(&to, bytes)| bytes * tree[to].0).sum::<f64>();
        }
        let all: f64 = graph.edges.iter().zip(&self.prices).map(|(e, p)| e.capacity * p).sum();
        let paid: f64 = self.traffic.iter().zip(&self.prices).map(|(b, price)| b * price).sum();
        // Steeper prices help only once the traffic has settled under the present ones.
        if (paid - cheapest) / all < self.highest - paid / all {
            self.steepness *= 1.3;
            (0..graph.edges.len()).for_each(|edge| self.add(edge, 0.0));
        }
        cheapest / all
    }

    fn add(&mut self, edge: usize, bytes: f64) {
        let capacity = self.graph.edges[edge].capacity;
        self.traffic[edge] += bytes;
        let exponent = self.steepness * (self.traffic[edge] / capacity / self.highest - 1.0);
        self.prices[edge] = libm::exp(exponent.clamp(-300.0, 300.0)) / capacity;
    }

    /// Dijkstra's algorithm: for each node, its cost from `source` and the edge that reaches it.
    fn cheapest_paths(&mut self, source: usize) -> Vec<(f64, Option<usize>)> {
        let graph = self.graph;
        self.work += graph.edges.len();
        let mut tree = vec![(f64::INFINITY, None); graph.leaving.len()];
        tree[source].0 = 0.0;
        // Numbers that are not negative have the order of their bits.
        let mut frontier = BinaryHeap::from([Reverse((0, source))]);
        while let Some(Reverse((bits, node))) = frontier.pop() {
            if bits != tree[node].0.to_bits() || !graph.forwards(node, source) {
                continue;
            }
            for &edge in &graph.leaving[node] {
                let (next, cost) = (graph.edges[edge].to, tree[node].0 + self.prices[edge]);
                if cost < tree[next].0 {
                    tree[next] = (cost, Some(edge));
                    frontier.push(Reverse((cost.to_bits(), next)));
                }
            }
        }
        tree
    }
}
