//! Values as bytes. bincode is no longer maintained, so only this module names it.

use std::io::Write;

use bincode::config::{legacy as fixed_width, standard};
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

/// # Panics
/// If the value has no binary form, as a sequence of unknown length has not.
pub(crate) fn encode(value: &impl Serialize, bytes: &mut impl Write) {
    bincode::serde::encode_into_std_write(value, bytes, standard()).expect("a value to encode");
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    bincode::serde::decode_from_slice(bytes, standard()).ok().map(|(value, _)| value)
}

/// A value that is written and read at every hop: integers keep their width, which is quicker.
#[derive(Clone, Debug, Serialize, serde::Deserialize)]
pub(crate) struct Packed(SmallVec<[u8; 48]>);

impl Packed {
    /// # Panics
    /// Like [`encode`].
    #[inline]
    pub(crate) fn new(value: &impl Serialize) -> Self {
        let mut inline = [0; _];
        Self(match bincode::serde::encode_into_slice(value, &mut inline, fixed_width()) {
            Ok(length) => SmallVec::from_buf_and_len(inline, length),
            Err(_) => bincode::serde::encode_to_vec(value, fixed_width())
                .expect("a value to encode")
                .into(),
        })
    }

    #[inline]
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        bincode::serde::decode_from_slice(&self.0, fixed_width()).ok().map(|(value, _)| value)
    }
}
