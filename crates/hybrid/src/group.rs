//! Transfers that run together and are joined by shared resources: their fair rates, and their shape.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use packetloom_units::mix;
use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, Transfer, TransferId};

pub(crate) struct Group<'a> {
    pub transfers: Vec<&'a Transfer>,
    /// The resources that have several users: where those are in `uses`, and whether it is a link.
    shared: Vec<(Range<usize>, bool)>,
    uses: Vec<Use>,
}

#[derive(Clone, Copy, Default)]
struct Use {
    member: u32,
    /// The resource's place among the member's own loads.
    place: u32,
    seconds: f64,
}

impl<'a> Group<'a> {
    pub fn new(catalog: &'a Catalog<'a>, ids: &[TransferId]) -> Self {
        let transfers = Vec::from_iter(ids.iter().map(|&id| &catalog[id]));
        let mut group = Self { transfers, shared: Vec::new(), uses: Vec::new() };
        if ids.len() == 1 {
            return group;
        }
        let loads = || group.transfers.iter().flat_map(|transfer| &transfer.loads);
        let (mut index_of, mut resources) = (FxHashMap::default(), Vec::new());
        index_of.reserve(loads().count());
        let index = |resource| {
            let index = *index_of.entry(resource).or_insert(resources.len());
            if index == resources.len() {
                resources.push((resource, 0));
            }
            resources[index].1 += 1;
            index
        };
        let mut indices = Vec::from_iter(loads().map(|load| load.resource).map(index)).into_iter();
        let (mut next_free, mut end) = (vec![None; resources.len()], 0);
        for (next, &(resource, users)) in next_free.iter_mut().zip(&resources) {
            if users > 1 {
                group.shared.push((end..end + users, catalog.network.link_of(resource).is_some()));
                (*next, end) = (Some(end), end + users);
            }
        }
        group.uses = vec![Use::default(); end];
        for (member, transfer) in (0..).zip(&group.transfers) {
            for ((place, load), index) in (0..).zip(&transfer.loads).zip(&mut indices) {
                if let Some(next) = &mut next_free[index] {
                    group.uses[*next] = Use { member, place, seconds: load.seconds };
                    *next += 1;
                }
            }
        }
        group
    }

    /// How long each would take if the group stayed as it is, at max-min fair rates.
    ///
    /// A transfer's connections advance in step. Fairness is among the heaviest connection of each:
    /// those speed up together, and a transfer stops rising when a resource that it uses is full.
    pub fn fair_seconds(&self) -> Vec<f64> {
        let mut seconds = Vec::from_iter(self.transfers.iter().map(|transfer| transfer.alone));
        if self.shared.is_empty() {
            return seconds;
        }
        let weight = |it: &Use| it.seconds / self.transfers[it.member as usize].heaviest;
        let mut shared_by = vec![Vec::new(); self.transfers.len()];
        // For each resource: its spare share, and the weight and number of its rising users.
        let mut spare = Vec::with_capacity(self.shared.len());
        for (index, (range, _)) in self.shared.iter().enumerate() {
            let uses = &self.uses[range.clone()];
            uses.iter().for_each(|it| shared_by[it.member as usize].push((index, weight(it))));
            spare.push((1.0, uses.iter().map(weight).sum::<f64>(), uses.len()));
        }
        // Rates are positive, so their bits are in their order. A limit only ever rises.
        let limit =
            |&(spare, weight, _): &(f64, f64, usize)| (f64::max(spare, 0.0) / weight).to_bits();
        let own_limit = |it: &&Transfer| (it.heaviest / (it.alone - it.fill).max(0.0)).to_bits();
        let limits = spare.iter().map(limit).chain(self.transfers.iter().map(own_limit));
        let mut limits = BinaryHeap::from_iter(limits.zip(0usize..).map(Reverse));
        let mut is_rising = vec![true; self.transfers.len()];
        let mut stopped = Vec::new();
        while let Some(Reverse((bits, index))) = limits.pop() {
            match spare.get(index) {
                None => stopped.push(index - spare.len()),
                Some((_, _, 0)) => {}
                Some(now) if limit(now) > bits => limits.push(Reverse((limit(now), index))),
                Some(_) => {
                    let uses = &self.uses[self.shared[index].0.clone()];
                    stopped.extend(uses.iter().map(|it| it.member as usize));
                }
            }
            let rate = f64::from_bits(bits);
            for member in stopped.drain(..) {
                if std::mem::take(&mut is_rising[member]) {
                    let transfer = self.transfers[member];
                    seconds[member] = seconds[member].max(transfer.fill + transfer.heaviest / rate);
                    for &(index, weight) in &shared_by[member] {
                        let (share, rising, users) = spare[index];
                        spare[index] =
                            (share - rate * weight, (rising - weight).max(1e-300), users - 1);
                    }
                }
            }
        }
        seconds
    }

    /// For each transfer, a fingerprint of its shape and of what it shares with whom, two steps out.
    pub fn roles(&self) -> Vec<u64> {
        let mut roles = Vec::from_iter(self.transfers.iter().map(|it| it.likeness.shape));
        for _ in 0..if self.shared.is_empty() { 0 } else { 2 } {
            let mut next = roles.clone();
            for (range, _) in &self.shared {
                let uses = &self.uses[range.clone()];
                let of_user = |it: &Use| mix(roles[it.member as usize] ^ u64::from(it.place));
                let users = uses.iter().map(of_user).fold(0, u64::wrapping_add);
                for it in uses {
                    let own = &mut next[it.member as usize];
                    *own = own.wrapping_add(mix(users.wrapping_add(it.place.into())));
                }
            }
            roles = next.into_iter().map(mix).collect();
        }
        roles
    }

    /// For each transfer, one bit for the route of each other that it shares a link with.
    pub fn neighbours(&self) -> Vec<u64> {
        let mut masks = vec![0; self.transfers.len()];
        let bit = |it: &Use| 1u64 << (self.transfers[it.member as usize].likeness.route % 64);
        for (range, _) in self.shared.iter().filter(|(_, is_link)| *is_link) {
            let uses = &self.uses[range.clone()];
            let (all, twice) = uses
                .iter()
                .map(bit)
                .fold((0, 0), |(all, twice), bit| (all | bit, twice | all & bit));
            uses.iter().for_each(|it| masks[it.member as usize] |= all & !bit(it) | twice);
        }
        masks
    }

    /// The members, from `first` outward.
    pub fn nearest_to(&self, first: usize) -> Vec<usize> {
        let mut shared_by = vec![Vec::new(); self.transfers.len()];
        for (range, _) in &self.shared {
            self.uses[range.clone()]
                .iter()
                .for_each(|it| shared_by[it.member as usize].push(range));
        }
        let (mut order, mut is_found) = (vec![first], vec![false; self.transfers.len()]);
        is_found[first] = true;
        for next in 0..self.transfers.len() {
            let Some(&member) = order.get(next) else { break };
            let users = shared_by[member].iter().flat_map(|&range| &self.uses[range.clone()]);
            let members = users.map(|it| it.member as usize);
            order.extend(members.filter(|&other| !std::mem::replace(&mut is_found[other], true)));
        }
        order
    }
}

/// The fingerprint of a whole group, from its members' [roles](Group::roles) in any order.
pub(crate) fn shape_of(roles: &[u64]) -> u64 {
    roles.iter().map(|&role| mix(role)).fold(0, u64::wrapping_add)
}
