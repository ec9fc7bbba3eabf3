//! The transport's settings, with every default worked out.

use packetloom_topology::NicId;
use packetloom_units::{Bytes, Time};

use super::{CableSummary, ModelNeeds, Sizing};
use crate::config::{FlowControl, Paths, Recovery, Setup};
use crate::congestion::{CongestionModel, Feedback, Path};

/// ACKs are this far apart for an algorithm that does not read them.
const USUAL_ACK_EVERY: u32 = 8;
/// What NCCL asks for (`transport/net_ib/connect.cc`). Flow control can hold a packet back for
/// long, so a timeout near the round trip would resend what is only late.
const LOSSLESS_TIMEOUT: Time = Time::from_ns(4096 << 20);

/// Probes in a row before the first timeout. Each takes another path, which may be broken too.
const PROBES: u32 = 8;

pub(crate) struct TransportRules {
    pub(crate) feedback: Feedback,
    pub(crate) ack_every: u32,
    /// Whether a marked packet gets an ACK though it does not ask for one.
    pub(crate) acks_marks: bool,
    pub(crate) is_selective: bool,
    pub(crate) reorders: bool,
    /// A queue pair's id is its NIC's, and below that so many bits of slot.
    slot_bits: u32,
    /// `None` where it follows each queue pair's route.
    pub(crate) timeout: Option<Time>,
    pub(crate) retries: u32,
    pub(crate) backoff: bool,
    /// How many come before those.
    pub(crate) probes: u32,
    probe_round_trips: Option<f64>,
    pub(crate) window: Bytes,
    is_lossless: bool,
    /// 2 where a packet may take a detour, and else 1.
    legs: u64,
    pub(crate) queue_pairs: u16,
    pub(crate) longest_round_trip: Time,
    pub(crate) most_hops: u32,
    /// Whether anything looks at a new queue pair's own route.
    pub(crate) reads_routes: bool,
}

impl TransportRules {
    pub(super) fn new(
        setup: &Setup,
        (congestion, needs): (&dyn CongestionModel, ModelNeeds),
        sizing: &Sizing,
        cables: &CableSummary,
    ) -> Self {
        let Setup { nic, switch, .. } = setup;
        let feedback = congestion.feedback();
        let reorders = needs.reorders || setup.routing.paths == Paths::Ugal;
        let legs = if setup.routing.paths == Paths::Minimal { 1 } else { 2 };
        let most_hops = u64::from(setup.topology.max_hops()) * legs;
        let is_selective =
            nic.recovery.map_or(reorders || switch.flow_control == FlowControl::Trim, |recovery| {
                recovery == Recovery::Selective
            });
        let hop = sizing.round_trip(cables.slowest_rate, cables.longest_delay);
        let longest_round_trip = hop.saturating_mul(most_hops);
        let is_lossless = switch.flow_control.is_lossless();
        let timeout = nic.timeout.or(is_lossless.then_some(LOSSLESS_TIMEOUT));
        let probe_round_trips = nic.probe_round_trips.filter(|_| is_selective && !is_lossless);
        let usual_ack_every = if feedback.reads_acks { 1 } else { USUAL_ACK_EVERY };
        Self {
            feedback,
            ack_every: nic.ack_every.unwrap_or(usual_ack_every),
            acks_marks: feedback.reads_acks || needs.reads_marks,
            is_selective,
            reorders,
            slot_bits: setup.topology.nic_count().saturating_sub(1).leading_zeros().min(31),
            timeout,
            retries: nic.retries,
            backoff: nic.backoff,
            probes: probe_round_trips.map_or(0, |_| PROBES),
            probe_round_trips,
            window: nic.window.unwrap_or(Bytes::MAX),
            is_lossless,
            legs,
            queue_pairs: needs.queue_pairs,
            longest_round_trip,
            most_hops: most_hops as u32,
            reads_routes: reorders || is_selective || timeout.is_none() || congestion.reads_route(),
        }
    }

    /// How long a new queue pair on `path` waits for an ACK.
    pub(crate) fn timeout_on(&self, path: &Path) -> Time {
        self.timeout.unwrap_or_else(|| {
            let one_leg = path.round_trip.saturating_mul(4).saturating_add(self.queueing_on(path));
            one_leg.saturating_mul(self.legs).max(Time::from_ns(1))
        })
    }

    /// Under selective recovery, a packet is lost once one sent so much later has arrived.
    pub(crate) fn reordering_on(&self, path: &Path) -> Time {
        if let Some(round_trips) = self.probe_round_trips {
            return path
                .round_trip
                .scaled(round_trips)
                .saturating_mul(self.legs)
                .max(Time::from_ns(1));
        }
        let queueing = if self.reorders { self.queueing_on(path) } else { Time::ZERO };
        path.round_trip.saturating_add(queueing).saturating_mul(self.legs)
    }

    /// The queueing that a new queue pair allows for. One that sprays over a fabric that loses
    /// packets cannot wait for a whole buffer to drain; it allows more as it sees longer round trips.
    fn queueing_on(&self, path: &Path) -> Time {
        let switches = path.hops.saturating_sub(1);
        let most = path.reference_round_trip.saturating_mul(switches.into());
        let is_capped = self.reorders && self.is_selective && !self.is_lossless;
        if is_capped { path.longest_queueing.min(most) } else { path.longest_queueing }
    }

    /// `None` if one NIC cannot have so many.
    pub(crate) fn queue_pair_id(&self, nic: NicId, slot: u32) -> Option<u32> {
        (slot >> self.slot_bits == 0).then_some(nic.0 << self.slot_bits | slot)
    }

    /// The NIC that sends a queue pair's data.
    #[inline]
    pub(crate) fn sender_of(&self, queue_pair: u32) -> NicId {
        NicId(queue_pair >> self.slot_bits)
    }

    #[inline]
    pub(crate) fn slot_of(&self, queue_pair: u32) -> u32 {
        queue_pair & ((1 << self.slot_bits) - 1)
    }
}
