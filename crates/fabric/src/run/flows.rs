//! A record for each message, joined from what its sender and its receiver noted.

use std::{fmt, io, sync::Arc};

use packetloom_collectives::{Message, Rank};
use packetloom_kernel::par_map;
use packetloom_units::{Bytes, Time};

use crate::network::Network;
use crate::stats::flow_log::{Entries, Entry, FlowLog, Step};

const RECORDS_AT_A_TIME: usize = 4096;

/// The messages of the jobs that record flows: by job, then a job's listed flows in their own
/// order, and others by sender in the order sent. Reading fails only if the set-up's scratch does.
#[derive(Clone, Default)]
pub struct Flows(Option<Arc<(Arc<Network>, FlowLog, Time)>>);

/// One message of a job that records its flows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowRecord {
    /// The job's index.
    pub job: usize,
    /// The sender.
    pub src: Rank,
    /// The receiver.
    pub dst: Rank,
    /// The payload.
    pub bytes: Bytes,
    /// When it was sent, if it was.
    pub start: Option<Time>,
    /// When its last byte arrived, if that did.
    pub delivered: Option<Time>,
    /// When the sender had its last ACK, if it did.
    pub acked: Option<Time>,
    /// How long it would take to be delivered on an idle fabric, storing and forwarding.
    pub ideal: Time,
}

impl Flows {
    pub(super) fn new(network: &Arc<Network>, mut log: FlowLog, end: Time) -> Self {
        log.sort();
        let is_wanted = network.setup.jobs.iter().any(|job| job.records_flows);
        Self(is_wanted.then(|| Arc::new((Arc::clone(network), log, end))))
    }

    /// Visits each record in turn, holding few of them in memory. Stops at the first error.
    pub fn try_for_each(
        &self,
        mut visit: impl FnMut(FlowRecord) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some((network, log, end)) = self.0.as_deref() else { return Ok(()) };
        let mut reader =
            Reader { network, entries: log.entries()?, ready: Vec::new(), visit: &mut visit };
        for (index, job) in (0..).zip(&network.setup.jobs).filter(|(_, job)| job.records_flows) {
            let mut result = Ok(());
            job.listed_flows(*end, &mut |message| {
                if result.is_ok() {
                    result = reader.visit_through(index, message);
                }
            });
            result?;
        }
        while reader.visit_next_if(|_| true)? {}
        reader.hand_over()
    }

    /// All the records.
    pub fn to_vec(&self) -> io::Result<Vec<FlowRecord>> {
        let mut records = Vec::new();
        self.try_for_each(|record| {
            records.push(record);
            Ok(())
        })?;
        Ok(records)
    }
}

impl PartialEq for Flows {
    fn eq(&self, other: &Self) -> bool {
        matches!((self.to_vec(), other.to_vec()), (Ok(own), Ok(other)) if own == other)
    }
}

impl fmt::Debug for Flows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_vec().fmt(f)
    }
}

struct Reader<'a> {
    network: &'a Network,
    entries: Entries<'a>,
    /// Records that lack only their ideal times, each with its message.
    ready: Vec<(FlowRecord, Message)>,
    visit: &'a mut dyn FnMut(FlowRecord) -> io::Result<()>,
}

impl Reader<'_> {
    /// Visits whatever comes before a listed flow, and then that flow, whether it was sent or not.
    fn visit_through(&mut self, job: u32, listed: &Message) -> io::Result<()> {
        let order =
            |entry: &Entry| (entry.job, entry.row, entry.src).cmp(&(job, listed.row, listed.src));
        while self.visit_next_if(|entry| order(entry).is_lt())? {}
        if self.visit_next_if(|entry| order(entry).is_eq())? {
            return Ok(());
        }
        self.add(unsent(job, listed), *listed)
    }

    /// Visits the next message that was sent if it `is_due`, and says whether it did.
    fn visit_next_if(&mut self, is_due: impl Fn(&Entry) -> bool) -> io::Result<bool> {
        let Some(Entry { job, src, time, step: Step::Sent { dst, bytes, rail }, .. }) =
            self.entries.pop_if(is_due)?
        else {
            return Ok(false);
        };
        let mut time_of =
            |step| self.entries.pop_if(|entry| entry.step == step).map(|it| Some(it?.time));
        let (delivered, acked) = (time_of(Step::Delivered)?, time_of(Step::Acked)?);
        let mut message = Message::new(src, dst, bytes);
        message.rail = rail;
        let record = unsent(job, &message);
        self.add(FlowRecord { start: Some(time), delivered, acked, ..record }, message)
            .map(|()| true)
    }

    fn add(&mut self, record: FlowRecord, message: Message) -> io::Result<()> {
        self.ready.push((record, message));
        let is_full = self.ready.len() / RECORDS_AT_A_TIME >= self.network.threads;
        if is_full { self.hand_over() } else { Ok(()) }
    }

    /// Following each flow's route is most of the work, and is what threads share.
    fn hand_over(&mut self) -> io::Result<()> {
        let network = self.network;
        par_map(network.threads, self.ready.chunks_mut(RECORDS_AT_A_TIME), |some| {
            for (record, message) in some {
                let (from, to) = network.setup.jobs[record.job].ends_of(message);
                record.ideal = network.idle_time(from, to, message.rail, message.bytes);
            }
        });
        self.ready.drain(..).try_for_each(|(record, _)| (self.visit)(record))
    }
}

fn unsent(job: u32, message: &Message) -> FlowRecord {
    let (job, Message { src, dst, bytes, .. }) = (job as usize, *message);
    let ideal = Time::ZERO;
    FlowRecord { job, src, dst, bytes, start: None, delivered: None, acked: None, ideal }
}
