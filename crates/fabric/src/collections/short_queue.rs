//! A queue that seldom holds more than one thing.

use std::collections::VecDeque;

/// Keeps its first item in place, which spares an allocation and a cache miss.
pub(crate) struct ShortQueue<T> {
    first: Option<T>,
    rest: VecDeque<T>,
}

impl<T> Default for ShortQueue<T> {
    fn default() -> Self {
        Self { first: None, rest: VecDeque::new() }
    }
}

impl<T> ShortQueue<T> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline]
    pub(crate) fn front(&self) -> Option<&T> {
        self.first.as_ref()
    }

    #[inline]
    pub(crate) fn front_mut(&mut self) -> Option<&mut T> {
        self.first.as_mut()
    }

    #[inline]
    pub(crate) fn push_back(&mut self, item: T) {
        match self.first {
            None => self.first = Some(item),
            Some(_) => self.rest.push_back(item),
        }
    }

    #[inline]
    pub(crate) fn pop_front(&mut self) -> Option<T> {
        std::mem::replace(&mut self.first, self.rest.pop_front())
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.first.iter().chain(&self.rest)
    }

    /// Moves the first item to the back, and returns the new first if that is another.
    #[inline(always)]
    pub(crate) fn rotate(&mut self) -> Option<&T> {
        let first = self.first.as_mut()?;
        let last = std::mem::replace(first, self.rest.pop_front()?);
        self.rest.push_back(last);
        Some(first)
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        index.checked_sub(1).map_or(self.front(), |index| self.rest.get(index))
    }

    /// The place of the first item for which `is_passed` is false, as it is for all after that.
    #[inline]
    pub(crate) fn partition_point(&self, is_passed: impl Fn(&T) -> bool) -> usize {
        if self.front().is_some_and(&is_passed) {
            1 + self.rest.partition_point(is_passed)
        } else {
            0
        }
    }
}
