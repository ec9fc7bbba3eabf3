//! How loaded each link is when every job sends as fast as its NICs allow.

use packetloom_topology::LinkId;

use super::{Flow, FlowModel, Routing, Solver, Traffic};

/// Offered traffic over capacity. 1 is a full link.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Loads {
    /// The load of each link, by its index.
    pub of_link: Vec<f64>,
    /// The highest of them.
    pub max_load: f64,
    /// No routing of this traffic has a lower highest load.
    pub lower_bound: f64,
}

impl FlowModel {
    /// The loads when the busiest NIC of each job sends at its line rate, and the job's other NICs
    /// in proportion.
    pub fn loads(&self, jobs: &[&Traffic]) -> Loads {
        let offered: Vec<Vec<Flow>> = jobs.iter().map(|job| self.offered(&job.flows)).collect();
        let (rates, lower_bound) = if self.conditions.routing == Routing::Optimal {
            let routing = self.route_optimally(&offered.concat(), Solver::BySize);
            (routing.bytes, routing.lower_bound)
        } else {
            let mut rates = vec![0.0; self.topology.link_count() as usize];
            for flows in &offered {
                self.route(flows, &mut |link, rate| rates[link.index()] += rate);
            }
            (rates, self.cut_bound(&offered.concat()))
        };
        let load = |(link, rate)| if rate > 0.0 { rate / self.capacity(LinkId(link)) } else { 0.0 };
        let of_link: Vec<f64> = (0..).zip(rates).map(load).collect();
        let max_load = of_link.iter().copied().fold(0.0, f64::max);
        Loads { of_link, max_load, lower_bound: lower_bound.min(max_load) }
    }

    /// `flows` with their bytes per second in place of their bytes.
    pub fn offered(&self, flows: &[Flow]) -> Vec<Flow> {
        let seconds = self.sending_seconds(flows);
        flows.iter().map(|flow| Flow { bytes: flow.bytes / seconds, ..*flow }).collect()
    }
}
