//! Scenarios that travel in the binary. Each needs no other file, and its first line describes it.

use crate::document::suggestion;
use crate::error::{Error, Result};

/// What marks a built-in scenario where a file is expected.
pub(crate) const PREFIX: &str = "example:";

pub(crate) const ALL: &[(&str, &str)] = &[
    ("placement", include_str!("../scenarios/placement.toml")),
    ("neighbours", include_str!("../scenarios/neighbours.toml")),
    ("zettafly", include_str!("../scenarios/zettafly.toml")),
    ("transports", include_str!("../scenarios/transports.toml")),
    ("incast", include_str!("../scenarios/incast.toml")),
    ("training", include_str!("../scenarios/training.toml")),
    ("h100-infiniband", include_str!("../scenarios/h100-infiniband.toml")),
    ("aggregation", include_str!("../scenarios/aggregation.toml")),
    ("mccs-testbed", include_str!("../scenarios/mccs-testbed.toml")),
    ("mccs-reconfiguration", include_str!("../scenarios/mccs-reconfiguration.toml")),
    ("mccs-tenants", include_str!("../scenarios/mccs-tenants.toml")),
    ("replay", include_str!("../scenarios/replay.toml")),
];

pub(crate) fn text(name: &str) -> Result<&'static str> {
    let found = ALL.iter().find(|example| example.0 == name);
    found.map(|example| example.1).ok_or_else(|| {
        let names: Vec<&str> = ALL.iter().map(|example| example.0).collect();
        Error::input(format!("no example is named `{name}`")).help(suggestion(name, &names))
    })
}
