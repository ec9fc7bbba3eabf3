//! Optimal routing as a linear program, with a variable for each source and edge.

use microlp::{ComparisonOp, OptimizationDirection, Problem, Variable};

use super::graph::Graph;

/// The traffic on each edge at the least possible highest load, or `None` if the solver fails.
pub(super) fn solve(graph: &Graph) -> Option<Vec<f64>> {
    let first = Program::new(graph, None).solve()?;
    // Links below the highest load are free to carry detours and loops, so a second pass trims them.
    let trimmed = Program::new(graph, Some(graph.max_load(&first) * (1.0 + 1e-9))).solve();
    trimmed.or(Some(first))
}

/// The number of variables that [`solve`] would need.
pub(super) fn size(graph: &Graph) -> usize {
    graph.demands.len() * graph.edges.len()
}

/// Quantities are scaled to be near 1, as the solver's tolerances expect.
struct Program<'a> {
    graph: &'a Graph,
    problem: Problem,
    /// By source, then by edge.
    shares: Vec<Vec<Variable>>,
    /// The bytes that a variable's 1 stands for.
    unit: f64,
}

impl<'a> Program<'a> {
    /// Minimises the highest load, or the total traffic if the load is held to `load_limit`.
    fn new(graph: &'a Graph, load_limit: Option<f64>) -> Self {
        let unit = graph.demands.values().flat_map(|to| to.values()).copied().fold(0.0, f64::max);
        let widest = graph.edges.iter().map(|edge| edge.capacity).fold(0.0, f64::max);
        let mut problem = Problem::new(OptimizationDirection::Minimize);
        let (load_cost, traffic_cost) = if load_limit.is_some() { (0.0, 1.0) } else { (1.0, 0.0) };
        let most = load_limit.map_or(f64::INFINITY, |limit| limit * widest / unit);
        let load = problem.add_var(load_cost, (0.0, most));
        let mut shares = Vec::new();
        for &source in graph.demands.keys() {
            let of_source = graph.edges.iter().map(|edge| {
                let most = if graph.forwards(edge.from, source) { f64::INFINITY } else { 0.0 };
                problem.add_var(traffic_cost, (0.0, most))
            });
            shares.push(of_source.collect::<Vec<_>>());
        }
        for (index, edge) in graph.edges.iter().enumerate() {
            let mut terms: Vec<_> =
                shares.iter().map(|of_source| (of_source[index], 1.0)).collect();
            terms.push((load, -edge.capacity / widest));
            problem.add_constraint(terms, ComparisonOp::Le, 0.0);
        }
        Self { graph, problem, shares, unit }
    }

    fn solve(mut self) -> Option<Vec<f64>> {
        let balances = self.balances();
        for (terms, arriving) in &balances {
            self.problem.add_constraint(terms, ComparisonOp::Eq, *arriving);
        }
        let solution = self.problem.solve().ok()?;
        let is_met = |(terms, arriving): &(Vec<(Variable, f64)>, f64)| {
            let net: f64 = terms.iter().map(|&(share, sign)| sign * solution[share]).sum();
            (net - arriving).abs() < 1e-6
        };
        let on_edge = |edge| self.shares.iter().map(|s: &Vec<_>| solution[s[edge]]).sum::<f64>();
        let traffic = (0..self.graph.edges.len()).map(|edge| on_edge(edge).max(0.0) * self.unit);
        balances.iter().all(is_met).then(|| traffic.collect())
    }

    /// For each source and each other node: what enters less what leaves, and what that must be.
    fn balances(&self) -> Vec<(Vec<(Variable, f64)>, f64)> {
        let mut balances = Vec::new();
        for ((&source, demands), shares) in self.graph.demands.iter().zip(&self.shares) {
            let mut nodes = vec![Vec::new(); self.graph.leaving.len()];
            let edges =
                self.graph.edges.iter().zip(shares).filter(|(edge, _)| edge.from != edge.to);
            for (edge, &share) in edges {
                nodes[edge.to].push((share, 1.0));
                nodes[edge.from].push((share, -1.0));
            }
            for (node, terms) in nodes.into_iter().enumerate() {
                if node != source && !terms.is_empty() {
                    balances.push((terms, demands.get(&node).map_or(0.0, |b| b / self.unit)));
                }
            }
        }
        balances
    }
}
