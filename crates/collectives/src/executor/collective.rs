//! The collectives that a rank has under way, and which of their lanes each event is for.

use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::lane::{Arrivals, Io, Lane, Shared};
use super::{RankCall, Token, copier::Copier, slots::Slots};
use crate::{Handshake, Pipeline, Rank, Slot, Step, Transport};

/// Reading lanes ahead gains 6% on an all-to-all. More than this could cost more than their misses.
const MOST_WARMED_LANES: usize = 128;

/// Each method that can finish a collective returns its operation.
pub(super) struct Collectives {
    running: Vec<ActiveCall>,
    shared: Shared,
    /// Senders' requests for collectives that this rank has not called yet.
    unanswered: Vec<Handshake>,
}

struct ActiveCall {
    call: RankCall,
    token: Token,
    pipeline: Pipeline,
    steps: u32,
    lanes: Vec<Lane>,
    busy_lanes: u32,
    slots: Slots,
}

impl Collectives {
    pub fn new() -> Self {
        let (early, copier) = (FxHashMap::default(), Copier::default());
        let shared = Shared { early, unacked: 0, copier, scratch: Step::default() };
        Self { running: Vec::new(), shared, unanswered: Vec::new() }
    }

    /// Returns whether the collective has finished already.
    pub fn start(
        &mut self,
        (call, pipeline): (RankCall, Pipeline),
        token: Token,
        transport: &mut dyn Transport,
    ) -> bool {
        let steps = call.plan.steps();
        let count = if steps == 0 { 0 } else { pipeline.lanes() };
        // To find whose those are that came before it would take a search of them all.
        let early = if self.shared.early.is_empty() { 0 } else { u32::MAX / 2 };
        let lanes = (0..count).map(|piece| Lane::new(piece, early)).collect();
        for request in self.unanswered.extract_if(.., |request| request.tag == call.tag) {
            transport.handshake(request.answer());
        }
        let slots = Slots::default();
        self.running.push(ActiveCall {
            call,
            token,
            pipeline,
            steps,
            lanes,
            busy_lanes: count,
            slots,
        });
        let run = self.running.len() - 1;
        (0..count as u16).for_each(|lane| self.advance(run, lane, transport));
        self.retire(run).is_some()
    }

    #[inline]
    pub fn on_received(
        &mut self,
        tag: u64,
        slot: Slot,
        is_remote: bool,
        transport: &mut dyn Transport,
    ) -> Option<u32> {
        let landed = if is_remote { transport.now() } else { Time::ZERO };
        let arrival = Arrivals { count: 1, landed };
        if let Some(run) = self.running.iter().position(|run| run.call.tag == tag) {
            let ActiveCall { lanes, pipeline, .. } = &mut self.running[run];
            let number = slot.piece % pipeline.lanes();
            let lane = &mut lanes[number as usize];
            if lane.slot == slot {
                lane.arrived.add(arrival);
                return self.progress(run, number as u16, transport);
            }
            lane.early += 1;
        }
        self.shared.early.entry((tag, slot)).or_default().add(arrival);
        None
    }

    #[inline]
    pub fn on_acked(&mut self, token: Token, transport: &mut dyn Transport) -> Option<u32> {
        self.shared.unacked -= 1;
        let (run, lane) = self.lane_of(token)?;
        lane.unacked -= 1;
        if lane.awaits_acks() { self.progress(run, token.lane?, transport) } else { None }
    }

    #[inline]
    pub fn on_wake(&mut self, token: Token, transport: &mut dyn Transport) -> Option<u32> {
        let (run, lane) = self.lane_of(token)?;
        lane.on_wake();
        self.progress(run, token.lane?, transport)
    }

    /// A collective never ends here: what it lets go has yet to be acknowledged.
    pub fn on_handshake(
        &mut self,
        handshake: Handshake,
        channel: u32,
        transport: &mut dyn Transport,
    ) {
        match self.running.iter().position(|run| run.call.tag == handshake.tag) {
            None if handshake.is_answer => {}
            None => self.unanswered.push(handshake),
            Some(run) if handshake.is_answer => {
                let ActiveCall { slots, lanes, .. } = &mut self.running[run];
                slots.on_answer(handshake.src, channel);
                let blocked = (0..).zip(lanes.iter()).filter(|(_, lane)| lane.is_blocked());
                let mut blocked = Vec::from_iter(blocked.map(|(at, lane)| (lane.slot.piece, at)));
                blocked.sort_unstable();
                for (_, lane) in blocked {
                    self.running[run].lanes[usize::from(lane)].on_wake();
                    self.advance(run, lane, transport);
                }
            }
            Some(_) => _ = transport.handshake(handshake.answer()),
        }
    }

    pub fn warm_up(&self) {
        let lanes = self.running.iter().flat_map(|run| &run.lanes).take(MOST_WARMED_LANES);
        std::hint::black_box(lanes.fold(0, |any, lane| any | lane.unacked));
    }

    pub fn unacked(&self) -> u64 {
        self.shared.unacked
    }

    /// The oldest collective under way, and a peer that it waits for.
    pub fn awaited(&self) -> Option<(u32, Rank)> {
        let run = self.running.first()?;
        let lane = run.lanes.iter().find(|lane| !lane.is_done())?;
        let mut step = Step::default();
        run.call.fill(&mut step, &run.pipeline, lane.slot);
        let peer = step.receives.last().or(step.sends.first().map(|transfer| &transfer.to))?;
        Some((run.token.op, *peer))
    }

    #[inline]
    fn lane_of(&mut self, token: Token) -> Option<(usize, &mut Lane)> {
        let run = self.running.iter().position(|run| run.token == token.in_lane(None))?;
        Some((run, &mut self.running[run].lanes[usize::from(token.lane?)]))
    }

    #[inline]
    fn progress(&mut self, run: usize, lane: u16, transport: &mut dyn Transport) -> Option<u32> {
        self.advance(run, lane, transport);
        self.retire(run)
    }

    fn advance(&mut self, run: usize, lane: u16, transport: &mut dyn Transport) {
        let ActiveCall { call, token, pipeline, steps, lanes, busy_lanes, slots } =
            &mut self.running[run];
        let (token, now) = (token.in_lane(Some(lane)).into(), transport.now());
        let shared = &mut self.shared;
        let mut io = Io { call, pipeline, steps: *steps, slots, shared, transport, token, now };
        *busy_lanes -= u32::from(lanes[usize::from(lane)].advance(&mut io));
    }

    #[inline]
    fn retire(&mut self, run: usize) -> Option<u32> {
        if self.running[run].busy_lanes > 0 {
            return None;
        }
        std::hint::cold_path();
        Some(self.running.remove(run).token.op)
    }
}
