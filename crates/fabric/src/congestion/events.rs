//! What a controller is told. To script one in a test, start from `default()` and set fields.

use packetloom_topology::{NicId, ecmp};
use packetloom_units::{Bytes, Rate, Time};

use crate::packet::{Header, HopRecord, Packet};

/// The route of a new queue pair, as if it were idle.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Path {
    /// When the queue pair is opened, or has its first CNP if its controller
    /// [waits for one](super::Feedback::waits_for_cnp).
    pub now: Time,
    /// The rate at which its NIC can send it.
    pub line_rate: Rate,
    /// For an [entropy chooser](crate::balance::EntropyChooser): how many its queue pair has.
    pub ports: u32,
    /// For such a chooser: the ways on from the switch at its port.
    pub uplinks: Uplinks,
    /// From the start of a full packet until its ACK is back.
    pub round_trip: Time,
    /// The same for this route made up to six links with copies of its shortest, as switches size
    /// their queues. Routes that meet at a port agree on it, whatever their lengths.
    pub reference_round_trip: Time,
    /// A bound on the round trip of any route. It follows every link, even those that nothing uses.
    pub longest_round_trip: Time,
    /// The time that the queues on the route take to drain when they are full.
    pub longest_queueing: Time,
    /// Links between the two NICs.
    pub hops: u32,
    /// The payload of a full packet.
    pub mtu: Bytes,
    /// The rest of a packet.
    pub header: Bytes,
    /// The most packets that are sent for each that asks for an ACK.
    pub ack_every: u32,
    /// Whether a full queue trims packets, so that losses are reported at once.
    pub switches_trim: bool,
}

/// The ports by which a NIC's leaf reaches one destination.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uplinks {
    /// How many there are.
    pub count: usize,
    /// The leaf's port to that NIC.
    pub port: usize,
    pub(crate) salt: u64,
    pub(crate) dst: NicId,
}

impl Uplinks {
    /// Which of them a packet with `entropy` takes.
    pub fn of(&self, entropy: u16) -> usize {
        ecmp::pick(self.salt, entropy, self.dst, self.count)
    }
}

/// An acknowledgement.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Ack<'a> {
    /// When it arrived.
    pub now: Time,
    /// Since the packet that caused it started to leave, to the nanosecond.
    pub round_trip: Time,
    /// Whether that packet was marked.
    pub is_marked: bool,
    /// The payload that it acknowledges for the first time.
    pub newly_acked: Bytes,
    /// The payload that is still unacknowledged, and not known to be lost.
    pub in_flight: Bytes,
    /// Every packet numbered below this has arrived.
    pub acked_packets: u64,
    /// The number of the next new packet. A round trip has passed once `acked_packets` exceeds
    /// what this was at its start.
    pub sent_packets: u64,
    /// What each switch said of the packet, in order, if telemetry was asked for.
    pub telemetry: &'a [HopRecord],
    pub(crate) packet: Option<&'a Packet>,
}

impl Ack<'_> {
    /// A header that a switch model put on the packet.
    pub fn header<H: Header>(&self) -> Option<H> {
        self.packet?.header()
    }
}

/// A data packet that has just been sent.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Sent {
    /// When.
    pub now: Time,
    /// Its size on the wire.
    pub size: Bytes,
}

/// Data that will have to be sent again.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Loss {
    /// When the sender found out.
    pub now: Time,
    /// How it found out.
    pub cause: LossCause,
    /// The payload concerned.
    pub bytes: Bytes,
    /// The payload that is still unacknowledged, and not known to be lost.
    pub in_flight: Bytes,
}

/// How a sender learns of a loss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LossCause {
    /// Later packets arrived, and this one did not.
    #[default]
    Gap,
    /// A switch trimmed it.
    Trimmed,
    /// Nothing was heard for too long.
    Timeout,
}
