//! Refusals that several algorithms share.

use packetloom_units::Rate;

use crate::config::Setup;

/// Each of the named `values` must be from 0 to 1.
pub(super) fn shares(model: &str, values: &[(&str, f64)]) -> Result<(), String> {
    match values.iter().find(|(_, value)| !(0.0..=1.0).contains(value)) {
        Some((name, value)) => Err(format!("{model}'s {name} must be from 0 to 1, not {value}")),
        None => Ok(()),
    }
}

/// A floor near zero would stall a queue pair for good.
pub(super) fn min_rate(model: &str, rate: Rate) -> Result<(), String> {
    if rate < Rate::from_mbps(1) {
        return Err(format!("{model}'s min_rate must be at least 1Mbps, not {rate}"));
    }
    Ok(())
}

pub(super) fn has_marks(model: &str, setup: &Setup) -> Result<(), String> {
    if setup.switch.ecn.enabled == Some(false) {
        return Err(format!("{model} acts on ECN marks, but switch.ecn.enabled is false"));
    }
    Ok(())
}
