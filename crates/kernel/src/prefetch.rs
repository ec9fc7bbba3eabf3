//! Asking for memory ahead of its use.

const CACHE_LINE: usize = 64;

/// Starts to bring `value` into the cache. It changes nothing but speed.
///
/// A large fabric does not fit the cache, so each visit to a node would otherwise begin with a
/// string of misses, one after another.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    for offset in (0..size_of_val(value)).step_by(CACHE_LINE) {
        prefetch_line(start.wrapping_add(offset));
    }
    prefetch_line(start.wrapping_add(size_of_val(value).saturating_sub(1)));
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

#[inline(always)]
pub(crate) fn prefetch_lines<const LINES: usize, T>(start: *const T) {
    (0..LINES).for_each(|line| prefetch_line(start.wrapping_byte_add(line * CACHE_LINE)));
}

/// Starts to fetch the line that holds `address`, which need not be valid.
#[inline(always)]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
pub fn prefetch_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing that the program can see and cannot fault, and every x86-64
    // processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
