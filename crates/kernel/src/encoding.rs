//! Values as bytes. bincode is no longer maintained, so only this module names it.

use std::io::Write;

use bincode::config::{legacy as fixed_width, standard};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

/// Writes a value compactly. The form may change with any version, so it is not for storing.
///
/// # Panics
/// If the value has no binary form, as a sequence of unknown length has not.
pub fn encode(value: &impl Serialize, bytes: &mut impl Write) {
    bincode::serde::encode_into_std_write(value, bytes, standard()).expect("a value to encode");
}

/// Reads what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    bincode::serde::decode_from_slice(bytes, standard()).ok().map(|(value, _)| value)
}

/// A value that is written and read at every hop: integers keep their width, which is quicker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packed(SmallVec<[u8; 32]>);

impl Packed {
    /// Packs a value.
    ///
    /// # Panics
    /// Like [`encode`].
    #[inline]
    pub fn new(value: &impl Serialize) -> Self {
        let mut inline = [0; _];
        Self(match bincode::serde::encode_into_slice(value, &mut inline, fixed_width()) {
            Ok(length) => SmallVec::from_buf_and_len(inline, length),
            Err(_) => bincode::serde::encode_to_vec(value, fixed_width())
                .expect("a value to encode")
                .into(),
        })
    }

    /// Unpacks it, as the type that was packed.
    #[inline]
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        bincode::serde::decode_from_slice(&self.0, fixed_width()).ok().map(|(value, _)| value)
    }
}

/// Adds a value to a batch. Its numbers keep their full width, which takes no branches.
#[inline(always)]
pub(crate) fn push(value: &impl Serialize, batch: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, batch, fixed_width()).expect("a value to encode");
}

/// Takes the first value off a batch.
#[inline(always)]
pub(crate) fn pop<T: DeserializeOwned>(batch: &mut &[u8]) -> T {
    let (value, length) =
        bincode::serde::decode_from_slice(batch, fixed_width()).expect("a batch that `push` wrote");
    *batch = &batch[length..];
    value
}
