//! Double-entry accounts of bytes and credits, which every run must balance.

use serde::{Deserialize, Serialize};

/// Bytes or credits were not conserved. A model lost, made or misreported a packet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} not conserved: {left} against {right}")]
pub struct Violation {
    what: &'static str,
    left: String,
    right: String,
}

/// All in bytes on the wire.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Conservation {
    /// Data that NICs and stages have sent.
    pub(crate) made: u64,
    /// Data that was received, consumed, trimmed or dropped.
    pub(crate) ended: u64,
    /// Data found at the end in models' queues, and on links.
    pub(crate) queued: u64,
    pub(crate) in_flight: u64,
    /// Buffer in use at the end: by the accounts, and by the packets found in queues.
    pub(crate) buffer_charged: u64,
    pub(crate) buffer_found: u64,
    /// Signed, because a stage may move to another thread between holding and releasing.
    pub(crate) held_by_stages: i64,
    /// Credits that senders lack at the end, and those on their way back to them.
    pub(crate) credits_spent: u64,
    pub(crate) credits_returning: u64,
}

impl Conservation {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.made += other.made;
        self.ended += other.ended;
        self.queued += other.queued;
        self.in_flight += other.in_flight;
        self.buffer_charged += other.buffer_charged;
        self.buffer_found += other.buffer_found;
        self.held_by_stages += other.held_by_stages;
        self.credits_spent += other.credits_spent;
        self.credits_returning += other.credits_returning;
    }

    pub(crate) fn check(&self, has_credits: bool) -> Result<(), Violation> {
        let accounted = self.ended + self.queued + self.in_flight;
        balance(
            "data was",
            (self.made, "sent"),
            (accounted, "received, dropped, queued or in flight"),
        )?;
        let found = self.buffer_found.saturating_add_signed(self.held_by_stages);
        balance("buffer was", (self.buffer_charged, "taken"), (found, "found in queues"))?;
        let covered = self.in_flight + self.buffer_charged + self.credits_returning;
        let covered = if has_credits { covered } else { 0 };
        balance("credits were", (self.credits_spent, "spent"), (covered, "in use or returning"))
    }
}

pub(crate) fn balance(
    what: &'static str,
    left: (u64, &str),
    right: (u64, &str),
) -> Result<(), Violation> {
    let side = |(bytes, name)| format!("{bytes} bytes {name}");
    if left.0 == right.0 {
        Ok(())
    } else {
        Err(Violation { what, left: side(left), right: side(right) })
    }
}
