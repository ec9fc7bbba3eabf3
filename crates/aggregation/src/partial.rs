//! A sum under way, which counts each place once however often it is sent.

use std::ops::Range;

use crate::wire::Segment;

/// The parts of one numbered packet that have come so far.
///
/// A part is the sum over all the places below some link, so two parts are either apart or one
/// contains the other.
#[derive(Default)]
pub(crate) struct Partial {
    /// Apart from each other, and in order.
    parts: Vec<(Range<u32>, Vec<u32>)>,
    covered: usize,
    wanted: Range<u32>,
    is_marked: bool,
}

impl Partial {
    /// Adds a part, and returns the sum if it now covers `places`.
    pub fn add(&mut self, part: &Segment, places: &Range<u32>) -> Option<Segment> {
        let new = &part.places;
        let first = self.parts.partition_point(|(old, _)| old.end <= new.start);
        let end =
            first + self.parts[first..].iter().take_while(|(old, _)| old.start < new.end).count();
        if self.parts[first..end].iter().any(|(old, _)| old.len() >= new.len()) {
            return None;
        }
        let replaced = self.parts.drain(first..end).map(|(old, _)| old.len()).sum::<usize>();
        self.parts.insert(first, (new.clone(), part.values.clone()));
        self.covered += new.len() - replaced;
        self.wanted = hull(&self.wanted, &part.wanted);
        self.is_marked |= part.is_marked;
        (self.covered == places.len()).then(|| self.total(part, places))
    }

    fn total(&self, last: &Segment, places: &Range<u32>) -> Segment {
        let mut values = vec![0u32; last.values.len()];
        for (_, part) in &self.parts {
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
