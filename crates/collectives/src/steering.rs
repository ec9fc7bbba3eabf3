//! What a provider may decide about a job's collectives: their direction, paths and timing.

use std::collections::BTreeMap;

use packetloom_units::{Time, mix};
use serde::{Deserialize, Serialize};

use crate::{CommunicatorId, Message, Rank};

/// Applies to collectives only. Point-to-point messages keep their connection, and so their order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Steering {
    paths: BTreeMap<(Rank, Rank, u32), u16>,
    /// Whether rings run the other way round.
    pub is_reversed: bool,
    /// When a message may be handed to the NIC. With none, at any time.
    pub window: Option<Window>,
}

/// A span of time that comes round again and again, counted from time 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    period: Time,
    opens: Time,
    closes: Time,
}

/// For each communicator, the first collective that none of the ranks asked has started.
///
/// Ranks that change plans at one boundary agree on the plan of every collective.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boundary(BTreeMap<CommunicatorId, u64>);

impl Steering {
    /// Pins the connection of `demand`, of a plan with no pins, to the path of an entropy.
    pub fn pin(&mut self, demand: &Message, entropy: u16) {
        self.paths.insert((demand.src, demand.dst, demand.connection), entropy);
    }

    /// The entropy that the connection of `demand` is pinned to.
    pub fn path_of(&self, demand: &Message) -> Option<u16> {
        self.paths.get(&(demand.src, demand.dst, demand.connection)).copied()
    }

    /// The connection to use in place of one that is pinned, and its entropy. A connection keeps
    /// one path for life, so each path gets a connection of its own.
    #[inline]
    pub(crate) fn pinned(&self, src: Rank, dst: Rank, connection: u32) -> Option<(u32, u16)> {
        let entropy = *self.paths.get(&(src, dst, connection))?;
        Some((mix(u64::from(connection) << 16 | u64::from(entropy)) as u32 | 1 << 31, entropy))
    }
}

impl Window {
    /// Open from `opens` until `closes` in every `period`, unless that leaves it never open.
    pub fn new(period: Time, opens: Time, closes: Time) -> Option<Self> {
        (opens < closes.min(period)).then_some(Self { period, opens, closes })
    }

    /// The first moment from `time` on at which it is open.
    pub fn next_open(&self, time: Time) -> Time {
        let phase = Time::from_ps(time.as_ps() % self.period.as_ps());
        let wait = if phase < self.closes {
            self.opens.saturating_sub(phase)
        } else {
            self.period - phase + self.opens
        };
        time.saturating_add(wait)
    }

    /// When it closes, if it is open at `time`.
    pub fn closes_after(&self, time: Time) -> Time {
        let phase = Time::from_ps(time.as_ps() % self.period.as_ps());
        time.saturating_add(self.closes.min(self.period).saturating_sub(phase))
    }
}

impl Boundary {
    /// Moves it past every collective that is before `other`.
    pub fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|(&communicator, &next)| self.advance(communicator, next));
    }

    pub(crate) fn advance(&mut self, communicator: CommunicatorId, next: u64) {
        let own = self.0.entry(communicator).or_default();
        *own = next.max(*own);
    }

    pub(crate) fn is_reached_by(&self, communicator: CommunicatorId, sequence: u64) -> bool {
        self.0.get(&communicator).is_none_or(|&next| sequence >= next)
    }
}
