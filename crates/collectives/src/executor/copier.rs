//! The GPU's work on each step of its collectives, before the step's messages can leave.

use packetloom_units::{Bytes, Rate, Time};

use super::RankCall;
use crate::{Transfer, overhead::Overhead};

/// One GPU, which all collectives of its rank share.
pub(super) struct Copier {
    chunk: Bytes,
    /// When it will have copied all that it has begun.
    free_at: Time,
    last_slice: LastCopy,
    last_send: LastCopy,
}

/// Most steps copy as much as the last. Avoiding a step's divisions gains 4% on an idle fabric.
#[derive(Default)]
struct LastCopy {
    case: (Option<Rate>, Bytes),
    time: Time,
}

impl LastCopy {
    #[inline(always)]
    fn time_to_copy(&mut self, overhead: &Overhead, bytes: Bytes) -> Time {
        if self.case != (overhead.rate, bytes) {
            *self = Self { case: (overhead.rate, bytes), time: overhead.time_to_copy(bytes) };
        }
        self.time
    }
}

impl Copier {
    pub fn new(chunk: Bytes) -> Self {
        let (last_slice, last_send) = Default::default();
        Self { chunk, free_at: Time::ZERO, last_slice, last_send }
    }

    /// How long the first slice of `sends` takes at its channel's share of the rate. A slice is
    /// passed on only once it is copied whole; of a longer message, the first chunk.
    #[inline]
    pub fn slice_time(&mut self, call: &RankCall, sends: &[Transfer], channels: u32) -> Time {
        let slice = sends.first().map_or(Bytes::ZERO, Transfer::bytes).min(self.chunk);
        self.last_slice.time_to_copy(&call.overhead, slice.saturating_mul(channels.into()))
    }

    /// When `sends`, whose data is there `now`, can leave.
    #[inline]
    pub fn prepare(
        &mut self,
        call: &RankCall,
        sends: &[Transfer],
        channels: u32,
        now: Time,
    ) -> Time {
        let (overhead, home) = (&call.overhead, call.domains[call.rank as usize]);
        let stays = |send: &Transfer| call.domains.get(send.to as usize) == Some(&home);
        let mut copied = now.saturating_add(self.slice_time(call, sends, channels));
        let mut limited =
            sends.iter().filter(|send| overhead.limits_network || stays(send)).peekable();
        if limited.peek().is_some() {
            copied = copied.max(self.free_at);
            let work = limited.map(|send| self.last_send.time_to_copy(overhead, send.bytes()));
            self.free_at = work.fold(self.free_at.max(now), Time::saturating_add);
        }
        copied.saturating_add(overhead.step)
    }
}
