//! One rank's operations and their dependencies, as they are written down.

use std::fmt;

use packetloom_units::{Bytes, Time};

use crate::{Activity, Call, CommunicatorId, Pass, Rank};

/// One rank's operations. Their order implies no dependency.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub(super) ops: Vec<Op>,
    pub(super) dependencies: Vec<Dependency>,
    /// Its number, if it is a stage of a pipeline.
    pub(crate) stage: Option<u32>,
}

/// Names an operation within its script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId(pub(super) u32);

/// A send, a receive, a compute or a collective.
#[derive(Clone, Debug)]
pub struct Op {
    pub(crate) action: Action,
    pub(crate) stream: Option<u32>,
    pub(crate) activity: Option<Activity>,
    pub(crate) pass: Option<Pass>,
    pub(super) name: Option<Box<str>>,
}

/// `ordinal` counts a script's sends, or its calls on one communicator.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Compute(Time),
    Send { to: Rank, bytes: Bytes, tag: u64, nic: u16, ordinal: u32 },
    Receive { from: Option<Rank>, bytes: Bytes, tag: Option<u64> },
    Collective { communicator: CommunicatorId, call: Call, ordinal: u32 },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dependency {
    pub earlier: u32,
    pub later: u32,
    /// Whether `earlier` need only have started.
    pub on_start: bool,
}

impl Script {
    /// Adds an operation, which is ready at once unless it is given a dependency.
    pub fn add(&mut self, op: Op) -> OpId {
        self.ops.push(op);
        OpId(self.ops.len() as u32 - 1)
    }

    /// Adds an operation that requires each of `earlier`.
    pub fn add_after(&mut self, earlier: impl IntoIterator<Item = OpId>, op: Op) -> OpId {
        let later = self.add(op);
        earlier.into_iter().for_each(|earlier| self.requires(later, earlier));
        later
    }

    /// `later` may start once `earlier` has finished.
    pub fn requires(&mut self, later: OpId, earlier: OpId) {
        self.dependencies.push(Dependency { earlier: earlier.0, later: later.0, on_start: false });
    }

    /// `later` may start once `earlier` has started.
    pub fn irequires(&mut self, later: OpId, earlier: OpId) {
        self.dependencies.push(Dependency { earlier: earlier.0, later: later.0, on_start: true });
    }
}

impl OpId {
    /// How many operations were added to the script before it.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Op {
    /// Takes `duration`.
    pub fn compute(duration: Time) -> Self {
        Self::new(Action::Compute(duration))
    }

    /// Sends a message. Up to 64 KiB it finishes at once, as if copied to a
    /// buffer; a larger send finishes when it is acknowledged, and one larger than the receiver's
    /// slots first waits for its receive. A schedule can ask for a
    /// [rendezvous](crate::ScheduleBuilder::rendezvous_above) instead.
    pub fn send(to: Rank, bytes: Bytes, tag: u64) -> Self {
        Self::new(Action::Send { to, bytes, tag, nic: 0, ordinal: 0 })
    }

    /// Takes the first message with this sender and tag, where `None` matches any. Receives match
    /// in the order in which they start; `bytes` plays no part.
    pub fn receive(from: Option<Rank>, bytes: Bytes, tag: Option<u64>) -> Self {
        Self::new(Action::Receive { from, bytes, tag })
    }

    /// A collective among the rank's group in `communicator`. A communicator's collectives run
    /// one at a time, in the order of the script as far as dependencies allow, and the `k`-th of
    /// one rank meets the `k`-th of the others.
    pub fn collective(communicator: CommunicatorId, call: Call) -> Self {
        Self::new(Action::Collective { communicator, call, ordinal: 0 })
    }

    /// Makes a send leave by this one of its GPU's NICs, counted round as many as that has.
    pub fn by_nic(mut self, number: u16) -> Self {
        if let Action::Send { nic, .. } = &mut self.action {
            *nic = number;
        }
        self
    }

    /// Makes it wait its turn on a stream. A compute holds the stream until it finishes; anything
    /// else only needs it to be free in order to start.
    pub fn on_stream(self, stream: u32) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Gives it a name for messages about cycles and stuck ranks.
    pub fn named(self, name: impl Into<Box<str>>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Has the time that a rank spends on it reported under `activity`.
    pub fn counted_as(self, activity: Activity) -> Self {
        Self { activity: Some(activity), ..self }
    }

    fn new(action: Action) -> Self {
        Self { action, stream: None, activity: None, pass: None, name: None }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{name}: ")?;
        }
        match &self.action {
            Action::Compute(duration) => write!(f, "calc {duration}"),
            Action::Send { bytes, .. } => write!(f, "send {}b", bytes.get()),
            Action::Receive { bytes, tag: None | Some(0), .. } => {
                write!(f, "recv {}b", bytes.get())
            }
            Action::Receive { bytes, tag: Some(tag), .. } => {
                write!(f, "recv {}b tag {tag}", bytes.get())
            }
            Action::Collective { call, .. } => write!(f, "{} {}", call.operation, call.size),
        }
    }
}
