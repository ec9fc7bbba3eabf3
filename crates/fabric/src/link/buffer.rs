//! The shared buffer: what it admits, when it pauses a sender, and which packets it marks.

use std::hint::{cold_path, select_unpredictable};

use super::{Links, Shape};
use crate::config::FlowControl;
use crate::context::Context;
use crate::network::Limits;
use crate::packet::{Flag, Kind, Packet};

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
    /// 1 while it is pausing its sender, and else 0. A `bool` would become a branch.
    pauses: u8,
    /// Packets that wait to leave by it. A packet can have no bytes.
    packets: u32,
}

impl Lane {
    pub(super) fn new(kind: u16) -> Self {
        let (queued, longest_port_queue, shared, headroom, packets) = (0, 0, 0, 0, 0);
        Self { queued, longest_port_queue, shared, headroom, kind, pauses: 0, packets }
    }

    pub(super) fn occupied(&self) -> u64 {
        u64::from(self.shared) + u64::from(self.headroom)
    }

    /// Takes `size` bytes if they surely fit the shared buffer, or surely go to the headroom of a
    /// lane that is pausing already, and says how many are shared. The two take one path because
    /// no processor can guess which comes next.
    #[inline(always)]
    fn take_in(&mut self, size: u32, safe: &SafeBounds) -> Option<u32> {
        let held = u64::from(self.shared + size);
        let if_over = (safe.ceiling.wrapping_sub(held) as i64 >> 63) as u32;
        let (shared, headroom) = (size & !if_over, self.headroom + (size & if_over));
        let in_headroom = (u64::from(headroom), safe.headroom * u64::from(self.pauses));
        let (needed, room) = select_unpredictable(if_over == 0, (held, safe.room), in_headroom);
        if needed > room {
            return None;
        }
        (self.shared, self.headroom) = (self.shared + shared, headroom);
        Some(shared)
    }
}

/// Bounds within which no lane of a node is near any limit, so that few packets need look at one.
#[derive(Default)]
pub(super) struct SafeBounds {
    /// While so much of the shared buffer is free, every lane may hold `room`.
    free: i64,
    room: u64,
    /// However much is free, no lane may hold more of it.
    ceiling: u64,
    /// Every lane has this much headroom.
    headroom: u64,
    /// No queue of this length or less marks packets.
    unmarked: u64,
    /// No lane that holds so much resumes.
    stays_paused: u64,
}

impl SafeBounds {
    pub(super) fn new(limits: &[Limits], buffer: i64) -> Self {
        let free = buffer / 2;
        let least = |of: &dyn Fn(&Limits) -> u64| limits.iter().map(of).min().unwrap_or(0);
        let most = |of: &dyn Fn(&Limits) -> u64| limits.iter().map(of).max().unwrap_or(0);
        Self {
            free,
            room: least(&|it| it.threshold(free)),
            ceiling: most(&|it| it.threshold(buffer)),
            headroom: least(&|it| it.headroom.into()),
            unmarked: least(&|it| it.mark_above),
            stays_paused: most(&|it| it.resume_below(buffer)),
        }
    }
}

impl Links {
    /// Bytes that wait for one lane of a port.
    #[inline]
    pub(crate) fn queued_in(&self, port: usize, lane: u8) -> u64 {
        self.lanes[self.shape.index(port, lane)].queued
    }

    /// Bytes that wait for a port.
    #[inline]
    pub(crate) fn queued_at(&self, port: usize) -> u64 {
        match self.shape.lane_bits {
            0 => self.lanes[port].queued,
            _ => (0..self.shape.lane_count()).map(|lane| self.queued_in(port, lane as u8)).sum(),
        }
    }

    /// Finds room for a packet that must wait for `egress`, or else drops or trims it.
    #[inline(always)]
    pub(crate) fn admit(
        &mut self,
        shape: Shape,
        egress: usize,
        packet: Packet,
        context: &mut Context,
    ) -> Option<Packet> {
        let index = shape.index(egress, packet.lane());
        let has_room = shape.flow_control.is_lossless()
            || !packet.is_data()
            || self.has_room(index, packet.short_size());
        if !(has_room && self.charge(shape, &packet, context)) {
            self.refuse(egress, packet.spill(), context);
            return None;
        }
        let lane = &mut self.lanes[index];
        lane.queued += u64::from(packet.size());
        lane.packets += 1;
        if shape.lane_bits == 0 {
            lane.longest_port_queue = lane.longest_port_queue.max(lane.queued);
        } else {
            self.note_port_queue(egress);
        }
        let port = &mut self.ports[egress];
        port.set_backlog(shape, packet.lane(), true);
        port.wake(egress, context);
        Some(packet)
    }

    #[inline(never)]
    fn note_port_queue(&mut self, port: usize) {
        let (queued, first) = (self.queued_at(port), self.shape.index(port, 0));
        let longest = &mut self.lanes[first].longest_port_queue;
        *longest = queued.max(*longest);
    }

    /// Without flow control. Senders at one rate keep their phases, so a sharp limit would give every
    /// place that falls free to the same one: the limit is lowered a little, at random.
    #[inline]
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
        if self.shape.flow_control != FlowControl::Trim {
            return Self::drop_packet(packet.spill(), context);
        }
        packet.take_receipt(context);
        let stats = context.stats();
        stats.totals.trims += 1;
        stats.conservation.ended += u64::from(packet.size());
        packet.set_kind(Kind::Trimmed);
        packet.set_size(self.header);
        self.send_express(self.shape, egress, packet, context);
    }

    /// Takes an admitted packet out of the buffer as it starts to leave, and perhaps marks it.
    #[inline(always)]
    pub(crate) fn dequeue(
        &mut self,
        shape: Shape,
        egress: usize,
        packet: &mut Packet,
        context: &mut Context,
    ) {
        let index = shape.index(egress, packet.lane());
        let lane = &mut self.lanes[index];
        // With the packet still counted, so that the branch need not wait for it to be read.
        let may_mark = lane.queued > self.safe.unmarked;
        lane.queued -= u64::from(packet.size());
        lane.packets -= 1;
        let packets = lane.packets;
        self.ports[egress].set_backlog(shape, packet.lane(), packets > 0);
        if may_mark {
            cold_path();
            let is_marked = self.draw_mark(index, packet.is_data()) & !packet.is_marked();
            context.stats().totals.ecn_marks += u64::from(is_marked);
            packet.set(Flag::Marked, is_marked | packet.is_marked());
        }
        self.release(shape, shape.ingress_of(packet), packet.short_size(), context);
    }

    #[inline(never)]
    fn draw_mark(&mut self, index: usize, is_data: bool) -> bool {
        let Lane { queued, kind, .. } = self.lanes[index];
        let limits = &self.limits[usize::from(kind)];
        is_data && queued > limits.mark_above && self.marking.chance(limits.chance_of_mark(queued))
    }

    /// Counts a packet against the lane by which it came. Returns false if it does not fit.
    #[inline(always)]
    pub(crate) fn charge(&mut self, shape: Shape, packet: &Packet, context: &mut Context) -> bool {
        let (index, size) = (shape.ingress_of(packet), packet.size());
        let Some(lane) = self.lanes.get_mut(index) else { return true };
        if shape.flow_control == FlowControl::Pfc
            && self.free >= self.safe.free
            && let Some(shared) = lane.take_in(size, &self.safe)
        {
            self.free -= i64::from(shared);
            return true;
        }
        let held = u64::from(lane.shared + size);
        if shape.flow_control != FlowControl::Pfc
            || held <= self.limits[usize::from(lane.kind)].threshold(self.free)
        {
            lane.shared += size;
            self.free -= i64::from(size);
            return true;
        }
        self.charge_headroom(index, size, packet.is_data(), context)
    }

    #[inline(never)]
    fn charge_headroom(
        &mut self,
        index: usize,
        size: u32,
        is_data: bool,
        context: &mut Context,
    ) -> bool {
        let lane = &mut self.lanes[index];
        // A NIC's ACKs heed no pause, so where they share the data queues they are always let in.
        let fits = lane.headroom + size <= self.limits[usize::from(lane.kind)].headroom || !is_data;
        lane.headroom += if fits { size } else { 0 };
        if fits && std::mem::replace(&mut lane.pauses, 1) == 0 {
            context.stats().totals.pfc_pauses += 1;
            self.send_to_peer(index, Kind::Pause, 0, context);
        }
        fits
    }

    /// Undoes [`Self::charge`] for the lane at `index`, and lets the sender go on if it now may.
    #[inline(always)]
    pub(crate) fn release(&mut self, shape: Shape, index: usize, size: u16, context: &mut Context) {
        let Some(lane) = self.lanes.get_mut(index) else { return };
        let from_headroom = lane.headroom.min(size.into());
        lane.headroom -= from_headroom;
        lane.shared -= u32::from(size) - from_headroom;
        self.free += i64::from(u32::from(size) - from_headroom);
        if shape.has_credits() {
            self.return_credit(index, size, context);
        } else if lane.occupied() < self.safe.stays_paused * u64::from(lane.pauses) {
            cold_path();
            self.resume_if_drained(index, context);
        }
    }

    #[inline(never)]
    fn resume_if_drained(&mut self, index: usize, context: &mut Context) {
        let lane = &mut self.lanes[index];
        let resume_below = self.limits[usize::from(lane.kind)].resume_below(self.free);
        if (lane.headroom == 0) & (u64::from(lane.shared) < resume_below) {
            lane.pauses = 0;
            self.send_to_peer(index, Kind::Resume, 0, context);
        }
    }

    /// Accounts for a packet that leaves or ends as it arrives, and so never takes any buffer.
    #[inline(always)]
    pub(crate) fn pass(&mut self, shape: Shape, packet: &Packet, context: &mut Context) {
        if shape.has_credits() && packet.ingress() != Packet::INTERNAL_PORT {
            self.return_credit(shape.ingress_of(packet), packet.short_size(), context);
        }
    }
}
