//! The fabric's events as the kernel sees them.

use packetloom_collectives::{Handshake, Rank};
use packetloom_kernel::Model;
use packetloom_topology::{Device, NicId};
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use crate::config::Condition;
use crate::envelope::Announcement;
use crate::packet::{Note, Packet};
use crate::stats::Stats;
use crate::supervisor::SupervisorMessage;

/// The clock, the links, the timers and the statistics of the running node.
pub(crate) type Context = packetloom_kernel::Context<Fabric>;

pub(crate) struct Fabric;

impl Model for Fabric {
    type Message = Packet;
    type Signal = Signal;
    type Stats = Stats;

    fn totals(Stats { totals, .. }: &Stats) -> [u64; 2] {
        [totals.payload_bytes_delivered, totals.retransmitted_packets]
    }
}

/// What passes between nodes without a link.
#[derive(Serialize, Deserialize)]
pub(crate) enum Signal {
    /// The job with this index starts.
    StartJob(u32),
    /// A fault begins or ends on a port.
    Link { port: usize, condition: Condition },
    /// The bytes that wait for each port of a neighbouring switch.
    Queues(Device, Box<[u32]>),
    /// Sent ahead of a message, in place of the headers that would describe it.
    Announce(NicId, Announcement),
    /// The sender has freed this queue pair.
    Close(NicId, u32),
    /// From one plug-in to another.
    Note(Note),
    /// One of the offload model's alarms.
    WakeOffload,
    /// One rank tells another something without using the network.
    Notify { job: u32, rank: Rank, token: u64 },
    /// Sent ahead, to reach its rank when it is `due`.
    Handshake { job: u32, due: Time, handshake: Box<Handshake> },
    /// Between a supervisor and the servers.
    Supervision(Box<SupervisorMessage>),
}

impl From<SupervisorMessage> for Signal {
    fn from(message: SupervisorMessage) -> Self {
        Self::Supervision(Box::new(message))
    }
}
