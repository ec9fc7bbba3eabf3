//! Division by a number that is known in advance, as one multiplication.

/// Exact for dividends below 2³¹.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Divisor {
    /// 2⁶³ / divisor, rounded up. 2⁶⁴ would not fit for a divisor of 1.
    reciprocal: u64,
}

impl Divisor {
    pub fn new(divisor: u32) -> Self {
        Self { reciprocal: (1u64 << 63).div_ceil(u64::from(divisor.max(1))) }
    }

    #[inline]
    pub fn divide(self, dividend: u32) -> u32 {
        ((u128::from(u64::from(dividend) * 2) * u128::from(self.reciprocal)) >> 64) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_division_around_every_multiple() {
        for divisor in [1, 2, 3, 7, 48, 4097, 1_052_672, (1 << 31) - 1] {
            let last = ((1 << 31) - 1) / divisor * divisor;
            for dividend in [0, 1, divisor - 1, divisor, last - 1, last, (1 << 31) - 1] {
                assert_eq!(Divisor::new(divisor).divide(dividend), dividend / divisor);
            }
        }
    }
}
