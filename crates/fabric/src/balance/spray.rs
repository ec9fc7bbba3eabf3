use std::collections::VecDeque;

use packetloom_units::Random;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::balance::{BalancerModel, EntropyChooser};
use crate::congestion::Path;

/// The sender gives every packet its own entropy, and so its own path.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spray {
    /// Uses again the entropies of packets that came through unmarked, as REPS does, so that
    /// traffic drifts away from slow and broken paths. If false, every entropy is random.
    pub recycle: bool,
    /// How many good entropies a queue pair remembers.
    pub memory: u16,
}

impl Default for Spray {
    fn default() -> Self {
        Self { recycle: false, memory: 8 }
    }
}

impl BalancerModel for Spray {
    fn reorders(&self) -> bool {
        true
    }

    fn at_sender(&self, _: &Path, random: Random) -> Option<Box<dyn EntropyChooser>> {
        let memory = if self.recycle { self.memory.into() } else { 0 };
        Some(Box::new(Sprayer { random, good: VecDeque::new(), memory }))
    }
}

struct Sprayer {
    random: Random,
    good: VecDeque<u16>,
    memory: usize,
}

impl EntropyChooser for Sprayer {
    fn next(&mut self) -> u16 {
        self.good.pop_front().unwrap_or_else(|| self.random.next_u64() as u16)
    }

    fn on_ack(&mut self, entropy: u16, is_marked: bool) {
        if is_marked || self.memory == 0 {
            return;
        }
        if self.good.len() == self.memory {
            self.good.pop_front();
        }
        self.good.push_back(entropy);
    }
}
