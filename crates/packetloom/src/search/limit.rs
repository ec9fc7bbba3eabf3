//! A limit on a field of the results, such as `cost<=60e6`.

use std::fmt;
use std::str::FromStr;

use packetloom_units::{Bytes, Time};

use super::goal::at_best;
use crate::{Error, Result};

/// The most or the least that a field may be, parsed from `FIELD<=X` or `FIELD>=X`.
#[derive(Clone, Debug)]
pub(crate) struct Limit {
    pub(crate) field: String,
    /// Whether the field may be at most `value`, and not at least.
    pub(crate) is_upper: bool,
    value: f64,
    /// Whether `value` itself is ruled out.
    is_strict: bool,
    text: String,
}

impl Limit {
    /// Whether `value` meets it, if it may be off by the share `error`.
    pub(crate) fn allows(&self, value: f64, error: f64) -> bool {
        let value = at_best(value, error, !self.is_upper);
        let room = if self.is_upper { self.value - value } else { value - self.value };
        room > 0.0 || (room == 0.0 && !self.is_strict)
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |problem: &str| {
            Error::input(format!("--subject-to {text}: {problem}"))
                .help("for example 'cost<=60e6' or 'makespan_ns<=20ms', in quotes")
        };
        let plain = text.replace('≤', "<=").replace('≥', ">=");
        let at = plain.find(['<', '>']).ok_or_else(|| refuse("expected FIELD<=X or FIELD>=X"))?;
        let (field, number) = (plain[..at].trim(), &plain[at + 1..]);
        let is_strict = !number.starts_with('=');
        let number = number.strip_prefix('=').unwrap_or(number).trim();
        let has_unit = |unit| field.split('.').any(|part| part.ends_with(unit));
        let value = match plain_number(number) {
            Some(value) => Some(value),
            _ if has_unit("_ns") => number.parse().ok().map(Time::as_ns_f64),
            _ if has_unit("_bytes") => number.parse().ok().map(|size: Bytes| size.get() as f64),
            _ => None,
        };
        if field.is_empty() {
            return Err(refuse("expected a field before the sign"));
        }
        Ok(Self {
            field: field.to_owned(),
            is_upper: plain[at..].starts_with('<'),
            value: value.ok_or_else(|| refuse(&format!("expected a number, found `{number}`")))?,
            is_strict,
            text: plain.split_whitespace().collect(),
        })
    }
}

/// Such as `60e6`, `60M`, `2kW` or `40%`.
fn plain_number(text: &str) -> Option<f64> {
    let text = text.replace('_', "");
    let text = text.strip_suffix('W').unwrap_or(&text);
    let factors = [("%", 0.01), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("", 1.0)];
    let (digits, factor) = factors.iter().find_map(|it| Some((text.strip_suffix(it.0)?, it.1)))?;
    Some(digits.trim().parse::<f64>().ok()? * factor).filter(|value| value.is_finite())
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_as_people_type_them() {
        let allows = |text: &str, value| text.parse::<Limit>().unwrap().allows(value, 0.0);
        assert!(allows("cost <= 60e6", 6e7) && !allows("cost<60_000_000", 6e7));
        assert!(allows("jobs.mfu≥0.4", 0.4) && !allows("jobs.mfu>=0.4", 0.39));
        assert!(allows("makespan_ns<=2ms", 2e6) && !allows("makespan_ns<=2ms", 2e6 + 1.0));
        assert!(allows("cost<=60M", 6e7) && !allows("power_w<=2 kW", 2001.0));
        assert!(allows("jobs.mfu>=50%", 0.5) && !allows("jobs.mfu>=50%", 0.49));
        for wrong in ["cost", "cost=3", "<=3", "cost<=", "cost<=2ms", "cost<=nan", "cost<=1,000"] {
            assert!(wrong.parse::<Limit>().is_err(), "{wrong}");
        }
    }
}
