//! Reduction trees: which switches add up the data of a set of NICs, and what that takes of them.
//!
//! The packet level and placement both get their trees from a [`TreeAllocator`], and so agree.

mod distances;
mod shape;
mod tree;

use std::sync::Arc;

use packetloom_units::{Bytes, Time, mix};

use crate::{LinkId, NicId, SwitchId, Topology};
use distances::{Distances, UNREACHED};
use shape::{NicGroup, TreeShape};

pub use tree::{Branch, Leaf, Tree, TreeSwitch};

/// A search for the least loaded tree ends with the best of this many.
const ROOTS_COMPARED: usize = 16;

/// What the switches of a fabric can do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Resources {
    /// By switch: its aggregation unit, if it has one.
    pub units: Vec<Option<Unit>>,
    /// How trees share a unit's slots.
    pub sharing: Sharing,
    /// The slots that a tree asks for. By default those that keep its slowest link busy.
    pub pool: Option<u32>,
    /// One slot's packet on the wire.
    pub packet: Bytes,
    /// The time that a packet takes through a NIC.
    pub nic_latency: Time,
    /// The same through a switch, unless the topology states it.
    pub switch_latency: Time,
    /// The time from the last part of a sum to its result.
    pub unit_latency: Time,
}

/// What one switch has for aggregation, or has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unit {
    /// How many sums of one packet it can work on at once.
    pub slots: u32,
    /// How many trees can sum in it.
    pub trees: u32,
}

/// How trees share a unit's slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sharing {
    /// A tree reserves its whole pool, or all that a unit has if that is less.
    Whole,
    /// A tree reserves its pool, or what is left.
    Remainder,
    /// Nothing is reserved.
    Unreserved,
}

/// Why there can be no tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// No switch with a unit reaches all the NICs.
    NoRoot,
    /// This switch has all the trees that it can take.
    NoTree(SwitchId),
    /// This switch has too few free slots.
    NoSlots(SwitchId),
}

impl Resources {
    /// The same unit in every switch, with reserved pools of 4 KiB slots and no latencies.
    pub fn everywhere(topology: &Topology, unit: Unit) -> Self {
        Self {
            units: vec![Some(unit); topology.switch_count() as usize],
            sharing: Sharing::Whole,
            pool: None,
            packet: Bytes::from_kib(4),
            nic_latency: Time::ZERO,
            switch_latency: Time::ZERO,
            unit_latency: Time::ZERO,
        }
    }
}

impl Unit {
    /// From its parts.
    pub fn new(slots: u32, trees: u32) -> Self {
        Self { slots, trees }
    }
}

/// Allocates reduction trees in one fabric, and tracks the switches' free slots and trees.
#[derive(Clone, Debug)]
pub struct TreeAllocator {
    topology: Arc<Topology>,
    resources: Arc<Resources>,
    free: Vec<Option<Unit>>,
    /// By link: the streams that cross its cable.
    streams: Vec<u32>,
    distances: Distances,
    /// The same as if every link were up.
    intact: Distances,
}

impl TreeAllocator {
    /// With no trees, and every link up.
    pub fn new(topology: Arc<Topology>, resources: Arc<Resources>) -> Self {
        Self {
            free: resources.units.clone(),
            streams: vec![0; topology.link_count() as usize],
            distances: Distances::new(&topology, &[]),
            intact: Distances::new(&topology, &[]),
            topology,
            resources,
        }
    }

    /// What it was made with.
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// Makes trees avoid these links from now on, and no others.
    pub fn set_down(&mut self, links: &[LinkId]) {
        self.distances = Distances::new(&self.topology, links);
    }

    /// Whether a tree uses a link that is down.
    pub fn is_broken(&self, tree: &Tree) -> bool {
        tree.links.iter().any(|&(link, _)| self.distances.is_down(link))
    }

    /// Whether a tree that asks for `pool` slots can sum in `switch`, under `sharing`.
    pub fn admits(&self, switch: SwitchId, pool: u32, sharing: Sharing) -> Result<(), Refusal> {
        let (Some(free), Some(all)) =
            (self.free[switch.index()], self.resources.units[switch.index()])
        else {
            return Err(Refusal::NoRoot);
        };
        let least = match sharing {
            Sharing::Whole => pool.min(all.slots).max(1),
            Sharing::Remainder => 1,
            Sharing::Unreserved => 0,
        };
        match () {
            _ if free.trees == 0 => Err(Refusal::NoTree(switch)),
            _ if free.slots < least => Err(Refusal::NoSlots(switch)),
            _ => Ok(()),
        }
    }

    /// Allocates a tree of the least height over two or more NICs, which need not all differ. Every
    /// unit at which its streams meet must have room for it.
    pub fn allocate(&mut self, nics: &[NicId]) -> Result<Tree, Refusal> {
        let tree = self.choose(nics)?;
        self.account(&tree, u32::wrapping_sub, u32::wrapping_add);
        Ok(tree)
    }

    /// The tree that [`Self::allocate`] would give. Links that are down matter only if the tree that
    /// it would otherwise be has one of them.
    pub fn choose(&mut self, nics: &[NicId]) -> Result<Tree, Refusal> {
        match self.search_intact(nics) {
            Some(tree) if !self.is_broken(&tree) => Ok(tree),
            _ => self.search(nics),
        }
    }

    /// The links that are down, of the tree that these NICs would have if none were.
    pub fn blocking_links(&mut self, nics: &[NicId]) -> Vec<LinkId> {
        let links = self.search_intact(nics).into_iter().flat_map(|tree| tree.links);
        links.map(|(link, _)| link).filter(|&link| self.distances.is_down(link)).collect()
    }

    /// Whether the NICs of an allocated tree could trade it for one with more of its pool, a
    /// shorter round trip or less crowded links.
    pub fn has_better(&mut self, tree: &Tree, nics: &[NicId]) -> bool {
        self.release(tree);
        let other = self.choose(nics);
        let faults = |tree: &Tree| {
            (tree.wanted_pool - tree.pool, tree.round_trip, self.link_sharing(tree).0)
        };
        let is_better = other.is_ok_and(|other| faults(&other) < faults(tree));
        self.account(tree, u32::wrapping_sub, u32::wrapping_add);
        is_better
    }

    /// Whether the first of `nics` reaches all the others through switches, without these links.
    pub fn connects(&self, nics: &[NicId], without: &[LinkId]) -> bool {
        let (topology, mut distances) = (&*self.topology, Distances::new(&self.topology, without));
        let Some(&first) = nics.first() else { return true };
        let starts = distances.neighbours(topology, first.into()).map(|(switch, _)| switch);
        let starts = starts.collect();
        let hops = distances.from(topology, starts);
        nics.iter().all(|&nic| {
            let mut switches = distances.neighbours(topology, nic.into());
            switches.any(|(switch, _)| hops[switch.index()] != UNREACHED)
        })
    }

    /// `None` also if no link is down.
    fn search_intact(&mut self, nics: &[NicId]) -> Option<Tree> {
        if self.distances.is_intact() {
            return None;
        }
        std::mem::swap(&mut self.distances, &mut self.intact);
        let tree = self.search(nics);
        std::mem::swap(&mut self.distances, &mut self.intact);
        tree.ok()
    }

    fn search(&mut self, nics: &[NicId]) -> Result<Tree, Refusal> {
        let groups = NicGroup::all_of(nics, &self.topology, &mut self.distances);
        let (mut best, mut refusal, mut compared) = (None::<((u32, u64), Tree)>, None, 0);
        for root in self.roots(&groups) {
            match self.try_root(root, nics, &groups) {
                Err(reason) => _ = refusal.get_or_insert(reason),
                Ok(tree) => {
                    let link_sharing = self.link_sharing(&tree);
                    let merit = |link_sharing, tree: &Tree| (u32::MAX - tree.pool, link_sharing);
                    let is_ideal = link_sharing.1 == 0 && tree.pool == tree.wanted_pool;
                    if best.as_ref().is_none_or(|(c, t)| merit(link_sharing, &tree) < merit(*c, t))
                    {
                        best = Some((link_sharing, tree));
                    }
                    compared += 1;
                    if is_ideal || compared == ROOTS_COMPARED {
                        break;
                    }
                }
            }
        }
        best.map(|(_, tree)| tree).ok_or(refusal.unwrap_or(Refusal::NoRoot))
    }

    /// Frees what an allocated tree holds.
    pub fn release(&mut self, tree: &Tree) {
        self.account(tree, u32::wrapping_add, u32::wrapping_sub);
    }

    /// The units whose farthest NIC is nearest. The most central come first, then the least used.
    fn roots(&self, groups: &[NicGroup]) -> Vec<SwitchId> {
        let rate = |(switch, free): (u32, &Option<Unit>)| {
            let distances = groups.iter().map(|group| group.distance(SwitchId(switch)));
            let (height, sum) = distances.into_iter().try_fold((0, 0), |(height, sum), hops| {
                Some((hops?.max(height), sum + u64::from(hops?)))
            })?;
            let used = self.resources.units[switch as usize]?.trees - free.as_ref()?.trees;
            // Neighbours in number share the switches below them, so ties go in a scattered order.
            Some((height, sum, used, mix(switch.into()), SwitchId(switch)))
        };
        let mut roots: Vec<_> = (0..).zip(&self.free).filter_map(rate).collect();
        let least = roots.iter().map(|root| root.0).min();
        roots.retain(|root| Some(root.0) == least);
        roots.sort_unstable();
        roots.into_iter().map(|root| root.4).collect()
    }

    fn try_root(
        &self,
        root: SwitchId,
        nics: &[NicId],
        groups: &[NicGroup],
    ) -> Result<Tree, Refusal> {
        self.admits(root, 1, self.resources.sharing)?;
        let mut tree = Tree::of(&TreeShape::build(self, root, nics, groups), self);
        for tree_switch in tree.switches.iter().filter(|tree_switch| tree_switch.sums) {
            self.admits(tree_switch.switch, tree.wanted_pool, self.resources.sharing)?;
            if self.resources.sharing != Sharing::Unreserved {
                let free = self.free[tree_switch.switch.index()].map_or(0, |free| free.slots);
                tree.pool = tree.pool.min(free);
            }
        }
        Ok(tree)
    }

    /// The most streams that a link between switches would carry, and how many others it meets.
    fn link_sharing(&self, tree: &Tree) -> (u32, u64) {
        let trunks = &tree.links[tree.leaves.len()..];
        trunks.iter().fold((0, 0), |(most, met), &(link, own)| {
            let others = self.streams[link.index()];
            (most.max(others + own), met + u64::from(others))
        })
    }

    fn account(&mut self, tree: &Tree, to_free: fn(u32, u32) -> u32, to_load: fn(u32, u32) -> u32) {
        let slots = if self.resources.sharing == Sharing::Unreserved { 0 } else { tree.pool };
        for tree_switch in tree.switches.iter().filter(|tree_switch| tree_switch.sums) {
            if let Some(free) = &mut self.free[tree_switch.switch.index()] {
                *free = Unit::new(to_free(free.slots, slots), to_free(free.trees, 1));
            }
        }
        for &(link, streams) in &tree.links {
            for link in [link, self.topology.reverse(link)] {
                self.streams[link.index()] = to_load(self.streams[link.index()], streams);
            }
        }
    }
}
