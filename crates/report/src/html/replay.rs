//! The page of a replay.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Result;
use super::axis::Unit;
use super::charts::{self, Bar, Series};
use super::page::{Fact, Figure, Page};
use super::setup::{self, Setup};
use super::stored::{Name, Stored};
use super::svg::{COLOURS, shortened};
use crate::{Scale, human};

const JOBS_SHOWN: usize = 20;

/// A row of `jobs.csv`.
#[derive(Deserialize)]
struct Job {
    name: Name,
    gpus: u32,
    racks: u32,
    hosts: Name,
    arrival_s: f64,
    start_s: Option<f64>,
    finish_s: Option<f64>,
    network_slowdown: Option<f64>,
}

pub(super) fn page(stored: &Stored<'_>) -> Result<Page> {
    let summary: Map<String, Value> = stored.summary()?;
    let jobs = summary.get("job_count").and_then(Value::as_u64).unwrap_or(0);
    let headline = format!("A replay of {}", human::counted(jobs, "job"));
    let mut page = Page::new("replay", &headline, &findings(&summary));
    page.open_with(facts(&summary, &Setup::read(stored)?), None);
    let warnings = summary.get("warnings").and_then(|warnings| Vec::deserialize(warnings).ok());
    page.list("warnings", &warnings.unwrap_or_default());
    page.figures("Over time", timelines(stored)?);
    let mut jobs: Vec<Job> = stored.all_rows("jobs.csv")?;
    page.figures("Jobs", distributions(&jobs));
    most_slowed(&mut page, &mut jobs);
    page.heading("Summary");
    let row = |(name, value): (&String, &Value)| {
        let text = match value {
            Value::Number(number) if number.is_f64() => human::number(number.as_f64()?),
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => value.as_str()?.to_owned(),
        };
        Some(vec![name.clone(), text])
    };
    page.table(&["field", "value"], &summary.iter().filter_map(row).collect::<Vec<_>>());
    Ok(page)
}

fn facts(summary: &Map<String, Value>, setup: &Setup) -> impl Iterator<Item = Fact> {
    let text = |field: &str| summary.get(field).and_then(Value::as_str);
    let traffic = summary.get("traffic").and_then(|lines| Vec::<String>::deserialize(lines).ok());
    let assumed = traffic
        .map(|it| format!("Where the log has no traffic, this was assumed: {}.", it.join("; ")));
    let placement = text("policy")
        .zip(text("scheduler"))
        .map(|(policy, queue)| format!("{policy}, from a {queue} queue"));
    let version = setup::version(
        text("version").unwrap_or_default(),
        summary.get("seed").and_then(Value::as_u64),
    );
    let facts = setup.of_cluster(setup.log().into_iter().chain(assumed).collect(), placement);
    facts.into_iter().chain(text("fidelity").map(setup::level)).chain([version])
}

fn findings(summary: &Map<String, Value>) -> Vec<String> {
    let label = |field: &str, unit: Unit| Some(unit.label(summary.get(field)?.as_f64()?));
    let has_jobs = summary.get("job_count").and_then(Value::as_u64) != Some(0);
    let of_jobs = |fields: [&str; 2], unit| {
        label(fields[0], unit).zip(label(fields[1], unit)).filter(|_| has_jobs)
    };
    let times = of_jobs(["mean_jct_s", "mean_wait_s"], Unit::Seconds);
    let slowdowns = of_jobs(["mean_network_slowdown", "p99_network_slowdown"], Unit::Plain);
    let is_approximate = summary.get("fidelity").is_some_and(|level| level != "packet");
    let text = |field: &str| summary.get(field).and_then(Value::as_str);
    let skipped = summary.get("skipped").and_then(Value::as_u64).filter(|&rows| rows > 0);
    let samples = |field: &str| summary.get(field).and_then(Value::as_u64).unwrap_or(0);
    let checker = match samples("flow_vs_hybrid_samples") {
        0 => "the packet level",
        hybrid if hybrid == samples("flow_vs_packet_samples") => "the hybrid level",
        _ => "packets and the hybrid level",
    };
    let findings = [
        summary.get("scale").and_then(Value::as_f64).and_then(|scale| Scale(scale).caveat_of_replay()),
        summary.get("status").and_then(Value::as_str).filter(|&status| status != "complete").map(|status| format!("The replay ended early: {status}.")),
        slowdowns.map(|(mean, tail)| format!("The network made jobs run {mean}× as long on average, and {tail}× at p99.")),
        times.map(|(all, wait)| format!("A job took {all} on average, of which it waited {wait}.")),
        label("gpu_utilization", Unit::Share).map(|share| format!("Jobs held {share} of the GPUs.")),
        is_approximate.then(|| match label("flow_vs_packet_error", Unit::Share) {
            _ if text("fidelity") == Some("hybrid") => "These numbers are approximate: they are of the hybrid level.".to_owned(),
            Some(error) => format!("These numbers are approximate: where both ran, the flow level was {error} from {checker}."),
            None => "These numbers are approximate, and were not checked at packet level.".to_owned(),
        }),
        summary.get("flow_vs_packet_coverage").and_then(Value::as_f64).filter(|&share| share < 0.9995).map(|share| format!("That check stands for {} of the GPU time on the fabric.", Unit::Share.label(share))),
        label("offered_load", Unit::Share).map(|load| format!("Jobs asked for {load} of the cluster's GPU time.")),
        skipped.map(|rows| format!("Not replayed: {} of the log.", human::counted(rows, "row"))),
    ];
    findings.into_iter().flatten().collect()
}

fn timelines(stored: &Stored<'_>) -> Result<Vec<Figure>> {
    let rows: Vec<BTreeMap<String, Option<f64>>> = stored.all_rows("timeline.csv")?;
    let plot = |title, caption, unit, columns: &[&str]| {
        let line = |&column: &&str| {
            let point = |row: &BTreeMap<_, Option<f64>>| row.get("start_s")?.zip(*row.get(column)?);
            let points: Vec<_> = rows.iter().filter_map(point).collect();
            (!points.is_empty()).then(|| Series::new(column.replace('_', " "), &points))
        };
        let series: Vec<Series> = columns.iter().filter_map(line).collect();
        (!series.is_empty())
            .then(|| Figure::new(title, caption, &charts::timelines(&series, Unit::Seconds, unit)))
    };
    let plots = [
        plot(
            "GPUs",
            "Fragmentation is the share of free GPUs in racks that are partly used.",
            Unit::Share,
            &["gpu_utilization", "fragmentation"],
        ),
        plot("Queue", "Jobs that have arrived and not started.", Unit::Plain, &["waiting_jobs"]),
        plot(
            "Uplink load",
            "With every job offering its line rate; 1 is a full link.",
            Unit::Plain,
            &["mean_uplink_load", "peak_uplink_load"],
        ),
        plot(
            "Shared racks",
            "Racks whose uplinks two or more jobs use.",
            Unit::Plain,
            &["shared_racks"],
        ),
    ];
    Ok(plots.into_iter().flatten().collect())
}

/// When they ran and where they sat.
fn most_slowed(page: &mut Page, jobs: &mut [Job]) {
    let slowdown = |job: &Job| job.network_slowdown.unwrap_or(0.0);
    jobs.sort_by(|a, b| slowdown(b).total_cmp(&slowdown(a)));
    let shown = &jobs[..jobs.len().min(JOBS_SHOWN)];
    if shown.is_empty() {
        return;
    }
    let bar = |job: &Job| {
        let (label, from, to) = (job.name.0.clone(), job.start_s?, job.finish_s?);
        Some(Bar {
            label,
            colour: COLOURS[0],
            from,
            to,
            marks: vec![job.arrival_s],
            ..Bar::default()
        })
    };
    let plot = charts::bars(&shown.iter().filter_map(bar).collect::<Vec<_>>(), Unit::Seconds);
    let figure = Figure::new("When they ran", "The dark stroke is the job's arrival.", &plot);
    page.figures("The jobs that the network slowed most", [figure]);
    let row = |job: &Job| {
        let slowdown = job.network_slowdown.map_or("-".to_owned(), |times| format!("{times:.2}"));
        vec![
            job.name.0.clone(),
            slowdown,
            job.gpus.to_string(),
            job.racks.to_string(),
            shortened(&job.hosts.0, 60),
        ]
    };
    page.table(
        &["job", "slowdown", "GPUs", "racks", "hosts"],
        &shown.iter().map(row).collect::<Vec<_>>(),
    );
}

fn distributions(jobs: &[Job]) -> Vec<Figure> {
    if jobs.is_empty() {
        return Vec::new();
    }
    let set = |name: &str, value: fn(&Job) -> Option<f64>| {
        (name.to_owned(), jobs.iter().filter_map(value).collect())
    };
    let times = vec![
        set("completion", |job| Some(job.finish_s? - job.arrival_s)),
        set("waiting", |job| Some(job.start_s? - job.arrival_s)),
    ];
    let slowdowns = vec![set("running time over ideal", |job| job.network_slowdown)];
    let caption = "The share of jobs at or below each value.";
    vec![
        Figure::new("Completion times", caption, &charts::distributions(times, Unit::Seconds)),
        Figure::new("Network slowdown", caption, &charts::distributions(slowdowns, Unit::Plain)),
    ]
}
