//! The groups that a pass has met, with their timings and the time spent in each.

use std::cell::Cell;
use std::rc::Rc;

use packetloom_units::mix;
use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, TransferId};
use crate::group::Group;
use crate::rates::{Rates, Timing};

/// The groups kept are halved whenever new ones have had so many transfers in all.
const MOST_MEMBERS: usize = 1 << 19;

/// A set of transfers that ran as one group.
pub(crate) struct Situation {
    /// In ascending order.
    pub transfers: Box<[TransferId]>,
    pub shape: u64,
    pub timings: Vec<Timing>,
    /// For how long each ran in it.
    pub seconds: Box<[Cell<f64>]>,
}

impl Situation {
    /// For each transfer: its job, and the share of that job's `rank_seconds` that it spent here.
    pub fn shares<'a>(
        &'a self,
        catalog: &'a Catalog<'_>,
        rank_seconds: &'a [f64],
    ) -> impl Iterator<Item = (usize, f64)> + 'a {
        self.transfers.iter().zip(&self.seconds).map(|(&id, seconds)| {
            let (job, ranks) = (catalog[id].key.job as usize, f64::from(catalog[id].ranks));
            (job, ranks * seconds.get() / rank_seconds[job].max(f64::MIN_POSITIVE))
        })
    }
}

#[derive(Default)]
pub(crate) struct Situations {
    alone: Vec<Option<Rc<Situation>>>,
    shared: FxHashMap<u64, Rc<Situation>>,
    members: usize,
}

impl Situations {
    pub fn find(
        &mut self,
        ids: &[TransferId],
        catalog: &Catalog<'_>,
        rates: &Rates,
    ) -> Rc<Situation> {
        let new = || {
            let (timings, shape) = rates.time(&Group::new(catalog, ids));
            let seconds = vec![Cell::new(0.0); ids.len()].into();
            Rc::new(Situation { transfers: ids.into(), shape, timings, seconds })
        };
        if let [id] = *ids {
            self.alone.resize(catalog.len(), None);
            return Rc::clone(self.alone[id as usize].get_or_insert_with(new));
        }
        if self.members > MOST_MEMBERS {
            self.halve(catalog);
        }
        let key = ids.iter().fold(0, |key, &id| mix(key ^ (u64::from(id) + 1)));
        let known = self.shared.entry(key).or_insert_with(|| {
            self.members += ids.len();
            new()
        });
        Rc::clone(known)
    }

    /// Of each two that are alike and lasted about as long, one is kept and given the time of both.
    fn halve(&mut self, catalog: &Catalog<'_>) {
        let entry = |(key, situation): (u64, Rc<Situation>)| {
            let seconds: f64 = situation.seconds.iter().map(Cell::get).sum();
            (catalog[situation.transfers[0]].likeness.class, seconds, key, situation)
        };
        let mut all = Vec::from_iter(self.shared.drain().map(entry));
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2)));
        for pair in all.chunk_by(|a, b| a.0 == b.0).flat_map(|class| class.chunks(2)) {
            let (_, own, key, kept) = &pair[0];
            let growth = pair.iter().map(|it| it.1).sum::<f64>() / own.max(f64::MIN_POSITIVE);
            kept.seconds.iter().for_each(|seconds| seconds.update(|it| it * growth));
            self.shared.insert(*key, Rc::clone(kept));
        }
        self.members = 0;
    }

    /// In an order that depends only on their transfers.
    pub fn into_vec(self) -> Vec<Rc<Situation>> {
        let mut all =
            Vec::from_iter(self.alone.into_iter().flatten().chain(self.shared.into_values()));
        all.sort_unstable_by(|a, b| a.transfers.cmp(&b.transfers));
        all
    }
}
