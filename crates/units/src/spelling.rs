//! Reading and writing a number with its unit, without passing through floating point.

use std::fmt;

/// Why some text is not a quantity. The message says what was expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnitError(String);

/// The units of one kind of quantity.
pub(crate) struct Spelling {
    pub(crate) kind: &'static str,
    pub(crate) example: &'static str,
    /// The unit suggested for a bare number.
    pub(crate) usual_unit: &'static str,
    /// Units that are written as well as read, smallest first, as multiples of the base unit.
    pub(crate) units: &'static [(&'static str, u64)],
    /// Units that are only read.
    pub(crate) synonyms: &'static [(&'static str, u64)],
}

impl Spelling {
    pub(crate) fn parse(&self, text: &str) -> Result<u64, UnitError> {
        let text = text.trim();
        let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '/');
        let (number, unit) = (number.trim_end(), &text[number.len()..]);
        if scale_decimal(number, 0).is_none() {
            return Err(UnitError(format!("expected {}, found \"{text}\"", self.expectation())));
        }
        if unit.is_empty() {
            return Err(self.missing_unit(number));
        }
        let Some(&(_, factor)) = self.units.iter().chain(self.synonyms).find(|u| u.0 == unit)
        else {
            let known: Vec<&str> = self.units.iter().map(|unit| unit.0).collect();
            let (kind, known) = (self.kind, known.join(", "));
            return Err(UnitError(format!("\"{unit}\" is not a unit of {kind}; use {known}")));
        };
        scale_decimal(number, factor).ok_or_else(|| {
            UnitError(format!("\"{text}\" is too large; the limit is {}", self.spell(u64::MAX)))
        })
    }

    /// The shortest exact spelling whose number is at least 1.
    pub(crate) fn spell(&self, value: u64) -> String {
        let spellings = self.units.iter().rev().filter(|&&(_, factor)| value >= factor);
        let exact = spellings.filter_map(|&(unit, factor)| {
            let (whole, rest) = (value / factor, value % factor);
            if rest == 0 {
                return Some((whole, format!("{whole}{unit}")));
            }
            let digits = factor.ilog10() as usize;
            let fraction = format!("{rest:0digits$}");
            (factor == 10u64.pow(digits as u32) && !self.is_countable())
                .then(|| (whole, format!("{whole}.{}{unit}", fraction.trim_end_matches('0'))))
        });
        exact
            .min_by_key(|(whole, _)| *whole)
            .map_or_else(|| format!("0{}", self.usual_unit), |(_, text)| text)
    }

    /// Sizes read better as `4097B` than as `4.097KB`.
    fn is_countable(&self) -> bool {
        self.units[0].0 == self.usual_unit
    }

    fn expectation(&self) -> String {
        format!("a {} such as \"{}\"", self.kind, self.example)
    }

    fn missing_unit(&self, number: impl fmt::Display) -> UnitError {
        let (kind, unit) = (self.kind, self.usual_unit);
        UnitError(format!("a {kind} needs a unit: for example \"{number}{unit}\""))
    }
}

impl serde::de::Visitor<'_> for &Spelling {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.expectation())
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<u64, E> {
        self.parse(text).map_err(E::custom)
    }

    fn visit_i64<E: serde::de::Error>(self, number: i64) -> Result<u64, E> {
        Err(E::custom(self.missing_unit(number.unsigned_abs())))
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<u64, E> {
        Err(E::custom(self.missing_unit(number)))
    }

    fn visit_f64<E: serde::de::Error>(self, number: f64) -> Result<u64, E> {
        Err(E::custom(self.missing_unit(number.abs())))
    }
}

/// A decimal number (`12`, `0.000025`, `1e-3`) times `factor`, rounded to the nearest integer.
///
/// Returns `None` if the text is not an unsigned decimal number or the product overflows.
pub fn scale_decimal(number: &str, factor: u64) -> Option<u64> {
    let (mantissa, exponent) = match number.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
        None => (number, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (mut digits, mut exponent) = (0u64, exponent - fraction.len() as i64);
    let mut is_full = false;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(10)?);
        match digits.checked_mul(10).and_then(|tens| tens.checked_add(digit)) {
            Some(more) if !is_full => digits = more,
            _ => (is_full, exponent) = (true, exponent + 1),
        }
    }
    let product = u128::from(digits) * u128::from(factor);
    let power = u32::try_from(exponent.abs()).ok().and_then(|n| 10u128.checked_pow(n));
    let scaled = match power {
        _ if product == 0 => 0,
        Some(power) if exponent < 0 => product / power + u128::from(product % power >= power / 2),
        None if exponent < 0 => 0,
        power => product.checked_mul(power?)?,
    };
    u64::try_from(scaled).ok()
}

#[cfg(test)]
mod tests {
    use crate::{Bytes, Purpose, Random, Rate, Time};

    #[test]
    fn decimals_are_exact() {
        assert_eq!("0.000025ms".parse(), Ok(Time::from_ns(25)));
        assert_eq!("2.000000001 s".parse(), Ok(Time::from_ns(2_000_000_001)));
        assert_eq!("1e-3s".parse(), Ok(Time::from_ms(1)));
        assert_eq!("1.00000000000000000000000000001us".parse(), Ok(Time::from_us(1)));
        assert_eq!("54.5Gbps".parse(), Ok(Rate::from_bps(54_500_000_000)));
        assert_eq!("50GB/s".parse(), Ok(Rate::from_gbps(400)));
        assert_eq!("1.5KiB".parse(), Ok(Bytes::new(1536)));
    }

    #[test]
    fn errors_say_what_to_write() {
        let error = |text: &str| text.parse::<Bytes>().unwrap_err().to_string();
        assert_eq!(error("4096"), "a size needs a unit: for example \"4096B\"");
        assert!(error("1Gb").starts_with("\"Gb\" is not a unit of size"));
        assert!(error("-1B").starts_with("expected a size such as"));
        assert!(error("MiB").starts_with("expected a size such as"));
        assert!(error("99999999999TiB").contains("too large"));
        assert!(error("1e400B").contains("too large"));
    }

    #[test]
    fn values_print_as_people_write_them() {
        assert_eq!(Time::from_ps(81_920).to_string(), "81.92ns");
        assert_eq!(Time::ZERO.to_string(), "0us");
        assert_eq!(Rate::from_bps(54_500_000_000).to_string(), "54.5Gbps");
        assert_eq!(Bytes::from_mib(64).to_string(), "64MiB");
        assert_eq!(Bytes::new(2_000_000).to_string(), "2MB");
        assert_eq!(Bytes::new(4097).to_string(), "4097B");
    }

    #[test]
    fn what_is_printed_reads_back() {
        let mut random = Random::new(1, Purpose::Traffic, 0);
        let values = (0..2000).map(|i| random.next_u64() >> (i % 64));
        for value in values.chain([0, u64::MAX]) {
            assert_eq!(Time::from_ps(value).to_string().parse(), Ok(Time::from_ps(value)));
            assert_eq!(Rate::from_bps(value).to_string().parse(), Ok(Rate::from_bps(value)));
            assert_eq!(Bytes::new(value).to_string().parse(), Ok(Bytes::new(value)));
        }
    }
}
