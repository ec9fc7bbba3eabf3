//! Allocates one switch's slots, and counts their use.

use packetloom_fabric::Counters;
use packetloom_topology::SwitchId;
use packetloom_units::{Time, mix};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{SwitchUsage, stride};

pub(super) struct SlotMemory {
    now: Time,
    trees: u32,
    reserved: u32,
    in_use: u32,
    /// The slots that are in use, where they are shared by hash.
    taken: FxHashSet<u32>,
    /// By job.
    orders: FxHashMap<u32, ProbeOrder>,
    usage: SwitchUsage,
}

/// The order in which one job tries the slots.
struct ProbeOrder {
    stride: u32,
    next: u64,
}

/// The use of one slot.
#[must_use = "a slot stays in use until it is freed"]
pub(super) struct Claim(Option<u32>);

impl SlotMemory {
    pub fn new(switch: SwitchId, slots: u32) -> Self {
        let (taken, usage) = (FxHashSet::default(), SwitchUsage::new(switch, slots));
        let orders = FxHashMap::default();
        Self { now: Time::ZERO, trees: 0, reserved: 0, in_use: 0, taken, orders, usage }
    }

    /// Call before anything else at `now`.
    pub fn advance(&mut self, now: Time) {
        self.usage.occupancy += u128::from(self.in_use) * u128::from((now - self.now).as_ps());
        self.now = now;
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn add_tree(&mut self, reservation: u32) {
        (self.trees, self.reserved) = (self.trees + 1, self.reserved + reservation);
        self.usage.most_trees = self.usage.most_trees.max(self.trees);
        self.usage.most_reserved = self.usage.most_reserved.max(self.reserved);
    }

    pub fn remove_tree(&mut self, reservation: u32) {
        (self.trees, self.reserved) = (self.trees - 1, self.reserved - reservation);
    }

    /// Uses a slot of a tree's own.
    pub fn claim_reserved(&mut self) -> Claim {
        self.in_use += 1;
        self.usage.most_in_use = self.usage.most_in_use.max(self.in_use);
        Claim(None)
    }

    /// Uses a shared slot if it is free: the one `known`, or else the next in the job's order.
    pub fn claim_shared(&mut self, job: u32, known: Option<u32>) -> Option<Claim> {
        let slot = known.or_else(|| self.next_slot(job)).filter(|&slot| self.taken.insert(slot))?;
        Some(Claim(self.claim_reserved().0.or(Some(slot))))
    }

    fn next_slot(&mut self, job: u32) -> Option<u32> {
        let SwitchUsage { switch, slots, .. } = self.usage;
        let hash = mix(u64::from(job) << 32 | u64::from(switch.0));
        let least = (hash as u32).checked_rem(slots)?;
        let new = || ProbeOrder { stride: stride::coprime_from(least, slots), next: hash >> 32 };
        let order = self.orders.entry(job).or_insert_with(new);
        order.next += 1;
        Some(stride::walk(order.next, order.stride, slots))
    }

    pub fn count_collision(&mut self) {
        self.usage.collisions += 1;
    }

    /// Returns which slot it was, if that is shared.
    pub fn free(&mut self, Claim(slot): Claim) -> Option<u32> {
        self.in_use -= 1;
        slot.inspect(|slot| _ = self.taken.remove(slot))
    }

    /// Frees a slot whose sum will never end.
    pub fn abandon(&mut self, claim: Claim) {
        self.usage.abandoned += 1;
        self.free(claim);
    }

    pub fn report(&self, counters: &mut Counters) {
        if self.usage.most_trees > 0 {
            let abandoned = self.usage.abandoned + u64::from(self.in_use);
            counters.record(&SwitchUsage { abandoned, ..self.usage });
        }
    }
}
