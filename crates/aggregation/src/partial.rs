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
    covered: usize,
    wanted: Range<u32>,
    is_marked: bool,
}

impl Partial {
    /// Adds a part, and returns the sum if it now covers `places`.
    pub fn add(&mut self, part: &Segment, places: &Range<u32>) -> Option<Segment> {
        let new = &part.places;
        let meets = |old: &Range<u32>| (old.start < new.end) & (new.start < old.end);
        // Parts come in any order, so a search would be guessed wrongly more than it saved.
        if self.parts.iter().fold(false, |any, old| any | meets(old)) {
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
        self.covered += new.len();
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

fn hull(a: &Range<u32>, b: &Range<u32>) -> Range<u32> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}
