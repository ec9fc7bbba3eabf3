//! What kind of link layer a node has.

use crate::config::FlowControl;
use crate::packet::Packet;

/// The settings that nearly every step of a packet depends on. They are passed as an argument, so
/// that a node which passes a [common](Shape::COMMON) one is compiled with no trace of the others.
/// With leapfrogging windows, that makes a permutation about 1.2 times as fast.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Shape {
    pub(super) lane_bits: u8,
    pub(super) flow_control: FlowControl,
    /// Whether a port ever loses packets or takes a fraction of a picosecond for a byte, has no
    /// delay, or cuts through without credits.
    pub(super) has_unusual_ports: bool,
}

impl Shape {
    /// One lane under PFC, on sound links: most RoCE fabrics.
    pub(crate) const PLAIN: Self =
        Self { lane_bits: 0, flow_control: FlowControl::Pfc, has_unusual_ports: false };
    /// Those for which a node's loop is compiled apart: RoCE's, InfiniBand's and Ultra Ethernet's.
    const COMMON: [Self; 3] = [
        Self::PLAIN,
        Self { flow_control: FlowControl::Credit, ..Self::PLAIN },
        Self { flow_control: FlowControl::Trim, ..Self::PLAIN },
    ];
    /// The [kind](Self::kind) of all others.
    pub(crate) const OTHER: usize = Self::COMMON.len();

    /// Its place among the common shapes.
    pub(crate) fn kind(self) -> usize {
        Self::COMMON.iter().position(|&common| common == self).unwrap_or(Self::OTHER)
    }

    /// Itself, given its [kind](Self::kind): a constant if that is a common one.
    #[inline(always)]
    pub(crate) fn of_kind<const KIND: usize>(self) -> Self {
        if KIND < Self::OTHER { Self::COMMON[KIND] } else { self }
    }

    #[inline(always)]
    pub(crate) fn lane_count(self) -> usize {
        1 << self.lane_bits
    }

    /// `lane`, in a form that the compiler can see is 0 if there is only one.
    #[inline(always)]
    pub(crate) fn lane(self, lane: u8) -> u8 {
        if self.lane_bits == 0 { 0 } else { lane }
    }

    /// The place of one lane of one port among all the node's lanes.
    #[inline(always)]
    pub(crate) fn index(self, port: usize, lane: u8) -> usize {
        port << self.lane_bits | usize::from(self.lane(lane))
    }

    /// The place of the lane by which a packet came.
    #[inline(always)]
    pub(super) fn ingress_of(self, packet: &Packet) -> usize {
        self.index(packet.ingress().index(), packet.ingress_lane())
    }

    #[inline(always)]
    pub(crate) fn has_credits(self) -> bool {
        self.flow_control == FlowControl::Credit
    }
}
