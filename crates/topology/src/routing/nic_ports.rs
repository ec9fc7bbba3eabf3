//! Entropies that take a connection through chosen ports of NICs that have several.

use super::Routes;
use crate::{NicId, PortId, ecmp};

/// Entropies tried for one connection. If none suits, it stays where it hashes.
const TRIES: u16 = 256;

impl Routes {
    /// The entropy of queue pair `part` of the connection with this `index`, which `pin` may hold
    /// to one path. A connection's queue pairs take the ports of both NICs in turn.
    #[inline]
    pub fn queue_pair_entropy(
        &self,
        seed: u64,
        (src, dst): (NicId, NicId),
        (index, part): (u64, u16),
        pin: Option<u16>,
    ) -> u16 {
        let hashed = |part: u16| {
            pin.unwrap_or_else(|| ecmp::entropy(seed, src, dst, index ^ u64::from(part) << 32))
        };
        let has_several = |nic: NicId| self.topology().port_count(nic.into()) > 1;
        if part == 0 || !(has_several(src) || has_several(dst)) {
            return hashed(part);
        }
        let moved_on = |from: NicId, to, first: PortId| {
            let ports = self.next_hops(from.into(), to);
            let place = ports.iter().position(|&port| port == first)?;
            Some(ports[(place + usize::from(part)) % ports.len()])
        };
        let dealt = || {
            let [leaves, enters] = self.end_ports(seed, (src, dst), hashed(0))?;
            let ends = [moved_on(src, dst, leaves)?, moved_on(dst, src, enters)?];
            self.entropy_through(seed, (src, dst), hashed(part), ends)
        };
        dealt().unwrap_or(hashed(part))
    }

    /// The first entropy from `first` on whose path leaves one NIC and enters the other by `ends`.
    pub fn entropy_through(
        &self,
        seed: u64,
        nics: (NicId, NicId),
        first: u16,
        ends: [PortId; 2],
    ) -> Option<u16> {
        let mut entropies = (0..TRIES).map(|step| first.wrapping_add(step));
        entropies.find(|&entropy| self.end_ports(seed, nics, entropy) == Some(ends))
    }

    fn end_ports(&self, seed: u64, nics: (NicId, NicId), entropy: u16) -> Option<[PortId; 2]> {
        let mut ends: Option<[PortId; 2]> = None;
        self.trace(seed, nics.0, nics.1, entropy, |port| {
            let first = ends.map_or_else(|| self.topology().link_source(port.link).1, |it| it[0]);
            ends = Some([first, port.peer_port]);
        });
        ends
    }
}
