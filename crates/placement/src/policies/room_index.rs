//! Domains sorted by their idle GPUs, so that a policy need not look at each for every job.

use std::collections::BTreeSet;

use crate::cluster::differences;

/// Each domain is in one group, and has a rank that settles ties: the lowest wins.
#[derive(Clone, Debug)]
pub(super) struct RoomIndex {
    /// By domain.
    room: Vec<u32>,
    keys: Vec<(u32, u32)>,
    /// The group, room, rank and number of each domain that has room.
    sorted: BTreeSet<[u32; 4]>,
}

impl RoomIndex {
    /// From each domain's group and rank. None has room yet.
    pub fn new(keys: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let keys = Vec::from_iter(keys);
        Self { room: vec![0; keys.len()], keys, sorted: BTreeSet::new() }
    }

    /// All in group 0, ranked by number.
    pub fn ungrouped(domains: u32) -> Self {
        Self::new((0..domains).map(|domain| (0, domain)))
    }

    /// Takes every domain's room from `room`. Returns those that changed, with what they had.
    pub fn update(&mut self, room: &[u32]) -> Vec<(u32, u32)> {
        let changed = differences(&self.room, room).into_iter();
        changed.map(|at| (at as u32, self.set_room(at as u32, room[at]))).collect()
    }

    pub fn room(&self, domain: u32) -> u32 {
        self.room[domain as usize]
    }

    /// Returns what it had.
    pub fn set_room(&mut self, domain: u32, room: u32) -> u32 {
        let (group, rank) = self.keys[domain as usize];
        let before = std::mem::replace(&mut self.room[domain as usize], room);
        if before > 0 {
            self.sorted.remove(&[group, before, rank, domain]);
        }
        if room > 0 {
            self.sorted.insert([group, room, rank, domain]);
        }
        before
    }

    pub fn group(&self, domain: u32) -> u32 {
        self.keys[domain as usize].0
    }

    pub fn set_group(&mut self, domain: u32, group: u32) {
        let room = self.set_room(domain, 0);
        self.keys[domain as usize].0 = group;
        self.set_room(domain, room);
    }

    /// The domains of `group` with room for `gpus`, the tightest first.
    pub fn tightest(&self, group: u32, gpus: u32) -> impl Iterator<Item = u32> {
        let entries = self.sorted.range([group, gpus, 0, 0]..);
        entries.take_while(move |entry| entry[0] == group).map(|entry| entry[3])
    }

    /// The domains of `group` that have room, the emptiest first.
    pub fn emptiest(&self, group: u32) -> impl Iterator<Item = u32> {
        self.sizes(group).flat_map(move |room| self.with_exactly(group, room))
    }

    /// Each amount of room that some domain of `group` has, the largest first.
    pub fn sizes(&self, group: u32) -> impl Iterator<Item = u32> {
        let below = move |room: u32| {
            let last = self.sorted.range(..[group, room, 0, 0]).next_back();
            last.filter(|entry| entry[0] == group).map(|entry| entry[1])
        };
        std::iter::successors(below(u32::MAX), move |&room| below(room))
    }

    pub fn with_exactly(&self, group: u32, room: u32) -> impl Iterator<Item = u32> {
        self.tightest(group, room).take_while(move |&domain| self.room(domain) == room)
    }
}
