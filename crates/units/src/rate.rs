use crate::{Bytes, Time, quantity::quantity, spelling::Spelling, time::SECOND};

/// A data rate in one direction, in bits per second.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rate(u64);

const K: u64 = 1000;
const M: u64 = 1000 * K;
const G: u64 = 1000 * M;
const T: u64 = 1000 * G;

#[rustfmt::skip]
static SPELLING: Spelling = Spelling {
    kind: "rate",
    example: "400Gbps",
    usual_unit: "Gbps",
    units: &[("bps", 1), ("Kbps", K), ("Mbps", M), ("Gbps", G), ("Tbps", T)],
    synonyms: &[
        ("kbps", K),
        ("b/s", 1), ("kb/s", K), ("Kb/s", K), ("Mb/s", M), ("Gb/s", G), ("Tb/s", T),
        ("Bps", 8), ("kBps", 8 * K), ("KBps", 8 * K), ("MBps", 8 * M), ("GBps", 8 * G),
        ("B/s", 8), ("kB/s", 8 * K), ("KB/s", 8 * K), ("MB/s", 8 * M), ("GB/s", 8 * G),
        ("TBps", 8 * T), ("TB/s", 8 * T),
        ("Kib/s", 1 << 10), ("Mib/s", 1 << 20), ("Gib/s", 1 << 30),
        ("KiB/s", 8 << 10), ("MiB/s", 8 << 20), ("GiB/s", 8 << 30),
    ],
};

quantity!(Rate, SPELLING);

impl Rate {
    /// From bits per second.
    #[inline]
    pub const fn from_bps(bps: u64) -> Self {
        Self(bps)
    }

    /// From 10⁶ bits per second, saturating.
    pub const fn from_mbps(mbps: u64) -> Self {
        Self(mbps.saturating_mul(M))
    }

    /// From 10⁹ bits per second, saturating.
    pub const fn from_gbps(gbps: u64) -> Self {
        Self(gbps.saturating_mul(G))
    }

    /// In bits per second.
    #[inline]
    pub const fn as_bps(self) -> u64 {
        self.0
    }

    /// In 10⁹ bits per second.
    pub fn as_gbps_f64(self) -> f64 {
        self.0 as f64 / G as f64
    }

    /// How long `size` takes at this rate, rounded down to the picosecond; `MAX` at rate zero.
    #[inline]
    pub fn time_to_send(self, size: Bytes) -> Time {
        match size.get().checked_mul(8 * SECOND).and_then(|product| product.checked_div(self.0)) {
            Some(ps) => Time::from_ps(ps),
            None => self.time_to_send_much(size),
        }
    }

    fn time_to_send_much(self, size: Bytes) -> Time {
        let bit_picoseconds = u128::from(size.get()) * u128::from(8 * SECOND);
        let ps = bit_picoseconds.checked_div(u128::from(self.0));
        ps.and_then(|ps| u64::try_from(ps).ok()).map_or(Time::MAX, Time::from_ps)
    }

    /// The whole bytes that pass in `duration` at this rate.
    pub fn bytes_in(self, duration: Time) -> Bytes {
        let bytes = u128::from(self.0) * u128::from(duration.as_ps()) / u128::from(8 * SECOND);
        u64::try_from(bytes).map_or(Bytes::MAX, Bytes::new)
    }
}
