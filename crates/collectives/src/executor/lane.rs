//! Takes one piece after another through its steps.

use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::call::{CachedStep, RankCall};
use super::copier::Copier;
use super::slots::Slots;
use crate::{Pipeline, Slot, Step, Transport};

#[repr(align(64))]
pub(super) struct Lane {
    pub slot: Slot,
    state: State,
    pub unacked: u32,
    /// No more than so many of its messages are among the [early](Shared::early) ones.
    pub early: u32,
    /// What has come for `slot`.
    pub arrived: Arrivals,
    /// While it is preparing: the step, if that need not be worked out again.
    cached: Option<CachedStep>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// About to begin its first step that is not empty.
    New,
    /// About to begin the step.
    Due,
    /// The step's data is ready to leave.
    Prepared,
    /// The same, but a receiver has no slot for it.
    Blocked,
    Waiting {
        receives: u32,
        awaits_acks: bool,
    },
    /// The step is over.
    Ended,
    /// A timer runs, and leads to `Due`, `Prepared` or `Ended`.
    Launching,
    Preparing,
    Landing,
    Done,
}

/// The messages of one step.
#[derive(Clone, Copy, Default)]
pub(super) struct Arrivals {
    pub count: u32,
    /// When the last of them came from the network, or zero if none did.
    pub landed: Time,
}

/// What all the lanes of a rank share.
pub(super) struct Shared {
    /// Messages for steps that no lane has come to, by their collective's tag. A peer can be
    /// steps or whole collectives ahead.
    pub early: FxHashMap<(u64, Slot), Arrivals>,
    pub unacked: u64,
    pub copier: Copier,
    pub scratch: Step,
}

/// A lane's context during one call.
pub(super) struct Io<'a> {
    pub call: &'a RankCall,
    pub pipeline: &'a Pipeline,
    pub steps: u32,
    pub slots: &'a mut Slots,
    pub shared: &'a mut Shared,
    pub transport: &'a mut dyn Transport,
    pub token: u64,
    pub now: Time,
}

impl Lane {
    pub fn new(piece: u32, early: u32) -> Self {
        let (slot, arrived) = (Slot { piece, step: 0 }, Arrivals::default());
        Self { slot, state: State::New, unacked: 0, early, arrived, cached: None }
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }

    pub fn awaits_acks(&self) -> bool {
        matches!(self.state, State::Waiting { awaits_acks: true, .. })
    }

    pub fn is_blocked(&self) -> bool {
        self.state == State::Blocked
    }

    /// Its timer has run out, or a receiver that it was blocked by has answered.
    pub fn on_wake(&mut self) {
        self.state = match self.state {
            State::Launching => State::Due,
            State::Landing => State::Ended,
            _ => State::Prepared,
        };
    }

    /// Goes as far as it can now, and says whether that took it to its end.
    #[inline(always)]
    pub fn advance(&mut self, io: &mut Io<'_>) -> bool {
        let was_done = self.is_done();
        loop {
            match self.state {
                State::Launching | State::Preparing | State::Landing | State::Blocked => {
                    return false;
                }
                State::Done => return !was_done,
                State::Ended => self.end_step(State::Due, io),
                State::Waiting { receives, awaits_acks } => {
                    if !self.has_received(receives, io) || (awaits_acks && self.unacked > 0) {
                        return false;
                    }
                    self.land(io);
                }
                State::Prepared
                    if let Some(cached) = self.cached
                        && io.call.steering.window.is_none() =>
                {
                    io.transport.send(io.call.cached_message(&cached, self.slot.piece), io.token);
                    self.wait(1, cached.receives.into(), cached.awaits_acks, io);
                }
                State::New | State::Due | State::Prepared => self.begin_step(io),
            }
        }
    }

    /// Makes the step's sends, unless they must first wait for its latency or for their window.
    #[inline(always)]
    fn begin_step(&mut self, io: &mut Io<'_>) {
        let channel = io.call.fill(&mut io.shared.scratch, io.pipeline, self.slot);
        let due = self.sending_time(io);
        let (step, is_new) = (&io.shared.scratch, self.state == State::New);
        if step.sends.is_empty() && step.receives.is_empty() {
            self.end_step(self.state, io);
        } else if due > io.now {
            self.state = if is_new { State::Launching } else { State::Preparing };
            self.cached = CachedStep::of(step, channel);
            io.transport.wake_at(due, io.token);
        } else if is_new && !step.sends.is_empty() {
            self.state = State::Due;
        } else if step.is_one_way()
            && !io.slots.try_fill(io.call, (&step.sends, channel), io.transport)
        {
            (self.state, self.cached) = (State::Blocked, None);
        } else {
            for transfer in &step.sends {
                io.transport.send(io.call.message(transfer, self.slot.piece, channel), io.token);
            }
            self.wait(step.sends.len() as u32, step.receives.len() as u32, step.awaits_acks, io);
        }
    }

    /// When the step that has just been worked out can go on.
    #[inline(always)]
    fn sending_time(&mut self, io: &mut Io<'_>) -> Time {
        let Shared { copier, scratch: step, .. } = io.shared;
        let (call, sends, channels) = (io.call, &step.sends, io.pipeline.channels());
        let due = match self.state {
            _ if sends.is_empty() => return io.now,
            State::New => {
                // A channel copies one slice after another, so its lanes do not all start at once.
                let ahead = self.slot.piece % io.pipeline.lanes() / channels;
                let copying = copier.slice_time(call, sends, channels).saturating_mul(ahead.into());
                io.now.saturating_add(call.overhead.launch.saturating_add(copying))
            }
            State::Due => {
                let ready = copier.prepare(call, step, channels, io.now);
                if let Some(due) = copier.last_slice_due(call, sends) {
                    self.arrived.landed = self.arrived.landed.max(due);
                }
                ready
            }
            _ => io.now,
        };
        call.steering.window.map_or(due, |window| window.next_open(due))
    }

    #[inline(always)]
    fn wait(&mut self, sends: u32, receives: u32, awaits_acks: bool, io: &mut Io<'_>) {
        self.unacked += sends;
        io.shared.unacked += u64::from(sends);
        self.state = State::Waiting { receives, awaits_acks };
    }

    #[inline(always)]
    fn has_received(&mut self, receives: u32, io: &mut Io<'_>) -> bool {
        if self.arrived.count < receives
            && self.early > 0
            && !io.shared.early.is_empty()
            && let Some(early) = io.shared.early.remove(&(io.call.tag, self.slot))
        {
            self.early -= early.count;
            self.arrived.add(early);
        }
        self.arrived.count >= receives
    }

    /// A message's own latency runs from its arrival, so it overlaps the steps before it.
    #[inline(always)]
    fn land(&mut self, io: &mut Io<'_>) {
        let seen = self.arrived.landed.saturating_add(io.call.overhead.landing);
        self.state = State::Ended;
        if self.arrived.landed > Time::ZERO && seen > io.now {
            self.state = State::Landing;
            io.transport.wake_at(seen, io.token);
        }
    }

    #[inline(always)]
    fn end_step(&mut self, next: State, io: &Io<'_>) {
        (self.state, self.arrived) = (next, Arrivals::default());
        self.slot.step += 1;
        if self.slot.step == io.steps {
            self.slot = Slot { piece: self.slot.piece + io.pipeline.lanes(), step: 0 };
            if self.slot.piece >= io.pipeline.pieces() {
                self.state = State::Done;
            }
        }
    }
}

impl Arrivals {
    #[inline]
    pub fn add(&mut self, more: Self) {
        (self.count, self.landed) = (self.count + more.count, self.landed.max(more.landed));
    }
}
