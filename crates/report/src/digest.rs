//! A digest of some content. It guards against accident, not malice.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

/// 64 bits that stand for some content. The default is the start of a chain of [`Digest::and`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(u64);

impl Digest {
    /// The digest of all so far, and then `bytes`.
    pub fn and(self, bytes: &[u8]) -> Self {
        Self(xxh3_64_with_seed(bytes, self.0))
    }

    /// As [`Digest::and`], for the content of a file.
    pub fn and_file(self, path: &Path) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
        let mut hasher = Xxh3::with_seed(self.0);
        while let block @ [_, ..] = file.fill_buf()? {
            let length = block.len();
            hasher.update(block);
            file.consume(length);
        }
        Ok(Self(hasher.digest()))
    }

    /// Its bits.
    pub fn get(self) -> u64 {
        self.0
    }

    /// Reads what `Display` wrote.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
