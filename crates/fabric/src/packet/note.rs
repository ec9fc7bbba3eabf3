//! A plug-in's own value, in a form that can pass between nodes and be kept in an outcome.

use packetloom_kernel::encoding;
use serde::{Deserialize, Serialize};

use super::{Header, key_of};

/// A [`Header`] of any type, away from any packet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Note {
    key: u64,
    bytes: Vec<u8>,
}

impl Note {
    pub(crate) fn new<H: Header>(value: &H) -> Self {
        let mut bytes = Vec::new();
        encoding::encode(value, &mut bytes);
        Self { key: const { key_of(H::NAME) }, bytes }
    }

    /// The value, if it is an `H`.
    pub fn read<H: Header>(&self) -> Option<H> {
        (self.key == const { key_of(H::NAME) }).then(|| encoding::decode(&self.bytes))?
    }
}
