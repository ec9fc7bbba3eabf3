//! A group's members by scale-up domain, and the NIC by which each channel enters a domain.

use crate::{Layout, RankLocation};

/// The members of a group, domain by domain. Each channel lines up a domain's members starting
/// from another NIC, which spreads the channels over the rails.
pub(crate) struct Domains {
    locations: Vec<RankLocation>,
    domains: Vec<Domain>,
    links_per_member: u32,
    /// The most members of a domain and of a host, and the fewest entries of a domain.
    largest: u32,
    most_on_a_host: u32,
    entries: u32,
    /// Of each member: its domain, and its index among that domain's members.
    places: Vec<(u32, u32)>,
}

struct Domain {
    members: Vec<u32>,
    /// For each NIC, the index in `members` of the first that uses it.
    entries: Vec<u32>,
}

/// A place in one channel's line-up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    pub domain: u32,
    /// 0 is the member by which the channel enters the domain.
    pub offset: u32,
}

impl Domains {
    pub fn new(group: &Layout) -> Self {
        let locations = group.locations().to_vec();
        let sets = group.gather(|location| location.domain);
        let domains: Vec<_> = sets.into_iter().map(|set| Domain::new(set, &locations)).collect();
        let mut places = vec![(0, 0); locations.len()];
        for (number, domain) in (0..).zip(&domains) {
            for (index, &member) in (0..).zip(&domain.members) {
                places[member as usize] = (number, index);
            }
        }
        let mut hosts = Vec::from_iter(locations.iter().map(|location| location.host));
        hosts.sort_unstable();
        Self {
            links_per_member: group.links_per_member(),
            largest: domains.iter().map(|it| it.members.len() as u32).max().unwrap_or(1),
            most_on_a_host: hosts.chunk_by(u32::eq).map(|it| it.len() as u32).max().unwrap_or(1),
            entries: domains.iter().map(|it| it.entries.len() as u32).min().unwrap_or(1),
            locations,
            domains,
            places,
        }
    }

    /// Makes every channel enter `member`'s domain at that member.
    pub fn enter_at(&mut self, member: u32) {
        let (domain, index) = self.places[member as usize];
        self.domains[domain as usize].entries = vec![index];
    }

    pub fn members(&self) -> u32 {
        self.locations.len() as u32
    }

    pub fn count(&self) -> u32 {
        self.domains.len() as u32
    }

    pub fn size(&self, domain: u32) -> u32 {
        self.domains[domain as usize].members.len() as u32
    }

    pub fn largest(&self) -> u32 {
        self.largest
    }

    pub fn most_on_a_host(&self) -> u32 {
        self.most_on_a_host
    }

    /// The members with NICs of their own, in the domain that has fewest.
    pub fn entries(&self) -> u32 {
        self.entries
    }

    pub fn links_per_member(&self) -> u32 {
        self.links_per_member
    }

    /// The NIC ports of the domain that has fewest.
    pub fn nics(&self) -> u32 {
        self.entries * self.links_per_member
    }

    pub fn location(&self, member: u32) -> &RankLocation {
        &self.locations[member as usize]
    }

    #[inline(always)]
    pub fn place(&self, member: u32, channel: u32) -> Place {
        let (domain, index) = self.places[member as usize];
        let (size, entry) = (self.size(domain), self.domains[domain as usize].entry(channel));
        Place { domain, offset: wrap(index + size - entry, size) }
    }

    #[inline(always)]
    pub fn member(&self, place: Place, channel: u32) -> u32 {
        let domain = &self.domains[place.domain as usize];
        domain.members[wrap(domain.entry(channel) + place.offset, self.size(place.domain)) as usize]
    }

    /// The rail that keeps a message from `src` to `dst` on `dst`'s rail, if that takes a hop over
    /// the scale-up domain. A NIC that none of the group's ranks uses may be another job's.
    #[inline]
    pub fn rail(&self, src: u32, dst: u32, channel: u32) -> Option<u16> {
        let is_local = self.location(src).domain == self.location(dst).domain;
        if is_local { None } else { self.rail_across(src, dst, channel) }
    }

    fn rail_across(&self, src: u32, dst: u32, channel: u32) -> Option<u16> {
        let (from, to) = (self.location(src), self.location(dst));
        let domain_of = |member: u32| &self.domains[self.places[member as usize].0 as usize];
        // Once the channels have been round the members, they take each member's next NIC.
        let round = channel / domain_of(dst).entries.len() as u32;
        let rail = to.rail + (round % u32::from(to.nics)) as u16;
        if (from.rail, to.rail) == (rail, rail) {
            return None;
        }
        let has_rail = |location: &RankLocation| {
            location.host == from.host
                && (location.rail..location.rail + location.nics).contains(&rail)
        };
        domain_of(src).members.iter().any(|&member| has_rail(self.location(member))).then_some(rail)
    }
}

/// `value % count`, with no division where the value has gone round at most once.
#[inline]
pub(crate) fn wrap(value: u32, count: u32) -> u32 {
    let value = value.min(value.wrapping_sub(count));
    if value < count {
        return value;
    }
    std::hint::cold_path();
    value % count
}

impl Domain {
    fn new(members: Vec<u32>, locations: &[RankLocation]) -> Self {
        let mut seen = rustc_hash::FxHashSet::default();
        let is_first_on_its_nic = |&index: &u32| {
            let location = &locations[members[index as usize] as usize];
            seen.insert((location.host, location.rail))
        };
        let entries = (0..members.len() as u32).filter(is_first_on_its_nic).collect();
        Self { members, entries }
    }

    #[inline(always)]
    fn entry(&self, channel: u32) -> u32 {
        self.entries[wrap(channel, self.entries.len() as u32) as usize]
    }
}
