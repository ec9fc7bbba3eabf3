//! Load balancing: which of several equal routes a packet takes.
//!
//! A balancer acts at the sender, by changing the entropy that switches hash, or at the switches,
//! by choosing a port. One that does neither is ECMP. Routes say which ports are candidates.

mod adaptive;
mod ecmp;
mod flowlet;
mod path_set;
mod spray;

use std::fmt::Debug;

use packetloom_topology::PortId;
use packetloom_units::{Bytes, Random, Rate, Time};

use crate::config::Setup;
use crate::congestion::Path;
use crate::link::Links;
use crate::network::Frame;
use crate::packet::Packet;
use crate::stats::Counters;

pub use adaptive::Adaptive;
pub use ecmp::Ecmp;
pub use flowlet::Flowlet;
pub use path_set::PathSet;
pub use spray::Spray;

/// A way of balancing, with its parameters.
pub trait BalancerModel: Debug + Send + Sync {
    /// Whether one connection's packets may take different paths, and so overtake each other.
    fn reorders(&self) -> bool;

    /// Its part in one switch, if any.
    fn at_switch(&self, _frame: &Frame) -> Option<Box<dyn PortChooser>> {
        None
    }

    /// Its part in one queue pair, if any. Asked only if it [reorders](Self::reorders). Under
    /// selective recovery each port of the NIC has its own, as an entropy is another path from each.
    fn at_sender(&self, _path: &Path, _random: Random) -> Option<Box<dyn EntropyChooser>> {
        None
    }

    /// Whether its senders must hear of every marked packet, which then gets an ACK of its own.
    fn reads_marks(&self) -> bool {
        false
    }

    /// Into how many queue pairs each connection is split, each carrying a part of every message.
    fn queue_pairs(&self) -> u16 {
        1
    }

    /// Whether the ECMP hash alone picks a packet's path, so that an entropy can pin a connection.
    fn allows_pinning(&self) -> bool {
        false
    }

    /// Whether it stands for optimal routing, which only the flow-level model can do.
    fn is_optimal(&self) -> bool {
        false
    }

    /// Refuses bad parameters, or a run in which this balancer makes no sense, saying why.
    fn check(&self, _setup: &Setup) -> Result<(), String> {
        Ok(())
    }
}

/// Chooses ports in one switch.
pub trait PortChooser: Send {
    /// One of the candidates. It is asked only about data, and only if there are several.
    fn choose(&mut self, choice: &Choice<'_>) -> PortId;

    /// Adds its own statistics, at the end of the run.
    fn report(&self, _counters: &mut Counters) {}
}

/// Chooses entropies for one queue pair.
pub trait EntropyChooser: Send {
    /// The entropy of the next packet.
    fn next(&mut self) -> u16;

    /// The entropy of a packet that is sent because nothing has been heard for a while.
    fn next_after_silence(&mut self) -> u16 {
        self.next()
    }

    /// A packet that was sent with `entropy` has been acknowledged.
    fn on_ack(&mut self, _entropy: u16, _is_marked: bool) {}

    /// A packet that was sent with `entropy` asked for an ACK, but another's ACK has covered it.
    /// Its own is late, or was lost on the way back.
    fn on_unanswered(&mut self, _entropy: u16) {}

    /// An ACK with `entropy` has come back, however late. It may be for another port's packet.
    fn on_answer(&mut self, _entropy: u16) {}

    /// A packet that was sent with `entropy` has vanished: it was neither acknowledged nor trimmed.
    fn on_vanished(&mut self, _entropy: u16) {}

    /// Whether its port takes its turn among the NIC's. If none will, the next one must.
    fn takes_turn(&mut self) -> bool {
        true
    }

    /// Adds its own statistics, as its queue pair closes.
    fn report(&self, _counters: &mut Counters) {}
}

/// A packet that can leave by several ports, and what the switch knows of them.
#[non_exhaustive]
pub struct Choice<'a> {
    /// The packet.
    pub packet: &'a Packet,
    /// The ports that lead to its destination.
    pub candidates: &'a [PortId],
    /// The one that ECMP would take.
    pub hashed: PortId,
    /// The simulated time.
    pub now: Time,
    pub(crate) links: &'a Links,
}

impl Choice<'_> {
    /// The bytes that wait for `port`, in all lanes.
    #[inline]
    pub fn queued(&self, port: PortId) -> Bytes {
        Bytes::new(self.links.queued_at(port.index()))
    }

    /// About how long `port` needs for the data that it has, at its present rate, if never blocked.
    #[inline]
    pub fn wait(&self, port: PortId) -> Time {
        self.links.time_to_drain(port.index(), self.now)
    }

    /// Whether the packet's lane is paused or out of credit at `port`.
    #[inline]
    pub fn is_blocked(&self, port: PortId) -> bool {
        self.links.blocked_lanes(port.index()) >> self.packet.lane() & 1 != 0
    }

    /// The rate of `port` at present.
    pub fn rate(&self, port: PortId) -> Rate {
        self.links.rate(port.index())
    }
}
