//! Values as bytes. bincode is no longer maintained, so only this module names it.

use std::io::Write;

use bincode::config::{legacy as fixed_width, standard};
use serde::{Serialize, de::DeserializeOwned};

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

/// Writes a value that is read at every hop, if it fits. Integers keep their width, which is quicker.
#[inline(always)]
pub fn pack(value: &impl Serialize, room: &mut [u8]) -> bool {
    bincode::serde::encode_into_slice(value, room, fixed_width()).is_ok()
}

/// Reads what [`pack`] wrote.
#[inline(always)]
pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    bincode::serde::decode_from_slice(bytes, fixed_width()).ok().map(|(value, _)| value)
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
