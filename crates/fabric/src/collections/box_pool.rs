//! Boxes to use again.

/// The box that was given back last is used next, while it is still in the cache. An allocator
/// would first hand out every other free block of its page.
pub(crate) struct BoxPool<T, const MOST: usize>(Vec<Box<T>>);

impl<T, const MOST: usize> Default for BoxPool<T, MOST> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const MOST: usize> BoxPool<T, MOST> {
    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    #[inline(always)]
    pub(crate) fn take(&mut self) -> Option<Box<T>> {
        self.0.pop()
    }

    #[inline(always)]
    pub(crate) fn holding(&mut self, value: T) -> Box<T> {
        let Some(mut spare) = self.take() else { return Box::new(value) };
        *spare = value;
        spare
    }

    #[inline]
    pub(crate) fn keep(&mut self, used: Box<T>) {
        if self.0.len() < MOST {
            self.0.push(used);
        }
    }
}
