//! Facts about a topology, its cost, and its exports.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use packetloom_formats::export;
use packetloom_report::{TextTable, human};
use packetloom_topology::facts::{Cost, Facts};
use packetloom_topology::{Routes, ScaleUp, Topology};
use serde::Serialize;

use super::InspectOptions;
use super::exports::{self, Writer};
use crate::scenario::price_list;
use crate::{Error, Result, Scenario};

/// Also writes the exports that `options` asks for.
pub(super) fn inspect(scenario: &Scenario, options: &InspectOptions) -> Result<TopologyFacts> {
    let facts = TopologyFacts::new(scenario.topology(), options.cost(scenario)?);
    let inputs = Vec::from_iter(scenario.input_files().into_iter().chain(options.prices.clone()));
    exports::write(&Vec::from_iter(options.exports()), scenario.topology(), &inputs)?;
    Ok(facts)
}

impl InspectOptions {
    fn cost(&self, scenario: &Scenario) -> Result<Cost> {
        let Some(path) = &self.prices else { return Ok(scenario.cost()) };
        price_list(Some(path))?.cost(scenario.topology()).map_err(Error::input)
    }

    pub(super) fn exports(&self) -> impl Iterator<Item = (&Path, Writer)> {
        let writers: [Writer; 4] = [export::svg, export::dot, export::ns3, export::slurm];
        let paths = [&self.svg, &self.dot, &self.ns3, &self.slurm].map(Option::as_deref);
        paths.into_iter().zip(writers).filter_map(|(path, writer)| Some((path?, writer)))
    }
}

/// Facts about a topology, and its cost.
#[derive(Serialize)]
#[non_exhaustive]
pub struct TopologyFacts {
    /// Its size and shape.
    #[serde(flatten)]
    pub facts: Facts,
    /// Virtual lanes of minimal routes.
    pub lanes: u8,
    /// Whether those are proven free of deadlock; none where the fabric is too large to check here.
    pub deadlock_free: Option<bool>,
    /// Its scale-up domains.
    pub scale_up: ScaleUp,
    /// Its placement domains, level by level.
    pub domains: Vec<DomainLevel>,
    /// Its price and power.
    #[serde(flatten)]
    pub cost: Cost,
    /// What was assumed where its file is silent.
    pub assumptions: Vec<String>,
}

/// One level of placement domains, such as the racks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DomainLevel {
    /// What one domain is called.
    pub name: String,
    /// How many there are.
    pub count: u32,
    /// The hosts of the largest.
    pub most_hosts: usize,
}

impl TopologyFacts {
    fn new(topology: &Arc<Topology>, cost: Cost) -> Self {
        let (facts, routes) = (Facts::of(topology), Routes::new(topology, &[]));
        let levels = topology.domains().levels().iter().map(|level| DomainLevel {
            name: level.name().to_owned(),
            count: level.count(),
            most_hosts: (0..level.count())
                .map(|domain| level.hosts(domain).len())
                .fold(0, usize::max),
        });
        Self {
            facts,
            lanes: routes.lanes(),
            deadlock_free: routes
                .is_quick_to_check()
                .then(|| routes.dependency_cycle(false).is_none()),
            scale_up: topology.scale_up(),
            domains: levels.collect(),
            cost,
            assumptions: topology.assumptions().to_vec(),
        }
    }

    fn summary(&self) -> Vec<(&str, String)> {
        let Self { facts, cost, .. } = self;
        let ScaleUp { enabled, rate, latency, hosts, .. } = self.scale_up;
        let hosts = human::counted(hosts.into(), "host");
        let scale_up = format!("{rate} a GPU, {latency}, {hosts} a domain");
        let whole = |count: u32| count.to_string();
        let deadlock = match self.deadlock_free {
            Some(true) => ", proven free of deadlock",
            Some(false) => ", and a lossless run can deadlock",
            None => "",
        };
        let [bisection, ratio] =
            [facts.bisection_gbps / 1000.0, facts.bisection_ratio].map(human::number);
        let [price, each, kilowatts, watts] =
            [cost.cost, cost.cost_per_endpoint, cost.power_w / 1000.0, cost.power_w_per_endpoint]
                .map(human::number);
        let currency = cost.currency.replace(char::is_control, " ");
        vec![
            ("hosts", whole(facts.hosts)),
            ("gpus", whole(facts.gpus)),
            ("nics", whole(facts.nics)),
            ("scale-up", if enabled { scale_up } else { "none".into() }),
            ("switches", whole(facts.switches)),
            ("cables", whole(facts.cables)),
            ("networks", whole(facts.networks)),
            ("diameter", human::counted(facts.diameter.into(), "link")),
            ("bisection", format!("{bisection} Tb/s at the narrowest cut found, {ratio} of full")),
            ("non-blocking", human::counted(facts.non_blocking_nics.into(), "NIC")),
            ("minimal routes", format!("{}{deadlock}", human::counted(self.lanes.into(), "lane"))),
            ("cost", format!("{price} {currency}, {each} per endpoint")),
            ("power", format!("{kilowatts} kW, {watts} W per endpoint")),
        ]
    }

    fn tables(&self) -> [TextTable; 3] {
        let mut tiers = TextTable::new(["tier", "switches", "most ports", "oversubscription"]);
        for (number, tier) in (1u32..).zip(&self.facts.tiers) {
            let ratio =
                tier.oversubscription.map_or("-".to_owned(), |ratio| human::number(ratio) + ":1");
            tiers.row([
                number.to_string(),
                tier.switches.to_string(),
                tier.ports.to_string(),
                ratio,
            ]);
        }
        let mut domains = TextTable::new(["domain", "count", "most hosts"]);
        for level in &self.domains {
            domains.row([
                level.name.clone(),
                level.count.to_string(),
                level.most_hosts.to_string(),
            ]);
        }
        let mut bill = TextTable::new(["part", "rate", "count", "cost", "watts"]);
        for line in &self.cost.bill {
            let [cost, watts] = [line.cost, line.power_w].map(human::number);
            bill.row([
                line.part.replace('_', " "),
                line.rate.to_string(),
                line.count.to_string(),
                cost,
                watts,
            ]);
        }
        [tiers, domains, bill].map(|table| table.with_text_columns([0]))
    }
}

impl Display for TopologyFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary().iter().try_for_each(|(name, value)| writeln!(f, "{name:<15} {value}"))?;
        self.tables().iter().try_for_each(|table| write!(f, "\n{table}"))
    }
}
