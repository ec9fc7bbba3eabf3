//! What only some packets carry. It is boxed, so that the others pay nothing for it.

use packetloom_units::{Bytes, Rate, Time};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

use crate::encoding::Packed;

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extension {
    pub(crate) collects_telemetry: bool,
    pub(crate) telemetry: Vec<HopRecord>,
    /// In an ACK: packets that have arrived beyond a gap since the last ACK.
    pub(crate) arrived_early: SmallVec<[u32; 4]>,
    /// What the stage that injected it is told when it leaves.
    pub(crate) receipt: Option<u32>,
    headers: SmallVec<[(u64, Packed); 1]>,
}

impl Extension {
    #[inline]
    pub(crate) fn header<H: Header>(&self) -> Option<H> {
        let (_, bytes) = self.headers.iter().find(|(key, _)| *key == const { key_of(H::NAME) })?;
        bytes.read()
    }

    #[inline]
    pub(crate) fn set_header<H: Header>(&mut self, header: &H) {
        let (key, bytes) = (const { key_of(H::NAME) }, Packed::new(header));
        match self.headers.iter_mut().find(|(other, _)| *other == key) {
            Some((_, old)) => *old = bytes,
            None => self.headers.push((key, bytes)),
        }
    }

    /// Empties it for another packet, keeping its memory.
    pub(crate) fn clear(&mut self) {
        self.telemetry.clear();
        self.arrived_early.clear();
        self.headers.clear();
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
