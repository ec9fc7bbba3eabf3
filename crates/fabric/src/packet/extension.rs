//! What only some packets carry. It is boxed, so that the others pay nothing for it.

use std::{cell::RefCell, mem, num::NonZeroU64};

use packetloom_kernel::encoding;
use packetloom_units::{Bytes, Rate, Time};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

use crate::collections::BoxPool;

thread_local! {
    /// A switch can consume or multicast thousands of packets in one visit.
    static SPARES: RefCell<BoxPool<Extension, 4096>> = const { RefCell::new(BoxPool::new()) };
}

/// A model's own header. It travels with a packet, and comes back in the ACK that answers it.
/// It takes no room on the wire: count that in the NIC's `header`.
pub trait Header: Serialize + DeserializeOwned {
    /// Tells this header from other models'.
    const NAME: &'static str;
}

/// What one switch tells the sender about the port by which a packet left: in-band telemetry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HopRecord {
    /// When the packet started to leave.
    pub time: Time,
    /// All that the port had sent before it, control frames included.
    pub sent: Bytes,
    /// What still waited for the port, in all lanes.
    pub queued: Bytes,
    /// The port's rate.
    pub rate: Rate,
}

impl HopRecord {
    /// From its parts.
    pub fn new(time: Time, sent: Bytes, queued: Bytes, rate: Rate) -> Self {
        Self { time, sent, queued, rate }
    }
}

/// A stage's packets touch only the first of its two cache lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C, align(64))]
pub(crate) struct Extension {
    /// The word of the packet whose place this takes.
    #[serde(skip)]
    pub(super) displaced: u64,
    /// Most have one short header, which needs no memory of its own.
    short_key: Option<NonZeroU64>,
    short_header: [u8; 32],
    /// What the stage that injected it is told when it leaves.
    pub(crate) receipt: Option<u32>,
    pub(crate) collects_telemetry: bool,
    /// If not, the lists are empty.
    has_lists: bool,
    lists: Lists,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Lists {
    other_headers: Box<[(u64, Vec<u8>)]>,
    pub(crate) telemetry: Vec<HopRecord>,
    /// In an ACK: packets that have arrived beyond a gap since the last ACK.
    pub(crate) arrived_early: SmallVec<[u32; 4]>,
}

const _: () = assert!(size_of::<Extension>() == 128);

impl Extension {
    /// An empty one.
    #[inline(never)]
    pub(super) fn blank() -> Box<Self> {
        SPARES.try_with(|spares| spares.borrow_mut().take()).ok().flatten().unwrap_or_default()
    }

    /// Keeps it, and the memory of its lists, for another packet.
    #[inline(never)]
    pub(super) fn recycle(mut self: Box<Self>) {
        self.clear();
        // A thread that is ending has no use for it.
        _ = SPARES.try_with(|spares| spares.borrow_mut().keep(self));
    }

    #[inline(always)]
    pub(crate) fn lists(&self) -> Option<&Lists> {
        self.has_lists.then_some(&self.lists)
    }

    #[inline(always)]
    pub(crate) fn lists_mut(&mut self) -> &mut Lists {
        self.has_lists = true;
        &mut self.lists
    }

    #[inline(always)]
    pub(crate) fn header<H: Header>(&self) -> Option<H> {
        let key = const { key_of(H::NAME) };
        if self.short_key.is_some_and(|short| short.get() == key) {
            return encoding::unpack(&self.short_header);
        }
        encoding::decode(&self.lists()?.other_headers.iter().find(|other| other.0 == key)?.1)
    }

    #[inline(always)]
    pub(crate) fn set_header<H: Header>(&mut self, header: &H) {
        let key = const { NonZeroU64::new(key_of(H::NAME)).expect("a header to have a name") };
        if self.short_key.is_none_or(|short| short == key) {
            self.short_key = encoding::pack(header, &mut self.short_header).then_some(key);
        }
        if self.short_key != Some(key)
            || self.lists().is_some_and(|it| !it.other_headers.is_empty())
        {
            self.set_other_header(key, header);
        }
    }

    /// A header of varying length can move between the two places.
    #[inline(never)]
    fn set_other_header(&mut self, key: NonZeroU64, header: &impl Serialize) {
        let mut others = mem::take(&mut self.lists.other_headers).into_vec();
        others.retain(|other| other.0 != key.get());
        if self.short_key != Some(key) {
            others.reserve_exact(1);
            encoding::encode(header, &mut others.push_mut((key.get(), Vec::new())).1);
        }
        self.lists_mut().other_headers = others.into();
    }

    fn clear(&mut self) {
        (self.short_key, self.receipt, self.collects_telemetry) = (None, None, false);
        if mem::take(&mut self.has_lists) {
            self.lists.other_headers = Box::default();
            self.lists.telemetry.clear();
            self.lists.arrived_early.clear();
        }
    }
}

pub(crate) const fn key_of(name: &str) -> u64 {
    let (mut key, mut index) = (0, 0);
    while index < name.len() {
        key = packetloom_units::mix(key ^ name.as_bytes()[index] as u64);
        index += 1;
    }
    key
}

#[cfg(test)]
mod tests {
    use packetloom_units::mix;

    use super::*;

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct List<const IS_FIRST: bool>(Vec<u64>);

    impl<const IS_FIRST: bool> Header for List<IS_FIRST> {
        const NAME: &'static str = if IS_FIRST { "first" } else { "second" };
    }

    #[test]
    fn one_that_is_used_again_keeps_nothing_of_its_last_packet() {
        let mut used = Extension::blank();
        used.set_header(&List::<true>(vec![1]));
        used.set_header(&List::<false>(vec![2]));
        (used.receipt, used.collects_telemetry) = (Some(3), true);
        used.lists_mut().telemetry.push(HopRecord::new(
            Time::ZERO,
            Bytes::ZERO,
            Bytes::ZERO,
            Rate::MAX,
        ));
        used.lists_mut().arrived_early.push(4);
        used.recycle();
        let again = Extension::blank();
        assert!(again.lists.telemetry.capacity() > 0, "it is a new one");
        let without_dead_bytes = Extension { short_header: [0; 32], ..*again };
        assert_eq!(format!("{without_dead_bytes:?}"), format!("{:?}", Extension::default()));
    }

    #[test]
    fn headers_of_any_length_read_as_they_were_last_set() {
        let (mut extension, mut expected) = (Extension::default(), (None, None));
        for draw in (0..2000).map(mix) {
            let list = vec![draw; (draw >> 8) as usize % 7];
            match draw % 9 {
                0 => {
                    extension.clear();
                    expected = (None, None);
                }
                1..5 => extension.set_header(expected.0.insert(List::<true>(list))),
                _ => extension.set_header(expected.1.insert(List::<false>(list))),
            }
            assert_eq!((extension.header(), extension.header()), expected);
        }
    }
}
