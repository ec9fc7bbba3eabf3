//! The price and power of a fabric, from a list of prices per port and cable.

use std::collections::BTreeMap;

use packetloom_units::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reach::{Reach, Reaches};
use crate::{Device, Topology, TopologyError};

/// Of a price or a power, so that every total is finite.
const MOST: f64 = 1e15;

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
    /// A NIC whose ports have this rate together.
    pub nic_port: Price,
    /// A cable from a NIC to a leaf whose servers all fit in one rack.
    pub copper_cable: Price,
    /// Any other cable from a NIC, or one from a leaf to a spine; `optical_cable` by default.
    pub short_optical_cable: Option<Price>,
    /// Any other cable between switches, with both its transceivers.
    pub optical_cable: Price,
    /// The optics of a link that takes over 10 µs; `optical_cable` by default.
    pub long_haul_cable: Option<Price>,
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
    Cable(Reach),
}

impl PricesAtRate {
    /// The part's key, and its price.
    fn of(&self, part: Part) -> (&'static str, Price) {
        let or_optical = |price: Option<Price>| price.unwrap_or(self.optical_cable);
        match part {
            Part::NicPort => ("nic_port", self.nic_port),
            Part::SwitchPort => ("switch_port", self.switch_port),
            Part::Cable(Reach::Rack) => ("copper_cable", self.copper_cable),
            Part::Cable(Reach::Pod) => {
                ("short_optical_cable", or_optical(self.short_optical_cable))
            }
            Part::Cable(Reach::Campus) => ("optical_cable", self.optical_cable),
            Part::Cable(Reach::LongHaul) => ("long_haul_cable", or_optical(self.long_haul_cable)),
        }
    }

    fn check(&self) -> Result<(), TopologyError> {
        let cables = [Reach::Rack, Reach::Campus, Reach::Pod, Reach::LongHaul].map(Part::Cable);
        for part in [Part::NicPort, Part::SwitchPort].into_iter().chain(cables) {
            let (key, Price { price, watts }) = self.of(part);
            if ![price, watts].iter().all(|number| (0.0..=MOST).contains(number)) {
                let message =
                    format!("`{key}` at {} needs a price and watts from 0 to {MOST:e}", self.rate);
                return Err(TopologyError::new(message));
            }
        }
        Ok(())
    }
}

impl PriceList {
    /// Refuses a list that is empty, has a rate twice, or has a number that is not a price.
    pub fn check(&self) -> Result<(), TopologyError> {
        if self.at.is_empty() || self.at.iter().any(|row| row.rate == Rate::ZERO) {
            return Err(TopologyError::new("a price list needs rows, with rates above zero"));
        }
        for (index, row) in self.at.iter().enumerate() {
            if self.at[..index].iter().any(|earlier| earlier.rate == row.rate) {
                return Err(TopologyError::new(format!("two rows are for {}", row.rate)));
            }
            row.check()?;
        }
        Ok(())
    }

    /// Prices `topology`. Fails only if the list fails its [check](Self::check).
    pub fn cost(&self, topology: &Topology) -> Result<Cost, TopologyError> {
        self.check()?;
        let lines =
            parts(topology).into_iter().map(|((part, rate), count)| self.line(part, rate, count));
        let bill: Vec<_> = lines.collect();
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

    fn line(&self, part: Part, rate: Rate, count: u64) -> BillLine {
        let fast_enough = self.at.iter().filter(|row| row.rate >= rate).min_by_key(|row| row.rate);
        let row = fast_enough.or_else(|| self.at.iter().max_by_key(|row| row.rate));
        let row = row.expect("a checked list has a row");
        let (part, each) = row.of(part);
        let units = count as f64 * rate.as_bps().div_ceil(row.rate.as_bps()) as f64;
        BillLine { part, rate, count, cost: units * each.price, power_w: units * each.watts }
    }
}

fn parts(topology: &Topology) -> BTreeMap<(Part, Rate), u64> {
    let (mut counts, reaches) = (BTreeMap::new(), Reaches::new(topology));
    let mut count = |part, rate| *counts.entry((part, rate)).or_default() += 1;
    for device in topology.devices() {
        let rates = topology.ports(device).map(|port| port.rate);
        match device {
            Device::Nic(_) if topology.port_count(device) == 0 => {}
            Device::Nic(_) => count(Part::NicPort, rates.sum()),
            Device::Switch(_) => rates.for_each(|rate| count(Part::SwitchPort, rate)),
        }
        for port in topology.ports(device).filter(|port| device < port.peer) {
            count(Part::Cable(reaches.of(device, &port)), port.rate);
        }
    }
    counts
}
