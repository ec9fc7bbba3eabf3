//! Times a group by running its real collectives as packets, on its own links and hashes, until
//! their rates settle. Each measurement is a short, fresh run of the exact engine on one thread.

mod log;
mod parallel;
mod probe;

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;

use packetloom_collectives::{Message, Steering};
use packetloom_fabric::config::Fault;
use packetloom_fabric::{Job, Outcome, Progress, RunOptions, Setup, Simulation, Status, Totals};
use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::PacketLevel;
use crate::catalog::{Catalog, Footprint, LEAD_STEPS, Transfer, TransferId};
use crate::fingerprint::fingerprint;
use crate::group::Group;
use crate::rates::Timing;
use log::Track;
pub(crate) use parallel::all;
use probe::{Log, Part, PartWork, Portion, Probe};

/// A connection with fewer messages than this shows no rate before it ends.
const MESSAGES_FOR_A_RATE: u64 = 16;
/// A packet-hop costs about so many events, with its share of the ACKs and credits.
const EVENTS_PER_HOP: f64 = 2.0;
/// A measurement with no timing for some transfer may go on to so many times its allowance.
const MOST_OVERRUN: f64 = 4.0;
/// The timings are worked out again whenever the events have grown by this factor.
const BETWEEN_LOOKS: f64 = 1.1;
/// A warm-up is meant to take about this long.
pub(crate) const WARM_UP: Time = Time::from_ms(2);
/// Reduction trees are set up by then.
const FIRST_START: Time = Time::from_us(100);
/// A transfer that an outage struck is started at most this long before it.
const BEFORE_AN_OUTAGE: Time = Time::from_us(200);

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
    /// For an outage: how long it stopped the transfer, unless for good.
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

    /// A share of it: as few of its rounds as hold that much, with smaller messages for the rest.
    fn portion(&self, share: f64) -> Portion {
        let all = f64::from(self.rounds.max(1));
        let rounds = if self.is_pipelined() { (share * all - 1e-6).ceil().max(1.0) } else { all };
        Portion { rounds: rounds as u32, scale: (share * all / rounds).min(1.0) }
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
        fingerprint((addresses, format!("{settings:?}")))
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

    /// When the last member of each transfer starts. Idle time costs nothing, so an outage keeps its own.
    fn start(&self, catalog: &Catalog<'_>) -> Time {
        let leads = self.transfers.iter().filter(|&&id| !catalog[id].leads.is_empty());
        let longest_lead = leads.map(|&id| catalog[catalog[id].base].alone).fold(0.0, f64::max);
        match self.outage {
            Some((period, started)) => started.max(
                catalog.network.periods[period as usize].0.start.saturating_sub(BEFORE_AN_OUTAGE),
            ),
            None => {
                let warming =
                    self.warm_up.as_ref().map_or(Time::ZERO, |(_, pause)| WARM_UP * 2 + *pause);
                (FIRST_START + warming).saturating_add(Time::from_secs_f64(longest_lead))
            }
        }
    }

    /// An outage is met as it happened. Otherwise the links stay in the transfers' state throughout.
    fn faults(&self, catalog: &Catalog<'_>) -> Vec<Fault> {
        let network = catalog.network;
        if self.outage.is_some() {
            return network.setup.faults.clone();
        }
        let state = &network.states[catalog[self.transfers[0]].key.state as usize];
        let on = |link: LinkId| {
            let mut fault = Fault::default();
            fault.link = Some(network.topology().link_names(link));
            fault.cable = Some(network.topology().cable_index(link));
            fault
        };
        // A fault acts on both directions of its cable.
        let is_first = |link: LinkId| link < network.topology().reverse(link);
        let rates = state.model.conditions().link_rates.iter().filter(|it| is_first(it.0)).map(
            |&(link, rate)| {
                let mut fault = on(link);
                (fault.down, fault.rate) =
                    (rate.as_bps() == 0, Some(rate).filter(|rate| rate.as_bps() > 0));
                fault
            },
        );
        let losses = state.losses.iter().filter(|it| is_first(it.0)).map(|&(link, loss)| {
            let mut fault = on(link);
            fault.loss = Some(loss);
            fault
        });
        rates.chain(losses).collect()
    }

    fn tracks(&self, catalog: &Catalog<'_>) -> Vec<Track> {
        let track = |(number, fair): (usize, f64)| {
            let (id, scale) = (self.transfers[number], self.scales[number]);
            let (transfer, mut connections) = (&catalog[id], Vec::new());
            let members = catalog.members(transfer.key);
            if transfer.is_pipelined() && scale == 1.0 {
                let mut footprint = Footprint::new(catalog, transfer.key, &members);
                let all = (0..members.len())
                    .flat_map(|member| footprint.of_each(catalog, transfer.key, member));
                let crosses = |loads: &[crate::catalog::Load]| {
                    loads.iter().any(|it| catalog.network.link_of(it.resource).is_some())
                };
                let paced = all.filter(|(_, loads)| crosses(loads) == transfer.crosses_fabric());
                connections.extend(paced.map(|(connection, loads)| (connection.total, loads)));
            }
            let mut track =
                Track::new(catalog.call(transfer.key).map_or(1, |_| members.len()), connections);
            (track.scale, track.latency) = (scale, transfer.latency.as_secs_f64());
            (track.fair, track.fill) = (fair, transfer.fill + track.latency);
            // What the pipeline takes to fill with empty messages does not shrink.
            let gpus = &catalog.network.setup.jobs[transfer.key.job as usize].gpus;
            let delay = |it: &Message| {
                catalog.network.idle_time(catalog.network.way(gpus, it), Bytes::ZERO)
            };
            let empty =
                catalog.call(transfer.key).map(|(plan, call)| plan.idle_timing(call, &delay).fill);
            let empty = empty.map_or(track.latency, Time::as_secs_f64).min(track.fill);
            track.shrunken_fill = empty + transfer.portion(scale).scale * (track.fill - empty);
            let most = self.uses[number].map(|uses| (f64::from(uses) / scale).ceil() as usize);
            track.most_repeats = if self.is_repeatable() { 1 } else { most.unwrap_or(usize::MAX) };
            track
        };
        let fair = Group::new(catalog, &self.transfers).fair_seconds();
        fair.into_iter().enumerate().map(track).collect()
    }

    /// Whether a second repeat would only show the first again.
    fn is_repeatable(&self) -> bool {
        self.outage.is_some() || (self.scales == [1.0] && self.uses[0].is_none_or(|uses| uses == 1))
    }

    /// The run, and the index in the whole run of each of its jobs.
    fn setup(&self, catalog: &Catalog<'_>, log: &Log) -> (Setup, Vec<u32>) {
        let whole = catalog.network.setup;
        let keys = self.transfers.iter().map(|&id| catalog[id].key);
        let mut indices =
            Vec::from_iter(keys.flat_map(|key| [catalog.holders(key), &[key.job]].concat()));
        // Trees go to jobs in the order of their starts.
        indices.sort_by_key(|&job| (whole.jobs[job as usize].start, job));
        indices.dedup();
        let job = |&index: &u32| {
            let own = (0..).zip(&self.transfers).filter(|(_, id)| catalog[**id].key.job == index);
            let parts =
                own.map(|(number, _)| (number, self.part(catalog, number as usize))).collect();
            let probe = Probe::new(catalog.plan(index, 0), parts, sums_of(catalog, index), log);
            let original = &whole.jobs[index as usize];
            let mut job = Job::new(&original.name, original.gpus.clone(), Arc::new(probe));
            job.class = original.class;
            job
        };
        let mut setup = Setup::new(Arc::clone(&whole.topology));
        (setup.seed, setup.signal_delay, setup.checks_routes) =
            (whole.seed, whole.signal_delay, false);
        (setup.switch, setup.nic, setup.routing) =
            (whole.switch.clone(), whole.nic.clone(), whole.routing.clone());
        let classes = whole
            .jobs
            .iter()
            .map(|job| job.class.saturating_add(job.extra_classes).saturating_add(1));
        setup.switch.classes = setup.switch.classes.or(classes.max());
        (setup.jobs, setup.faults) = (indices.iter().map(job).collect(), self.faults(catalog));
        (setup, indices)
    }

    fn part(&self, catalog: &Catalog<'_>, number: usize) -> Part {
        let (transfer, scale) = (&catalog[self.transfers[number]], self.scales[number]);
        let work = match (catalog.call(transfer.key), transfer.key.work.message()) {
            (Some((plan, call)), _) => {
                // The engine itself stops a transfer while its window is closed.
                let mut steering: Steering = plan.steering().clone();
                steering.window = None;
                PartWork::Call(plan.steered(Arc::new(steering)), call)
            }
            (_, message) => PartWork::Message(message.expect("only schedules are measured")),
        };
        let step = scale * catalog[transfer.base].alone / f64::from(LEAD_STEPS);
        let lead = |&lead: &u8| Time::from_secs_f64(f64::from(lead) * step);
        Part {
            work,
            members: catalog.members(transfer.key),
            warm_up: self
                .warm_up
                .as_ref()
                .map(|(shares, _)| (FIRST_START, transfer.portion(shares[number]))),
            start: self.start(catalog),
            leads: transfer.leads.iter().map(lead).collect(),
            portion: transfer.portion(scale),
            period: self.periods[number],
            drains: transfer.drains,
            repeats: !self.is_repeatable(),
        }
    }
}

/// All of a job's sums, in the order of their senders.
fn sums_of(catalog: &Catalog<'_>, job: u32) -> Arc<Vec<Message>> {
    let (workload, mut sums) = (&catalog.network.setup.jobs[job as usize].workload, Vec::new());
    for rank in 0..if workload.has_sums() { workload.ranks() } else { 0 } {
        workload.demands(rank, &mut |message| sums.extend(message.sum.map(|_| *message)));
    }
    Arc::new(sums)
}
