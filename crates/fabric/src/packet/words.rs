//! A packet's three words, of which the last can be a box.
//!
//! An `Option<Box<_>>` would be a fourth word in every packet, and an enum could not keep the size
//! and the kind beside the box. So this is a union, and the only code that may touch it. It takes a
//! quarter off every queue, and a fifth off every inbox.
//!
//! **Invariant:** `last` holds an extension exactly while `IS_EXTENDED` is set in the second word.

#![expect(unsafe_code)]

use std::mem::{self, ManuallyDrop};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::extension::Extension;

/// It lies beside the kind, so that one test finds every packet that is out of the ordinary.
pub(super) const IS_EXTENDED: u64 = 1 << 3;

#[repr(C)]
pub(super) struct Words {
    first: u64,
    second: u64,
    last: Last,
}

union Last {
    word: u64,
    /// It keeps the word whose place it has taken.
    extension: ManuallyDrop<Box<Extension>>,
}

impl Words {
    /// The word at `index`, from 0 to 2.
    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> u64 {
        match index {
            0 => self.first,
            1 => self.second,
            _ => match self.extension() {
                Some(extension) => extension.displaced,
                // SAFETY: there is no extension, so `last` is a word.
                None => unsafe { self.last.word },
            },
        }
    }

    /// Sets a word, but for [`IS_EXTENDED`].
    #[inline(always)]
    pub(super) fn set(&mut self, index: usize, word: u64) {
        match index {
            0 => self.first = word,
            1 => self.second = self.second & IS_EXTENDED | word & !IS_EXTENDED,
            _ => match self.extension_mut() {
                Some(extension) => extension.displaced = word,
                None => self.last = Last { word },
            },
        }
    }

    #[inline(always)]
    pub(super) fn is_extended(&self) -> bool {
        self.second & IS_EXTENDED != 0
    }

    #[inline(always)]
    pub(super) fn extension(&self) -> Option<&Extension> {
        // SAFETY: by the invariant.
        self.is_extended().then(|| unsafe { &**self.last.extension })
    }

    #[inline(always)]
    pub(super) fn extension_mut(&mut self) -> Option<&mut Extension> {
        // SAFETY: by the invariant.
        self.is_extended().then(|| unsafe { &mut **self.last.extension })
    }

    /// Adds an extension, or replaces it.
    #[inline(always)]
    pub(super) fn attach(&mut self, mut extension: Box<Extension>) {
        drop(self.detach());
        extension.displaced = self.get(2);
        self.last = Last { extension: ManuallyDrop::new(extension) };
        self.second |= IS_EXTENDED;
    }

    #[inline(always)]
    pub(super) fn detach(&mut self) -> Option<Box<Extension>> {
        let word = self.extension()?.displaced;
        let last = mem::replace(&mut self.last, Last { word });
        self.second &= !IS_EXTENDED;
        // SAFETY: it was extended, and now no longer owns the box.
        Some(ManuallyDrop::into_inner(unsafe { last.extension }))
    }

    /// Moves it out, and leaves something that owns nothing.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Self {
        if self.is_extended() {
            return mem::take(self);
        }
        Self { last: Last { word: self.get(2) }, ..*self }
    }
}

impl Drop for Words {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_extended() {
            // SAFETY: by the invariant, and nothing reads it after this.
            unsafe { ManuallyDrop::take(&mut self.last.extension) }.recycle();
        }
    }
}

impl Default for Words {
    #[inline(always)]
    fn default() -> Self {
        Self { first: 0, second: 0, last: Last { word: 0 } }
    }
}

impl Words {
    #[inline(always)]
    fn from_parts(words: [u64; 3], extension: Option<Box<Extension>>) -> Self {
        let mut whole = Self::default();
        (0..).zip(words).for_each(|(index, word)| whole.set(index, word));
        extension.into_iter().for_each(|extension| whole.attach(extension));
        whole
    }

    #[inline(always)]
    fn parts(&self) -> ([u64; 3], Option<&Extension>) {
        ([self.get(0), self.get(1), self.get(2)], self.extension())
    }
}

impl Clone for Words {
    #[inline]
    fn clone(&self) -> Self {
        let (words, extension) = self.parts();
        Self::from_parts(words, extension.cloned().map(Box::new))
    }
}

impl Serialize for Words {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parts().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Words {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (words, extension) = Deserialize::deserialize(deserializer)?;
        Ok(Self::from_parts(words, extension))
    }
}

#[cfg(test)]
mod tests {
    use packetloom_units::mix;

    use super::*;
    use packetloom_kernel::encoding::{decode, encode};

    #[test]
    fn behaves_as_three_words_and_an_option_would() {
        let (mut words, mut expected) = (Words::default(), ([0; 3], None));
        for draw in (0..5000).map(mix) {
            let (index, value) = ((draw >> 8) as usize % 3, mix(draw));
            match draw % 6 {
                0 => {
                    words.set(index, value);
                    expected.0[index] = if index == 1 { value & !IS_EXTENDED } else { value };
                }
                1 => {
                    let mut extension = Box::<Extension>::default();
                    (extension.receipt, expected.1) = (Some(value as u32), Some(value as u32));
                    words.attach(extension);
                }
                2 => assert_eq!(words.detach().and_then(|it| it.receipt), expected.1.take()),
                3 => {
                    let taken = words.take();
                    assert!(!words.is_extended());
                    words = taken;
                }
                4 => words = words.clone(),
                _ => {
                    let mut bytes = Vec::new();
                    encode(&words, &mut bytes);
                    words = decode(&bytes).unwrap();
                }
            }
            let ([first, second, last], extension) = words.parts();
            let found = [first, second & !IS_EXTENDED, last];
            assert_eq!((found, extension.and_then(|it| it.receipt)), expected);
        }
    }
}
