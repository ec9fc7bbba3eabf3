//! Boxes to use again.

/// More would not be in the cache.
const MOST_KEPT: usize = 256;

/// The box that was given back last is used next, while it is still in the cache. An allocator
/// would first hand out every other free block of its page.
pub(crate) struct Spares<T>(Vec<Box<T>>);

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Spares<T> {
    #[inline(always)]
    pub(crate) fn holding(&mut self, value: T) -> Box<T> {
        let Some(mut spare) = self.0.pop() else { return Box::new(value) };
        *spare = value;
        spare
    }

    #[inline]
    pub(crate) fn keep(&mut self, used: Box<T>) {
        if self.0.len() < MOST_KEPT {
            self.0.push(used);
        }
    }
}
