//! Slots that all trees share by hash, as under `atp`.
//!
//! The first part of a packet claims a slot, and the result frees it. If the slot is taken, all
//! parts of that packet go on unsummed. As in ATP, a job's packets never hash to each other's
//! slots while there are enough, and it keeps to a slot until it finds that one taken.
//!
//! ATP lets a later part claim the slot, and mends the split sum by retransmission. We remember the
//! collision instead, so that a fabric that loses nothing needs no timer.

use std::collections::VecDeque;

use packetloom_topology::reduction::Junction;
use rustc_hash::FxHashMap;

use super::Verdict;
use super::{course::Course, memory::Memory, work::Work};
use crate::wire::{Charter, Leg, Segment};

pub(super) struct Hashed {
    job: u32,
    /// What became of the latest packet at each position of the tree's window.
    tags: FxHashMap<u32, Tag>,
    /// The slots that it has freed, to be tried again in that order.
    freed: VecDeque<u32>,
}

struct Tag {
    number: u64,
    state: State,
}

enum State {
    New,
    Summing(Box<Work>),
    Collided,
    /// Its result has passed.
    Answered,
}

impl Hashed {
    pub fn new(job: u32) -> Self {
        Self { job, tags: FxHashMap::default(), freed: VecDeque::new() }
    }

    pub fn on_segment(
        &mut self,
        segment: &Segment,
        charter: &Charter,
        junction: &Junction,
        memory: &mut Memory,
    ) -> Verdict {
        let (number, position) = (segment.number, segment.number % u64::from(charter.window));
        let tag = self.tags.entry(position as u32).or_insert(Tag { number, state: State::New });
        if segment.leg == Leg::ToHost || tag.number > number {
            return Verdict::Pass;
        }
        // A packet is sent only once the one a window before it has been summed.
        if tag.number < number || segment.leg.is_result() {
            let state = if segment.leg.is_result() { State::Answered } else { State::New };
            if let State::Summing(work) = std::mem::replace(tag, Tag { number, state }).state {
                self.freed.extend(memory.free(work.claim));
            }
        }
        let places = match tag.state {
            State::Answered => return Verdict::Pass,
            // All who lack a result send their parts again, so those can have a second try.
            State::Collided if segment.leg == Leg::Up => return Verdict::Pass,
            _ => Course::toward(charter.finisher(number), charter.members, junction).places,
        };
        if !matches!(tag.state, State::Summing(_)) && segment.places != places {
            let claim = memory.claim_shared(self.job, self.freed.pop_front());
            if claim.is_none() && matches!(tag.state, State::New) {
                memory.count_collision();
            }
            tag.state = claim.map_or(State::Collided, |it| State::Summing(Work::new(it).into()));
        }
        match &mut tag.state {
            State::Summing(work) => {
                Verdict::Take(work.add(segment, &places, charter, memory.now()))
            }
            _ => Verdict::Pass,
        }
    }

    pub fn abandon(self, memory: &mut Memory) {
        for tag in self.tags.into_values() {
            if let State::Summing(work) = tag.state {
                memory.abandon(work.claim);
            }
        }
    }
}
