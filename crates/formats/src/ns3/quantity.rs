//! Rates and times as ns-3 reads them, where a number may go without its unit.

use packetloom_units::{Rate, Time, scale_decimal};

use crate::Result;
use crate::input::Line;

/// A bare number is bits per second.
pub(super) fn rate(line: Line, word: &str) -> Result<Rate> {
    scale_decimal(word, 1).map_or_else(|| line.quantity(word), |bps| Ok(Rate::from_bps(bps)))
}

/// A bare number is seconds, and there are femtoseconds too.
pub(super) fn delay(line: Line, word: &str) -> Result<Time> {
    let picoseconds = match word.strip_suffix("fs") {
        Some(number) => scale_decimal(number, 1).map(|femtoseconds| femtoseconds / 1000),
        None => scale_decimal(word, Time::from_secs(1).as_ps()),
    };
    picoseconds.map_or_else(|| line.quantity(word), |time| Ok(Time::from_ps(time)))
}
