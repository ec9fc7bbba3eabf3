use std::num::NonZeroU32;

use packetloom_units::Bytes;
use serde::{Deserialize, Serialize};

/// A GPU's number within its job, from 0.
pub type Rank = u32;

/// One transfer between two ranks of a job. It is sent eagerly: no receive need be waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// The sender.
    pub src: Rank,
    /// The receiver, which may be the sender itself.
    pub dst: Rank,
    /// The payload. An empty message still crosses the network, as one header.
    pub bytes: Bytes,
    /// How much of that is no data, but a protocol's flags. It is negative within a scale-up domain
    /// whose switch sums or multicasts, and so moves more data than the ports carry.
    pub padding: i32,
    /// For the receiving program to match on.
    pub tag: u64,
    /// Which of the connections from `src` to `dst` carries it. Messages on one connection arrive
    /// in order and take one path; separate connections share the NIC fairly and hash apart.
    pub connection: u32,
    /// Frees the connection once nothing on it is outstanding. A later message opens it afresh.
    pub closes_connection: bool,
    /// The most bytes that its connection may have unacknowledged: the room at the receiver.
    pub window: Option<NonZeroU32>,
    /// Its place in [`Workload::listed_flows`](crate::Workload::listed_flows), if it has one. Rows
    /// may have gaps, and messages that share one go by sender and then in the order sent.
    pub row: Option<u64>,
    /// The traffic class, counted from the job's own.
    pub class: u8,
    /// The NIC to use in both servers, in place of each GPU's own.
    pub rail: Option<u16>,
    /// Pins a connection that it opens to the path of this ECMP entropy.
    pub path: Option<u16>,
    /// Its place in the collective that `tag` names, if it is part of one.
    pub slot: Option<Slot>,
    /// Makes it a part of a sum that the network works out, and hands back to the sender as this
    /// same message. `dst` is then the next rank of the group: a tree loads links like that ring.
    pub sum: Option<Sum>,
}

/// A sender's request to send more than its receiver has room for, or the receiver's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Handshake {
    /// Whom it comes from.
    pub src: Rank,
    /// Whom it is for.
    pub dst: Rank,
    /// That of the messages which it is about.
    pub rail: Option<u16>,
    pub(crate) tag: u64,
    pub(crate) about: Subject,
    pub(crate) is_answer: bool,
}

/// What a sender asks to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Subject {
    /// The rest of a collective's data on this channel.
    Channel(u32),
    /// The point-to-point message in this row.
    Row(u64),
}

/// Which sum a message is part of. A *group* is the ranks with one `leader` and one `connection`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sum {
    /// The lowest rank of the group.
    pub leader: Rank,
    /// Its place among the group's sums, from 0 and with no gaps. It wraps.
    pub turn: u32,
    /// Who needs the result.
    pub receivers: Receivers,
}

/// Who needs the result of a sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Receivers {
    /// Every rank of the group, as in an allreduce.
    All,
    /// This rank alone, as in a reduce.
    Root(Rank),
    /// Every rank an equal shard, as in a reduce-scatter.
    Shards,
}

/// The step of a collective that waits for a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Slot {
    /// The piece, counted over all channels.
    pub piece: u32,
    /// The receiver's step.
    pub step: u32,
}

impl Message {
    /// A message with tag 0 on connection 0.
    pub fn new(src: Rank, dst: Rank, bytes: Bytes) -> Self {
        Self {
            src,
            dst,
            bytes,
            padding: 0,
            tag: 0,
            connection: 0,
            closes_connection: false,
            window: None,
            row: None,
            class: 0,
            rail: None,
            path: None,
            slot: None,
            sum: None,
        }
    }

    /// Its payload without the [padding](Self::padding).
    #[inline]
    pub fn data(&self) -> Bytes {
        Bytes::new(self.bytes.get().saturating_add_signed(-i64::from(self.padding)))
    }
}
