//! Matches point-to-point messages with receives, in order, as MPI does.

use std::collections::BTreeMap;

use crate::Rank;

/// A sender and a tag, where `None` stands for any.
type Pattern = (Option<Rank>, Option<u64>);

/// Both maps are keyed by pattern and then by age, so that no match scans a queue.
#[derive(Default)]
pub(super) struct Matcher {
    /// Receives that have no message yet.
    posted: BTreeMap<(Pattern, u64), u32>,
    /// Messages that have no receive yet, each under all four patterns that match it.
    unexpected: BTreeMap<(Pattern, u64), (Rank, u64)>,
    clock: u64,
    has_used_wildcards: bool,
}

impl Matcher {
    /// Starts the receive `op`. Returns whether its message was there already.
    pub fn post(&mut self, op: u32, from: Option<Rank>, tag: Option<u64>) -> bool {
        self.has_used_wildcards |= from.is_none() || tag.is_none();
        self.clock += 1;
        let Some(((_, age), (src, tag))) = oldest(&self.unexpected, (from, tag)) else {
            self.posted.insert(((from, tag), self.clock), op);
            return false;
        };
        for pattern in patterns(src, tag) {
            self.unexpected.remove(&(pattern, age));
        }
        true
    }

    /// Returns the receive that a message finishes, or keeps the message for a later one.
    pub fn arrive(&mut self, src: Rank, tag: u64) -> Option<u32> {
        self.clock += 1;
        let matches = patterns(src, tag).map(|pattern| oldest(&self.posted, pattern));
        if let Some((key, _)) = matches.into_iter().flatten().min_by_key(|((_, age), _)| *age) {
            return self.posted.remove(&key);
        }
        self.unexpected
            .extend(patterns(src, tag).map(|pattern| ((pattern, self.clock), (src, tag))));
        None
    }

    /// The receive that has waited longest, and its sender.
    pub fn awaited(&self) -> Option<(u32, Option<Rank>)> {
        let longest = self.posted.iter().min_by_key(|((_, age), _)| *age);
        longest.map(|(&((from, _), _), &op)| (op, from))
    }

    pub fn has_used_wildcards(&self) -> bool {
        self.has_used_wildcards
    }
}

fn patterns(src: Rank, tag: u64) -> [Pattern; 4] {
    [(Some(src), Some(tag)), (Some(src), None), (None, Some(tag)), (None, None)]
}

fn oldest<T: Copy>(
    entries: &BTreeMap<(Pattern, u64), T>,
    pattern: Pattern,
) -> Option<((Pattern, u64), T)> {
    entries.range((pattern, 0)..=(pattern, u64::MAX)).next().map(|(&key, &value)| (key, value))
}
