//! Credit flow control: a lane sends only what the far end is known to have room for.

use std::hint::select_unpredictable;

use packetloom_topology::{Device, Port as Cable};
use packetloom_units::{Bytes, Time};

use super::{Links, Shape};
use crate::context::Context;
use crate::network::Sizing;
use crate::packet::Kind;
use crate::stats::Conservation;
use crate::timer::Timer;

const BATCHES_PER_BUFFER: u32 = 8;

/// One lane of one port, in both directions.
#[derive(Clone, Copy)]
pub(super) struct Credits {
    /// The far end's buffer, and the part of it that this end may still fill.
    capacity: u32,
    available: u32,
    /// Bytes of this end's buffer that are free again, of which the far end has not been told.
    unreturned: u32,
    batch: u32,
    /// The longest that credits are held back.
    longest_hold: Time,
    flush_at: Time,
    has_timer: bool,
}

impl Credits {
    pub(super) fn new(sizing: &Sizing, device: Device, cable: &Cable) -> Self {
        let round_trip = sizing.round_trip_bytes(device, cable);
        let capacity = sizing.credit_buffer(cable.peer, round_trip);
        let batch = sizing.credit_buffer(device, round_trip) / BATCHES_PER_BUFFER;
        let longest_hold = cable.rate.time_to_send(Bytes::new(batch.into()));
        let (unreturned, flush_at, has_timer) = (0, Time::ZERO, false);
        Self { capacity, available: capacity, unreturned, batch, longest_hold, flush_at, has_timer }
    }

    #[inline(never)]
    fn set_timer(&mut self, index: usize, context: &mut Context) {
        self.has_timer = true;
        Timer::CreditFlush(index).set(self.flush_at, context);
    }

    pub(super) fn retire(&self, conservation: &mut Conservation) {
        conservation.credits_spent += u64::from(self.capacity - self.available);
        conservation.credits_returning += u64::from(self.unreturned);
    }
}

impl Links {
    /// A lane stops once it could not send a packet of the largest size.
    #[inline(always)]
    pub(super) fn spend_credit(&mut self, shape: Shape, port: usize, lane: u8, size: u16) {
        let index = shape.index(port, lane);
        let available = &mut self.credits[index].available;
        *available = available.checked_sub(size.into()).expect("a lane to send only on credit");
        if *available < self.largest_packet {
            self.block(port, lane, self.ports[port].data_end);
        }
    }

    pub(super) fn on_credit(&mut self, port: usize, lane: u8, bytes: u32, context: &mut Context) {
        let index = self.shape.index(port, lane);
        let was_blocked = self.credits[index].available < self.largest_packet;
        self.credits[index].available += bytes;
        if was_blocked && self.credits[index].available >= self.largest_packet {
            let sender = &self.ports[port];
            let has_stalled = sender.backlog >> lane & 1 != 0 && sender.data_end < context.now();
            context.stats().totals.credit_stalls += u64::from(has_stalled);
            self.unblock(port, lane, context);
        }
    }

    #[inline(always)]
    pub(super) fn return_credit(&mut self, index: usize, bytes: u16, context: &mut Context) {
        let credits = &mut self.credits[index];
        let latest = context.now() + credits.longest_hold;
        credits.flush_at = select_unpredictable(credits.unreturned == 0, latest, credits.flush_at);
        credits.unreturned += u32::from(bytes);
        if credits.unreturned >= credits.batch {
            self.flush_credit(index, context);
        } else if !credits.has_timer {
            credits.set_timer(index, context);
        }
    }

    pub(crate) fn on_credit_timer(&mut self, index: usize, context: &mut Context) {
        let credits = &mut self.credits[index];
        credits.has_timer = credits.unreturned > 0 && credits.flush_at > context.now();
        if credits.has_timer {
            credits.set_timer(index, context);
        } else if credits.unreturned > 0 {
            self.flush_credit(index, context);
        }
    }

    fn flush_credit(&mut self, index: usize, context: &mut Context) {
        let bytes = std::mem::take(&mut self.credits[index].unreturned);
        self.send_to_peer(index, Kind::Credit, bytes, context);
    }
}
