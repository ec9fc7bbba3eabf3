//! A sum under way, which counts each place once however often it is sent.

use std::{collections::BTreeMap, ops::Range};

use smallvec::SmallVec;

use crate::wire::Segment;

/// The parts of one numbered packet that have come so far.
///
/// A part is the sum over all the places below some link, so two parts are either apart or one
/// contains the other.
#[derive(Default)]
pub(crate) struct Partial {
    /// Apart from each other.
    parts: SmallVec<[Range<u32>; 16]>,
    /// By the first place of their part. Empty unless sums are checked.
    values: BTreeMap<u32, Vec<u32>>,
    /// The [`sixty_fourths`] of all parts. A part that shares none of them meets no other.
    touched: u64,
    covered: usize,
    wanted: Range<u32>,
    is_marked: bool,
}

impl Partial {
    /// Adds a part, and returns the sum if it now covers `places`.
    pub fn add(&mut self, part: &Segment, places: &Range<u32>) -> Option<Segment> {
        let new = &part.places;
        let meets = |old: &Range<u32>| (old.start < new.end) & (new.start < old.end);
        let touched = sixty_fourths(new, places);
        // Parts come in any order, so a search would be guessed wrongly more than it saved.
        if touched & self.touched != 0 && self.parts.iter().fold(false, |any, old| any | meets(old))
        {
            if self.parts.iter().any(|old| meets(old) && old.len() >= new.len()) {
                return None;
            }
            for replaced in self.parts.iter().filter(|old| meets(old)) {
                self.covered -= replaced.len();
                self.values.remove(&replaced.start);
            }
            self.parts.retain(|old| !meets(old));
        }
        self.parts.push(new.clone());
        if !part.values.is_empty() {
            self.values.insert(new.start, part.values.clone());
        }
        (self.covered, self.touched) = (self.covered + new.len(), self.touched | touched);
        self.wanted = hull(&self.wanted, &part.wanted);
        self.is_marked |= part.is_marked;
        (self.covered == places.len()).then(|| self.total(part, places))
    }

    fn total(&self, last: &Segment, places: &Range<u32>) -> Segment {
        let mut values = vec![0u32; last.values.len()];
        for part in self.values.values() {
            values.iter_mut().zip(part).for_each(|(sum, value)| *sum = sum.wrapping_add(*value));
        }
        let (places, wanted) = (places.clone(), self.wanted.clone());
        Segment { places, wanted, values, is_marked: self.is_marked, ..*last }
    }

    /// How many parts had to be added up.
    pub fn parts(&self) -> usize {
        self.parts.len()
    }
}

/// Cuts `whole` into at most 64 equal lengths, and has a bit for each that `part` reaches into.
fn sixty_fourths(part: &Range<u32>, whole: &Range<u32>) -> u64 {
    let shift = (whole.len() as u64).div_ceil(64).next_power_of_two().ilog2();
    let bit = |place: u32| (place.saturating_sub(whole.start) >> shift).min(63);
    u64::MAX << bit(part.start) & u64::MAX >> (63 - bit(part.end.saturating_sub(1)))
}

fn hull(a: &Range<u32>, b: &Range<u32>) -> Range<u32> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_that_meet_share_a_bit_and_small_groups_share_no_other() {
        for whole in [0..1, 5..69, 3..68, 100..400] {
            let starts = whole.clone().step_by(whole.len().div_ceil(70));
            let cut = |start: u32| [1, 2, 9, 400].map(|len| start..whole.end.min(start + len));
            let parts: Vec<_> = starts.flat_map(cut).collect();
            for (a, b) in parts.iter().flat_map(|a| parts.iter().map(move |b| (a, b))) {
                let meet = a.start < b.end && b.start < a.end;
                let share = sixty_fourths(a, &whole) & sixty_fourths(b, &whole) != 0;
                assert!(share == meet || (share && whole.len() > 64), "{a:?}, {b:?} in {whole:?}");
            }
        }
    }
}
