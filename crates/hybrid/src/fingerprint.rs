//! 64 bits that stand for a value, where a collision would give a wrong result and not a slow one.

use std::hash::{Hash, Hasher};

use packetloom_units::mix;

#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprint(u64);

pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    let mut state = Fingerprint::default();
    state.add(value);
    state.finish()
}

impl Fingerprint {
    pub fn add(&mut self, value: impl Hash) {
        value.hash(self);
    }
}

impl Hasher for Fingerprint {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.write_u64(u64::from_le_bytes(word));
        }
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = mix(self.0.rotate_left(1) ^ word ^ 0x9e37_79b9_7f4a_7c15);
    }
}
