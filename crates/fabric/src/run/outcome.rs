//! What came of a run.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use packetloom_collectives::Activity;
use packetloom_kernel::{Ending, Finished, Processes, Profile, par_map};
use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Time};

use super::{Flows, stuck};
use crate::config::{FlowControl, Job};
use crate::context::Fabric;
use crate::network::Network;
use crate::stats::{
    Counters, Distribution, JobStats, LinkCount, LinkRecord, Stats, Totals, Violation, balance,
};
use crate::watch::Observations;

const LINKS_AT_A_TIME: usize = 1 << 14;

/// The result of a run. Only `threads` and `profile` depend on how it was run, and `==` leaves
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
    pub profile: Profile,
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

/// What became of one job.
#[derive(Clone, Debug, Default, PartialEq)]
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
    /// What its ranks put into the in-network sums that have ended.
    pub summed: Bytes,
    /// Data packets that it sent again.
    pub retransmitted_packets: u64,
    /// Times that one of its queue pairs gave up waiting for an ACK.
    pub timeouts: u64,
    /// How long they had waited, added up over them all.
    pub timed_out_for: Time,
    /// Its queue pairs whose rate or window ever fell.
    pub throttled_connections: u64,
}

impl Outcome {
    pub(super) fn gather(
        network: &Arc<Network>,
        finished: Finished<Fabric>,
        processes: &dyn Processes,
    ) -> Result<Self, Violation> {
        let threads = finished.stats.len();
        let mut stats = Stats::of_all(finished.stats, processes);
        stats.conservation.check(network.sizing.switch.flow_control == FlowControl::Credit)?;
        if stats.had_connections {
            network.report_unmade_controllers(&mut stats.counters);
        }
        stats.jobs.resize_with(network.setup.jobs.len(), JobStats::default);
        let is_complete =
            network.setup.jobs.iter().zip(&stats.jobs).all(|(job, stats)| is_done(job, stats));
        let is_quiet = stats.jobs.iter().all(|job| job.messages_acked == job.messages_sent);
        let status = match finished.ending {
            _ if is_complete => Status::Complete,
            Ending::Drained => Status::Stuck(stuck::diagnose(network, &stats)),
            Ending::TimeLimit => Status::TimeLimit,
            Ending::Interrupted => Status::Interrupted,
        };
        if status == Status::Complete {
            let sent = stats.jobs.iter().map(|job| job.bytes_sent).sum();
            balance(
                "payload was",
                (sent, "sent"),
                (stats.totals.payload_bytes_delivered, "delivered"),
            )?;
        }
        let padding: i64 = stats.jobs.iter().map(|job| job.padding).sum();
        let delivered = &mut stats.totals.payload_bytes_delivered;
        *delivered = delivered.saturating_add_signed(-padding);
        let was_stopped = finished.ending != Ending::Drained && !(is_complete && is_quiet);
        let end = if was_stopped { finished.progress.now } else { stats.last_active };
        let jobs = network.setup.jobs.iter().zip(stats.jobs);
        let jobs = jobs.map(|(job, counted)| {
            stats.totals.flows_unfinished += unfinished_flows(job, &counted, end);
            JobOutcome::new(job, counted)
        });
        let mut outcome = Self {
            jobs: jobs.collect(),
            status,
            end,
            totals: stats.totals,
            counters: stats.counters,
            links: Vec::new(),
            flows: Flows::default(),
            watched: Observations::default(),
            events: finished.progress.events,
            threads,
            profile: finished.profile,
        };
        if processes.rank() == 0 {
            outcome.links = link_records(network, &stats.links, end);
            outcome.flows = Flows::new(network, stats.flows, end);
            outcome.watched = stats.watched.into_observations(&network.setup, end);
        }
        Ok(outcome)
    }
}

impl JobOutcome {
    fn new(job: &Job, mut stats: JobStats) -> Self {
        for times in [&mut stats.completion, &mut stats.acknowledgement, &mut stats.latency] {
            times.settle();
        }
        let ranks = job.gpus.len() as u32;
        let ended = stats.iterations.iter().take_while(|(ended, _)| *ended == ranks);
        let mean = |total: &u128| Time::from_ps((total / u128::from(ranks)) as u64);
        Self {
            finish: is_done(job, &stats).then_some(stats.last_work.max(job.start)),
            iteration_ends: ended.map(|&(_, time)| time).collect(),
            spent: stats.spent.iter().map(|(&activity, total)| (activity, mean(total))).collect(),
            completion: stats.completion,
            acknowledgement: stats.acknowledgement,
            latency: stats.latency,
            summed: Bytes::new(stats.bytes_summed),
            retransmitted_packets: stats.retransmitted_packets,
            timeouts: stats.timeouts,
            timed_out_for: stats.timed_out_for,
            throttled_connections: stats.throttled_connections,
        }
    }
}

fn is_done(job: &Job, stats: &JobStats) -> bool {
    stats.finished_ranks as usize == job.gpus.len()
        && stats.messages_delivered == stats.messages_sent
}

fn unfinished_flows(job: &Job, stats: &JobStats, end: Time) -> u64 {
    let mut listed = 0u64;
    if !is_done(job, stats) {
        job.listed_flows(end, &mut |_| listed += 1);
    }
    stats.messages_sent - stats.messages_delivered
        + listed.saturating_sub(stats.listed_messages_sent)
}

pub(super) fn link_records(network: &Network, counts: &[LinkCount], end: Time) -> Vec<LinkRecord> {
    let links =
        if network.setup.records_links { network.topology.link_count() as usize } else { 0 };
    let mut count_of = vec![u32::MAX; links];
    (0..).zip(counts).for_each(|(place, count)| count_of[count.link.index()] = place);
    let start = network.setup.jobs.iter().map(|job| job.start).min().unwrap_or_default();
    let mut records = vec![LinkRecord::default(); links];
    let runs = (0..).step_by(LINKS_AT_A_TIME).zip(records.chunks_mut(LINKS_AT_A_TIME));
    par_map(network.threads, runs, |(first, records)| {
        for (link, record) in (first..).map(LinkId).zip(records) {
            *record = network.faults.idle_record(&network.topology, link, end);
            if let Some(count) = counts.get(count_of[link.index()] as usize) {
                record.add(count, network, start..end);
            }
        }
    });
    records
}

impl LinkRecord {
    fn add(&mut self, count: &LinkCount, network: &Network, span: Range<Time>) {
        let (topology, Range { start, end }) = (&network.topology, span);
        let capacity = topology.link(count.link).rate.bytes_in(end.saturating_sub(start));
        let still_blocked =
            count.blocked_since.map_or(Time::ZERO, |since| end.saturating_sub(since));
        let mean_rate = network.faults.mean_rate(topology, count.link, start..end);
        self.payload = Bytes::new(count.payload_bytes);
        self.utilization = (count.wire_bytes as f64 / capacity.get().max(1) as f64).min(1.0);
        self.longest_queue = Bytes::new(count.longest_queue);
        self.paused = count.blocked_for + still_blocked;
        self.busy = mean_rate.time_to_send(Bytes::new(count.wire_bytes));
    }
}
