//! Facts about a topology, its cost, and its exports.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use packetloom_formats::{Source, export};
use packetloom_report::{TextTable, human};
use packetloom_topology::facts::{Cost, Facts, PriceList};
use packetloom_topology::{Routes, ScaleUp, Topology};
use serde::Serialize;

use super::exports::{self, Writer};
use super::{Args, Exit, ScenarioOptions, terminal};
use crate::error::{Error, Result};
use crate::{Registry, Scenario};

const PRICES: &str = include_str!("../../../prices.toml");

#[derive(clap::Args)]
#[group(id = "topology-options")]
#[command(next_help_heading = "For a topology")]
pub(super) struct Options {
    /// A price list like topologies/prices.toml, in place of that one.
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// Write a drawing.
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Write a Graphviz graph.
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
    /// Write an edge list for the ns-3 RDMA model.
    #[arg(long, value_name = "FILE")]
    ns3: Option<PathBuf>,
    /// Write the placement domains as a Slurm topology.conf.
    #[arg(long, value_name = "FILE")]
    slurm: Option<PathBuf>,
}

pub(super) fn execute(args: &Args, registry: &Registry) -> Result<Exit> {
    let options = ScenarioOptions { topology: Some(args.input.clone()), ..args.options() };
    let scenario = Scenario::resolve(&options.document(None)?, registry)?;
    terminal::warn(scenario.ignored_tables().iter().chain(scenario.warnings()));
    let report = Report::new(scenario.topology(), args.topology.cost(scenario.topology())?);
    args.topology.export(&scenario)?;
    if args.json { terminal::print_json(&report) } else { terminal::print(report) }
}

impl Options {
    pub(super) fn is_used(&self) -> bool {
        self.prices.is_some() || self.exports().next().is_some()
    }

    fn cost(&self, topology: &Topology) -> Result<Cost> {
        let source = match &self.prices {
            Some(path) => Source::open(path).map_err(Error::input)?,
            None => Source::from_text("prices.toml", PRICES),
        };
        let prices: PriceList = toml::from_str(source.text()).map_err(|error| {
            let before = &source.text().as_bytes()[..error.span().map_or(0, |span| span.start)];
            Error::input(
                source.error_at(before.split(|&byte| byte == b'\n').count(), error.message()),
            )
        })?;
        prices.cost(topology).map_err(|error| Error::input(source.error(error.message)))
    }

    fn exports(&self) -> impl Iterator<Item = (&Path, Writer)> {
        let writers: [Writer; 4] = [export::svg, export::dot, export::ns3, export::slurm];
        let paths = [&self.svg, &self.dot, &self.ns3, &self.slurm].map(Option::as_deref);
        paths.into_iter().zip(writers).filter_map(|(path, writer)| Some((path?, writer)))
    }

    fn export(&self, scenario: &Scenario) -> Result<()> {
        let inputs = Vec::from_iter(scenario.input_files().into_iter().chain(self.prices.clone()));
        exports::write(&Vec::from_iter(self.exports()), scenario.topology(), &inputs)
    }
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    facts: Facts,
    /// Virtual lanes of minimal routes.
    lanes: u8,
    /// Whether those are proven free of deadlock; none where the fabric is too large to check here.
    deadlock_free: Option<bool>,
    scale_up: ScaleUp,
    domains: Vec<DomainLevel>,
    #[serde(flatten)]
    cost: Cost,
    assumptions: Vec<String>,
}

#[derive(Serialize)]
struct DomainLevel {
    name: String,
    count: u32,
    most_hosts: usize,
}

impl Report {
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

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary().iter().try_for_each(|(name, value)| writeln!(f, "{name:<15} {value}"))?;
        self.tables().iter().try_for_each(|table| write!(f, "\n{table}"))
    }
}
