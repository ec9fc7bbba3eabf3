//! Runs one rank's part in chosen collectives of a schedule, without the rest of that schedule.

use rustc_hash::FxHashMap;

use super::{Collectives, RankCall, Token};
use crate::message::Subject;
use crate::{GroupCall, Handshake, Message, PlannedSchedule, Rank, Transport};

/// It sends what the rank would, on the same connections. The caller numbers the collectives, and
/// each method that can finish one returns its number.
pub struct CallRunner {
    planned: PlannedSchedule,
    rank: Rank,
    collectives: Collectives,
    /// By number: how many sums each channel has had.
    turns: FxHashMap<u32, u32>,
}

impl CallRunner {
    /// For `rank` of `planned`.
    pub fn new(planned: &PlannedSchedule, rank: Rank) -> Self {
        let (collectives, turns) = (Collectives::new(), FxHashMap::default());
        Self { planned: planned.clone(), rank, collectives, turns }
    }

    /// Starts `call` as `steered` plans it, for no more than so many of its
    /// [`rounds`](crate::IdleTiming::rounds). Its messages will be shrunk to `scale`, so the
    /// GPU and the host work that much less. It has been made `repeat` times before. Returns whether it
    /// has finished already.
    pub fn start(
        &mut self,
        (steered, call): (&PlannedSchedule, GroupCall),
        (rounds, scale): (u32, f64),
        (number, repeat): (u32, u32),
        transport: &mut dyn Transport,
    ) -> bool {
        let call = steered.call_in_kind(self.rank, call.communicator, call.kind as usize);
        let pipeline = call.plan.pipeline().cut_to(rounds);
        let turns = self.turns.entry(number).or_default();
        let first_turn =
            std::mem::replace(turns, turns.wrapping_add(pipeline.pieces_per_channel()));
        let call = RankCall {
            tag: u64::from(number) << 32 | u64::from(repeat),
            first_turn,
            overhead: call.overhead.shrunk(scale),
            ..call
        };
        self.collectives.start((call, pipeline), Token::for_op(number, repeat), transport)
    }

    /// The number and the repeat of the collective that `message` is part of.
    pub fn call_of(message: &Message) -> (u32, u32) {
        ((message.tag >> 32) as u32, message.tag as u32)
    }

    /// How many of its messages are yet to be acknowledged.
    pub fn unacked(&self) -> u64 {
        self.collectives.unacked()
    }

    /// Whether a token is a runner's. None is whose lowest 16 bits are zero.
    pub fn owns(token: u64) -> bool {
        Token::from(token).lane.is_some()
    }

    /// See [`RankProgram::on_received`](crate::RankProgram::on_received).
    pub fn on_received(&mut self, message: &Message, transport: &mut dyn Transport) -> Option<u32> {
        let is_remote = self.planned.is_remote(message);
        self.collectives.on_received(message.tag, message.slot?, is_remote, transport)
    }

    /// See [`RankProgram::on_acked`](crate::RankProgram::on_acked).
    pub fn on_acked(&mut self, token: u64, transport: &mut dyn Transport) -> Option<u32> {
        self.collectives.on_acked(token.into(), transport)
    }

    /// See [`RankProgram::on_wake`](crate::RankProgram::on_wake).
    pub fn on_wake(&mut self, token: u64, transport: &mut dyn Transport) -> Option<u32> {
        self.collectives.on_wake(token.into(), transport)
    }

    /// See [`RankProgram::on_handshake`](crate::RankProgram::on_handshake).
    pub fn on_handshake(&mut self, handshake: Handshake, transport: &mut dyn Transport) {
        if let Subject::Channel(channel) = handshake.about {
            self.collectives.on_handshake(handshake, channel, transport);
        }
    }
}
