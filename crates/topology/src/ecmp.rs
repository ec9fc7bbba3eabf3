//! The hash that picks one of several equal routes.
//!
//! It depends only on the seed, the device, the two NICs and the connection's index within its
//! job. A job therefore takes the same paths alone, among others, and in the flow-level model.

use packetloom_units::{Purpose, mix};

use crate::{Device, NicId};

/// What a connection's packets carry to tell its path from others, like a UDP source port.
pub fn entropy(seed: u64, src: NicId, dst: NicId, connection: u64) -> u16 {
    let pair = u64::from(src.0) << 32 | u64::from(dst.0);
    (mix(mix(stream(seed) ^ pair) ^ connection) >> 48) as u16
}

/// Identifies the `connection`-th connection between two ranks of a job.
pub fn connection_index(src_rank: u32, dst_rank: u32, connection: u32) -> u64 {
    mix(u64::from(src_rank) << 32 | u64::from(dst_rank)) ^ u64::from(connection)
}

/// What makes one device's choices independent of every other's.
pub fn salt(seed: u64, device: Device) -> u64 {
    let number = match device {
        Device::Nic(nic) => u64::from(nic.0),
        Device::Switch(switch) => 1 << 32 | u64::from(switch.0),
    };
    mix(mix(stream(seed)) ^ number)
}

/// An index below `choices`, or 0 if there are none.
#[inline]
pub fn pick(salt: u64, entropy: u16, dst: NicId, choices: usize) -> usize {
    scale(hash(salt, entropy, dst), choices as u32) as usize
}

/// What [`pick`] chooses by.
#[inline(always)]
pub fn hash(salt: u64, entropy: u16, dst: NicId) -> u32 {
    let key = salt ^ (u64::from(dst.0) << 16 | u64::from(entropy));
    // One multiplication is nearly linear, so that successive switches would choose alike.
    let hash = key.wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((hash ^ (hash >> 32)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
}

/// The index that a hash picks.
#[inline(always)]
pub(crate) fn scale(hash: u32, choices: u32) -> u32 {
    ((u64::from(hash) * u64::from(choices)) >> 32) as u32
}

fn stream(seed: u64) -> u64 {
    mix(mix(seed) ^ Purpose::Hashing as u64)
}
