//! The files of the repository that travel in the `packetloom` command.

macro_rules! examples {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!($name, ".toml")))),*] };
}

/// Scenarios by name. Each needs no other file, and its first line describes it.
pub const EXAMPLES: &[(&str, &str)] = examples!(
    "placement",
    "neighbours",
    "zettafly",
    "transports",
    "mrc",
    "incast",
    "training",
    "llama3-405b",
    "deepseek-v3",
    "choose-a-fabric",
    "h100-infiniband",
    "aggregation",
    "mccs-testbed",
    "mccs-reconfiguration",
    "mccs-tenants",
    "replay",
    "crossing"
);

/// The default price list.
pub const PRICES: &str = include_str!("../topologies/prices.toml");
