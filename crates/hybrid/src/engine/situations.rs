//! The groups that a pass has met, with their timings and the time spent in each.

use std::cell::Cell;
use std::rc::Rc;

use packetloom_units::mix;
use rustc_hash::FxHashMap;

use crate::catalog::{Catalog, TransferId};
use crate::group::Group;
use crate::rates::{Rates, Timing};

/// Past so many transfers in all the groups kept, the half that lasted least are forgotten.
const MOST_MEMBERS: usize = 1 << 21;

/// A set of transfers that ran as one group.
pub(crate) struct Situation {
    /// In ascending order.
    pub transfers: Box<[TransferId]>,
    pub shape: u64,
    pub timings: Vec<Timing>,
    /// For how long each ran in it.
    pub seconds: Box<[Cell<f64>]>,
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
            self.forget_the_shortest();
        }
        let key = ids.iter().fold(0, |key, &id| mix(key ^ (u64::from(id) + 1)));
        let known = self.shared.entry(key).or_insert_with(|| {
            self.members += ids.len();
            new()
        });
        Rc::clone(known)
    }

    fn forget_the_shortest(&mut self) {
        let lasted = |situation: &Situation| situation.seconds[0].get();
        let mut times = Vec::from_iter(self.shared.values().map(|situation| lasted(situation)));
        let middle = times.len() / 2;
        let median = *times.select_nth_unstable_by(middle, f64::total_cmp).1;
        self.shared.retain(|_, situation| lasted(situation) > median);
        self.members = self.shared.values().map(|situation| situation.transfers.len()).sum();
    }

    /// In an order that depends only on their transfers.
    pub fn into_vec(self) -> Vec<Rc<Situation>> {
        let mut all =
            Vec::from_iter(self.alone.into_iter().flatten().chain(self.shared.into_values()));
        all.sort_unstable_by(|a, b| a.transfers.cmp(&b.transfers));
        all
    }
}
