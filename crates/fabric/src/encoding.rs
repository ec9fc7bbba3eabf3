//! Values as bytes. bincode is no longer maintained, so only this module names it.

use std::io::Write;

use bincode::config::standard;
use serde::{Serialize, de::DeserializeOwned};

/// # Panics
/// If the value has no binary form, as a sequence of unknown length has not.
pub(crate) fn encode(value: &impl Serialize, bytes: &mut impl Write) {
    bincode::serde::encode_into_std_write(value, bytes, standard()).expect("a value to encode");
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    bincode::serde::decode_from_slice(bytes, standard()).ok().map(|(value, _)| value)
}
