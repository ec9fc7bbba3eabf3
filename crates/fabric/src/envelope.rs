//! A message while the fabric carries it.

use std::ops::Range;

use packetloom_collectives::{Message, Rank};
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

/// A message, and what the receiver must know of it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub(crate) job: u32,
    pub(crate) message: Message,
    /// How many messages its rank had sent before it.
    pub(crate) ordinal: u64,
    pub(crate) started: Time,
    /// How many queue pairs share it.
    pub(crate) parts: u16,
}

impl Envelope {
    /// Tells it from every other message of the run.
    pub(crate) fn key(&self) -> (u32, Rank, u64) {
        (self.job, self.message.src, self.ordinal)
    }
}

/// The index of an unacknowledged message, among those of its server.
#[derive(Clone, Copy)]
pub(crate) struct SendHandle(pub(crate) u32);

/// A message that is about to arrive. Real packets say this in their headers; it goes ahead of
/// ours instead, so that they stay small.
#[derive(Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub(crate) queue_pair: u32,
    /// The envelope's, which need then not be read until its last packet has come.
    pub(crate) job: u32,
    pub(crate) packets: Range<u64>,
    pub(crate) envelope: Box<Envelope>,
}

/// A part of a sum that a rank waits for.
#[derive(Debug)]
#[must_use = "the rank waits until this is completed"]
pub struct Posted {
    pub(crate) job: u32,
    pub(crate) message: Message,
    pub(crate) token: u64,
    pub(crate) started: Time,
}

impl Posted {
    /// The index of its job.
    pub fn job(&self) -> u32 {
        self.job
    }

    /// What the rank sent.
    pub fn message(&self) -> &Message {
        &self.message
    }

    pub(crate) fn envelope(&self) -> Envelope {
        Envelope {
            job: self.job,
            message: self.message,
            ordinal: 0,
            started: self.started,
            parts: 1,
        }
    }
}
