//! A record for each message, joined from what its sender and its receiver noted.

use packetloom_collectives::{Message, Rank};
use packetloom_units::{Bytes, Time};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::{server::Letter, world::World};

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

type Moments = Vec<((u32, Rank, u64), Time)>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct FlowLog {
    pub(super) sent: Vec<Letter>,
    pub(super) delivered: Moments,
    pub(super) acked: Moments,
}

impl FlowLog {
    pub(super) fn merge(&mut self, mut other: Self) {
        self.sent.append(&mut other.sent);
        self.delivered.append(&mut other.delivered);
        self.acked.append(&mut other.acked);
    }

    /// By job; then a trace's flows in its own order, and others by sender in the order sent.
    pub(super) fn into_records(self, world: &World) -> Vec<FlowRecord> {
        let delivered: FxHashMap<_, _> = self.delivered.into_iter().collect();
        let acked: FxHashMap<_, _> = self.acked.into_iter().collect();
        let record_of = |letter: &Letter| {
            let mut record = unsent(world, letter.job as usize, &letter.message);
            record.start = Some(letter.started);
            record.delivered = delivered.get(&letter.key()).copied();
            record.acked = acked.get(&letter.key()).copied();
            ((record.job, letter.message.row, record.src, letter.ordinal), record)
        };
        let mut records: Vec<_> = self.sent.iter().map(record_of).collect();
        let sent: FxHashSet<_> = records.iter().map(|((job, row, ..), _)| (*job, *row)).collect();
        for (index, job) in world.jobs.iter().enumerate().filter(|(_, job)| job.records_flows) {
            job.workload.listed_flows(&mut |message| {
                if !sent.contains(&(index, message.row)) {
                    records.push((
                        (index, message.row, message.src, 0),
                        unsent(world, index, message),
                    ));
                }
            });
        }
        records.sort_unstable_by_key(|(place, _)| *place);
        records.into_iter().map(|(_, record)| record).collect()
    }
}

fn unsent(world: &World, job: usize, message: &Message) -> FlowRecord {
    let (from, to) = world.jobs[job].ends_of(message);
    let Message { src, dst, bytes, rail, .. } = *message;
    let ideal = world.idle_time(from, to, rail, bytes);
    FlowRecord { job, src, dst, bytes, start: None, delivered: None, acked: None, ideal }
}
