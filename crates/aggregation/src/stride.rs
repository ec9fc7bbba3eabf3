//! Going through some numbers in a scattered order, each once.

/// The least step from `least` on that reaches every number below `count` before it repeats one.
pub(crate) fn coprime_from(least: u32, count: u32) -> u32 {
    let gcd = |mut a: u32, mut b: u32| {
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    };
    (least..count).find(|&step| gcd(step, count) == 1).unwrap_or(1)
}

/// Where `steps` of this length end up, among `count` numbers in a circle.
#[inline]
pub(crate) fn walk(steps: u64, stride: u32, count: u32) -> u32 {
    let count = u64::from(count);
    (steps % count * u64::from(stride) % count) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_walk_reaches_every_number_once() {
        for (count, least) in (1..60).flat_map(|count| (0..count).map(move |at| (count, at))) {
            let stride = coprime_from(least, count);
            let mut reached = Vec::from_iter((0..count).map(|at| walk(at.into(), stride, count)));
            reached.sort_unstable();
            assert!(reached.into_iter().eq(0..count), "{stride} among {count}");
        }
    }
}
