//! The GPU's work on each step of its collectives, before the step's messages can leave.

use packetloom_units::{Bytes, Time};

use super::Part;
use crate::Transfer;

/// One GPU, which all collectives of its rank share.
pub(super) struct Copier {
    chunk: Bytes,
    /// When it will have copied all that it has begun.
    free_at: Time,
}

impl Copier {
    pub fn new(chunk: Bytes) -> Self {
        Self { chunk, free_at: Time::ZERO }
    }

    /// How long the first slice of `sends` takes at its channel's share of the rate. A slice is
    /// passed on only once it is copied whole; of a longer message, the first chunk.
    #[inline]
    pub fn slice_time(&self, part: &Part, sends: &[Transfer], channels: u32) -> Time {
        let slice = sends.first().map_or(Bytes::ZERO, Transfer::bytes).min(self.chunk);
        part.pace.time_to_copy(slice.saturating_mul(channels.into()))
    }

    /// When `sends`, whose data is there `now`, can leave.
    #[inline]
    pub fn prepare(&mut self, part: &Part, sends: &[Transfer], channels: u32, now: Time) -> Time {
        let (pace, home) = (&part.pace, part.domains[part.rank as usize]);
        let stays = |send: &Transfer| part.domains.get(send.to as usize) == Some(&home);
        let mut copied = now.saturating_add(self.slice_time(part, sends, channels));
        let mut limited = sends.iter().filter(|send| pace.limits_network || stays(send)).peekable();
        if limited.peek().is_some() {
            copied = copied.max(self.free_at);
            let work = limited.map(|send| pace.time_to_copy(send.bytes()));
            self.free_at = work.fold(self.free_at.max(now), Time::saturating_add);
        }
        copied.saturating_add(pace.step)
    }
}
