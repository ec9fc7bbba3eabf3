//! The values that packets carry when sums are checked.
//!
//! A member's element is its own weight times a number that all members share, in wrapping
//! arithmetic. The right sum then has a closed form, and a part that is missing, doubled or from
//! another packet changes it.

use packetloom_units::mix;

const ELEMENT_BYTES: u16 = 4;

pub(super) fn weight(member: u32) -> u32 {
    mix(u64::from(member) + 1) as u32 | 1
}

pub(super) fn total_weight(members: u32) -> u32 {
    (0..members).map(weight).fold(0, u32::wrapping_add)
}

/// The elements of the packet numbered `number`, for one member's weight or for the total.
pub(super) fn elements(weight: u32, number: u64, bytes: u16) -> impl Iterator<Item = u32> {
    let elements = 0..u64::from(bytes.div_ceil(ELEMENT_BYTES));
    elements.map(move |index| weight.wrapping_mul(mix(number << 16 | index) as u32 | 1))
}
