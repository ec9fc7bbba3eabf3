//! A job in its place, as a policy weighs it before it starts.

use packetloom_flow::{Demand, FlowModel, Footprint};
use packetloom_topology::GpuId;
use rustc_hash::FxHashSet;

use super::{Pace, Sender, affordable, cycles, slowdown};
use crate::Request;

const ITERATIONS: u32 = 48;

/// What a job puts on the links from some GPUs.
pub struct Tenant {
    gpus: f64,
    footprint: Footprint,
    pace: Pace,
}

impl Tenant {
    /// `None` if its ranks could not reach each other from `gpus`.
    pub fn of(
        request: &Request,
        demand: &Demand,
        gpus: &[GpuId],
        model: &FlowModel,
    ) -> Option<Self> {
        let traffic = model.traffic(demand, gpus).ok()?;
        let at_line_rate = || model.sending_seconds(&traffic.flows).max(traffic.scale_up_s);
        let pace = request.pace.unwrap_or_else(|| Pace::of_program(demand, at_line_rate()));
        Some(Self { gpus: gpus.len() as f64, footprint: model.footprint(&traffic), pace })
    }

    /// Whether it sends anything beyond its scale-up domain.
    pub fn uses_fabric(&self) -> bool {
        !self.footprint.links.is_empty()
    }

    /// A test of whether another job shares a link with it.
    pub fn meets(&self) -> impl Fn(&Self) -> bool + use<> {
        let links = FxHashSet::from_iter(self.footprint.links.iter().map(|&(link, _)| link));
        move |other| other.footprint.links.iter().any(|(link, _)| links.contains(link))
    }

    /// How many times as long as its ideal each of `jobs` takes when they run together.
    pub fn slowdowns(jobs: &[&Self], model: &FlowModel) -> Vec<f64> {
        let senders =
            Vec::from_iter(jobs.iter().map(|job| Sender::new(&job.footprint, job.pace, 0.0)));
        let each = jobs.iter().zip(cycles(model, &senders, affordable(ITERATIONS, jobs.len())));
        each.map(|(job, cycle)| slowdown(cycle.period_s, job.pace.ideal_s)).collect()
    }

    /// The GPU-hours that `jobs` lose in each hour at those `slowdowns`.
    pub fn gpus_lost(jobs: &[&Self], slowdowns: &[f64]) -> f64 {
        jobs.iter().zip(slowdowns).map(|(job, slowdown)| job.gpus * (1.0 - 1.0 / slowdown)).sum()
    }
}
