//! What the switches have, as a scenario states it.

use packetloom_fabric::config::{NicConfig, SwitchConfig};
use packetloom_topology::reduction::{Resources, Sharing, Unit};
use packetloom_topology::{Device, SwitchId, Topology};
use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_SLOTS: u32 = 1 << 24;

/// The aggregation units of a fabric's switches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Aggregation {
    /// How jobs share a switch's slots. A scenario chooses an [`crate::AggregationModel`], which sets it.
    #[serde(skip)]
    pub style: Style,
    /// The packets that a switch can be summing at once. By default 8,192, or 20,000 under `atp`.
    pub slots: Option<u32>,
    /// The trees that can sum in one switch. By default one for each port under `sharp`, and
    /// otherwise any number.
    pub trees: Option<u32>,
    /// The slots that each tree of a job asks for, which are also its window. By default what its
    /// bandwidth-delay product needs.
    pub slots_per_job: Option<u32>,
    /// The payload of one slot, and so of one packet. By default `nic.mtu`.
    pub slot_size: Option<Bytes>,
    /// How fast a unit takes packets in, over all its ports. By default as fast as they come.
    pub rate: Option<Rate>,
    /// The time from the last part of a sum to its result.
    pub latency: Time,
    /// How long a rank waits for a result before it sends a packet again. By default three round
    /// trips of its tree.
    pub timeout: Option<Time>,
    /// The switches that have a unit, by name; a final `*` matches any ending. By default all.
    pub switches: Option<Vec<String>>,
    /// Whether packets carry real values, and every rank checks every sum. It is slower.
    pub check: bool,
}

/// How jobs share a switch's slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Style {
    /// A job reserves a tree with all the slots that it needs, or falls back to its hosts.
    #[default]
    Sharp,
    /// A job reserves a pool of slots, or what is left, and that pool is its window.
    Switchml,
    /// Packets take slots by hash. One that finds its slot taken is summed at an end host.
    Atp,
}

/// Why the settings cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("aggregation.{key} {problem}")]
#[non_exhaustive]
pub struct ConfigError {
    /// The field at fault.
    pub key: &'static str,
    problem: String,
}

impl ConfigError {
    /// The `problem` follows the `key` in a sentence, as in "must be above zero".
    pub fn new(key: &'static str, problem: impl Into<String>) -> Self {
        Self { key, problem: problem.into() }
    }
}

impl Default for Aggregation {
    fn default() -> Self {
        Self {
            style: Style::default(),
            slots: None,
            trees: None,
            slots_per_job: None,
            slot_size: None,
            rate: None,
            latency: Time::from_ns(100),
            timeout: None,
            switches: None,
            check: false,
        }
    }
}

impl Aggregation {
    /// Checks the settings, and works out what each switch of `topology` has.
    pub(crate) fn resources(
        &self,
        topology: &Topology,
        switch: &SwitchConfig,
        nic: &NicConfig,
    ) -> Result<Resources, ConfigError> {
        self.check_limits(nic)?;
        let (sharing, usual_slots) = match self.style {
            Style::Sharp => (Sharing::Whole, 8192),
            Style::Switchml => (Sharing::Remainder, 8192),
            Style::Atp => (Sharing::Unreserved, 20_000),
        };
        let unit = Unit::new(self.slots.unwrap_or(usual_slots), self.trees.unwrap_or(u32::MAX));
        let mut resources = Resources::everywhere(topology, unit);
        if self.style == Style::Sharp && self.trees.is_none() {
            for (id, unit) in (0..).zip(resources.units.iter_mut().flatten()) {
                unit.trees = topology.port_count(SwitchId(id).into()) as u32;
            }
        }
        if let Some(patterns) = &self.switches {
            keep_named(&mut resources.units, patterns, topology)?;
        }
        resources.sharing = sharing;
        resources.pool = self.slots_per_job;
        resources.packet = self.payload(nic).saturating_add(nic.header);
        // Longer latencies are the fabric's to refuse. They must not overflow before it can.
        resources.nic_latency = nic.latency.min(Time::from_secs(1));
        resources.switch_latency = switch.latency.min(Time::from_secs(1));
        resources.unit_latency = self.latency;
        Ok(resources)
    }

    pub(crate) fn payload(&self, nic: &NicConfig) -> Bytes {
        self.slot_size.unwrap_or(nic.mtu)
    }

    fn check_limits(&self, nic: &NicConfig) -> Result<(), ConfigError> {
        let require = |holds: bool, key, expected: &str| match holds {
            true => Ok(()),
            false => Err(ConfigError { key, problem: format!("must be {expected}") }),
        };
        let is_within = |least, slots: Option<u32>| {
            slots.is_none_or(|slots| (least..=MOST_SLOTS).contains(&slots))
        };
        require(is_within(0, self.slots), "slots", &format!("at most {MOST_SLOTS}"))?;
        let is_pool = is_within(1, self.slots_per_job);
        require(is_pool, "slots_per_job", &format!("from 1 to {MOST_SLOTS}"))?;
        let fits = self.slot_size.is_none_or(|size| Bytes::ZERO < size && size <= nic.mtu);
        require(fits, "slot_size", &format!("from 1B to nic.mtu, {}", nic.mtu))?;
        require(self.rate.is_none_or(|rate| rate >= Rate::from_mbps(1)), "rate", "at least 1Mbps")?;
        let is_timely = |time| Time::ZERO < time && time <= Time::from_secs(10);
        require(self.timeout.is_none_or(is_timely), "timeout", "above zero and at most 10s")?;
        require(self.latency <= Time::from_secs(1), "latency", "at most 1s")
    }
}

fn keep_named(
    units: &mut [Option<Unit>],
    patterns: &[String],
    topology: &Topology,
) -> Result<(), ConfigError> {
    let mut is_used = vec![false; patterns.len()];
    for (id, unit) in (0..).zip(units) {
        let (name, mut is_named) = (topology.name(Device::Switch(SwitchId(id))), false);
        for (pattern, is_used) in patterns.iter().zip(&mut is_used) {
            if pattern.strip_suffix('*').map_or(*pattern == name, |start| name.starts_with(start)) {
                (is_named, *is_used) = (true, true);
            }
        }
        unit.take_if(|_| !is_named);
    }
    match patterns.iter().zip(is_used).find(|(_, is_used)| !is_used) {
        None => Ok(()),
        Some((pattern, _)) => Err(ConfigError {
            key: "switches",
            problem: format!("names {pattern:?}, which is no switch of this topology"),
        }),
    }
}
