//! Asking for memory ahead of its use.
//!
//! An empty list points into the first page, which is never mapped. Some processors search the page
//! tables at every request for such an address, which costs as much as an event. So none is made.

use std::{hint::select_unpredictable, ptr};

const CACHE_LINE: usize = 64;
const FIRST_PAGE: usize = 4096;

/// What is fetched in place of an empty list.
static STAND_IN: [u8; 8 * CACHE_LINE] = [1; _];

/// Starts to bring `value` into the cache. It changes nothing but speed.
///
/// A large fabric does not fit the cache, so each visit to a node would otherwise begin with a
/// string of misses, one after another.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = ptr::from_ref(value).cast::<u8>();
    let Some(last) = size_of_val(value).checked_sub(1) else { return };
    for offset in (0..last + 1).step_by(CACHE_LINE) {
        prefetch_line(start.wrapping_add(offset));
    }
    prefetch_line(start.wrapping_add(last));
}

/// Fetches the start of a list in steps of several lines, so that short lists all take the same
/// branches. The processor follows a long one by itself.
#[inline(always)]
pub(crate) fn prefetch_some<T>(list: &[T]) {
    const LINES: usize = 5;
    let mut rest = &list[..list.len().min(256)];
    prefetch_lines::<LINES, _>(rest.as_ptr());
    while let Some(after) = rest.get((LINES * CACHE_LINE / size_of::<T>()).max(1)..) {
        prefetch_lines::<LINES, _>(after.as_ptr());
        rest = after;
    }
}

/// Starts to fetch so many lines from `start`, which may point into an empty list.
#[inline(always)]
pub fn prefetch_lines<const LINES: usize, T>(start: *const T) {
    let start = select_unpredictable(start.addr() < FIRST_PAGE, STAND_IN.as_ptr(), start.cast());
    (0..LINES).for_each(|line| prefetch_line(start.wrapping_add(line * CACHE_LINE)));
}

/// Starts to fetch the line that holds `address`, which may lie a little past its list's end. For a
/// list that may have no memory at all, use [`prefetch_lines`]; a debug build checks that.
#[inline(always)]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
pub fn prefetch_line<T>(address: *const T) {
    debug_assert!(address.addr() >= FIRST_PAGE, "an empty list was prefetched");
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing that the program can see and cannot fault, and every x86-64
    // processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(debug_assertions)]
    fn only_the_bare_request_refuses_an_empty_list() {
        let empty = Vec::<u64>::new();
        let is_refused = |fetch: fn(&[u64])| std::panic::catch_unwind(|| fetch(&empty)).is_err();
        assert!(!is_refused(prefetch) && !is_refused(prefetch_some));
        assert!(is_refused(|list| prefetch_line(list.as_ptr())));
    }
}
