//! The price and power of a fabric, from a list of prices per port and cable.

use std::collections::BTreeMap;

use packetloom_units::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Device, NicId, Topology, TopologyError};

/// What ports and cables cost at each rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PriceList {
    /// The unit of every price.
    pub currency: String,
    /// A link takes the slowest row that is fast enough, or else several of the fastest.
    pub at: Vec<PricesAtRate>,
}

/// One row of a [`PriceList`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PricesAtRate {
    /// The highest rate that these parts carry.
    pub rate: Rate,
    /// One port's share of a switch.
    pub switch_port: Price,
    /// One port of a NIC.
    pub nic_port: Price,
    /// A cable within a rack: from a server to the only leaf that it is on.
    pub copper_cable: Price,
    /// Any other cable, with both its transceivers.
    pub optical_cable: Price,
}

/// The price and power of one part.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// In the list's currency.
    pub price: f64,
    /// In watts.
    pub watts: f64,
}

/// The price and power of a fabric's NICs, switch ports in use, and cables.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// The total price.
    pub cost: f64,
    /// The price per NIC.
    pub cost_per_endpoint: f64,
    /// The unit of those prices.
    pub currency: String,
    /// The total power.
    pub power_w: f64,
    /// The power per NIC.
    pub power_w_per_endpoint: f64,
    /// The parts that add up to these.
    pub bill: Vec<BillLine>,
}

/// All parts of one kind and rate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BillLine {
    /// The part's key in the price list.
    pub part: &'static str,
    /// Its rate.
    pub rate: Rate,
    /// How many there are.
    pub count: u64,
    /// The price of all.
    pub cost: f64,
    /// The power of all.
    pub power_w: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    NicPort,
    SwitchPort,
    CopperCable,
    OpticalCable,
}

impl PriceList {
    /// Prices `topology`. Fails if the list is empty or has a number that is not a price.
    pub fn cost(&self, topology: &Topology) -> Result<Cost, TopologyError> {
        let lines =
            parts(topology).into_iter().map(|((part, rate), count)| self.line(part, rate, count));
        let bill: Vec<_> = lines.collect::<Result<_, _>>()?;
        let total =
            |of: fn(&BillLine) -> f64| bill.iter().map(of).fold(0.0, |sum, line| sum + line);
        let (cost, power_w) = (total(|line| line.cost), total(|line| line.power_w));
        let nics = f64::from(topology.nic_count());
        Ok(Cost {
            cost,
            cost_per_endpoint: cost / nics,
            currency: self.currency.clone(),
            power_w,
            power_w_per_endpoint: power_w / nics,
            bill,
        })
    }

    fn line(&self, part: Part, rate: Rate, count: u64) -> Result<BillLine, TopologyError> {
        let rows = || self.at.iter().filter(|row| row.rate > Rate::ZERO);
        let fast_enough = rows().filter(|row| row.rate >= rate).min_by_key(|row| row.rate);
        let row = fast_enough.or_else(|| rows().max_by_key(|row| row.rate));
        let row = row.ok_or_else(|| TopologyError::new("the price list has no row with a rate"))?;
        let (part, each) = match part {
            Part::NicPort => ("nic_port", row.nic_port),
            Part::SwitchPort => ("switch_port", row.switch_port),
            Part::CopperCable => ("copper_cable", row.copper_cable),
            Part::OpticalCable => ("optical_cable", row.optical_cable),
        };
        if ![each.price, each.watts].iter().all(|number| (0.0..f64::INFINITY).contains(number)) {
            let message = format!("`{part}` at {} needs a price and watts of 0 or more", row.rate);
            return Err(TopologyError::new(message));
        }
        let units = count as f64 * rate.as_bps().div_ceil(row.rate.as_bps()) as f64;
        Ok(BillLine { part, rate, count, cost: units * each.price, power_w: units * each.watts })
    }
}

fn parts(topology: &Topology) -> BTreeMap<(Part, Rate), u64> {
    let mut counts = BTreeMap::new();
    for device in topology.devices() {
        let (port_part, cable_part) = match device {
            Device::Nic(nic) if is_on_one_leaf(topology, nic) => (Part::NicPort, Part::CopperCable),
            Device::Nic(_) => (Part::NicPort, Part::OpticalCable),
            Device::Switch(_) => (Part::SwitchPort, Part::OpticalCable),
        };
        for port in topology.ports(device) {
            *counts.entry((port_part, port.rate)).or_default() += 1;
            if device < port.peer {
                *counts.entry((cable_part, port.rate)).or_default() += 1;
            }
        }
    }
    counts
}

/// Whether all cables of the server that holds `nic` go to one device.
fn is_on_one_leaf(topology: &Topology, nic: NicId) -> bool {
    let nics = topology.nics_of(topology.host_of_nic(nic));
    let mut peers = nics.flat_map(|nic| topology.graph.peers(nic));
    peers.next().is_none_or(|first| peers.all(|peer| peer == first))
}
