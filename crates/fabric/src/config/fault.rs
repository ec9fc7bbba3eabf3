use packetloom_topology::{LinkId, Topology};
use packetloom_units::{Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something wrong with a cable, or with all the cables of a switch, in both directions.
///
/// Name a `link` or a `switch`, and give one of `down`, `rate` and `loss`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Fault {
    /// When it begins. Whatever is down at time 0 is already routed around.
    pub at: Time,
    /// When it ends. By default never.
    pub until: Option<Time>,
    /// The names of the two ends of the cable.
    pub link: Option<[String; 2]>,
    /// Which of several cables between those ends, from 0. By default all of them.
    pub cable: Option<u32>,
    /// The name of the switch.
    pub switch: Option<String>,
    /// Loses every packet, and routes avoid it once they have converged.
    pub down: bool,
    /// Runs at this rate.
    pub rate: Option<Rate>,
    /// Loses each packet with this probability.
    pub loss: Option<f64>,
}

impl Fault {
    /// One on the cable of `link` alone, with no effect yet.
    pub fn on_cable(topology: &Topology, link: LinkId) -> Self {
        let (ends, cable) = (topology.link_names(link), topology.cable_index(link));
        Self { link: Some(ends), cable: Some(cable), ..Self::default() }
    }

    /// Whether it is there from the start and never ends.
    pub fn is_lasting(&self) -> bool {
        self.at == Time::ZERO && self.until.is_none()
    }
}

/// The state of a link under whatever faults it has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Condition {
    pub(crate) rate: Rate,
    pub(crate) loss: f64,
}
