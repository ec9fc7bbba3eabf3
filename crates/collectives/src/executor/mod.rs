//! Runs one rank of a schedule. Its memory follows the operations under way, not the schedule.

mod breakdown;
mod call;
mod collective;
mod copier;
mod lane;
mod matching;
mod revisions;
mod runner;
mod slots;
mod token;
mod unmet;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use breakdown::TimeBreakdown;
pub(crate) use call::RankCall;
use collective::Collectives;
use matching::Matcher;
use revisions::Revisions;
pub use runner::CallRunner;
use token::Token;
use unmet::Unmet;

use crate::message::Subject;
use crate::schedule::{Action, Graph};
use crate::{
    Boundary, Handshake, Message, Milestone, PlannedSchedule, Rank, RankProgram, Steering,
    Transport,
};

/// A send up to this size finishes at once, as in LogGOPSim and most MPI libraries.
pub(crate) const EAGER_LIMIT: Bytes = Bytes::from_kib(64);

pub(crate) struct Executor {
    planned: PlannedSchedule,
    graph: Arc<Graph>,
    rank: Rank,
    iteration: u32,
    /// Operations of this iteration that have not finished.
    unfinished: usize,
    unmet: Unmet,
    /// Operations that are free to start, which they do in the order of the script.
    ready: BinaryHeap<Reverse<u32>>,
    /// The streams that a compute holds, with the operations that wait for each.
    busy_streams: FxHashMap<u32, VecDeque<u32>>,
    unacked: u64,
    matcher: Matcher,
    collectives: Collectives,
    revisions: Revisions,
    breakdown: TimeBreakdown,
}

impl Executor {
    pub fn new(planned: PlannedSchedule, rank: Rank) -> Self {
        let graph = planned.graph(rank).cloned().unwrap_or_default();
        Self {
            rank,
            iteration: 0,
            unfinished: graph.ops.len(),
            unmet: Unmet::default(),
            ready: graph.roots.iter().copied().map(Reverse).collect(),
            busy_streams: FxHashMap::default(),
            unacked: 0,
            matcher: Matcher::default(),
            collectives: Collectives::new(),
            revisions: Revisions::default(),
            breakdown: TimeBreakdown::new(graph.stage.filter(|_| graph.ranks[0] == rank)),
            graph,
            planned,
        }
    }

    /// Starts all that can start, through as many iterations as take no time.
    fn advance(&mut self, transport: &mut dyn Transport) {
        while !self.is_finished() {
            while let Some(Reverse(op)) = self.ready.pop() {
                let stream = self.graph.ops[op as usize].stream;
                match stream.and_then(|stream| self.busy_streams.get_mut(&stream)) {
                    Some(waiting) => waiting.push_back(op),
                    None => self.start(op, transport),
                }
            }
            if self.unfinished > 0 || self.is_draining() {
                return;
            }
            self.breakdown.report(transport);
            transport.reach(Milestone::IterationEnded(self.iteration));
            self.iteration += 1;
            self.unfinished = self.graph.ops.len();
            self.ready.extend(self.graph.roots.iter().copied().map(Reverse));
        }
    }

    /// An iteration that opens with compute reuses the buffers, so the last one's sends must end.
    fn is_draining(&self) -> bool {
        self.graph.compute.silent > Time::ZERO
            && self.iteration + 1 < self.planned.iterations()
            && self.unacked + self.collectives.unacked() > 0
    }

    fn start(&mut self, index: u32, transport: &mut dyn Transport) {
        if let Some(held) = &mut self.revisions.held
            && let Action::Collective { .. } = self.graph.ops[index as usize].action
        {
            return held.push(index);
        }
        self.release(index, true);
        let op = &self.graph.ops[index as usize];
        transport.note(index, Some(op));
        self.breakdown.start(index, op, transport);
        let token = Token::for_op(index, self.iteration);
        let is_done = match op.action {
            Action::Compute(duration) => {
                let duration = duration.scaled(self.planned.scale());
                if duration > Time::ZERO {
                    self.busy_streams.extend(op.stream.map(|stream| (stream, VecDeque::new())));
                    transport.compute(duration, token.into());
                }
                duration == Time::ZERO
            }
            Action::Send { .. } => self.send(token, transport),
            Action::Receive { from, tag, .. } => self.matcher.post(
                index,
                from.map(|from| self.graph.peer(from, self.rank)),
                tag,
                transport,
            ),
            Action::Collective { communicator, ordinal, .. }
                if transport.carry(
                    communicator,
                    self.planned.kind(communicator, ordinal),
                    token.into(),
                ) =>
            {
                false
            }
            Action::Collective { communicator, ordinal, .. } => {
                let sequence = self.planned.sequence(communicator, ordinal, self.iteration);
                let planned = self.revisions.start(communicator, sequence).unwrap_or(&self.planned);
                let call = planned.call(self.rank, communicator, sequence);
                let pipeline = call.plan.pipeline();
                self.collectives.start((call, pipeline), token, transport)
            }
        };
        if is_done {
            self.finish(index, transport);
        }
    }

    /// Returns whether the send has finished already.
    fn send(&mut self, token: Token, transport: &mut dyn Transport) -> bool {
        let action = &self.graph.ops[token.op as usize].action;
        let Some(message) = self.planned.message(self.rank, action, self.iteration) else {
            return true;
        };
        self.unacked += 1;
        if let Some(is_rendezvous) = self.planned.is_rendezvous(&message) {
            if is_rendezvous {
                self.matcher.await_match(token.op, &message);
            }
            transport.send(message, Token::UNAWAITED.into());
            return !is_rendezvous;
        }
        let Message { src, dst, rail, tag, .. } = message;
        if let Some((row, room)) = message.row.zip(message.window)
            && message.bytes.get() > room.get().into()
        {
            let request =
                Handshake { src, dst, rail, tag, about: Subject::Row(row), is_answer: false };
            if transport.handshake(request) {
                self.matcher.await_match(token.op, &message);
                return false;
            }
        }
        let is_eager = message.bytes <= EAGER_LIMIT;
        transport.send(message, if is_eager { Token::UNAWAITED } else { token }.into());
        is_eager
    }

    /// Sends the message in `row`, whose receiver is ready for it.
    fn send_answered(&mut self, row: u64, transport: &mut dyn Transport) -> Option<()> {
        let op = self.matcher.on_matched(row)?;
        let message =
            self.planned.message(self.rank, &self.graph.ops[op as usize].action, self.iteration)?;
        transport.send(message, Token::for_op(op, self.iteration).into());
        Some(())
    }

    fn finish(&mut self, op: u32, transport: &mut dyn Transport) {
        transport.note(op, None);
        self.breakdown.finish(op, transport);
        self.unfinished -= 1;
        self.release(op, false);
    }

    /// Meets the dependencies on the start of `op`, or those on its end.
    fn release(&mut self, op: u32, on_start: bool) {
        for edge in self.graph.dependents(op).iter().filter(|edge| edge.on_start == on_start) {
            if self.unmet.meet_one(edge.later, self.graph.needs[edge.later as usize]) {
                self.ready.push(Reverse(edge.later));
            }
        }
    }

    fn end_compute(&mut self, op: u32, transport: &mut dyn Transport) {
        transport.reach(Milestone::ComputeEnded);
        let stream = self.graph.ops[op as usize].stream;
        let mut waiting = stream.and_then(|s| self.busy_streams.remove(&s)).unwrap_or_default();
        self.finish(op, transport);
        while let Some(next) = waiting.pop_front() {
            self.start(next, transport);
            if let Some(queue) = stream.and_then(|stream| self.busy_streams.get_mut(&stream)) {
                return *queue = waiting;
            }
        }
    }

    #[inline(always)]
    fn progress(&mut self, finished: Option<u32>, transport: &mut dyn Transport) {
        if let Some(op) = finished {
            self.finish(op, transport);
        }
        if self.unfinished == 0 || !self.ready.is_empty() {
            self.advance(transport);
        }
    }
}

impl RankProgram for Executor {
    fn on_start(&mut self, transport: &mut dyn Transport) {
        self.advance(transport);
    }

    fn on_received(&mut self, message: &Message, transport: &mut dyn Transport) {
        let finished = match message.slot {
            Some(slot) => self.collectives.on_received(
                message.tag,
                slot,
                self.planned.is_remote(message),
                transport,
            ),
            None => {
                let is_rendezvous = self.planned.is_rendezvous(message) == Some(true);
                self.matcher.arrive(message, is_rendezvous, transport)
            }
        };
        self.progress(finished, transport);
    }

    fn on_notified(&mut self, row: u64, transport: &mut dyn Transport) {
        let finished = self.matcher.on_matched(row);
        self.progress(finished, transport);
    }

    fn on_acked(&mut self, token: u64, transport: &mut dyn Transport) {
        let token = Token::from(token);
        let finished = if token.lane.is_some() {
            self.collectives.on_acked(token, transport)
        } else {
            self.unacked -= 1;
            (token != Token::UNAWAITED).then_some(token.op)
        };
        self.progress(finished, transport);
    }

    fn on_wake(&mut self, token: u64, transport: &mut dyn Transport) {
        let token = Token::from(token);
        let finished = if token.lane.is_some() {
            // What a GPU does with the last message is part of the job.
            let finished = self.collectives.on_wake(token, transport);
            finished.inspect(|_| transport.reach(Milestone::ComputeEnded))
        } else {
            self.end_compute(token.op, transport);
            None
        };
        self.progress(finished, transport);
    }

    fn on_handshake(&mut self, handshake: Handshake, transport: &mut dyn Transport) {
        match handshake.about {
            Subject::Channel(channel) => {
                self.collectives.on_handshake(handshake, channel, transport)
            }
            Subject::Row(row) if handshake.is_answer => _ = self.send_answered(row, transport),
            Subject::Row(_) => self.matcher.on_request(handshake, transport),
        }
    }

    fn on_carried(&mut self, token: u64, transport: &mut dyn Transport) {
        transport.reach(Milestone::ComputeEnded);
        self.progress(Some(Token::from(token).op), transport);
    }

    fn warm_up(&self) {
        self.collectives.warm_up();
    }

    fn is_finished(&self) -> bool {
        self.iteration >= self.planned.iterations()
    }

    fn hold(&mut self) -> Boundary {
        self.revisions.hold()
    }

    fn steer(
        &mut self,
        steering: &Arc<Steering>,
        boundary: &Boundary,
        transport: &mut dyn Transport,
    ) {
        let plan = self.planned.steered(Arc::clone(steering));
        self.ready.extend(self.revisions.adopt(boundary, plan).into_iter().map(Reverse));
        self.advance(transport);
    }

    fn waiting_for(&self) -> String {
        let name = |op: u32| &self.graph.ops[op as usize];
        if let Some((op, peer)) = self.collectives.awaited() {
            return format!("waits in `{}` for rank {peer}", name(op));
        }
        let Some((op, peer)) = self.matcher.awaited() else {
            return "waits for its sends to be acknowledged".into();
        };
        let peer = peer.map_or("any rank".into(), |peer| format!("rank {peer}"));
        let caveat = match self.matcher.has_used_wildcards() {
            true => " (its wildcard receives may have matched otherwise than in the recorded run)",
            false => "",
        };
        format!("waits in `{}` for {peer}{caveat}", name(op))
    }
}
