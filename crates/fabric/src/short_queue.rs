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

    /// The first item for which `is_passed` is false, where all after that are false too.
    #[inline]
    pub(crate) fn first_not(&self, is_passed: impl Fn(&T) -> bool) -> Option<&T> {
        let first = self.front().filter(|first| !is_passed(first));
        first.or_else(|| self.rest.get(self.rest.partition_point(is_passed)))
    }
}
