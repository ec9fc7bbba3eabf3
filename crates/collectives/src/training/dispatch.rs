//! DeepEP's way to the experts. A token crosses the fabric once for each server that it visits, to
//! the GPU on its own rail, and that passes it over NVLink once to each GPU with one of its experts.

use super::chain::{Chain, bytes};
use super::split::{Split, gcd};
use crate::Operation::Alltoall;
use crate::replica_groups::strided;
use crate::{Activity, Call, CommunicatorId, Op, Rank, ScheduleBuilder, ScheduleError};

/// The two hops overlap, but for this share of each. It is fitted to DeepEP's published times.
const EXPOSED: f64 = 0.37;

#[derive(Clone, Copy)]
pub(super) struct DeepEp {
    /// Across the fabric, and then within a server.
    hops: [Hop; 2],
    skew: f64,
}

#[derive(Clone, Copy)]
struct Hop {
    communicator: Option<CommunicatorId>,
    /// To how many of its members a token goes, on average.
    copies: f64,
}

impl DeepEp {
    /// For the expert-parallel groups among `ranks`, given every rank's scale-up domain.
    pub fn new(
        builder: &mut ScheduleBuilder,
        split: &Split<'_>,
        ranks: &[Rank],
        domains: &[u32],
    ) -> Result<Self, ScheduleError> {
        let (etp, ep) = (split.etp as usize, split.training.ep);
        let sets = ranks.chunks(etp * ep as usize);
        let groups = Vec::from_iter(sets.flat_map(|set| strided(set, etp)));
        // Where domains hold uneven parts of a group, a "server" is the largest even part.
        let is_together = |a: &Rank, b: &Rank| domains[*a as usize] == domains[*b as usize];
        let runs = groups.iter().flat_map(|group| group.chunk_by(is_together));
        let together = runs.fold(0, |size, run| gcd(size, run.len() as u32));
        let rails = groups.iter().flat_map(|group| strided(group, together as usize));
        let servers = groups.iter().flat_map(|group| group.chunks(together as usize));

        let (transformer, count) = (&split.transformer, ep / together);
        let (each, top_k) = (transformer.experts / ep, transformer.top_k);
        // A token visits as many servers as it takes to hold its experts, whatever the limit.
        let limit = match transformer.node_limit {
            0 => count,
            limit => limit.max(top_k.div_ceil(each * together)).min(count),
        };
        let mut hop = |name, groups: Vec<Vec<Rank>>, copies| -> Result<Hop, ScheduleError> {
            let communicator = (groups[0].len() > 1).then(|| builder.communicator(name, groups));
            Ok(Hop { communicator: communicator.transpose()?, copies })
        };
        let hops = [
            hop("ep rails", rails.collect(), visited(count, each * together, top_k, limit))?,
            hop(
                "ep servers",
                servers.map(<[Rank]>::to_vec).collect(),
                visited(limit * together, each, top_k, top_k),
            )?,
        ];
        Ok(Self { hops, skew: split.training.expert_skew })
    }

    /// Sends tokens of `size` bytes in all to their experts, or back.
    pub fn exchange(&self, chain: &mut Chain, size: f64, returning: bool) {
        let [first, second] = if returning { [1, 0] } else { [0, 1] }.map(|hop| self.hops[hop]);
        let part = |hop: Hop, share: f64| {
            let call = Call::new(Alltoall, bytes(size * hop.copies, share));
            let call = Call { skew: self.skew, returning, ..call };
            Some(Op::collective(hop.communicator?, call).counted_as(Activity::Expert))
        };
        let exposed =
            if first.communicator.and(second.communicator).is_some() { EXPOSED } else { 0.0 };
        chain.then(part(first, exposed).filter(|_| exposed > 0.0));
        chain.then([first, second].into_iter().filter_map(|hop| part(hop, 1.0 - exposed)));
        chain.then(part(second, exposed).filter(|_| exposed > 0.0));
    }
}

/// The mean number of `places`, with `each` experts, that hold a token's `top_k`, counting no
/// more than `limit`. The router keeps the places with the best experts, so it fills its limit.
fn visited(places: u32, each: u32, top_k: u32, limit: u32) -> f64 {
    let experts = f64::from(places) * f64::from(each);
    let most = limit.min(places).min(top_k) as usize;
    // By the number of places so far: its chance.
    let mut chances = vec![0.0; most + 1];
    chances[0] = 1.0;
    for drawn in (0..top_k).map(f64::from).take_while(|&drawn| drawn < experts) {
        for seen in (0..most).rev() {
            let unseen = (f64::from(places) - seen as f64) * f64::from(each);
            let moved = chances[seen] * (unseen / (experts - drawn)).min(1.0);
            chances[seen] -= moved;
            chances[seen + 1] += moved;
        }
    }
    chances.iter().enumerate().map(|(seen, chance)| seen as f64 * chance).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_places_visited_are_the_mean_over_every_choice_of_experts() {
        for (top_k, limit) in [(1, 4), (3, 4), (5, 4), (5, 2), (12, 3)] {
            let choices = Vec::from_iter((0u32..1 << 12).filter(|set| set.count_ones() == top_k));
            let places = |set: &u32| (0..4).filter(|place| set >> (3 * place) & 7 != 0).count();
            let total: usize = choices.iter().map(|set| places(set).min(limit as usize)).sum();
            let mean = total as f64 / choices.len() as f64;
            assert!((visited(4, 3, top_k, limit) - mean).abs() < 1e-12, "{top_k} {limit}");
        }
    }
}
