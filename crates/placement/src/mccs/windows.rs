//! Traffic scheduling: a job sends only while a more important one on its links computes.

use std::cmp::Reverse;

use packetloom_collectives::Window;
use packetloom_topology::LinkId;
use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::assignment::JobDemand;
use super::{Mccs, Tenant};
use packetloom_flow::FlowModel;

/// Allows for headers and latency, which the estimate of a job's sending time leaves out.
const MARGIN: f64 = 1.1;

/// The window of each tenant. One that shares no link with a job of another priority has none.
pub(super) fn windows(
    config: &Mccs,
    model: &FlowModel,
    tenants: &[&Tenant],
    job_demands: &[JobDemand],
) -> Vec<Option<Window>> {
    let bytes: Vec<_> = job_demands.iter().map(bytes_by_link).collect();
    let mut order: Vec<_> = (0..tenants.len()).filter(|&job| tenants[job].is_managed()).collect();
    order.sort_by_key(|&job| Reverse(tenants[job].priority));

    let mut windows = vec![None; tenants.len()];
    for &leader in &order {
        let follows = |&job: &usize| {
            tenants[job].priority < tenants[leader].priority
                && windows[job].is_none()
                && bytes[job].keys().any(|link| bytes[leader].contains_key(link))
        };
        let followers: Vec<_> = order.iter().copied().filter(follows).collect();
        if windows[leader].is_some() || followers.is_empty() {
            continue;
        }
        let (period, edge) = period_and_window(config, model, tenants[leader], &bytes[leader]);
        let halves = Window::new(period, Time::ZERO, edge).zip(Window::new(period, edge, period));
        if let Some((sending, idle)) = halves {
            windows[leader] = Some(sending);
            followers.into_iter().for_each(|job| windows[job] = Some(idle));
        }
    }
    windows
}

/// A job's period, and the part of it in which the job sends.
fn period_and_window(
    config: &Mccs,
    model: &FlowModel,
    tenant: &Tenant,
    bytes: &FxHashMap<LinkId, f64>,
) -> (Time, Time) {
    let iterations = tenant.workload.as_planned().map_or(1, |planned| planned.iterations().max(1));
    let busiest =
        bytes.iter().map(|(&link, bytes)| bytes / model.capacity(link)).fold(0.0, f64::max);
    let sending = Time::from_secs_f64(MARGIN * busiest / f64::from(iterations));
    let window = config.window.unwrap_or(sending);
    let idle = tenant.workload.compute_bound(0).silent / iterations.into();
    (config.period.unwrap_or(window.saturating_add(idle)), window)
}

fn bytes_by_link(job_demand: &JobDemand) -> FxHashMap<LinkId, f64> {
    let mut bytes = FxHashMap::default();
    for connection in &job_demand.connections {
        for &link in &connection.path.links {
            *bytes.entry(link).or_default() += connection.demand.bytes.get() as f64;
        }
    }
    bytes
}
