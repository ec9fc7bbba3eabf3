use packetloom_topology::PortId;
use packetloom_units::{Bytes, Random, Time, mix};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BalancerModel, Choice, PortChooser};
use crate::network::Frame;

/// Each switch deals a connection's packets round the candidate ports, and passes over a port at
/// which a packet would wait clearly longer than at another.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Adaptive {
    /// How many candidates a switch compares, from a random one on. By default all.
    pub samples: Option<std::num::NonZeroU16>,
    /// How many packets longer than the least wait the port whose turn it is may have.
    pub tolerance: u16,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self { samples: None, tolerance: 4 }
    }
}

impl BalancerModel for Adaptive {
    fn reorders(&self) -> bool {
        true
    }

    fn at_switch(&self, frame: &Frame) -> Option<Box<dyn PortChooser>> {
        let samples = self.samples.map_or(usize::MAX, |samples| samples.get().into());
        let mut random = frame.random(1);
        let turns = std::array::from_fn(|_| random.next_u64() as u16);
        let shortest = ShortestQueue { random, samples };
        Some(Box::new(RoundRobin { turns, tolerance: self.tolerance.into(), shortest }))
    }
}

/// The shortest queue alone would do badly at full load. Connections fall into step with the
/// ports, each stays on one, and two then meet further on, where this switch cannot see them.
struct RoundRobin {
    /// By a hash of the connection.
    turns: [u16; 256],
    tolerance: u64,
    shortest: ShortestQueue,
}

impl PortChooser for RoundRobin {
    fn choose(&mut self, choice: &Choice<'_>) -> PortId {
        let turn = &mut self.turns[usize::from(mix(choice.packet.connection().into()) as u8)];
        *turn = turn.wrapping_add(1);
        let due = choice.candidates[usize::from(*turn) % choice.candidates.len()];
        let packets = Bytes::new(self.tolerance * u64::from(choice.packet.size()));
        let excess = choice.wait(due).saturating_sub(choice.rate(due).time_to_send(packets));
        let load = (choice.is_blocked(due), excess);
        if load == (false, Time::ZERO) {
            return due;
        }
        let best = self.shortest.choose(choice);
        if load <= (choice.is_blocked(best), choice.wait(best)) { due } else { best }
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
