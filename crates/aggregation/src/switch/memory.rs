//! The accounts of one switch's slots.

use packetloom_fabric::Counters;
use packetloom_topology::SwitchId;
use packetloom_units::{Time, mix};
use rustc_hash::FxHashSet;

use crate::SwitchFindings;

pub(super) struct Memory {
    now: Time,
    trees: u32,
    reserved: u32,
    in_use: u32,
    /// The slots that are in use, where they are shared by hash.
    taken: FxHashSet<u32>,
    findings: SwitchFindings,
}

/// The use of one slot.
#[must_use = "a slot stays in use until it is freed"]
pub(super) struct Claim(Option<u32>);

impl Memory {
    pub fn new(switch: SwitchId, slots: u32) -> Self {
        let (taken, findings) = (FxHashSet::default(), SwitchFindings::new(switch, slots));
        Self { now: Time::ZERO, trees: 0, reserved: 0, in_use: 0, taken, findings }
    }

    /// Call before anything else at `now`.
    pub fn advance(&mut self, now: Time) {
        self.findings.occupancy += u128::from(self.in_use) * u128::from((now - self.now).as_ps());
        self.now = now;
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn admit_tree(&mut self, reservation: u32) {
        (self.trees, self.reserved) = (self.trees + 1, self.reserved + reservation);
        self.findings.most_trees = self.findings.most_trees.max(self.trees);
        self.findings.most_reserved = self.findings.most_reserved.max(self.reserved);
    }

    pub fn dismiss_tree(&mut self, reservation: u32) {
        (self.trees, self.reserved) = (self.trees - 1, self.reserved - reservation);
    }

    /// Uses a slot of a tree's own.
    pub fn claim_reserved(&mut self) -> Claim {
        self.in_use += 1;
        self.findings.most_in_use = self.findings.most_in_use.max(self.in_use);
        Claim(None)
    }

    /// Uses the slot that a packet of a tree hashes to, if that is free.
    pub fn claim_by_hash(&mut self, tree: u32, number: u64) -> Option<Claim> {
        let hash = mix(mix(u64::from(tree) << 32 | u64::from(self.findings.switch.0)) ^ number);
        let slot = hash.checked_rem(self.findings.slots.into()).map(|slot| slot as u32);
        let slot = slot.filter(|&slot| self.taken.insert(slot));
        self.findings.collisions += u64::from(slot.is_none());
        slot.map(|slot| Claim(self.claim_reserved().0.or(Some(slot))))
    }

    pub fn free(&mut self, Claim(slot): Claim) {
        self.in_use -= 1;
        slot.iter().for_each(|slot| _ = self.taken.remove(slot));
    }

    /// Frees a slot whose sum will never end.
    pub fn abandon(&mut self, claim: Claim) {
        self.findings.abandoned += 1;
        self.free(claim);
    }

    pub fn report(&self, counters: &mut Counters) {
        if self.findings.most_trees > 0 {
            let abandoned = self.findings.abandoned + u64::from(self.in_use);
            counters.record(&SwitchFindings { abandoned, ..self.findings });
        }
    }
}
