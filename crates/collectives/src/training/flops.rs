//! A GPU's speed, and its spelling.

use std::borrow::Cow;
use std::fmt;

use packetloom_units::{Time, scale_decimal};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Floating-point operations per second, written `"400TFLOPS"` or as a plain number, `400e12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flops(u64);

const GIGA: u64 = 1_000_000_000;
const TERA: u64 = 1000 * GIGA;

impl Flops {
    /// From 10¹² operations per second.
    pub const fn from_tera(tera: u32) -> Self {
        Self((tera as u64).saturating_mul(TERA))
    }

    /// How long so many operations take.
    pub fn time_for(self, operations: f64) -> Time {
        Time::from_secs_f64(operations / self.0 as f64)
    }

    pub(super) fn per_second(self) -> f64 {
        self.0 as f64
    }

    /// A slower speed is taken for a number whose unit was forgotten.
    fn plausible(flops: u64) -> Option<Self> {
        (flops >= GIGA).then_some(Self(flops))
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let bare = ["flop/s", "flops", ""].iter().find_map(|unit| text.strip_suffix(unit))?;
        let prefixes = [("g", GIGA), ("t", TERA), ("p", 1000 * TERA), ("", 1)];
        let (number, factor) = prefixes
            .into_iter()
            .find_map(|(prefix, factor)| Some((bare.strip_suffix(prefix)?, factor)))?;
        Self::plausible(scale_decimal(number.trim(), factor)?)
    }
}

impl Serialize for Flops {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % TERA {
            0 => serializer.collect_str(&format_args!("{}TFLOPS", self.0 / TERA)),
            _ => serializer.collect_str(&format_args!("{}FLOPS", self.0)),
        }
    }
}

impl<'de> Deserialize<'de> for Flops {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Spelling)
    }
}

struct Spelling;

impl Visitor<'_> for Spelling {
    type Value = Flops;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a speed with its unit, such as \"400TFLOPS\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Flops, E> {
        Flops::parse(text).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Flops, E> {
        let flops = Flops::plausible(number as u64).filter(|_| number.is_finite());
        flops.ok_or_else(|| E::invalid_value(Unexpected::Float(number), &self))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Flops, E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Flops, E> {
        self.visit_f64(number as f64)
    }
}

impl JsonSchema for Flops {
    fn schema_name() -> Cow<'static, str> {
        "Flops".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number"], "examples": ["400TFLOPS"] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_speed_needs_a_unit_or_its_full_size() {
        for text in ["400TFLOPS", "400 TFLOP/s", "0.4PFlops", "400T", "4e14"] {
            assert_eq!(Flops::parse(text), Some(Flops::from_tera(400)), "{text}");
        }
        for text in ["400", "TFLOPS", "-1TFLOPS", "400Gbps"] {
            assert_eq!(Flops::parse(text), None, "{text}");
        }
    }
}
