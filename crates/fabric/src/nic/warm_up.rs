//! Fetching what a NIC's events will touch. It changes nothing but speed.

use packetloom_kernel::prefetch;

use super::Nic;
use super::queue_pair::QueuePair;
use super::receiver::Receiver;
use crate::envelope::{Announcement, SendHandle};
use crate::network::Network;
use crate::packet::Packet;

/// Each turn fetches the next queue pair, but the first few come too soon for that.
const NEXT_SENDERS: usize = 2;

impl Nic {
    /// Whether its connections all lie in the NIC itself.
    #[inline(always)]
    pub(crate) fn is_small(&self) -> bool {
        !self.queue_pairs.spilled() && self.receivers.is_small()
    }

    /// Those that send next, and the one that the next new connection gets.
    #[inline]
    pub(crate) fn warm_up_senders(&self) {
        self.slots.warm_up();
        let free = self.free_slots.last().map(|&slot| &self.queue_pairs[slot as usize]);
        self.next_senders().chain(free).for_each(prefetch);
    }

    #[inline]
    pub(crate) fn warm_up_controllers(&self) {
        match &self.queue_pairs[..] {
            [only] => only.pacer.warm_up(),
            _ => self.next_senders().for_each(|queue_pair| queue_pair.pacer.warm_up()),
        }
    }

    #[inline]
    pub(crate) fn warm_up_for(&self, packet: &Packet, network: &Network) {
        if packet.is_data() {
            self.warm_up_receiver(packet.connection());
        } else if let Some(queue_pair) = self.answered_by(packet, network) {
            prefetch(queue_pair);
        }
    }

    /// Also gives the handle of the message that the reply may complete.
    #[inline]
    pub(crate) fn warm_up_controller_for(
        &self,
        reply: &Packet,
        network: &Network,
    ) -> Option<SendHandle> {
        let queue_pair = self.answered_by(reply, network)?;
        queue_pair.pacer.warm_up();
        queue_pair.first_handle()
    }

    /// The message that a data packet may complete.
    #[inline]
    pub(crate) fn warm_up_envelope_for(&self, packet: &Packet) {
        self.receivers.get(packet.connection()).into_iter().for_each(Receiver::warm_up_envelope);
    }

    #[inline]
    pub(crate) fn warm_up_announced(&self, announcement: &Announcement) {
        self.warm_up_receiver(announcement.queue_pair);
    }

    #[inline]
    pub(crate) fn warm_up_receiver(&self, queue_pair: u32) {
        self.receivers.warm_up(queue_pair);
    }

    #[inline]
    fn answered_by(&self, reply: &Packet, network: &Network) -> Option<&QueuePair> {
        self.queue_pairs.get(network.transport.slot_of(reply.connection()) as usize)
    }

    #[inline]
    fn next_senders(&self) -> impl Iterator<Item = &QueuePair> {
        let slots = self.arbiter.first_line().take(NEXT_SENDERS);
        slots.filter_map(|slot| self.queue_pairs.get(slot as usize))
    }
}
