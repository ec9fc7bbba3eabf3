//! The dependencies still unmet, for operations that have had some but not all.

use rustc_hash::FxHashMap;

/// A training job has only a few such operations at a time. Kept in the rank's own memory, they
/// spare a large job a cache miss at each.
#[derive(Default)]
pub(super) struct Unmet {
    /// Each an operation and its count. A count of zero marks a free place.
    few: [(u32, u32); 6],
    rest: FxHashMap<u32, u32>,
}

impl Unmet {
    /// Meets one of the dependencies of `op`, which has `needs` in all. Returns whether it was the last.
    #[inline]
    pub fn meet_one(&mut self, op: u32, needs: u32) -> bool {
        if needs == 1 {
            return true;
        } else if let Some((_, left)) = self.few.iter_mut().find(|it| it.0 == op && it.1 > 0) {
            *left -= 1;
            return *left == 0;
        }
        let known = if self.rest.is_empty() { None } else { self.rest.remove(&op) };
        let left = known.unwrap_or(needs) - 1;
        match self.few.iter_mut().find(|it| it.1 == 0) {
            Some(free) => *free = (op, left),
            None => self.rest.extend((left > 0).then_some((op, left))),
        }
        left == 0
    }
}
