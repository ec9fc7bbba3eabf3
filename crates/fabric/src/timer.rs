//! The kinds of timer that nodes set, and how they fit the kernel's tokens.

use packetloom_kernel::{Context, Model};
use packetloom_units::Time;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timer {
    /// A port with a backlog can take its next packet.
    Port(usize),
    /// The credits of a lane, by its index among all the node's lanes, are due to return.
    CreditFlush(usize),
    /// It is the turn of the trimmed headers that wait for a port.
    Headers(usize),
    Model(u32),
    Stage(u32),
    /// UGAL's next look at a switch's queues.
    QueueReport,
    /// A paced connection of this NIC may send.
    Pacing(usize),
    /// A connection of this NIC may have timed out.
    Timeout(usize),
    /// The server has a task that is due.
    Tasks,
    Offload,
    /// A packet that the stage injected with this receipt is out of its queue.
    Departed(u32),
}

const VALUE_BITS: u32 = 28;

impl Timer {
    /// That of [`Self::Tasks`], the next most common after those of ports.
    pub(crate) const TASKS_TOKEN: u32 = 6 << VALUE_BITS;

    #[inline(always)]
    pub(crate) fn set(self, time: Time, context: &mut Context<impl Model>) {
        let (kind, value) = match self {
            Self::Port(port) => (0, port as u32),
            Self::CreditFlush(lane) => (1, lane as u32),
            Self::Model(token) => (2, token),
            Self::Stage(token) => (3, token),
            Self::Pacing(nic) => (4, nic as u32),
            Self::Timeout(nic) => (5, nic as u32),
            Self::Tasks => (Self::TASKS_TOKEN >> VALUE_BITS, 0),
            Self::QueueReport => (15, 0),
            Self::Offload => (7, 0),
            Self::Departed(receipt) => (8, receipt),
            Self::Headers(port) => (9, port as u32),
        };
        assert!(value < 1 << VALUE_BITS, "a timer's token must be below 2^28");
        context.set_timer(time, kind << VALUE_BITS | value);
    }

    /// The port, if this is the token of a [`Self::Port`], as nearly all are.
    #[inline(always)]
    pub(crate) fn port_of(token: u32) -> Option<usize> {
        (token >> VALUE_BITS == 0).then_some(token as usize)
    }

    pub(crate) fn from_token(token: u32) -> Self {
        let value = token % (1 << VALUE_BITS);
        match token >> VALUE_BITS {
            0 => Self::Port(value as usize),
            1 => Self::CreditFlush(value as usize),
            2 => Self::Model(value),
            3 => Self::Stage(value),
            4 => Self::Pacing(value as usize),
            5 => Self::Timeout(value as usize),
            15 => Self::QueueReport,
            7 => Self::Offload,
            8 => Self::Departed(value),
            9 => Self::Headers(value as usize),
            _ => Self::Tasks,
        }
    }
}

/// Wakes its owner for the earliest of many deadlines, with few kernel timers.
pub(crate) struct LazyTimer {
    /// When the first of its timers is due, or `Time::MAX`.
    first: Time,
    /// What `first` will be after each firing, latest first.
    later: SmallVec<[Time; 2]>,
}

impl Default for LazyTimer {
    fn default() -> Self {
        Self { first: Time::MAX, later: SmallVec::new() }
    }
}

impl LazyTimer {
    /// Sees that `timer` fires by `time`. After it fires, the owner must ask again for what is left.
    #[inline(always)]
    pub(crate) fn fire_by(&mut self, time: Time, timer: Timer, context: &mut Context<impl Model>) {
        if time < self.first {
            self.arm(time, timer, context);
        }
    }

    #[inline]
    fn arm(&mut self, time: Time, timer: Timer, context: &mut Context<impl Model>) {
        self.later.push(std::mem::replace(&mut self.first, time));
        timer.set(time, context);
    }

    #[inline]
    pub(crate) fn on_fired(&mut self) {
        self.first = self.later.pop().unwrap_or(Time::MAX);
    }
}
