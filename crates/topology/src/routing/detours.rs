//! Valiant's detours: minimal routes to a waypoint, and minimal routes from there.
//!
//! The second leg runs on lanes of its own, above those of the first. Each leg is free of deadlock
//! if minimal routes are, and nothing leads back from the second to the first.

use packetloom_units::mix;

use super::Routes;
use crate::{Device, NicId};

/// Draws for a waypoint. Where one NIC in three will do, all fail once in 400,000 times.
const DRAWS: usize = 32;

impl Routes {
    /// Whether any route has a detour. None has on a generated Clos, whose minimal routes already
    /// spread over every path, or where there is no switch.
    pub fn has_detours(&self) -> bool {
        match self.scheme() {
            Some(scheme) => scheme.detour_unit().is_some(),
            None => !self.topology().nics_forward(),
        }
    }

    /// The lane on which the second leg of a detour starts. Detours need twice this many lanes.
    pub fn second_leg_lane(&self) -> u8 {
        self.lanes()
    }

    /// A NIC to head for first, drawn evenly by `entropy` from the third regions of a Zettafly,
    /// the third groups of a dragonfly, or otherwise the third switches. There is none for two NICs
    /// of the same one. The packet turns at the first switch that [ends its
    /// detour](crate::Forwarding::ends_detour), and never reaches that NIC.
    pub fn waypoint(&self, src: NicId, dst: NicId, entropy: u16) -> Option<NicId> {
        let ends = [self.detour_unit_of(src)?, self.detour_unit_of(dst)?];
        if ends[0] == ends[1] {
            return None;
        }
        let seed = mix(u64::from(src.0) << 32 | u64::from(dst.0)) ^ u64::from(entropy);
        let nics = u64::from(self.topology().nic_count());
        let hashes = std::iter::successors(Some(mix(seed)), |&hash| Some(mix(hash)));
        hashes.take(DRAWS).map(|hash| NicId((((hash >> 32) * nics) >> 32) as u32)).find(|&nic| {
            self.detour_unit_of(nic).is_some_and(|unit| !ends.contains(&unit))
                && (self.0.tables.is_none() || self.reaches(src, nic) && self.reaches(nic, dst))
        })
    }

    /// [`Forwarding::ends_detour`](crate::Forwarding::ends_detour) for any device.
    pub fn ends_detour(&self, device: Device, waypoint: NicId, dst: NicId) -> bool {
        self.cached(device).ends_detour(waypoint, dst)
    }

    fn detour_unit_of(&self, nic: NicId) -> Option<u32> {
        match self.scheme() {
            Some(scheme) => Some(scheme.slots().of(nic) / scheme.detour_unit()?),
            None => self.topology().graph.peers(nic.0).next().filter(|_| self.has_detours()),
        }
    }
}
