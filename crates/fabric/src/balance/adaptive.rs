use packetloom_topology::PortId;
use packetloom_units::{Random, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::balance::{BalancerModel, Choice, PortChooser};
use crate::switch::Frame;

/// Each switch sends every packet by the candidate port at which it would wait least.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Adaptive {
    /// How many candidates a switch compares, from a random one on. By default all.
    pub samples: Option<std::num::NonZeroU16>,
}

impl BalancerModel for Adaptive {
    fn reorders(&self) -> bool {
        true
    }

    fn at_switch(&self, frame: &Frame) -> Option<Box<dyn PortChooser>> {
        let samples = self.samples.map_or(usize::MAX, |samples| samples.get().into());
        Some(Box::new(ShortestQueue { random: frame.random(1), samples }))
    }
}

pub(super) struct ShortestQueue {
    pub(super) random: Random,
    pub(super) samples: usize,
}

impl PortChooser for ShortestQueue {
    fn choose(&mut self, choice: &Choice<'_>) -> PortId {
        let start = self.random.below(choice.candidates.len() as u64) as usize;
        let (before, after) = choice.candidates.split_at(start);
        let (mut best, mut least) = (choice.hashed, (true, Time::MAX));
        for &port in after.iter().chain(before).take(self.samples) {
            let load = (choice.is_blocked(port), choice.wait(port));
            if load == (false, Time::ZERO) {
                return port;
            }
            if load < least {
                (best, least) = (port, load);
            }
        }
        best
    }
}
