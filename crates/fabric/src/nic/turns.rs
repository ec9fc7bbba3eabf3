//! Who sends next: queue pairs take turns at a port, a packet each, as their pacing allows.

use std::cmp::Reverse;

use super::queue_pair::Turn;
use super::{Io, Nic, send_reply};
use crate::{Packet, link::Links, timer::Timer};

/// Takes turns like a queue pair, for the packets that a NIC relays.
const TRANSIT: u32 = u32::MAX;
/// Added to the number of an offload's stream, which takes turns likewise.
const FIRST_STREAM: u32 = 1 << 31;

impl Nic {
    /// Puts a queue pair where its state calls for: in line, asleep until its pace allows, or idle.
    #[inline(always)]
    pub(super) fn schedule(&mut self, slot: u32, io: &mut Io<'_>) {
        let queue_pair = &mut self.queue_pairs[slot as usize];
        if !queue_pair.is_timed
            && let Some(deadline) = queue_pair.deadline(&io.world.nic)
        {
            queue_pair.is_timed = true;
            self.timeouts.ring_by(deadline, Timer::Timeout(self.index), io.context);
        }
        if queue_pair.turn == Turn::InLine {
            return;
        }
        if !queue_pair.may_send() {
            if queue_pair.is_spent() {
                self.close(slot, io);
            }
            return;
        }
        let now = io.context.now();
        let port = self.router.as_mut().map_or(0, |router| {
            router.update(io.world, now);
            queue_pair.next_port(router, io.world.nic.reorders)
        });
        let (ready_at, lane) = (queue_pair.throttle.ready_at, queue_pair.lane);
        if ready_at <= now.max(io.links.data_end(self.first_port + port)) {
            queue_pair.turn = Turn::InLine;
            self.join_line(slot, port, lane, io);
        } else if !matches!(queue_pair.turn, Turn::AsleepUntil(time) if time <= ready_at) {
            queue_pair.turn = Turn::AsleepUntil(ready_at);
            self.paced.push(Reverse((ready_at, slot)));
            self.pacing.ring_by(ready_at, Timer::Pacing(self.index), io.context);
        }
    }

    #[inline(always)]
    fn join_line(&mut self, slot: u32, own_port: usize, lane: u8, io: &mut Io<'_>) {
        self.turns[io.links.lane_index(own_port, lane)].push_back(slot);
        io.links.set_backlog(self.first_port + own_port, lane, true);
        io.links.wake(self.first_port + own_port, io.context);
    }

    pub(crate) fn line_up_stream(&mut self, stream: u32, port: usize, lane: u8, io: &mut Io<'_>) {
        assert!(stream < 1 << 30, "a stream's number must be below 2^30");
        self.join_line(FIRST_STREAM + stream, port, lane, io);
    }

    /// Handles [`Timer::Pacing`].
    pub(crate) fn on_pacing(&mut self, io: &mut Io<'_>) {
        self.pacing.on_fired();
        while let Some(&Reverse((time, slot))) = self.paced.peek() {
            if time > io.context.now() {
                return self.pacing.ring_by(time, Timer::Pacing(self.index), io.context);
            }
            self.paced.pop();
            let turn = &mut self.queue_pairs[slot as usize].turn;
            if *turn == Turn::AsleepUntil(time) {
                *turn = Turn::Idle;
                self.schedule(slot, io);
            }
        }
    }

    /// Gives the first in line its turn. If that has lost the right to send, the port wakes again.
    /// Returns the stream and the lane if the turn is the offload's.
    #[inline(always)]
    pub(crate) fn on_port_ready(&mut self, port: usize, io: &mut Io<'_>) -> Option<(u32, u8)> {
        let (own_port, after_last) = (port - self.first_port, u32::from(self.last_lane) + 1);
        let skipped = io.links.ready_lanes(port).rotate_right(after_last).trailing_zeros();
        let lane = ((after_last + skipped) % u16::BITS) as u8;
        self.last_lane = lane;
        let line = &mut self.turns[io.links.lane_index(own_port, lane)];
        let slot = line.pop_front().expect("a lane with a backlog to have a line");
        io.links.set_backlog(port, lane, !line.is_empty());
        match slot {
            ..FIRST_STREAM => self.send_own(slot, port, io),
            TRANSIT => self.send_relayed(own_port, lane, io),
            _ => return Some((slot - FIRST_STREAM, lane)),
        }
        io.links.wake(port, io.context);
        None
    }

    #[inline(always)]
    fn send_own(&mut self, slot: u32, port: usize, io: &mut Io<'_>) {
        let queue_pair = &mut self.queue_pairs[slot as usize];
        queue_pair.turn = Turn::Idle;
        if queue_pair.may_send() && queue_pair.throttle.ready_at <= io.context.now() {
            let mut packet = queue_pair.next_packet(io);
            if io.world.nic.feedback.telemetry {
                let mut extension = self.spare_extensions.pop().unwrap_or_default();
                extension.clear();
                extension.collects_telemetry = true;
                packet.extension = Some(extension);
            }
            io.context.tally().ledger.made += u64::from(packet.size);
            io.links.send(port, packet, io.context);
        }
        self.schedule(slot, io);
    }

    /// Passes on a packet for another NIC, as the hosts of a fabric with no switches must.
    #[cold]
    pub(super) fn relay(&mut self, packet: Packet, io: &mut Io<'_>) {
        if !packet.is_data() {
            return send_reply(self.first_port, &mut self.router, packet, io);
        }
        let own_port = self.router.as_mut().and_then(|router| {
            router.update(io.world, io.context.now());
            router.hashed(packet.dst, packet.entropy)
        });
        let (Some(own_port), Some(transit)) = (own_port, &mut self.transit) else {
            io.links.pass(&packet, io.context);
            return Links::drop_packet(packet.spill(), io.context);
        };
        let (own_port, lane) = (own_port.index(), packet.lane());
        let Some(packet) = io.links.admit(self.first_port + own_port, packet, io.context) else {
            return;
        };
        let queue = io.links.lane_index(own_port, lane);
        let was_empty = transit.front(queue).is_none();
        transit.push(queue, packet);
        if was_empty {
            self.join_line(TRANSIT, own_port, lane, io);
        }
    }

    #[cold]
    fn send_relayed(&mut self, own_port: usize, lane: u8, io: &mut Io<'_>) {
        let (port, queue) = (self.first_port + own_port, io.links.lane_index(own_port, lane));
        let transit = self.transit.as_mut().expect("a relaying NIC to have its queues");
        let mut packet = transit.pop(queue).expect("a relayed packet for each turn");
        io.links.dequeue(port, &mut packet, io.context);
        io.links.send(port, packet, io.context);
        if transit.front(queue).is_some() {
            self.turns[queue].push_back(TRANSIT);
        }
        io.links.set_backlog(port, lane, !self.turns[queue].is_empty());
    }
}
