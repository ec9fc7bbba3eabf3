//! The engine's events, in the order of time and then of their making.

use std::collections::BTreeMap;

use packetloom_collectives::Handshake;
use packetloom_units::Time;

/// A rank's index among those of all jobs.
pub(super) type RankId = u32;

pub(super) enum Event {
    /// The period with this index begins.
    Period(u32),
    Start {
        job: u32,
    },
    Wake(RankId, u64),
    Acked(RankId, u64),
    Notified(RankId, u64),
    Handshake(RankId, Box<Handshake>),
    /// The message at this index has arrived.
    Received(u32),
    /// For a transfer under way. It is void unless that still has this version.
    Transfer {
        index: u32,
        version: u32,
        step: Step,
    },
    /// Its group has changed.
    Retime {
        index: u32,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Some of its members have finished, or all.
    Reach,
    /// Its job's window closes.
    Close,
    /// What it had under way by then has arrived.
    Stop,
    Resume,
}

/// Ranks keep in step, so many events have one time, and are made one after another.
#[derive(Default)]
pub(super) struct EventQueue {
    by_time: BTreeMap<Time, Vec<Event>>,
    latest: (Time, Vec<Event>),
    spare: Vec<Vec<Event>>,
}

impl EventQueue {
    #[inline]
    pub fn push(&mut self, time: Time, event: Event) {
        if time != self.latest.0 {
            self.file_latest();
            self.latest.0 = time;
        }
        self.latest.1.push(event);
    }

    /// Puts the earliest events into `batch`, which must be empty, and gives their time.
    pub fn pop(&mut self, batch: &mut Vec<Event>) -> Option<Time> {
        self.file_latest();
        let (time, events) = self.by_time.pop_first()?;
        self.spare.push(std::mem::replace(batch, events));
        Some(time)
    }

    fn file_latest(&mut self) {
        let (time, events) = &mut self.latest;
        if !events.is_empty() {
            let filed =
                self.by_time.entry(*time).or_insert_with(|| self.spare.pop().unwrap_or_default());
            filed.append(events);
        }
    }
}
