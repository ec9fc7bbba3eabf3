//! Division by a number that is known in advance, as one multiplication.

/// Exact for dividends below 2³¹.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Divisor {
    /// 2 to the power `shift`, over the divisor, rounded up. It is below 2³².
    reciprocal: u32,
    shift: u32,
}

impl Divisor {
    pub fn new(divisor: u32) -> Self {
        let divisor = u64::from(divisor.max(1));
        let shift = 31 + divisor.next_power_of_two().ilog2();
        Self { reciprocal: (1u64 << shift).div_ceil(divisor) as u32, shift }
    }

    #[inline]
    pub fn divide(self, dividend: u32) -> u32 {
        ((u64::from(dividend) * u64::from(self.reciprocal)) >> self.shift) as u32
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
