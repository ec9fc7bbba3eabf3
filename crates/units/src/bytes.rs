use crate::{quantity::quantity, spelling::Spelling};

/// A size in bytes. `KB` is 1,000 and `KiB` is 1,024.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(u64);

static SPELLING: Spelling = Spelling {
    kind: "size",
    example: "64MiB",
    usual_unit: "B",
    units: &[
        ("B", 1),
        ("KB", 1000),
        ("KiB", 1 << 10),
        ("MB", 1_000_000),
        ("MiB", 1 << 20),
        ("GB", 1_000_000_000),
        ("GiB", 1 << 30),
        ("TB", 1_000_000_000_000),
        ("TiB", 1 << 40),
    ],
    synonyms: &[("kB", 1000)],
};

quantity!(Bytes, SPELLING);

impl Bytes {
    /// From a count of bytes.
    #[inline]
    pub const fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// From units of 1,024 bytes, saturating.
    pub const fn from_kib(kib: u64) -> Self {
        Self(kib.saturating_mul(1 << 10))
    }

    /// From units of 1,048,576 bytes, saturating.
    pub const fn from_mib(mib: u64) -> Self {
        Self(mib.saturating_mul(1 << 20))
    }

    /// The count of bytes.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }
}
