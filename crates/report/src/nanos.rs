//! Times in results. A double loses picoseconds after two hours, so none is ever used.

use std::fmt;
use std::str::FromStr;

use packetloom_units::{Time, scale_decimal};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

/// A time that is written as a decimal number of nanoseconds, exact to the picosecond.
///
/// Its serde form is for JSON only, and cannot be read inside a flattened struct.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
pub struct Nanos(#[schemars(with = "f64")] pub Time);

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ns, ps) = (self.0.as_ps() / 1000, self.0.as_ps() % 1000);
        match ps {
            0 => write!(f, "{ns}"),
            _ if ps % 100 == 0 => write!(f, "{ns}.{}", ps / 100),
            _ if ps % 10 == 0 => write!(f, "{ns}.{:02}", ps / 10),
            _ => write!(f, "{ns}.{ps:03}"),
        }
    }
}

impl FromStr for Nanos {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = scale_decimal(text, 1000).map(Time::from_ps);
        time.map(Self).ok_or_else(|| format!("expected nanoseconds, found `{text}`"))
    }
}

impl Serialize for Nanos {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_string()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Nanos {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer)?.get().parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_every_picosecond() {
        let cases = [
            (0, "0"),
            (23_053_440, "23053.44"),
            (1_500, "1.5"),
            (1_000_000_023_053_441, "1000000023053.441"),
            (u64::MAX, "18446744073709551.615"),
        ];
        for (ps, json) in cases {
            let time = Nanos(Time::from_ps(ps));
            assert_eq!(serde_json::to_string(&time).unwrap(), json);
            assert_eq!(serde_json::from_str::<Nanos>(json).unwrap(), time);
        }
    }
}
