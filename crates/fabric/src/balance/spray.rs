use std::collections::VecDeque;

use packetloom_units::Random;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BalancerModel, EntropyChooser};
use crate::congestion::Path;

/// After a packet vanishes no new entropy is tried for so many round trips of sending. That doubles
/// each time, so that a path which stays broken costs ever less.
const FIRST_FREEZE: u64 = 32;
const LONGEST_FREEZE: u64 = 1024;

/// The sender gives every packet its own entropy, and so its own path.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Spray {
    /// Uses again the entropies of packets that came through unmarked, as REPS does, so that
    /// traffic drifts away from slow and broken paths. If false, every entropy is random.
    pub recycle: bool,
    /// A queue pair remembers the good entropies of so many ACKs.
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

    fn reads_marks(&self) -> bool {
        self.recycle
    }

    fn at_sender(&self, path: &Path, random: Random) -> Option<Box<dyn EntropyChooser>> {
        if !self.recycle || self.memory == 0 {
            return Some(Box::new(Blind(random)));
        }
        Some(Box::new(Recycler {
            random,
            good: VecDeque::new(),
            unused: 0,
            memory: usize::from(self.memory) * path.ack_every.max(1) as usize,
            frozen_for: 0,
            next_freeze: FIRST_FREEZE,
            packets_per_round_trip: path.line_rate.bytes_in(path.round_trip).get()
                / (path.mtu + path.header).get().max(1)
                + 1,
        }))
    }
}

struct Blind(Random);

impl EntropyChooser for Blind {
    fn next(&mut self) -> u16 {
        self.0.next_u64() as u16
    }
}

struct Recycler {
    random: Random,
    /// The latest that came back unmarked, oldest first. The last `unused` are not yet sent again.
    good: VecDeque<u16>,
    unused: usize,
    memory: usize,
    /// For so many more packets, it repeats the good entropies rather than try new ones.
    frozen_for: u64,
    /// In round trips.
    next_freeze: u64,
    packets_per_round_trip: u64,
}

impl Recycler {
    fn forget(&mut self, entropy: u16) {
        let unused = self.good.range(self.good.len() - self.unused..);
        self.unused -= unused.filter(|&&good| good == entropy).count();
        self.good.retain(|&good| good != entropy);
    }
}

impl EntropyChooser for Recycler {
    fn next(&mut self) -> u16 {
        self.frozen_for = self.frozen_for.saturating_sub(1);
        if self.unused > 0 {
            self.unused -= 1;
            self.good[self.good.len() - 1 - self.unused]
        } else if self.frozen_for > 0 && !self.good.is_empty() {
            self.good.rotate_left(1);
            self.good[self.good.len() - 1]
        } else {
            self.random.next_u64() as u16
        }
    }

    fn on_ack(&mut self, entropy: u16, is_marked: bool) {
        if !is_marked {
            if self.good.len() == self.memory {
                self.good.pop_front();
            }
            self.good.push_back(entropy);
            self.unused = self.good.len().min(self.unused + 1);
        } else if self.frozen_for > 0 {
            self.forget(entropy);
        }
    }

    fn on_vanished(&mut self, entropy: u16) {
        self.forget(entropy);
        if self.frozen_for == 0 {
            self.frozen_for = self.next_freeze.saturating_mul(self.packets_per_round_trip);
            self.next_freeze = (2 * self.next_freeze).min(LONGEST_FREEZE);
        }
    }

    /// A port rests while it is frozen with no path that is known to work.
    fn takes_turn(&mut self) -> bool {
        let rests = self.frozen_for > 0 && self.good.is_empty();
        self.frozen_for -= u64::from(rests);
        !rests
    }
}
