//! Which NIC plugs into which leaf port.

use crate::divisor::Divisor;
use crate::{Attach, HostId, NicId};

/// The map from NICs to slots, which are the host-facing ports of all leaves, numbered leaf by
/// leaf. Routing by coordinates works on slots, so every kind can attach its servers either way.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    /// NICs from this one on sit in the slot of their own number.
    railed_nics: u32,
    rails: u32,
    /// Servers that share one set of rail leaves.
    hosts_per_block: u32,
    by_rails: Divisor,
    by_hosts_per_block: Divisor,
}

impl Slots {
    /// Slots for servers of `nics` NICs on `leaves` leaves of `per_leaf` slots. On rails, leaves
    /// are taken in blocks of `nics`; leaves left over after the last block are filled in order.
    pub fn new(attach: Attach, nics: u32, leaves: u32, per_leaf: u32) -> Self {
        let railed = attach == Attach::Rail && nics > 1;
        Self {
            railed_nics: if railed { leaves / nics * nics * per_leaf } else { 0 },
            rails: nics,
            hosts_per_block: per_leaf,
            by_rails: Divisor::new(nics),
            by_hosts_per_block: Divisor::new(per_leaf),
        }
    }

    /// The slot of a NIC.
    #[inline]
    pub fn of(&self, nic: NicId) -> u32 {
        if self.has_rails() { self.on_rails(nic) } else { nic.0 }
    }

    #[inline]
    pub(crate) fn has_rails(&self) -> bool {
        self.railed_nics > 0
    }

    /// The same, without a branch.
    #[inline(always)]
    pub(crate) fn on_rails(&self, nic: NicId) -> u32 {
        let host = self.by_rails.divide(nic.0);
        let block = self.by_hosts_per_block.divide(host);
        let leaf = block * self.rails + (nic.0 - host * self.rails);
        let slot = leaf * self.hosts_per_block + (host - block * self.hosts_per_block);
        std::hint::select_unpredictable(nic.0 < self.railed_nics, slot, nic.0)
    }

    /// None of so many `nics` has this slot or a higher one.
    pub(crate) fn end(&self, nics: u32) -> u32 {
        self.railed_nics.max(nics)
    }

    /// The slot of a host's first NIC.
    pub fn of_host(&self, host: HostId) -> u32 {
        self.of(NicId(host.0 * self.rails))
    }
}

impl Default for Slots {
    /// Every NIC in the slot of its own number.
    fn default() -> Self {
        Self::new(Attach::Tor, 1, 1, 1)
    }
}
