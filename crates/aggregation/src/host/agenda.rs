//! What a server's streams wait for: times, and acknowledgements.

use std::collections::BTreeMap;

use packetloom_fabric::offload::OffloadContext;
use packetloom_units::Time;
use rustc_hash::FxHashMap;

/// Something that a stream has waited for.
#[derive(Clone, Copy)]
pub(super) enum Due {
    /// A packet may have been lost, or one that was held back may leave.
    Timeout,
    /// The program that carries out this block on the hosts is to wake.
    Wake { turn: u32, token: u64 },
    /// A message of that program's has been acknowledged.
    Acked { turn: u32, token: u64 },
}

/// Each entry is for the stream of some number.
#[derive(Default)]
pub(super) struct Agenda {
    /// By time, and then in the order added.
    timed: BTreeMap<(Time, u64), (u32, Due)>,
    unacked: FxHashMap<u64, (u32, Due)>,
    added: u64,
}

impl Agenda {
    pub fn add(&mut self, time: Time, stream: u32, due: Due, host: &mut OffloadContext<'_>) {
        self.added += 1;
        self.timed.insert((time, self.added), (stream, due));
        host.wake_by(time);
    }

    /// After a wake, call this until it returns `None`.
    pub fn pop_due(&mut self, host: &mut OffloadContext<'_>) -> Option<(u32, Due)> {
        let first = self.timed.first_entry()?;
        if first.key().0 > host.now() {
            host.wake_by(first.key().0);
            return None;
        }
        Some(first.remove())
    }

    /// Returns the token to send a message with.
    pub fn await_ack(&mut self, stream: u32, due: Due) -> u64 {
        self.added += 1;
        self.unacked.insert(self.added, (stream, due));
        self.added
    }

    pub fn on_acked(&mut self, token: u64) -> Option<(u32, Due)> {
        self.unacked.remove(&token)
    }
}
