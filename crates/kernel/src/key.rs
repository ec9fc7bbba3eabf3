//! What arrivals are sorted by.

use bytemuck::{Pod, Zeroable};
use packetloom_units::Time;

pub(crate) const OFFSET_BITS: u32 = 24;
const INDEX_BITS: u32 = 24;
pub(crate) const OFFSET_SHIFT: u32 = u64::BITS - OFFSET_BITS;
/// The offset and the precedence of every arrival that is not yet due.
const LATER: u64 = u64::MAX << INDEX_BITS;

/// No window is longer, so that a [`Key`] fits a word.
pub(crate) const LONGEST_WINDOW: Time = Time::from_ps(15 << (OFFSET_BITS - 4));
/// The most arrivals that may wait for one node.
pub(crate) const LARGEST_INBOX: usize = 1 << INDEX_BITS;

/// An arrival's time within the window, its precedence and its place in the inbox, in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Key(pub(crate) u64);

impl Key {
    #[inline(always)]
    pub(crate) fn new(offset: Time, precedence: u16, index: usize) -> Self {
        Self(offset.as_ps() << OFFSET_SHIFT | u64::from(precedence) << INDEX_BITS | index as u64)
    }

    /// The same if `is_due`. If not, it follows all that are, and keeps only its index.
    #[inline(always)]
    pub(crate) fn reschedule_unless(self, is_due: bool) -> Self {
        Self(self.0 | u64::from(!is_due).wrapping_neg() & LATER)
    }

    #[inline]
    pub(crate) fn is_due(self) -> bool {
        self.0 < LATER
    }

    #[inline]
    pub(crate) fn offset(self) -> Time {
        Time::from_ps(self.0 >> OFFSET_SHIFT)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize % LARGEST_INBOX
    }
}

/// The bits that the offsets in a window need. At least the top 1/64 of their range is left
/// over, so that even six leading bits tell the keys that are due from those that are not.
#[inline]
pub(crate) fn offset_bits(window: Time) -> u32 {
    (window.as_ps() + window.as_ps() / 32).ilog2() + 1
}
