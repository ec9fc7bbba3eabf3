//! `[mccs]`.

use packetloom_placement::mccs::Mccs;

use crate::document::Table;
use crate::error::Result;

/// The windows follow compute and traffic, so `scale` applies to them too.
pub(super) fn read(table: &mut Table, scale: f64) -> Result<Mccs> {
    let mut mccs: Mccs = table.take()?;
    if !(0.0..=1.0).contains(&mccs.reserved) {
        return Err(table.origin("reserved").error("`reserved` is a share, from 0 to 1"));
    }
    if mccs.window.zip(mccs.period).is_some_and(|(window, period)| window >= period) {
        return Err(table.origin("window").error("`window` must be shorter than `period`"));
    }
    mccs.period = mccs.period.map(|period| period.scaled(scale));
    mccs.window = mccs.window.map(|window| window.scaled(scale));
    Ok(mccs)
}
