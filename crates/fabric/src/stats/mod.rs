//! What one thread's nodes count. The counts merge to the same whole however nodes were shared out.

mod conservation;
mod counters;
mod distribution;
pub(crate) mod flow_log;
mod totals;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use packetloom_collectives::{Activity, Message, Milestone, Rank};
use packetloom_kernel::Processes;
use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Time};
use serde::{Deserialize, Serialize};

use self::flow_log::{FlowLog, Step};
use crate::collections::BoxPool;
use crate::config::Setup;
use crate::envelope::{Envelope, Posted};
use crate::watch::Log;

pub use conservation::Violation;
pub(crate) use conservation::{Conservation, balance};
pub use counters::Counters;
pub use distribution::Distribution;
pub use totals::{LinkRecord, Totals};

/// A stuck run names this many of each job's waiting ranks.
const RANKS_NAMED: usize = 4;

/// One lane of the buffer behind one port, named by the link that leaves that port.
pub(crate) type PortLane = (LinkId, u8);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Stats {
    pub(crate) totals: Totals,
    pub(crate) conservation: Conservation,
    pub(crate) jobs: Vec<JobStats>,
    pub(crate) counters: Counters,
    pub(crate) last_active: Time,
    pub(crate) links: Vec<LinkCount>,
    /// At the end: ingress lanes with a packet that waits for a blocked egress lane.
    pub(crate) waits: BTreeSet<(PortLane, PortLane)>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) flows: FlowLog,
    pub(crate) watched: Log,
    pub(crate) had_connections: bool,
    /// Not a statistic: it is here because each thread needs its own.
    #[serde(skip)]
    pub(crate) spare_envelopes: BoxPool<Envelope, 256>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct JobStats {
    pub(crate) latency: Distribution,
    pub(crate) messages_delivered: u64,
    pub(crate) messages_acked: u64,
    pub(crate) completion: Distribution,
    pub(crate) acknowledgement: Distribution,
    pub(crate) finished_ranks: u32,
    pub(crate) retransmitted_packets: u64,
    pub(crate) timeouts: u64,
    /// How long its queue pairs waited for those timeouts, added up.
    pub(crate) timed_out_for: Time,
    pub(crate) throttled_connections: u64,
    pub(crate) messages_sent: u64,
    pub(crate) listed_messages_sent: u64,
    pub(crate) bytes_sent: u64,
    /// Of the messages that were delivered.
    pub(crate) padding: i64,
    /// Of its parts of the sums that have ended.
    pub(crate) bytes_summed: u64,
    /// The last delivery, or end of compute.
    pub(crate) last_work: Time,
    /// For each iteration, how many ranks have ended it and when the last did.
    pub(crate) iterations: Vec<(u32, Time)>,
    pub(crate) spent: BTreeMap<Activity, u128>,
    /// The lowest few of the ranks that have not finished, and what each waits for.
    pub(crate) waiting: BTreeMap<Rank, String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LinkCount {
    pub(crate) link: LinkId,
    pub(crate) payload_bytes: u64,
    pub(crate) wire_bytes: u64,
    pub(crate) longest_queue: u64,
    pub(crate) blocked_for: Time,
    /// If it is blocked still.
    pub(crate) blocked_since: Option<Time>,
}

/// A message that its NIC gave up on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) time: Time,
    pub(crate) envelope: Envelope,
    pub(crate) cause: String,
}

impl Stats {
    #[inline(always)]
    pub(crate) fn job(&mut self, job: u32) -> &mut JobStats {
        if job as usize >= self.jobs.len() {
            self.add_jobs(job);
        }
        &mut self.jobs[job as usize]
    }

    #[cold]
    fn add_jobs(&mut self, last: u32) {
        self.jobs.resize_with(last as usize + 1, JobStats::default);
    }

    pub(crate) fn note_sent(&mut self, envelope: &Envelope, setup: &Setup) {
        let job = self.job(envelope.job);
        job.messages_sent += 1;
        job.listed_messages_sent += u64::from(envelope.message.row.is_some());
        job.bytes_sent = job.bytes_sent.saturating_add(envelope.message.bytes.get());
        let Message { dst, bytes, rail, .. } = envelope.message;
        self.log(envelope, Step::Sent { dst, bytes, rail }, envelope.started, setup);
    }

    pub(crate) fn note_delivered(&mut self, envelope: &Envelope, now: Time, setup: &Setup) {
        let job = self.job(envelope.job);
        job.messages_delivered += 1;
        job.padding += i64::from(envelope.message.padding);
        if setup.jobs[envelope.job as usize].is_warm_at(envelope.started) {
            job.completion.record(now - envelope.started);
        }
        job.last_work = job.last_work.max(now);
        self.log(envelope, Step::Delivered, now, setup);
    }

    pub(crate) fn note_acked(&mut self, envelope: &Envelope, now: Time, setup: &Setup) {
        let job = self.job(envelope.job);
        job.messages_acked += 1;
        if setup.jobs[envelope.job as usize].is_warm_at(envelope.started) {
            job.acknowledgement.record(now - envelope.started);
        }
        self.log(envelope, Step::Acked, now, setup);
    }

    pub(crate) fn note_posted(&mut self, job: u32) {
        self.job(job).messages_sent += 1;
    }

    pub(crate) fn note_summed(&mut self, posted: &Posted, delivered: Bytes, now: Time) {
        self.totals.payload_bytes_delivered += delivered.get();
        let job = self.job(posted.job);
        job.bytes_sent = job.bytes_sent.saturating_add(delivered.get());
        job.bytes_summed = job.bytes_summed.saturating_add(posted.message.bytes.get());
        job.messages_delivered += 1;
        job.messages_acked += 1;
        job.completion.record(now - posted.started);
        job.acknowledgement.record(now - posted.started);
        job.last_work = job.last_work.max(now);
    }

    #[cold]
    pub(crate) fn note_resent(&mut self, job: u32) {
        self.totals.retransmitted_packets += 1;
        self.job(job).retransmitted_packets += 1;
    }

    pub(crate) fn note_timeout(&mut self, job: u32, waited: Time) {
        self.totals.timeouts += 1;
        let job = self.job(job);
        job.timeouts += 1;
        job.timed_out_for = job.timed_out_for.saturating_add(waited);
    }

    pub(crate) fn note_throttled(&mut self, job: u32) {
        self.totals.throttled_connections += 1;
        self.job(job).throttled_connections += 1;
    }

    pub(crate) fn note_failed(&mut self, envelope: &Envelope, time: Time, cause: &str) {
        self.failures.push(Failure { time, envelope: *envelope, cause: cause.into() });
    }

    #[inline(always)]
    fn log(&mut self, envelope: &Envelope, step: Step, time: Time, setup: &Setup) {
        if setup.jobs[envelope.job as usize].records_flows {
            self.flows.note(envelope, step, time, setup.scratch.as_ref());
        }
    }

    /// Merges those of all threads and processes. Only the first process gets the records of
    /// links, flows and what is watched, which can be large.
    pub(crate) fn of_all(stats: Vec<Self>, processes: &dyn Processes) -> Self {
        let mut own = stats.into_iter().reduce(Self::merge).unwrap_or_default();
        let (links, flows) = (take(&mut own.links), take(&mut own.flows));
        let records = Self { links, flows, watched: take(&mut own.watched), ..Self::default() };
        let parts = processes.gather(records).into_iter().chain(processes.share(own));
        parts.reduce(Self::merge).unwrap_or_default()
    }

    fn merge(mut self, mut other: Self) -> Self {
        self.totals.merge(&other.totals);
        self.conservation.merge(&other.conservation);
        (0..).zip(other.jobs).for_each(|(index, job)| self.job(index).merge(job));
        self.counters.merge(&other.counters);
        self.last_active = self.last_active.max(other.last_active);
        self.had_connections |= other.had_connections;
        self.links.append(&mut other.links);
        self.waits.append(&mut other.waits);
        self.failures.append(&mut other.failures);
        self.flows.merge(other.flows);
        self.watched.merge(other.watched);
        self
    }
}

impl JobStats {
    pub(crate) fn reach(&mut self, milestone: Milestone, now: Time) {
        match milestone {
            Milestone::ComputeEnded => self.last_work = self.last_work.max(now),
            Milestone::IterationEnded(index) => self.end_iteration(index as usize, (1, now)),
            Milestone::Spent(activity, time) => {
                *self.spent.entry(activity).or_default() += u128::from(time.as_ps());
            }
            _ => {}
        }
    }

    fn end_iteration(&mut self, index: usize, (ranks, time): (u32, Time)) {
        if index >= self.iterations.len() {
            self.iterations.resize(index + 1, (0, Time::ZERO));
        }
        let (ended, last) = &mut self.iterations[index];
        (*ended, *last) = (*ended + ranks, time.max(*last));
    }

    pub(crate) fn note_waiting(&mut self, rank: Rank, reason: impl FnOnce() -> String) {
        let is_among_lowest = self.waiting.last_key_value().is_none_or(|(&last, _)| rank < last);
        if self.waiting.len() < RANKS_NAMED || is_among_lowest {
            self.waiting.insert(rank, reason());
        }
        if self.waiting.len() > RANKS_NAMED {
            self.waiting.pop_last();
        }
    }

    fn merge(&mut self, other: Self) {
        self.latency.merge(&other.latency);
        self.messages_delivered += other.messages_delivered;
        self.messages_acked += other.messages_acked;
        self.completion.merge(&other.completion);
        self.acknowledgement.merge(&other.acknowledgement);
        self.finished_ranks += other.finished_ranks;
        self.retransmitted_packets += other.retransmitted_packets;
        self.timeouts += other.timeouts;
        self.timed_out_for = self.timed_out_for.saturating_add(other.timed_out_for);
        self.throttled_connections += other.throttled_connections;
        self.messages_sent += other.messages_sent;
        self.listed_messages_sent += other.listed_messages_sent;
        self.bytes_sent = self.bytes_sent.saturating_add(other.bytes_sent);
        self.padding += other.padding;
        self.bytes_summed = self.bytes_summed.saturating_add(other.bytes_summed);
        self.last_work = self.last_work.max(other.last_work);
        for (index, ended) in other.iterations.into_iter().enumerate() {
            self.end_iteration(index, ended);
        }
        for (activity, time) in other.spent {
            *self.spent.entry(activity).or_default() += time;
        }
        other.waiting.into_iter().for_each(|(rank, reason)| self.note_waiting(rank, || reason));
    }
}
