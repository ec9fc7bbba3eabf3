use crate::{quantity::quantity, spelling::Spelling};

/// An instant or a duration of simulated time, in picoseconds. The range ends at 213 days.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

const NS: u64 = 1000;
const US: u64 = 1000 * NS;
const MS: u64 = 1000 * US;
pub(crate) const SECOND: u64 = 1000 * MS;

static SPELLING: Spelling = Spelling {
    kind: "time",
    example: "1us",
    usual_unit: "us",
    units: &[("ps", 1), ("ns", NS), ("us", US), ("ms", MS), ("s", SECOND)],
    synonyms: &[
        ("µs", US),
        ("μs", US),
        ("min", 60 * SECOND),
        ("h", 3600 * SECOND),
        ("d", 86_400 * SECOND),
        ("day", 86_400 * SECOND),
        ("days", 86_400 * SECOND),
    ],
};

quantity!(Time, SPELLING);

impl Time {
    /// From picoseconds.
    #[inline]
    pub const fn from_ps(ps: u64) -> Self {
        Self(ps)
    }

    /// From nanoseconds, saturating.
    #[inline]
    pub const fn from_ns(ns: u64) -> Self {
        Self(ns.saturating_mul(NS))
    }

    /// From microseconds, saturating.
    pub const fn from_us(us: u64) -> Self {
        Self(us.saturating_mul(US))
    }

    /// From milliseconds, saturating.
    pub const fn from_ms(ms: u64) -> Self {
        Self(ms.saturating_mul(MS))
    }

    /// From seconds, saturating.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds.saturating_mul(SECOND))
    }

    /// From seconds, rounded to the picosecond and saturating.
    pub fn from_secs_f64(seconds: f64) -> Self {
        Self(SECOND).scaled(seconds)
    }

    /// In picoseconds.
    #[inline]
    pub const fn as_ps(self) -> u64 {
        self.0
    }

    /// In nanoseconds.
    pub fn as_ns_f64(self) -> f64 {
        self.0 as f64 / NS as f64
    }

    /// In microseconds.
    pub fn as_us_f64(self) -> f64 {
        self.0 as f64 / US as f64
    }

    /// In seconds.
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / SECOND as f64
    }
}
