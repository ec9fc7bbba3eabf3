//! A pass's counts, and what its measurements add to them.

use packetloom_fabric::watch::Observations;
use packetloom_fabric::{JobOutcome, LinkEstimate, Status, Totals};
use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Time};

use crate::catalog::{Catalog, TransferId, Volume};
use crate::engine::{Pass, SentMessage};
use crate::measure::Measurement;

/// The result of a run at the flow level or at the hybrid level.
#[derive(Debug)]
#[non_exhaustive]
pub struct Estimate {
    /// How it ended.
    pub status: Status,
    /// When.
    pub end: Time,
    /// In the set-up's order. They have no distributions.
    pub jobs: Vec<JobOutcome>,
    /// For each job that finished at the hybrid level: the likely error of its duration, as a share.
    pub errors: Vec<Option<f64>>,
    /// The bytes and the packet-hops are those of the whole work. The other counts are scaled up
    /// from the measurements: they tell what acted, and hardly how often.
    pub totals: Totals,
    /// By [`LinkId`], if the set-up records links. Queues and pauses are as rough as those counts.
    pub links: Vec<LinkEstimate>,
    /// The point-to-point messages of the jobs that record flows.
    pub messages: Vec<SentMessage>,
    /// What the watched ranks and pipeline stages did.
    pub watched: Observations,
    /// Those of all passes and measurements, with the ones that the cache spared.
    pub events: u64,
    /// The packet-hops that were simulated, without those.
    pub simulated_packet_hops: u64,
}

impl Estimate {
    pub(crate) fn of(pass: Pass, catalog: &Catalog<'_>) -> Self {
        let Pass { status, end, events, mut jobs, repeats, messages, watched, undelivered, .. } =
            pass;
        let carried = || {
            (0..)
                .zip(&repeats)
                .filter(|(_, times)| **times > 0.0)
                .map(|(id, &times): (TransferId, _)| (&catalog[id], times))
        };
        let sum = |pick: fn(&Volume) -> f64| {
            carried().map(|(it, times)| times * pick(&it.volume)).sum::<f64>().round() as u64
        };
        let mut totals = Totals::default();
        totals.payload_bytes_delivered = sum(|volume| volume.payload);
        totals.data_packet_hops = sum(|volume| volume.packet_hops);
        totals.scale_up_bytes = sum(|volume| volume.scale_up_bytes);
        totals.flows_unfinished = undelivered;
        for (transfer, times) in carried() {
            let summed = &mut jobs[transfer.key.job as usize].summed;
            *summed =
                summed.saturating_add(Bytes::new((times * transfer.volume.summed_bytes) as u64));
        }
        let links = if catalog.network.setup.records_links {
            link_bytes(catalog, &repeats)
        } else {
            Vec::new()
        };
        let errors = vec![None; jobs.len()];
        Self {
            status,
            end,
            jobs,
            errors,
            totals,
            links,
            messages,
            watched,
            events,
            simulated_packet_hops: 0,
        }
    }

    /// Adds the signs of congestion in a measurement of a situation that lasted so many `seconds`.
    pub(crate) fn add_signs(&mut self, measurement: &Measurement, seconds: f64) {
        let times = if seconds > 0.0 && measurement.seconds > 0.0 {
            seconds / measurement.seconds
        } else {
            1.0
        };
        let mut signs = measurement.totals;
        (
            signs.payload_bytes_delivered,
            signs.data_packet_hops,
            signs.scale_up_bytes,
            signs.flows_unfinished,
        ) = (0, 0, 0, 0);
        self.totals.add_scaled(&signs, times);
        for &(link, queue, paused) in &measurement.links {
            if let Some(link) = self.links.get_mut(link.index()) {
                link.longest_queue = link.longest_queue.max(queue);
                link.paused = link.paused.saturating_add(paused.scaled(times)).min(self.end);
            }
        }
        let scaled = |count: u64| (count as f64 * times).ceil() as u64;
        for &(job, resent, timeouts, waited, throttled) in &measurement.jobs {
            let job = &mut self.jobs[job as usize];
            job.retransmitted_packets += scaled(resent);
            job.timeouts += scaled(timeouts);
            job.timed_out_for = job.timed_out_for.saturating_add(waited.scaled(times));
            job.throttled_connections = job.throttled_connections.max(throttled);
        }
    }
}

fn link_bytes(catalog: &Catalog<'_>, repeats: &[f64]) -> Vec<LinkEstimate> {
    let (network, count) = (catalog.network, catalog.network.topology().link_count());
    let mut bytes = vec![0.0; count as usize];
    for (index, state) in (0..).zip(&network.states) {
        let mut in_state = vec![0.0; count as usize];
        for (id, times) in (0..).zip(repeats).filter(|&(id, _)| catalog[id].key.state == index) {
            for load in catalog[id].loads.iter().filter(|load| load.resource < count) {
                in_state[load.resource as usize] +=
                    times * load.seconds * network.capacity(state, load.resource);
            }
        }
        for (link, total) in (0..).map(LinkId).zip(&mut bytes) {
            *total += in_state[state.bundles.stands_for(link).index()];
        }
    }
    let estimate = |bytes: f64| LinkEstimate {
        payload: Bytes::new(bytes.round() as u64),
        ..Default::default()
    };
    bytes.into_iter().map(estimate).collect()
}
