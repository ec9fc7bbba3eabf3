//! What came of a run.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use packetloom_collectives::Activity;
use packetloom_kernel::{Effort, Ending, Finished, Processes, spread};
use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Rate, Time};
use serde::{Deserialize, Serialize};

use super::ledger::balance;
use super::tally::JobTally;
use super::{Distribution, Flows, Job, LinkCount, Tally, Violation, stuck};
use crate::{Counters, config::FlowControl, node::Fabric, watch::Observations, world::World};

const LINKS_AT_A_TIME: usize = 1 << 14;

/// The result of a run. Only `threads` and `effort` depend on how it was run, and `==` leaves
/// them out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How it ended.
    pub status: Status,
    /// When it ended: with its last work, its last ACK included, unless it was stopped.
    pub end: Time,
    /// Counts over the whole fabric.
    pub totals: Totals,
    /// The models' own counts.
    pub counters: Counters,
    /// In the set-up's order.
    pub jobs: Vec<JobOutcome>,
    /// By [`LinkId`], if the set-up records links.
    pub links: Vec<LinkRecord>,
    /// Of the jobs that record flows, in a fixed order.
    pub flows: Flows,
    /// What the set-up asked to watch.
    pub watched: Observations,
    /// Arrivals, timers and signals handled.
    pub events: u64,
    /// How many threads shared the work, in each process.
    pub threads: usize,
    /// Where the time went.
    pub effort: Effort,
}

impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        let Self { status, end, totals, counters, jobs, links, flows, watched, events, .. } = self;
        (status, end, totals, events) == (&other.status, &other.end, &other.totals, &other.events)
            && (counters, jobs, watched) == (&other.counters, &other.jobs, &other.watched)
            && (links, flows) == (&other.links, &other.flows)
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// Every job finished.
    Complete,
    /// It reached `stop_at` first.
    TimeLimit,
    /// The watcher ended it.
    Interrupted,
    /// Work was left and nothing more could happen, for this reason.
    Stuck(String),
}

macro_rules! totals {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Counts over the whole fabric.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Totals {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Totals {
            pub(super) fn merge(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

totals! {
    /// Payload that reached its receiver, each byte once, over the fabric or a scale-up domain.
    payload_bytes_delivered,
    /// Crossings of a fabric link by a data packet.
    data_packet_hops,
    /// Packets lost, ACKs included.
    drops,
    /// Packets cut down to their header.
    trims,
    /// Packets marked.
    ecn_marks,
    /// Pause frames sent.
    pfc_pauses,
    /// Times that a port sat idle with a packet waiting, for lack of credit.
    credit_stalls,
    /// Data packets sent again.
    retransmitted_packets,
    /// Data packets that arrived before an earlier one.
    out_of_order_packets,
    /// Messages that were not delivered in full, with those of a trace that never started.
    flows_unfinished,
    /// ACKs sent.
    acks,
    /// NAKs sent.
    naks,
    /// Congestion notifications sent.
    cnps,
    /// Times that a sender gave up waiting for an ACK.
    timeouts,
    /// Queue pairs whose rate or window ever fell. If none, the congestion control never acted.
    throttled_connections,
    /// Payload moved within scale-up domains, hops to and from a NIC included.
    scale_up_bytes,
}

/// What became of one job.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JobOutcome {
    /// When its last byte was delivered and its last compute ended.
    pub finish: Option<Time>,
    /// When the last rank ended each iteration that all have ended.
    pub iteration_ends: Vec<Time>,
    /// From each message's start to the delivery of its last byte.
    pub completion: Distribution,
    /// From each message's start to its last ACK.
    pub acknowledgement: Distribution,
    /// From each data packet's leaving its NIC to its arrival, to the nanosecond.
    pub latency: Distribution,
    /// The time that its ranks reported for each activity: the mean over ranks.
    pub spent: BTreeMap<Activity, Time>,
    /// Data packets that its queue pairs sent again.
    pub retransmitted_packets: u64,
    /// Times that one of its queue pairs gave up waiting for an ACK.
    pub timeouts: u64,
    /// How long they had waited, added up over them all.
    pub timed_out_for: Time,
    /// Its queue pairs whose rate or window ever fell.
    pub throttled_connections: u64,
}

/// One direction of one cable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LinkRecord {
    /// Which.
    pub link: LinkId,
    /// The payload of the data packets that crossed it.
    pub payload: Bytes,
    /// The share of its full rate that all frames took, from the first job's start to the end.
    pub utilization: f64,
    /// The most that ever waited for it in a switch.
    pub longest_queue: Bytes,
    /// How long any of its lanes was paused or out of credit.
    pub paused: Time,
    /// How long its frames take at the mean rate that faults left it.
    pub busy: Time,
    /// The least rate that it had; zero if it was ever down.
    pub lowest_rate: Rate,
    /// Whether it was ever down or lossy.
    pub had_loss: bool,
}

impl Outcome {
    pub(super) fn gather(
        world: &Arc<World>,
        finished: Finished<Fabric>,
        processes: &dyn Processes,
    ) -> Result<Self, Violation> {
        let threads = finished.tallies.len();
        let mut tally = Tally::of_all(finished.tallies, processes);
        tally.ledger.check(world.sizing.switch.flow_control == FlowControl::Credit)?;
        if tally.had_connections {
            world.report_unmade_controllers(&mut tally.counters);
        }
        tally.jobs.resize_with(world.jobs.len(), JobTally::default);
        let is_complete =
            world.jobs.iter().zip(&tally.jobs).all(|(job, tally)| is_done(job, tally));
        let is_quiet = tally.jobs.iter().all(|job| job.messages_acked == job.messages_sent);
        let status = match finished.ending {
            _ if is_complete => Status::Complete,
            Ending::Drained => Status::Stuck(stuck::diagnose(world, &tally)),
            Ending::TimeLimit => Status::TimeLimit,
            Ending::Interrupted => Status::Interrupted,
        };
        if status == Status::Complete {
            let sent = tally.jobs.iter().map(|job| job.bytes_sent).sum();
            balance(
                "payload was",
                (sent, "sent"),
                (tally.totals.payload_bytes_delivered, "delivered"),
            )?;
        }
        let was_stopped = finished.ending != Ending::Drained && !(is_complete && is_quiet);
        let end = if was_stopped { finished.progress.now } else { tally.last_active };
        let jobs = world.jobs.iter().zip(tally.jobs);
        let jobs = jobs.map(|(job, counted)| {
            tally.totals.flows_unfinished += unfinished_flows(job, &counted, end);
            JobOutcome::new(job, counted)
        });
        let mut outcome = Self {
            jobs: jobs.collect(),
            status,
            end,
            totals: tally.totals,
            counters: tally.counters,
            links: Vec::new(),
            flows: Flows::default(),
            watched: Observations::default(),
            events: finished.progress.events,
            threads,
            effort: finished.effort,
        };
        if processes.rank() == 0 {
            outcome.links = link_records(world, &tally.links, end);
            outcome.flows = Flows::new(world, tally.flows, end);
            outcome.watched = tally.watched.into_observations(world, end);
        }
        Ok(outcome)
    }
}

impl JobOutcome {
    fn new(job: &Job, tally: JobTally) -> Self {
        let ranks = job.gpus.len() as u32;
        let ended = tally.iterations.iter().take_while(|(ended, _)| *ended == ranks);
        let mean = |total: &u128| Time::from_ps((total / u128::from(ranks)) as u64);
        Self {
            finish: is_done(job, &tally).then_some(tally.last_work.max(job.start)),
            iteration_ends: ended.map(|&(_, time)| time).collect(),
            spent: tally.spent.iter().map(|(&activity, total)| (activity, mean(total))).collect(),
            completion: tally.completion,
            acknowledgement: tally.acknowledgement,
            latency: tally.latency,
            retransmitted_packets: tally.retransmitted_packets,
            timeouts: tally.timeouts,
            timed_out_for: tally.timed_out_for,
            throttled_connections: tally.throttled_connections,
        }
    }
}

fn is_done(job: &Job, tally: &JobTally) -> bool {
    tally.finished_ranks as usize == job.gpus.len()
        && tally.messages_delivered == tally.messages_sent
}

fn unfinished_flows(job: &Job, tally: &JobTally, end: Time) -> u64 {
    let mut listed = 0u64;
    if !is_done(job, tally) {
        job.listed_flows(end, &mut |_| listed += 1);
    }
    tally.messages_sent - tally.messages_delivered
        + listed.saturating_sub(tally.listed_messages_sent)
}

fn link_records(world: &World, counts: &[LinkCount], end: Time) -> Vec<LinkRecord> {
    let links = if world.records_links { world.topology.link_count() as usize } else { 0 };
    let mut count_of = vec![u32::MAX; links];
    (0..).zip(counts).for_each(|(place, count)| count_of[count.link.index()] = place);
    let start = world.jobs.iter().map(|job| job.start).min().unwrap_or_default();
    let mut records = vec![LinkRecord::default(); links];
    let runs = (0..).step_by(LINKS_AT_A_TIME).zip(records.chunks_mut(LINKS_AT_A_TIME));
    spread(world.threads, runs, |(first, records)| {
        for (link, record) in (first..).map(LinkId).zip(records) {
            *record = world.faults.idle_record(&world.topology, link, end);
            if let Some(count) = counts.get(count_of[link.index()] as usize) {
                record.add(count, world, start..end);
            }
        }
    });
    records
}

impl LinkRecord {
    fn add(&mut self, count: &LinkCount, world: &World, span: Range<Time>) {
        let (topology, Range { start, end }) = (&world.topology, span);
        let capacity = topology.link(count.link).rate.bytes_in(end.saturating_sub(start));
        let still_blocked =
            count.blocked_since.map_or(Time::ZERO, |since| end.saturating_sub(since));
        let mean_rate = world.faults.mean_rate(topology, count.link, start..end);
        self.payload = Bytes::new(count.payload_bytes);
        self.utilization = (count.wire_bytes as f64 / capacity.get().max(1) as f64).min(1.0);
        self.longest_queue = Bytes::new(count.longest_queue);
        self.paused = count.blocked_for + still_blocked;
        self.busy = mean_rate.time_to_send(Bytes::new(count.wire_bytes));
    }
}
