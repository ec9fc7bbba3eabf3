//! Zettafly and three rivals of equal size, under uniform, adversarial and allreduce traffic.

use packetloom_report::{Study, Summary};
use packetloom_topology::facts::Facts;
use packetloom_units::{Rate, Time};

use super::{Design, Runner, list};
use crate::{Document, Result, Scenario};

pub(super) const DESIGN: Design = Design {
    name: "zettafly",
    question: "How does Zettafly compare with other fabrics of 4,096 endpoints?",
    method: "Each figure is a run, packet by packet, with 400 Gb/s links, credits and adaptive \
             balancing. Flows of 32 KiB go to random endpoints, or as a shift from each pod, \
             region, group or router to the next. Throughput is the payload from 30 to 60 µs with \
             every NIC offering its line rate. Latency is a packet's, with 30% of that offered, or \
             10% in the shift. The allreduce is of 2 MiB, by halving and doubling. Zettafly's \
             wiring, the prices and all figures are our own.",
    seeds: 1,
    takes_log: false,
    run,
};

const ENDPOINTS: u64 = 4096;
const LINE_RATE: Rate = Rate::from_gbps(400);
/// Throughput is measured between these times, once the pipes have filled.
const WINDOW: [Time; 2] = [Time::from_us(30), Time::from_us(60)];

const BASE: &str = "
switch.flow_control = 'credit'
routing.balance = 'adaptive'
nic.congestion_control = 'none'
";

/// A name, a topology, the endpoints of the unit whose shift is its hard case, and its paths.
const FABRICS: [(&str, &str, u32, &[&str]); 4] = [
    ("Fat tree", "rail:servers=4096,radix=32", 256, &["minimal"]),
    ("Zettafly", "zettafly:radix=16,regions=8", 512, &["minimal", "ugal"]),
    ("Dragonfly+", "dragonfly-plus:radix=16,groups=64", 64, &["minimal", "ugal"]),
    ("Slim Fly", "slimfly:q=16,hosts_per_router=8", 8, &["minimal", "ugal"]),
];

#[derive(Clone, Copy)]
enum Measure {
    Size,
    Uniform,
    Shift,
    Allreduce,
}

const MEASURES: [(&str, Measure); 4] = [
    ("size", Measure::Size),
    ("uniform", Measure::Uniform),
    ("shift", Measure::Shift),
    ("allreduce", Measure::Allreduce),
];

/// The heading of a column, and the measure and the figure of it that fill it.
type Column = (&'static str, usize, usize);

#[rustfmt::skip]
const TABLES: [(&str, usize, &[Column]); 3] = [
    ("Size and cost", 0, &[
        ("radix", 0, 0), ("switches", 0, 1), ("cables", 0, 2), ("diameter", 0, 3),
        ("non-blocking region", 0, 4), ("USD per endpoint", 0, 5), ("watts per endpoint", 0, 6),
    ]),
    ("Throughput, as a share of line rate", 3, &[("uniform", 1, 0), ("shift", 2, 0)]),
    ("Times, µs", 1, &[
        ("uniform, median", 1, 1), ("uniform, p99", 1, 2), ("shift, median", 2, 1),
        ("shift, p99", 2, 2), ("allreduce", 3, 0),
    ]),
];

/// One fabric under one kind of paths.
struct Fabric {
    topology: &'static str,
    unit: u32,
    paths: &'static str,
}

fn run(runner: &Runner, study: &mut Study) -> Result<()> {
    let rows = FABRICS.iter().flat_map(|&(name, topology, unit, paths)| {
        paths
            .iter()
            .map(move |&paths| (format!("{name}, {paths}"), Fabric { topology, unit, paths }))
    });
    let grid = runner.grid(&Vec::from_iter(rows), &MEASURES, |fabric, measure, seed| {
        let run = |keys: &str, stop_at| runner.run(&fabric.scenario(runner, keys, stop_at, seed)?);
        let allreduce = "collective = 'allreduce', algorithm = 'halving-doubling', size = '2MiB'";
        match measure {
            Measure::Size => Ok(size(&fabric.scenario(runner, allreduce, None, seed)?)),
            Measure::Uniform => open_loop(run, "pattern = 'uniform'", 0.3),
            Measure::Shift => {
                open_loop(run, &format!("pattern = 'shift', offset = {}", fabric.unit), 0.1)
            }
            Measure::Allreduce => Ok(vec![run(allreduce, None)?.makespan_ns.0.as_us_f64()]),
        }
    })?;
    for (title, decimals, columns) in TABLES {
        let headings = Vec::from_iter(columns.iter().map(|column| column.0));
        study.tables.push(grid.derived(title, decimals, &headings, |_, at, runs| {
            runs.figure(columns[at].1, columns[at].2)
        }));
    }
    for (measure, table, column, power, for_cost) in [
        ("Most uniform throughput", 1, 0, 1, 0),
        ("Most uniform throughput for the cost", 1, 0, 1, 1),
        ("Most throughput in the shift", 1, 1, 1, 0),
        ("Most throughput in the shift for the cost", 1, 1, 1, 1),
        ("Least median latency on uniform traffic", 2, 0, -1, 0),
        ("Fastest allreduce", 2, 4, -1, 0),
    ] {
        let rows = study.tables[table].rows.iter().zip(&study.tables[0].rows);
        let merits = Vec::from_iter(rows.filter_map(|(row, size)| {
            Some((
                &row.label,
                row.cells[column].mean?.powi(power) / size.cells[5].mean?.powi(for_cost),
            ))
        }));
        let best = merits.iter().map(|merit| merit.1).fold(0.0, f64::max);
        let winners =
            merits.iter().filter(|merit| merit.1 >= 0.99 * best).map(|merit| merit.0.clone());
        study.findings.push(format!("{measure}, or within 1% of it: {}.", list(winners)));
    }
    Ok(())
}

impl Fabric {
    /// With one job of these `keys` on all endpoints.
    fn scenario(
        &self,
        runner: &Runner,
        keys: &str,
        stop_at: Option<Time>,
        seed: u64,
    ) -> Result<Scenario> {
        let stop = stop_at.map_or(String::new(), |time| format!("stop_at = '{time}'"));
        let text = format!(
            "{BASE}routing.paths = '{}'\n{stop}\njob = [{{ gpus = {ENDPOINTS}, {keys} }}]",
            self.paths
        );
        let mut document = Document::parse(DESIGN.name, &text)?;
        document.set_topology(self.topology)?;
        runner.scenario(document, &[], seed)
    }
}

fn size(scenario: &Scenario) -> Vec<f64> {
    let cost = scenario.cost();
    let facts = Facts::of(scenario.topology());
    let counts = [
        facts.tiers[0].ports,
        facts.switches,
        facts.cables,
        facts.diameter,
        facts.non_blocking_nics,
    ];
    counts
        .map(f64::from)
        .into_iter()
        .chain([cost.cost_per_endpoint, cost.power_w_per_endpoint])
        .collect()
}

/// The throughput of `pattern`, and the median and the 99th percentile of its latency at `load`.
fn open_loop(
    run: impl Fn(&str, Option<Time>) -> Result<Summary>,
    pattern: &str,
    load: f64,
) -> Result<Vec<f64>> {
    let full = format!("{pattern}, size = '32KiB', load = 1.0, duration = '{}'", WINDOW[1]);
    let [early, late] = WINDOW
        .map(|time| run(&full, Some(time)).map(|it| it.network.payload_bytes_delivered as f64));
    let possible = LINE_RATE.bytes_in(WINDOW[1] - WINDOW[0]).get() * ENDPOINTS;
    let calm = run(&format!("{pattern}, size = '32KiB', load = {load}, duration = '20us'"), None)?;
    let latencies =
        calm.jobs[0].latency_ns.iter().flat_map(|it| [it.p50, it.p99]).map(|it| it.0.as_us_f64());
    Ok([(late? - early?) / possible as f64].into_iter().chain(latencies).collect())
}
