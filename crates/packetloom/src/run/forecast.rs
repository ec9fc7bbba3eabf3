//! What a run would cost, from its jobs' demands alone.

use packetloom_collectives::Workload;
use packetloom_flow::{Demand, FlowModel};
use packetloom_report::{Forecast, Nanos};
use packetloom_units::{Bytes, Time};

use super::Run;
use crate::Plan;
use crate::error::{Error, Result};

// Fitted to runs on one thread; `docs/validation/scale.md` says how, and how well they hold.
pub(crate) const SECONDS_PER_HOP: f64 = 160e-9;
const SECONDS_PER_MESSAGE: f64 = 0.5e-6;
const SECONDS_PER_CONNECTION: f64 = 2e-6;
const SECONDS_PER_RANK: f64 = 20e-6;
const MEMORY_OF_ENGINE: Bytes = Bytes::from_mib(8);
const MEMORY_PER_RANK: Bytes = Bytes::from_kib(3);
const MEMORY_PER_PACKET: Bytes = Bytes::new(48);
/// The packets that a busy link is taken to hold at once, in flight and in its queue.
const PACKETS_PER_LINK: u8 = 64;

/// Besides its measurements, the hybrid level makes two or three passes over the ranks' operations.
const HYBRID_SECONDS_PER_OPERATION: f64 = 2.5 * 200e-9;
/// The hybrid level is suggested for a run that takes longer.
const LONG_RUN_S: f64 = 120.0;

impl Plan<'_> {
    /// Whether to suggest the hybrid level for a run of this plan that takes `wall_s`.
    pub(crate) fn suggests_hybrid(&self, wall_s: f64) -> bool {
        wall_s > LONG_RUN_S && self.scenario.fidelity().is_exact() && self.has_only_schedules()
    }

    fn has_only_schedules(&self) -> bool {
        self.jobs.iter().all(|placed| placed.workload.as_planned().is_some())
    }
}

impl Run<'_> {
    pub(crate) fn forecast(&self) -> Result<Forecast> {
        let (scenario, jobs) = (self.plan.scenario, &self.plan.jobs);
        let held = crate::memory::peak().unwrap_or_default();
        let model = FlowModel::with_ecmp(scenario.topology.clone(), scenario.seed());
        let mtu = scenario.nic.mtu.get() as f64;

        let (mut bytes, mut packets, mut hops) = (0.0, 0.0, 0.0);
        let (mut messages, mut connections) = (0.0, 0.0);
        let (mut hops_per_iteration, mut operations) = (0.0, 0.0);
        let mut packets_on = vec![0_u8; scenario.topology.link_count() as usize];
        for (placed, &bound) in jobs.iter().zip(self.simulation.bounds()) {
            let traffic = model.traffic(&Demand::of(placed.workload.clone()), &placed.gpus);
            let share = share_before(scenario.general.stop_at, placed.job.start, bound);
            messages += share * message_count(&*placed.workload) as f64;
            let hops_before = hops;
            for flow in traffic.map_err(Error::input)?.flows {
                let count = (share * flow.bytes / mtu).ceil();
                (bytes, packets) = (bytes + share * flow.bytes, packets + count);
                connections += count.min(1.0);
                model.routes().trace(scenario.seed(), flow.src, flow.dst, flow.entropy, |port| {
                    hops += count;
                    let on_link = &mut packets_on[port.link.index()];
                    *on_link = on_link.saturating_add(count as u8).min(PACKETS_PER_LINK);
                });
            }
            if let Some(planned) = placed.workload.as_planned() {
                let iterations = share * f64::from(planned.iterations());
                operations += planned.schedule().counts().operations() as f64 * iterations;
                hops_per_iteration += (hops - hops_before) / iterations.max(1.0);
            }
        }

        let mut forecast = Forecast::default();
        (forecast.scale, forecast.approximate) = (scenario.scale(), scenario.is_approximate());
        forecast.fidelity = scenario.fidelity();
        forecast.jobs = jobs.len() as u64;
        forecast.gpus = jobs.iter().map(|placed| placed.gpus.len() as u64).sum();
        [forecast.payload_bytes, forecast.data_packets, forecast.data_packet_hops] =
            [bytes, packets, hops].map(|count| count as u64);
        forecast.sim_time_ns = Nanos(self.earliest_end());
        forecast.wall_s = hops * SECONDS_PER_HOP
            + messages * SECONDS_PER_MESSAGE
            + connections * SECONDS_PER_CONNECTION
            + forecast.gpus as f64 * SECONDS_PER_RANK;
        forecast.messages = messages as u64;
        let under_way = MEMORY_PER_PACKET * packets_on.into_iter().map(u64::from).sum::<u64>();
        let ranks = MEMORY_PER_RANK * forecast.gpus;
        let memory = (held + MEMORY_OF_ENGINE + ranks + under_way).get();
        forecast.memory_bytes = scenario.fidelity().is_exact().then_some(memory);

        let simulated = packetloom_hybrid::budget(hops, hops_per_iteration);
        let hybrid_wall_s = simulated * SECONDS_PER_HOP + operations * HYBRID_SECONDS_PER_OPERATION;
        if self.plan.suggests_hybrid(forecast.wall_s) {
            forecast.suggest_hybrid(hybrid_wall_s);
        } else if !scenario.fidelity().is_exact() && self.plan.has_only_schedules() {
            (forecast.simulated_packet_hops, forecast.wall_s) =
                (Some(simulated as u64), hybrid_wall_s);
        }
        forecast.warnings = self.warnings();
        Ok(forecast)
    }
}

fn message_count(workload: &dyn Workload) -> u64 {
    let Some(planned) = workload.as_planned() else {
        let mut listed = 0;
        workload.listed_flows(&mut |_| listed += 1);
        return listed;
    };
    planned.message_count()
}

/// The share of a job that could run before `stop_at`, if it ran evenly and met its bound.
fn share_before(stop_at: Option<Time>, start: Time, bound: Time) -> f64 {
    let share = |stop: Time| stop.saturating_sub(start).as_secs_f64() / bound.as_secs_f64();
    stop_at.map_or(1.0, |stop| share(stop).min(1.0))
}
