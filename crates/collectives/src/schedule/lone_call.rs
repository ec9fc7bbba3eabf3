//! A quick estimate of one collective on an idle fabric, for any costs of the library.
//!
//! The choice of an algorithm does not depend on those costs, so the plan is followed only once.

use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use super::{GroupCall, IdleTiming, PlannedSchedule};
use crate::algorithms::Domains;
use crate::overhead::Overhead;
use crate::{LibraryConfig, Message, Pipeline, Speeds, Tuning};

/// One call that has the fabric to itself. A calibration tries many costs on it, and corrects its
/// times by simulation.
pub struct LoneCall {
    pipeline: Pipeline,
    domains: Domains,
    speeds: Speeds,
    tuning: Tuning,
    /// Its unloaded time and its fill without the launch, as planned, and their slopes in each cost.
    planned: ([f64; 2], [f64; Overhead::COSTS]),
    slopes: [[f64; 2]; Overhead::COSTS],
    /// What distinct members send within their domain, and across the network.
    senders: Vec<[Sent; 2]>,
    /// For how long its busiest link is busy.
    on_links: f64,
    network_bytes: u64,
    messages: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Sent {
    data: Bytes,
    messages: u64,
}

impl LoneCall {
    /// For `call` of `planned`, whose group must be all of its ranks.
    pub fn new(planned: &PlannedSchedule, call: GroupCall) -> Self {
        let (layout, mut calls) = (planned.layout(), planned.calls_of(call));
        let (speeds, overhead) = (layout.speeds(), calls[0].overhead);
        let delay = |message: &Message| match planned.is_remote(message) {
            true => speeds.nic.time_to_send(message.bytes).saturating_add(speeds.latency),
            false => speeds.scale_up.time_to_send(message.bytes),
        };
        let mut times_under = |overhead: Overhead| {
            calls[0].overhead = overhead;
            let IdleTiming { unloaded, fill, .. } = IdleTiming::of(&calls, &delay);
            [unloaded, fill].map(|time| time.saturating_sub(overhead.launch).as_secs_f64())
        };
        let times = times_under(overhead);
        let slopes = std::array::from_fn(|cost| {
            let dearer = overhead.with_more_of(cost);
            let (more, longer) =
                (dearer.costs()[cost] - overhead.costs()[cost], times_under(dearer));
            [0, 1].map(|which| if more > 0.0 { (longer[which] - times[which]) / more } else { 0.0 })
        });

        let (mut senders, mut on_nics) = (Vec::new(), FxHashMap::<_, Bytes>::default());
        let (mut on_a_port, mut messages) = (Bytes::ZERO, 0u64);
        for call in &calls {
            let (mut sent, mut on_port) = ([Sent::default(); 2], Bytes::ZERO);
            let own = layout.locations()[call.member as usize];
            call.for_each_message(|message, count| {
                let is_remote = planned.is_remote(&message);
                let sent = &mut sent[usize::from(is_remote)];
                sent.data = sent.data.saturating_add(message.data().saturating_mul(count));
                (sent.messages, messages) = (sent.messages + count, messages + count);
                let nic = (own.host, message.rail.unwrap_or(own.rail));
                let total = if is_remote { on_nics.entry(nic).or_default() } else { &mut on_port };
                *total = total.saturating_add(message.bytes.saturating_mul(count));
            });
            senders.push(sent);
            on_a_port = on_a_port.max(on_port);
        }
        senders.sort_unstable();
        senders.dedup();
        let ports = layout.locations().iter().map(|it| it.ports).min().unwrap_or(1);
        let on_a_nic = on_nics.values().copied().max().unwrap_or_default() / u64::from(ports);
        let on_links: Time =
            speeds.nic.time_to_send(on_a_nic).max(speeds.scale_up.time_to_send(on_a_port));
        Self {
            pipeline: calls[0].plan.pipeline(),
            domains: Domains::new(layout),
            speeds,
            tuning: *planned.tuning(),
            planned: (times, overhead.costs()),
            slopes,
            senders,
            on_links: on_links.as_secs_f64(),
            network_bytes: on_nics.values().fold(0, |sum, it| sum.saturating_add(it.get())),
            messages,
        }
    }

    /// Its time under `config`, whose `ll128` and `nvls` have no effect.
    pub fn seconds(&self, config: &LibraryConfig) -> f64 {
        let tuning = Tuning { config: *config, ..self.tuning };
        let overhead = Overhead::new(self.pipeline, &self.domains, self.speeds, &tuning);
        let ((mut times, planned), costs) = (self.planned, overhead.costs());
        for ((slopes, cost), planned) in self.slopes.iter().zip(costs).zip(planned) {
            times = [0, 1].map(|which| times[which] + slopes[which] * (cost - planned));
        }
        let timing = IdleTiming::with(overhead);
        let busy = |[local, remote]: &[Sent; 2]| {
            let copying = timing.copying(local.data, local.messages, false)
                + timing.copying(remote.data, remote.messages, true);
            let (posting, spared) = timing.posting(remote.data, remote.messages);
            copying.max(posting - spared)
        };
        let busiest = self.senders.iter().map(busy).fold(self.on_links, f64::max);
        overhead.launch.as_secs_f64() + times[0].max(times[1] + busiest)
    }

    /// Its messages, and their bytes that cross the network.
    pub fn traffic(&self) -> (u64, u64) {
        (self.messages, self.network_bytes)
    }
}
