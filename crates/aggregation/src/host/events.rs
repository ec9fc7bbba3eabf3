//! What a server's streams wait for: times, and acknowledgements.

use std::collections::BTreeMap;

use packetloom_fabric::offload::OffloadContext;
use packetloom_units::Time;
use rustc_hash::FxHashMap;

/// A timer or an acknowledgement for a stream.
#[derive(Clone, Copy)]
pub(super) enum Event {
    /// A packet may have been lost, or one that was held back may leave.
    Timeout,
    /// The program that carries out this block on the hosts is to wake.
    Wake { turn: u32, token: u64 },
    /// A message of that program's has been acknowledged.
    Acked { turn: u32, token: u64 },
}

/// Each event is stored with the index of its stream.
#[derive(Default)]
pub(super) struct EventQueue {
    /// By time, and then in the order added.
    timed: BTreeMap<(Time, u64), (u32, Event)>,
    unacked: FxHashMap<u64, (u32, Event)>,
    added: u64,
}

impl EventQueue {
    pub fn add(&mut self, time: Time, stream: u32, event: Event, host: &mut OffloadContext<'_>) {
        self.added += 1;
        self.timed.insert((time, self.added), (stream, event));
        host.wake_by(time);
    }

    /// After a wake, call this until it returns `None`.
    pub fn pop_due(&mut self, host: &mut OffloadContext<'_>) -> Option<(u32, Event)> {
        let first = self.timed.first_entry()?;
        if first.key().0 > host.now() {
            host.wake_by(first.key().0);
            return None;
        }
        Some(first.remove())
    }

    /// Returns the token to send a message with.
    pub fn await_ack(&mut self, stream: u32, event: Event) -> u64 {
        self.added += 1;
        self.unacked.insert(self.added, (stream, event));
        self.added
    }

    pub fn on_acked(&mut self, token: u64) -> Option<(u32, Event)> {
        self.unacked.remove(&token)
    }
}
