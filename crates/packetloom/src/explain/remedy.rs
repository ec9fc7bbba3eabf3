//! Changes to a scenario that each remove one cause.

use std::sync::Arc;

use packetloom_fabric::balance::Spray;
use packetloom_fabric::config::{PfcConfig, Recovery};
use packetloom_fabric::congestion::LineRate;
use packetloom_placement::mccs::FlowAssignment;
use packetloom_topology::{Cable, LinkId, ScaleUp, Topology};
use packetloom_units::Bytes;
use serde::{Deserialize, Serialize};

use super::links::UsualRates;
use crate::Scenario;
use crate::registry::Chosen;

/// More than any job asks for.
const AMPLE_SLOTS: u32 = 1 << 24;
/// A switch with deep buffers has room for so many full lanes.
const FULL_LANES: u64 = 256;
/// A scale-up domain this many times as fast as the usual one costs next to nothing.
const FAST_SCALE_UP: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Remedy {
    NoOutages,
    UsualRates,
    NoLossyLinks,
    NoSlowGpus,
    NoJitter,
    NoWindow,
    AmpleSlots,
    NoAggregationRate,
    FastScaleUp,
    Spray,
    /// So much room for each lane.
    DeepBuffers(Bytes),
    /// Nothing is sent again for being late or out of order.
    PatientSenders,
    NoCongestionControl,
}

impl Remedy {
    pub(super) fn apply(self, scenario: &mut Scenario) {
        match self {
            Self::NoOutages => {
                scenario.faults.retain(|fault| !fault.down);
                // A plan has its own jobs. These are read only for the links that traces take down.
                scenario.jobs.clear();
            }
            Self::UsualRates => {
                scenario.faults.retain(|fault| fault.rate.is_none());
                let (topology, usual) = (&scenario.topology, UsualRates::of(&scenario.topology));
                scenario.topology = recabled(topology, |link, cable| {
                    cable.rate = cable.rate.max(usual.of_link(topology, link));
                });
            }
            Self::NoLossyLinks => {
                scenario.faults.retain(|fault| fault.loss.is_none());
                scenario.topology = recabled(&scenario.topology, |_, cable| cable.loss = 0.0);
            }
            Self::NoSlowGpus => scenario.compute.slowdowns.clear(),
            Self::NoJitter => scenario.compute.jitter = 0.0,
            Self::NoWindow => scenario.nic.window = None,
            Self::AmpleSlots => {
                let units = &mut scenario.aggregation;
                (units.slots, units.trees) = (Some(AMPLE_SLOTS), Some(u32::MAX));
                units.slots_per_job = None;
            }
            Self::NoAggregationRate => scenario.aggregation.rate = None,
            Self::FastScaleUp => {
                let rate = scenario.topology.scale_up().rate.max(ScaleUp::default().rate);
                let topology = Topology::clone(&scenario.topology);
                scenario.topology =
                    Arc::new(topology.with_scale_up_rate(rate.saturating_mul(FAST_SCALE_UP)));
            }
            Self::Spray => {
                scenario.balance = Chosen { name: "spray", model: Arc::new(Spray::default()) };
                scenario.nic.recovery = Some(Recovery::Selective);
                scenario.mccs.flow_assignment = FlowAssignment::None;
            }
            Self::DeepBuffers(lane) => {
                let switch = &mut scenario.switch;
                switch.buffer = Some(lane.saturating_mul(FULL_LANES));
                switch.pfc = PfcConfig::default();
                switch.pfc.pause_above = Some(lane);
                [switch.credit.buffer, switch.lossy.queue, switch.trim.queue] = [Some(lane); 3];
            }
            Self::PatientSenders => {
                scenario.nic.timeout = None;
                scenario.nic.recovery = Some(Recovery::Selective);
            }
            Self::NoCongestionControl => {
                scenario.congestion_control =
                    Chosen { name: "none", model: Arc::new(LineRate::default()) };
            }
        }
    }
}

fn recabled(topology: &Topology, change: impl Fn(LinkId, &mut Cable)) -> Arc<Topology> {
    Arc::new(topology.clone().with_cables(change))
}
