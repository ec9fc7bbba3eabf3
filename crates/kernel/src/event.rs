//! Events that wait to be run.

use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use crate::NodeId;

/// A signal from outside the simulation, such as a job's arrival or a fault.
#[derive(Clone, Debug)]
pub struct Control<S> {
    /// Whom it is for.
    pub node: NodeId,
    /// When it acts: before anything else at that instant, and in the order listed.
    pub time: Time,
    /// What it says.
    pub signal: S,
}

/// A message, and when it arrives.
pub struct Arrival<T> {
    pub(crate) time: Time,
    pub(crate) message: T,
}

/// A signal or a control, and its place in the order of events.
#[derive(Serialize, Deserialize)]
pub(crate) struct PendingSignal<S> {
    pub(crate) key: EventKey,
    pub(crate) signal: S,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct EventKey {
    pub(crate) time: Time,
    pub(crate) class: Class,
    /// The sending node or, for an arrival, its precedence.
    pub(crate) source: u32,
    pub(crate) sequence: u64,
}

/// Kinds of event, in the order that they run at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Class {
    Control,
    SentAhead,
    Timer,
    Arrival,
    Signal,
}

impl<S> Control<S> {
    pub(crate) fn into_signal(self, sequence: usize) -> (NodeId, PendingSignal<S>) {
        let (time, sequence) = (self.time, sequence as u64);
        let key = EventKey { time, class: Class::Control, source: 0, sequence };
        (self.node, PendingSignal { key, signal: self.signal })
    }
}

impl EventKey {
    /// Timers and arrivals strictly before this time run first.
    pub(crate) fn follows_all_before(self) -> Time {
        self.time + Time::from_ps(u64::from(self.class > Class::Arrival))
    }
}
