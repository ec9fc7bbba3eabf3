//! The transport's settings, with every default worked out.

use packetloom_topology::NicId;
use packetloom_units::{Bytes, Time};

use crate::config::{FlowControl, Paths, Recovery};
use crate::congestion::Feedback;
use crate::{Setup, link::Sizing, world::Survey};

/// ACKs are this far apart for an algorithm that does not read them.
const USUAL_ACK_EVERY: u32 = 8;
/// Where nothing can be lost, a timeout can only do harm. This is about what NCCL asks for.
const LOSSLESS_TIMEOUT: Time = Time::from_secs(4);

pub(crate) struct Rules {
    pub(crate) feedback: Feedback,
    pub(super) ack_every: u32,
    pub(crate) ack_size: u16,
    pub(super) is_selective: bool,
    pub(crate) reorders: bool,
    /// A queue pair's id is its NIC's, and below that so many bits of slot.
    slot_bits: u32,
    pub(super) timeout: Time,
    /// `None` where no packet is ever lost or trimmed.
    pub(crate) datagram_timeout: Option<Time>,
    pub(super) retries: u32,
    pub(super) window: Bytes,
    /// Under selective recovery, a packet is lost once one sent so much later has arrived.
    /// `None` where packets can be late but never lost unnoticed.
    pub(super) reordering_allowed: Option<Time>,
    pub(crate) queue_pairs: u16,
    pub(crate) longest_round_trip: Time,
    pub(crate) most_hops: u32,
    /// Whether any model looks at a new queue pair's own route.
    pub(crate) reads_routes: bool,
}

impl Rules {
    pub(crate) fn new(setup: &Setup, sizing: &Sizing, survey: &Survey) -> Self {
        let Setup { nic, switch, models, .. } = setup;
        let feedback = models.congestion.feedback();
        let reorders = models.balancer.reorders() || setup.routing.paths == Paths::Ugal;
        let legs = if setup.routing.paths == Paths::Minimal { 1 } else { 2 };
        let most_hops = u64::from(setup.topology.max_hops()) * legs;
        let is_selective =
            nic.recovery.map_or(reorders || switch.flow_control == FlowControl::Trim, |recovery| {
                recovery == Recovery::Selective
            });
        let ack_size = nic.ack_size.unwrap_or(nic.header);
        let hop = Bytes::new(sizing.largest_packet().into()) + ack_size;
        let hop = survey.slowest_rate.time_to_send(hop) + survey.longest_delay * 2;
        let longest_round_trip = hop.saturating_mul(most_hops);
        let queue = switch.queue_limit(survey.slowest_rate, longest_round_trip);
        let queue = queue.map(|queue| queue.saturating_mul(most_hops));
        let queueing = survey.slowest_rate.time_to_send(queue.unwrap_or(survey.largest_buffer));
        let usual_timeout = longest_round_trip.saturating_mul(4).saturating_add(queueing);
        let can_lose = survey.can_lose
            || switch.flow_control == FlowControl::Lossy
            || (switch.flow_control == FlowControl::Trim && !is_selective)
            || setup.faults.iter().any(|fault| fault.rate.is_none());
        let reordering = if reorders { queueing } else { Time::ZERO };
        Self {
            feedback,
            ack_every: nic.ack_every.unwrap_or(if feedback.reads_acks {
                1
            } else {
                USUAL_ACK_EVERY
            }),
            ack_size: ack_size.get() as u16,
            is_selective,
            reorders,
            slot_bits: setup.topology.nic_count().saturating_sub(1).leading_zeros().min(31),
            timeout: nic.timeout.unwrap_or(if can_lose {
                usual_timeout
            } else {
                usual_timeout.max(LOSSLESS_TIMEOUT)
            }),
            datagram_timeout: (can_lose || switch.flow_control == FlowControl::Trim)
                .then(|| nic.timeout.unwrap_or(usual_timeout)),
            retries: nic.retries,
            window: nic.window.unwrap_or(Bytes::MAX),
            reordering_allowed: can_lose.then_some(reordering.saturating_add(longest_round_trip)),
            queue_pairs: models.balancer.queue_pairs(),
            longest_round_trip,
            most_hops: most_hops as u32,
            reads_routes: reorders || models.congestion.reads_route(),
        }
    }

    /// `None` if one NIC cannot have so many.
    pub(super) fn queue_pair_id(&self, nic: NicId, slot: u32) -> Option<u32> {
        (slot >> self.slot_bits == 0).then_some(nic.0 << self.slot_bits | slot)
    }

    /// The NIC that sends a queue pair's data.
    #[inline]
    pub(crate) fn sender_of(&self, queue_pair: u32) -> NicId {
        NicId(queue_pair >> self.slot_bits)
    }

    #[inline]
    pub(super) fn slot_of(&self, queue_pair: u32) -> u32 {
        queue_pair & ((1 << self.slot_bits) - 1)
    }
}
