//! The shared buffer: what it admits, when it pauses a sender, and which packets it marks.

use super::Links;
use crate::config::FlowControl;
use crate::packet::Flag;
use crate::{Kind, Packet, node::Context};

/// One lane of one port, in both directions.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    /// Bytes that wait to leave by it.
    queued: u64,
    /// In a port's first lane: the most that ever waited in all its lanes together.
    pub(super) longest_port_queue: u64,
    /// Bytes that came by it and are still here, in the shared buffer and in headroom.
    shared: u32,
    headroom: u32,
    /// Its index in the node's limits.
    kind: u16,
    is_pausing: bool,
    /// Packets that wait to leave by it. A packet can have no bytes.
    packets: u32,
}

impl Lane {
    pub(super) fn new(kind: u16) -> Self {
        let (queued, longest_port_queue, shared, headroom, packets) = (0, 0, 0, 0, 0);
        Self { queued, longest_port_queue, shared, headroom, kind, is_pausing: false, packets }
    }

    pub(super) fn occupied(&self) -> u64 {
        u64::from(self.shared) + u64::from(self.headroom)
    }
}

impl Links {
    /// Bytes that wait for one lane of a port.
    #[inline]
    pub(crate) fn queued_in(&self, port: usize, lane: u8) -> u64 {
        self.lanes[self.lane_index(port, lane)].queued
    }

    /// Bytes that wait for a port.
    #[inline]
    pub(crate) fn queued_at(&self, port: usize) -> u64 {
        match self.lane_bits {
            0 => self.lanes[port].queued,
            _ => (0..self.lane_count()).map(|lane| self.queued_in(port, lane as u8)).sum(),
        }
    }

    /// Finds room for a packet that must wait for `egress`, or else drops or trims it.
    #[inline(always)]
    pub(crate) fn admit(
        &mut self,
        egress: usize,
        packet: Packet,
        context: &mut Context,
    ) -> Option<Packet> {
        let index = self.lane_index(egress, packet.lane());
        let has_room = self.flow_control.is_lossless()
            || !packet.is_data()
            || self.has_room(index, packet.size);
        if !(has_room && self.charge(&packet, context)) {
            self.refuse(egress, packet.spill(), context);
            return None;
        }
        let lane = &mut self.lanes[index];
        lane.queued += u64::from(packet.size);
        lane.packets += 1;
        if self.lane_bits == 0 {
            lane.longest_port_queue = lane.longest_port_queue.max(lane.queued);
        } else {
            self.note_port_queue(egress);
        }
        self.set_backlog(egress, packet.lane(), true);
        self.wake(egress, context);
        Some(packet)
    }

    #[inline(never)]
    fn note_port_queue(&mut self, port: usize) {
        let (queued, first) = (self.queued_at(port), self.lane_index(port, 0));
        let longest = &mut self.lanes[first].longest_port_queue;
        *longest = queued.max(*longest);
    }

    /// Without flow control. Senders at one rate keep their phases, so a sharp limit would give every
    /// place that falls free to the same one: the limit is lowered a little, at random.
    #[inline(never)]
    fn has_room(&mut self, index: usize, size: u16) -> bool {
        let lane = &self.lanes[index];
        let limits = &self.limits[usize::from(lane.kind)];
        let limit = limits.threshold(self.free);
        let Some(spare) = limit.checked_sub(lane.queued + u64::from(size)) else { return false };
        let blur = limits.blur.min(limit / 2);
        spare >= blur || lane.queued == 0 || spare >= self.losing.below(blur)
    }

    #[cold]
    fn refuse(&mut self, egress: usize, mut packet: Packet, context: &mut Context) {
        if self.flow_control != FlowControl::Trim {
            return Self::drop_packet(packet.spill(), context);
        }
        packet.hand_in_receipt(context);
        let tally = context.tally();
        tally.totals.trims += 1;
        tally.ledger.ended += u64::from(packet.size);
        packet.set_kind(Kind::Trimmed);
        packet.size = self.header;
        self.send_express(egress, packet, context);
    }

    /// Takes an admitted packet out of the buffer as it starts to leave, and perhaps marks it.
    #[inline(always)]
    pub(crate) fn dequeue(&mut self, egress: usize, packet: &mut Packet, context: &mut Context) {
        let index = self.lane_index(egress, packet.lane());
        let lane = &mut self.lanes[index];
        lane.queued -= u64::from(packet.size);
        lane.packets -= 1;
        let Lane { queued, packets, kind, .. } = *lane;
        self.set_backlog(egress, packet.lane(), packets > 0);
        let limits = &self.limits[usize::from(kind)];
        if queued > limits.mark_above
            && packet.is_data()
            && self.marking.chance(limits.chance_of_mark(queued))
        {
            context.tally().totals.ecn_marks += u64::from(!packet.is_marked());
            packet.set(Flag::Marked, true);
        }
        self.release(packet.port, packet.ingress_lane(), packet.size, context);
    }

    /// Counts a packet against the lane by which it came. Returns false if it does not fit.
    #[inline(always)]
    pub(crate) fn charge(&mut self, packet: &Packet, context: &mut Context) -> bool {
        let (port, size) = (usize::from(packet.port), u32::from(packet.size));
        let index = self.lane_index(port, packet.ingress_lane());
        let Some(lane) = self.lanes.get_mut(index) else { return true };
        let limits = &self.limits[usize::from(lane.kind)];
        if self.flow_control != FlowControl::Pfc
            || u64::from(lane.shared + size) <= limits.threshold(self.free)
        {
            lane.shared += size;
            self.free -= i64::from(size);
            return true;
        }
        // A NIC's ACKs heed no pause, so where they share the data queues they are always let in.
        let fits = lane.headroom + size <= limits.headroom || !packet.is_data();
        lane.headroom += if fits { size } else { 0 };
        if fits && !std::mem::replace(&mut lane.is_pausing, true) {
            context.tally().totals.pfc_pauses += 1;
            let pause = Packet::new(Kind::Pause, self.header, packet.ingress_lane());
            self.send_to_peer(port, pause, context);
        }
        fits
    }

    /// Undoes [`Self::charge`], and lets the sender go on if it now may.
    #[inline(always)]
    pub(crate) fn release(&mut self, port: u16, lane: u8, size: u16, context: &mut Context) {
        let index = self.lane_index(port.into(), lane);
        let Some(state) = self.lanes.get_mut(index) else { return };
        let from_headroom = state.headroom.min(size.into());
        state.headroom -= from_headroom;
        state.shared -= u32::from(size) - from_headroom;
        self.free += i64::from(u32::from(size) - from_headroom);
        if state.is_pausing & (state.headroom == 0) {
            let resume_below = self.limits[usize::from(state.kind)].resume_below(self.free);
            if u64::from(state.shared) < resume_below {
                state.is_pausing = false;
                self.send_to_peer(
                    port.into(),
                    Packet::new(Kind::Resume, self.header, lane),
                    context,
                );
            }
        } else if self.flow_control == FlowControl::Credit {
            self.return_credit(index, size, context);
        }
    }

    /// Accounts for a packet that leaves or ends as it arrives, and so never takes any buffer.
    #[inline(always)]
    pub(crate) fn pass(&mut self, packet: &Packet, context: &mut Context) {
        if self.flow_control == FlowControl::Credit && packet.ingress() != Packet::INTERNAL_PORT {
            let index = self.lane_index(packet.port.into(), packet.ingress_lane());
            self.return_credit(index, packet.size, context);
        }
    }
}
