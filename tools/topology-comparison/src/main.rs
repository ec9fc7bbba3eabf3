//! Measures Zettafly and three rivals of equal size, and prints the manual's page about them.

use packetloom::report::{Summary, human};
use packetloom::topology::facts::{Cost, Facts, PriceList};
use packetloom::units::{Rate, Time};
use packetloom::{Control, Document, Plan, Registry, Scenario};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ENDPOINTS: u64 = 4096;
const LINE_RATE: Rate = Rate::from_gbps(400);
/// Throughput is measured between these times, once the pipes have filled.
const WINDOW: [Time; 2] = [Time::from_us(30), Time::from_us(60)];

const SETTINGS: &str = r#"
switch.flow_control = "credit"
routing.balance = "adaptive"
nic.congestion_control = "none"
"#;

struct Fabric {
    name: &'static str,
    topology: &'static str,
    /// The endpoints of the unit whose shift to the next is this fabric's hard case.
    unit: u32,
    paths: &'static [&'static str],
}

#[rustfmt::skip]
const FABRICS: [Fabric; 4] = [
    Fabric { name: "Fat tree", topology: "rail:servers=4096,radix=32", unit: 256, paths: &["minimal"] },
    Fabric { name: "Zettafly", topology: "zettafly:radix=16,regions=8", unit: 512, paths: &["minimal", "ugal"] },
    Fabric { name: "Dragonfly+", topology: "dragonfly-plus:radix=16,groups=64", unit: 64, paths: &["minimal", "ugal"] },
    Fabric { name: "Slim Fly", topology: "slimfly:q=16,hosts_per_router=8", unit: 8, paths: &["minimal", "ugal"] },
];

fn main() -> Result<()> {
    let prices: PriceList = toml::from_str(include_str!("../../../topologies/prices.toml"))?;
    let (mut sizes, mut rows) = (Vec::new(), Vec::new());
    for fabric in &FABRICS {
        let scenario = fabric.scenario("minimal", "")?;
        let cost = prices.cost(scenario.topology())?;
        sizes.push(size_row(fabric, &Facts::of(scenario.topology()), &cost));
        for paths in fabric.paths {
            eprintln!("{} with {paths} paths", fabric.name);
            rows.push(Row::measure(fabric, paths, cost.cost_per_endpoint)?);
        }
    }
    let page = include_str!("page.md")
        .replace("{size}", &table(SIZE_COLUMNS, sizes))
        .replace("{traffic}", &table(TRAFFIC_COLUMNS, rows.iter().map(Row::cells)))
        .replace("{findings}", &findings(&rows));
    print!("{page}");
    Ok(())
}

impl Fabric {
    fn scenario(&self, paths: &str, rest: &str) -> Result<Scenario> {
        let text = format!("{SETTINGS}routing.paths = '{paths}'\n{rest}");
        let mut document = Document::parse(self.name, &text)?;
        document.set_topology(self.topology)?;
        Ok(Scenario::resolve(&document, &Registry::default())?)
    }

    /// Runs one job with these `keys` on all endpoints, to its end or until `stop_at`.
    fn run(&self, paths: &str, keys: &str, stop_at: Option<Time>) -> Result<Summary> {
        let stop = stop_at.map_or(String::new(), |time| format!("stop_at = '{time}'"));
        let scenario =
            self.scenario(paths, &format!("{stop}\njob = [{{ gpus = {ENDPOINTS}, {keys} }}]"))?;
        let summary = Plan::new(&scenario)?.run(&Control::default())?.summary;
        summary.stuck.clone().map_or(Ok(summary), |cause| Err(cause.into()))
    }

    fn throughput(&self, paths: &str, pattern: &str) -> Result<f64> {
        let keys = format!("{pattern}, load = 1.0, duration = '{}'", WINDOW[1]);
        let delivered = |time| -> Result<u64> {
            Ok(self.run(paths, &keys, Some(time))?.network.payload_bytes_delivered)
        };
        let possible = LINE_RATE.bytes_in(WINDOW[1] - WINDOW[0]).get() * ENDPOINTS;
        Ok((delivered(WINDOW[1])? - delivered(WINDOW[0])?) as f64 / possible as f64)
    }

    /// The median and the 99th percentile, in microseconds.
    fn latency(&self, paths: &str, pattern: &str, load: f64) -> Result<[f64; 2]> {
        let summary =
            self.run(paths, &format!("{pattern}, load = {load}, duration = '20us'"), None)?;
        let latency = summary.jobs[0].latency_ns.as_ref().ok_or("no packet arrived")?;
        Ok([latency.p50, latency.p99].map(|nanos| nanos.0.as_us_f64()))
    }
}

/// One fabric under one kind of paths.
struct Row {
    name: String,
    cost: f64,
    /// For uniform traffic and then adversarial, as is the latency.
    throughput: [f64; 2],
    latency: [[f64; 2]; 2],
    allreduce_us: f64,
}

impl Row {
    fn measure(fabric: &Fabric, paths: &str, cost: f64) -> Result<Self> {
        let uniform = "pattern = 'uniform', size = '32KiB'";
        let shift = &format!("pattern = 'shift', offset = {}, size = '32KiB'", fabric.unit);
        let allreduce = "collective = 'allreduce', algorithm = 'halving-doubling', size = '2MiB'";
        Ok(Self {
            name: format!("{}, `{paths}`", fabric.name),
            cost,
            throughput: [fabric.throughput(paths, uniform)?, fabric.throughput(paths, shift)?],
            latency: [fabric.latency(paths, uniform, 0.3)?, fabric.latency(paths, shift, 0.1)?],
            allreduce_us: fabric.run(paths, allreduce, None)?.makespan_ns.0.as_us_f64(),
        })
    }

    fn cells(&self) -> [String; 6] {
        let [uniform, adversarial] = self.throughput.map(|share| format!("{share:.3}"));
        let [calm, hard] = self.latency.map(|[median, tail]| format!("{median:.1} / {tail:.1}"));
        [self.name.clone(), uniform, calm, adversarial, hard, format!("{:.0}", self.allreduce_us)]
    }
}

const TRAFFIC_COLUMNS: [&str; 6] = [
    "Fabric and paths",
    "Uniform throughput",
    "Uniform latency, µs",
    "Adversarial throughput",
    "Adversarial latency, µs",
    "Allreduce, µs",
];

const SIZE_COLUMNS: [&str; 9] = [
    "Fabric",
    "Topology",
    "Radix",
    "Switches",
    "Cables",
    "Diameter",
    "Largest non-blocking region",
    "Cost per endpoint",
    "Watts per endpoint",
];

fn size_row(fabric: &Fabric, facts: &Facts, cost: &Cost) -> [String; 9] {
    let count = |count: u32| human::count(count.into());
    [
        fabric.name.to_owned(),
        format!("`{}`", fabric.topology),
        count(facts.tiers[0].ports),
        count(facts.switches),
        count(facts.cables),
        count(facts.diameter),
        count(facts.non_blocking_nics),
        format!("{} {}", count(cost.cost_per_endpoint.round() as u32), cost.currency),
        format!("{:.0}", cost.power_w_per_endpoint),
    ]
}

/// Names the best row by each measure.
fn findings(rows: &[Row]) -> String {
    type Merit = fn(&Row) -> f64;
    let measures: [(&str, Merit); 6] = [
        ("Most uniform throughput", |row| row.throughput[0]),
        ("Most uniform throughput for the cost", |row| row.throughput[0] / row.cost),
        ("Most adversarial throughput", |row| row.throughput[1]),
        ("Most adversarial throughput for the cost", |row| row.throughput[1] / row.cost),
        ("Least median latency on uniform traffic", |row| -row.latency[0][0]),
        ("Fastest allreduce", |row| -row.allreduce_us),
    ];
    let line = |(measure, merit): (&str, Merit)| {
        let best = rows.iter().map(merit).fold(f64::MIN, f64::max);
        let winners = rows.iter().filter(|row| merit(row) >= best - 0.01 * best.abs());
        [measure.to_owned(), winners.map(|row| &*row.name).collect::<Vec<_>>().join("; ")]
    };
    table(["Measure", "Best, or within 1% of it"], measures.map(line))
}

fn table<const N: usize>(
    columns: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let head = format!("| {} |\n{}|\n", columns.join(" | "), "|---".repeat(N));
    rows.into_iter().fold(head, |table, cells| format!("{table}| {} |\n", cells.join(" | ")))
}
