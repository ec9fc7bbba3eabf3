//! Times a group by running its real collectives as packets, on its own links and hashes, until
//! their rates settle. Each measurement is a short, fresh run of the exact engine on one thread.

mod log;
mod parallel;
mod probe;
mod setup;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;

use packetloom_fabric::{Outcome, Progress, RunOptions, Simulation, Status, Totals};
use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::PacketLevel;
use crate::catalog::{Catalog, Transfer, TransferId};
use crate::fingerprint::fingerprint;
use crate::rates::Timing;
use log::Track;
pub(crate) use parallel::all;
use probe::Log;
pub(crate) use setup::WARM_UP;

/// A connection with fewer messages than this shows no rate before it ends.
const MESSAGES_FOR_A_RATE: u64 = 16;
/// A packet-hop costs about so many events, with its share of the ACKs and credits.
const EVENTS_PER_HOP: f64 = 2.0;
/// A measurement with no timing for some transfer may go on to so many times its allowance.
const MOST_OVERRUN: f64 = 4.0;
/// The timings are worked out again whenever the events have grown by this factor.
const BETWEEN_LOOKS: f64 = 1.1;

/// What to measure.
pub(crate) struct Experiment {
    /// In ascending order.
    pub transfers: Vec<TransferId>,
    /// The share of each that is run in a repeat.
    pub scales: Vec<f64>,
    /// Connections remember congestion, so those that the job has used before are used here before
    /// too: the share of each transfer that is run for that, and the silence after it.
    pub warm_up: Option<(Vec<f64>, Time)>,
    /// For each transfer whose connections are used only a few times: how often. Later repeats are not timed.
    pub uses: Vec<Option<u32>>,
    /// For each transfer: the least time from the start of one repeat to that of the next.
    pub periods: Vec<Time>,
    /// For how long rates must be seen before they count as settled.
    pub least_seconds: f64,
    /// The packet-hops that it may take, and the most while a timing is less certain than `tolerance`.
    pub allowance: f64,
    pub limit: f64,
    pub tolerance: f64,
    /// For one transfer that met an outage: the period, and when it had started.
    pub outage: Option<(u32, Time)>,
}

/// What packets showed. It is the same whenever it is measured, so it can be kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    /// By transfer.
    pub(crate) timings: Vec<Option<Timing>>,
    /// How long an outage stopped the transfer. Absent, in any measurement, if the run got stuck.
    pub(crate) stall: Option<Time>,
    pub(crate) events: u64,
    /// For how long its transfers ran.
    pub(crate) seconds: f64,
    pub(crate) totals: Totals,
    /// The links that had a queue or were paused: the longest queue, and for how long.
    pub(crate) links: Vec<(LinkId, Bytes, Time)>,
    /// For each job: its resent packets, timeouts, the time that those took, and throttled connections.
    pub(crate) jobs: Vec<(u32, u64, u64, Time, u64)>,
}

impl Measurement {
    /// In packet-hops. Within scale-up domains there are events, but no packets.
    pub(crate) fn cost(&self) -> f64 {
        self.totals.data_packet_hops.max(self.events / 3) as f64
    }
}

impl Transfer {
    /// Whether its connections show their rates as it runs. Otherwise it is run whole, if need be shrunk.
    pub(crate) fn is_pipelined(&self) -> bool {
        self.messages_in_series >= MESSAGES_FOR_A_RATE
    }
}

impl Experiment {
    /// Stands for all that decides its measurement, on one fabric.
    pub fn key(&self, catalog: &Catalog<'_>) -> u64 {
        let addresses =
            Vec::from_iter(self.transfers.iter().map(|&id| catalog[id].likeness.address));
        let Self {
            scales, warm_up, uses, periods, least_seconds, allowance, limit, tolerance, ..
        } = self;
        let (start, faults) = (self.start(catalog), self.faults(catalog));
        let settings = (
            scales,
            warm_up,
            uses,
            periods,
            [least_seconds, allowance, limit, tolerance],
            start,
            faults,
        );
        // The trees of all who sum are in the way of each other's.
        let holders = self.transfers.iter().flat_map(|&id| catalog.holders(catalog[id].key));
        let sums =
            BTreeSet::from_iter(holders).into_iter().map(|&job| setup::sums_of(catalog, job));
        let groups =
            sums.map(|sums| Vec::from_iter(sums.iter().map(|it| (it.src, it.dst, it.connection))));
        let classes = setup::classes_of(catalog.network.setup);
        fingerprint((addresses, Vec::from_iter(groups), classes, format!("{settings:?}")))
    }

    /// Gives `None` if `go_on`, which is told of each further event, says to stop.
    pub fn measure(
        &self,
        catalog: &Catalog<'_>,
        packets: &dyn PacketLevel,
        go_on: &dyn Fn(u64) -> bool,
    ) -> Result<Option<Measurement>, String> {
        let log: Log = Arc::new(Mutex::new(self.tracks(catalog)));
        let (setup, jobs) = self.setup(catalog, &log);
        let models = packets.models(&setup)?;
        let simulation = Simulation::new(setup, models).map_err(|error| error.to_string())?;
        let mut options = RunOptions::default();
        options.threads = Some(NonZeroUsize::MIN);
        let (mut seen, mut next_look, mut is_interrupted) = (0, 0.0, false);
        // The kernel looks after so many events, not so much time, so it stops at the same one each time.
        let watch = &mut |at: Progress| {
            is_interrupted = !go_on(at.events - std::mem::replace(&mut seen, at.events));
            let is_due = at.events as f64 >= next_look;
            next_look = if is_due { BETWEEN_LOOKS * at.events as f64 } else { next_look };
            match is_interrupted || (is_due && self.is_over(catalog, &log.lock(), &at)) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        let outcome = simulation.run_watched(&options, watch).map_err(|error| error.to_string())?;
        Ok((!is_interrupted).then(|| self.measurement(catalog, &log.lock(), &outcome, &jobs)))
    }

    fn is_over(&self, catalog: &Catalog<'_>, tracks: &[Track], at: &Progress) -> bool {
        let spent = at.events as f64 / EVENTS_PER_HOP;
        let has_overrun = spent > self.limit.max(MOST_OVERRUN * self.allowance);
        if self.outage.is_some() {
            return has_overrun || self.stall(catalog, tracks).is_some();
        }
        let elapsed = at.now.saturating_sub(self.start(catalog)).as_secs_f64();
        let is_final = |(timing, is_settled): &(Timing, bool)| {
            let most =
                if timing.uncertainty > self.tolerance { self.limit } else { self.allowance };
            // One that is nearly done is better seen to its end.
            let is_nearly_done = (elapsed..1.4 * elapsed).contains(&timing.seconds);
            ((*is_settled && (elapsed >= self.least_seconds || timing.uncertainty == 0.0))
                || spent > most)
                && !is_nearly_done
        };
        has_overrun
            || log::timings(tracks, at.now).iter().all(|it| it.as_ref().is_some_and(is_final))
    }

    fn stall(&self, catalog: &Catalog<'_>, tracks: &[Track]) -> Option<Time> {
        let began = catalog.network.periods[self.outage?.0 as usize].0.start;
        tracks[0].stall(began, catalog[self.transfers[0]].alone)
    }

    fn measurement(
        &self,
        catalog: &Catalog<'_>,
        tracks: &[Track],
        outcome: &Outcome,
        jobs: &[u32],
    ) -> Measurement {
        let timings = log::timings(tracks, outcome.end).into_iter().map(|it| Some(it?.0));
        let busy = outcome
            .links
            .iter()
            .filter(|it| it.longest_queue > Bytes::ZERO || it.paused > Time::ZERO);
        let counts = jobs.iter().zip(&outcome.jobs).map(|(&index, job)| {
            (
                index,
                job.retransmitted_packets,
                job.timeouts,
                job.timed_out_for,
                job.throttled_connections,
            )
        });
        let seconds = outcome.end.saturating_sub(self.start(catalog));
        let is_stuck = matches!(outcome.status, Status::Stuck(_));
        Measurement {
            timings: timings.collect(),
            stall: self.stall(catalog, tracks).or((!is_stuck).then_some(seconds)),
            events: outcome.events,
            seconds: seconds.as_secs_f64(),
            totals: outcome.totals,
            links: busy.map(|link| (link.link, link.longest_queue, link.paused)).collect(),
            jobs: counts.collect(),
        }
    }
}
