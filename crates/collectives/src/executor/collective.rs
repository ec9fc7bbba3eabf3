//! Takes the pieces of a rank's collectives through their steps.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::Token;
use super::copier::Copier;
use crate::pace::Pace;
use crate::{
    Message, Pipeline, Plan, Rank, Slot, Steering, Step, Sum, Transfer, Transport, Tuning,
};

/// One rank's part in one collective.
pub(crate) struct Part {
    pub plan: Arc<dyn Plan>,
    pub pace: Pace,
    /// Each rank's scale-up domain.
    pub domains: Arc<[u32]>,
    pub rank: Rank,
    pub member: u32,
    /// The same on every member, and different for every other collective under way.
    pub tag: u64,
    /// The connection of channel 0. Communicators do not share connections.
    pub first_connection: u32,
    pub steering: Arc<Steering>,
    /// How many sums each channel has had in earlier collectives.
    pub first_turn: u32,
}

/// The collectives that a rank has under way. Each method that can finish one returns its operation.
pub(super) struct Collectives {
    running: Vec<Run>,
    /// Messages that no step has consumed yet. A peer can be steps or whole collectives ahead.
    arrived: FxHashMap<(u64, Slot), Arrivals>,
    unacked: u64,
    copier: Copier,
    scratch: Step,
}

/// The messages of one step.
#[derive(Clone, Copy, Default)]
struct Arrivals {
    count: u32,
    /// When the last of them came from the network, or zero if none did.
    landed: Time,
}

struct Run {
    part: Part,
    token: Token,
    pipeline: Pipeline,
    steps: u32,
    lanes: Vec<Lane>,
    busy_lanes: u32,
}

/// Works on one piece after another.
struct Lane {
    slot: Slot,
    state: State,
    unacked: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// About to begin its first step that is not empty.
    New,
    /// About to begin the step.
    Due,
    /// The step's data is ready to leave.
    Prepared,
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

impl Collectives {
    pub fn new(tuning: &Tuning) -> Self {
        Self {
            running: Vec::new(),
            arrived: FxHashMap::default(),
            unacked: 0,
            copier: Copier::new(tuning.chunk),
            scratch: Step::default(),
        }
    }

    /// Returns whether the collective has finished already.
    pub fn start(&mut self, part: Part, token: Token, transport: &mut dyn Transport) -> bool {
        let (pipeline, steps) = (part.plan.pipeline(), part.plan.steps());
        let count = if steps == 0 { 0 } else { pipeline.lanes() };
        let lane = |piece| Lane { slot: Slot { piece, step: 0 }, state: State::New, unacked: 0 };
        let lanes = (0..count).map(lane).collect();
        self.running.push(Run { part, token, pipeline, steps, lanes, busy_lanes: count });
        let run = self.running.len() - 1;
        (0..count as u16).for_each(|lane| self.advance(run, lane, transport));
        self.retire(run).is_some()
    }

    pub fn on_received(
        &mut self,
        tag: u64,
        slot: Slot,
        is_remote: bool,
        transport: &mut dyn Transport,
    ) -> Option<u32> {
        let landed = if is_remote { transport.now() } else { Time::ZERO };
        let lane_in = |run: &Run| (slot.piece % run.pipeline.lanes()) as u16;
        let run = self.running.iter().position(|run| run.part.tag == tag);
        let waiter = run.map(|run| (run, lane_in(&self.running[run])));
        match waiter {
            // The usual case, which need not go through the map.
            Some((run, lane)) if self.running[run].lanes[usize::from(lane)].lacks_only(slot) => {
                self.running[run].land(lane, landed, transport);
            }
            _ => {
                let arrivals = self.arrived.entry((tag, slot)).or_default();
                (arrivals.count, arrivals.landed) =
                    (arrivals.count + 1, arrivals.landed.max(landed));
            }
        }
        let (run, lane) = waiter?;
        self.advance(run, lane, transport);
        self.retire(run)
    }

    pub fn on_acked(&mut self, token: Token, transport: &mut dyn Transport) -> Option<u32> {
        self.unacked -= 1;
        self.update(token, |lane| lane.unacked -= 1, transport)
    }

    pub fn on_wake(&mut self, token: Token, transport: &mut dyn Transport) -> Option<u32> {
        let wake = |lane: &mut Lane| {
            lane.state = match lane.state {
                State::Launching => State::Due,
                State::Landing => State::Ended,
                _ => State::Prepared,
            };
        };
        self.update(token, wake, transport)
    }

    pub fn unacked(&self) -> u64 {
        self.unacked
    }

    /// The oldest collective under way, and a peer that it waits for.
    pub fn awaited(&self) -> Option<(u32, Rank)> {
        let run = self.running.first()?;
        let lane = run.lanes.iter().find(|lane| lane.state != State::Done)?;
        let mut step = Step::default();
        run.part.fill(&mut step, &run.pipeline, lane.slot);
        let peer = step.receives.last().or(step.sends.first().map(|transfer| &transfer.to))?;
        Some((run.token.op, *peer))
    }

    fn update(
        &mut self,
        token: Token,
        change: impl FnOnce(&mut Lane),
        transport: &mut dyn Transport,
    ) -> Option<u32> {
        let run = self.running.iter().position(|run| run.token == token.in_lane(None))?;
        change(&mut self.running[run].lanes[usize::from(token.lane?)]);
        self.advance(run, token.lane?, transport);
        self.retire(run)
    }

    fn retire(&mut self, run: usize) -> Option<u32> {
        (self.running[run].busy_lanes == 0).then(|| self.running.remove(run).token.op)
    }

    /// Takes a lane as far as it can go now.
    fn advance(&mut self, run: usize, number: u16, transport: &mut dyn Transport) {
        loop {
            let current = &mut self.running[run];
            let lane = &current.lanes[usize::from(number)];
            match lane.state {
                State::Launching | State::Preparing | State::Landing | State::Done => return,
                State::Ended => current.end_step(number, State::Due),
                State::New | State::Due | State::Prepared => {
                    self.begin_step(run, number, transport)
                }
                State::Waiting { receives, awaits_acks } => {
                    let key = (current.part.tag, lane.slot);
                    let arrived = self.arrived.get(&key).copied().unwrap_or_default();
                    if arrived.count < receives || (awaits_acks && lane.unacked > 0) {
                        return;
                    }
                    self.arrived.remove(&key);
                    current.land(number, arrived.landed, transport);
                }
            }
        }
    }

    /// Makes the step's sends, unless they must first wait for its latency or for their window.
    fn begin_step(&mut self, run: usize, number: u16, transport: &mut dyn Transport) {
        let (run, step) = (&mut self.running[run], &mut self.scratch);
        let lane = &mut run.lanes[usize::from(number)];
        let token = run.token.in_lane(Some(number)).into();
        let channel = run.part.fill(step, &run.pipeline, lane.slot);
        let (now, channels) = (transport.now(), run.pipeline.channels());
        let (due, meanwhile) = match lane.state {
            _ if step.sends.is_empty() => (now, State::Preparing),
            State::New => {
                // A channel copies one slice after another, so its lanes do not all start at once.
                let ahead = u64::from(number) / u64::from(channels);
                let copying = self.copier.slice_time(&run.part, &step.sends, channels);
                let wait = run.part.pace.launch.saturating_add(copying.saturating_mul(ahead));
                (now.saturating_add(wait), State::Launching)
            }
            State::Due => {
                (self.copier.prepare(&run.part, &step.sends, channels, now), State::Preparing)
            }
            _ => (now, State::Preparing),
        };
        let due = run.part.steering.window.map_or(due, |window| window.next_open(due));
        if step.sends.is_empty() && step.receives.is_empty() {
            let state = lane.state;
            run.end_step(number, state);
        } else if !step.sends.is_empty() && due > now {
            lane.state = meanwhile;
            transport.wake_at(due, token);
        } else if meanwhile == State::Launching {
            lane.state = State::Due;
        } else {
            let messages = run.part.messages(step, lane.slot.piece, channel);
            messages.for_each(|message| transport.send(message, token));
            lane.unacked += step.sends.len() as u32;
            self.unacked += step.sends.len() as u64;
            let (receives, awaits_acks) = (step.receives.len() as u32, step.awaits_acks);
            lane.state = State::Waiting { receives, awaits_acks };
        }
    }
}

impl Lane {
    /// Whether one message for `slot` is all that its step waits for.
    fn lacks_only(&self, slot: Slot) -> bool {
        let State::Waiting { receives: 1, awaits_acks } = self.state else { return false };
        self.slot == slot && !(awaits_acks && self.unacked > 0)
    }
}

impl Run {
    /// A message's own latency runs from its arrival, so it overlaps the steps before it.
    fn land(&mut self, number: u16, landed: Time, transport: &mut dyn Transport) {
        let seen = landed.saturating_add(self.part.pace.landing);
        let state = &mut self.lanes[usize::from(number)].state;
        *state = State::Ended;
        if landed > Time::ZERO && seen > transport.now() {
            *state = State::Landing;
            transport.wake_at(seen, self.token.in_lane(Some(number)).into());
        }
    }

    fn end_step(&mut self, number: u16, next: State) {
        let lane = &mut self.lanes[usize::from(number)];
        lane.state = next;
        lane.slot.step += 1;
        if lane.slot.step == self.steps {
            lane.slot = Slot { piece: lane.slot.piece + self.pipeline.lanes(), step: 0 };
            if lane.slot.piece >= self.pipeline.pieces() {
                lane.state = State::Done;
                self.busy_lanes -= 1;
            }
        }
    }
}

impl Part {
    /// Visits all that the rank will send, without running anything. Each message comes with the
    /// number of messages that it stands for.
    pub fn for_each_message(&self, mut visit: impl FnMut(Message, u64)) {
        let pipeline = self.plan.pipeline();
        let period = self.plan.period().unwrap_or(u32::MAX).max(1);
        let mut kinds = BTreeMap::new();
        for number in 0..pipeline.pieces() {
            let piece = pipeline.piece(number);
            let kind = (piece.index % period, piece.channel, piece.data.end - piece.data.start);
            kinds.entry(kind).or_insert((number, piece, 0)).2 += 1;
        }
        for (number, piece, count) in kinds.into_values() {
            self.plan.for_each_send(self.member, &piece, &mut |transfer, alike| {
                visit(self.message(transfer, number, piece.channel), count * alike);
            });
        }
    }

    /// Puts the step at `slot` into `step`, and returns its channel.
    fn fill(&self, step: &mut Step, pipeline: &Pipeline, slot: Slot) -> u32 {
        let piece = pipeline.piece(slot.piece);
        step.clear();
        self.plan.step(self.member, &piece, slot.step, step);
        piece.channel
    }

    fn messages(&self, step: &Step, piece: u32, channel: u32) -> impl Iterator<Item = Message> {
        step.sends.iter().map(move |transfer| self.message(transfer, piece, channel))
    }

    fn message(&self, transfer: &Transfer, piece: u32, channel: u32) -> Message {
        self.steering.apply(Message {
            tag: self.tag,
            slot: Some(Slot { piece, step: transfer.step }),
            connection: self.first_connection.wrapping_add(channel),
            closes_connection: transfer.closes_connection,
            rail: transfer.rail,
            sum: transfer
                .sum
                .map(|sum| Sum { turn: sum.turn.wrapping_add(self.first_turn), ..sum }),
            ..Message::new(self.rank, transfer.to, transfer.bytes())
        })
    }
}
