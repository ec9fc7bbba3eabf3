//! The page of one run.

use indexmap::IndexMap;
use serde::Deserialize;

use super::axis::Unit;
use super::charts::{self, Bar, Series};
use super::heat_map::{self, Link};
use super::job_map::Owners;
use super::page::{Fact, Figure, Page};
use super::setup::{self, Setup};
use super::stored::{Name, Stored};
use super::svg::{COLOURS, GREY};
use super::tiers::Tiers;
use super::{Result, aggregation, cost, training};
use crate::run_table::{JOBS_SHOWN, job_table, slowest};
use crate::{JobSummary, Summary, human};

/// The most findings or warnings listed.
const SENTENCES: usize = 30;

pub(super) fn page(stored: &Stored<'_>) -> Result<Page> {
    let summary: Summary = stored.summary()?;
    let (links, hosts) = (stored.all_rows("links.csv")?, stored.all_rows("hosts.csv")?);
    let coloured = slowest(&summary.jobs, COLOURS.len());
    let places = summary.jobs.iter().map(|job| (&*job.name, &*job.hosts));
    let owners = Owners::new(places, coloured.iter().map(|job| &*job.name).collect());
    let tiers = Tiers::new(&links, &hosts);

    let mut page = Page::new("run", &summary.headline(), &findings(&summary, &links));
    let gpus_of = |name: &str| summary.jobs.iter().find(|job| job.name == name).map(|job| job.gpus);
    let facts = Setup::read(stored)?.of_jobs(tiers.as_ref().map(Tiers::counts), gpus_of);
    let making = [
        match summary.sampled {
            Some(false) => {
                Fact::new("Level", ["hybrid, but so small that every packet is simulated".into()])
            }
            _ => setup::level(summary.fidelity.name()),
        },
        setup::version(&summary.version, Some(summary.seed)),
    ];
    page.open_with(facts.into_iter().chain(making), tiers.map(|tiers| tiers.figure(&owners)));
    page.list("warnings", &summary.warnings[..summary.warnings.len().min(SENTENCES)]);
    training::add(&mut page, stored, &summary.jobs)?;
    aggregation::add(&mut page, &summary);
    cost::add(&mut page, &summary.bill, &summary.currency);
    page.figures("The fabric", heat_maps(&links).into_iter().chain(owners.figure(&hosts)));
    page.figures(
        "Over time",
        [job_timeline(&summary, &coloured)].into_iter().chain(timelines(stored)?),
    );
    page.figures("Completion times", completion_times(stored, &coloured)?);
    page.heading("Jobs");
    let (headings, rows) = job_table(&summary.jobs);
    page.table(&headings, &rows);
    if rows.len() < summary.jobs.len() {
        page.note(&format!("These are the {} slowest; summary.json lists every job.", rows.len()));
    }
    page.note(&format!("The engine: {}.", summary.engine));
    Ok(page)
}

fn findings(summary: &Summary, links: &[Link]) -> Vec<String> {
    let mut findings = Vec::from_iter(summary.caveats());
    findings.extend(summary.stuck.iter().chain(&summary.findings).take(SENTENCES).cloned());
    if summary.findings.is_empty() {
        let ratios = summary.jobs.iter().filter_map(|job| Some((job, job.over_bound()?)));
        findings.extend(ratios.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(job, ratio)| {
            format!(
                "{} is furthest from its bound, at {ratio:.2}×. A run with --explain says why.",
                job.name
            )
        }));
    }
    let busiest =
        heat_map::hottest(links, |link| link.utilization).filter(|link| link.utilization > 0.0);
    findings.extend(busiest.map(|link| {
        format!(
            "The busiest link, {}, was in use {} of the time.",
            link.name(),
            Unit::Share.label(link.utilization)
        )
    }));
    findings.push(format!("In all: {}.", summary.network));
    if !summary.never_acted.is_empty() {
        findings.push(format!("Never acted: {}.", summary.never_acted.join(", ")));
    }
    findings
}

/// A figure that is zero or unknown for every link has no map.
fn heat_maps(links: &[Link]) -> Vec<Figure> {
    let map = |title, caption, unit, value: fn(&Link) -> f64| {
        let most = heat_map::hottest(links, value).map(value).filter(|&most| most > 0.0)?;
        let most = if matches!(unit, Unit::Share) { 1.0 } else { most };
        Some(Figure::new(title, caption, &heat_map::draw(links, value, most, unit)))
    };
    let maps = [
        map("Load", "The share of the run for which each link was sending.", Unit::Share, |link| {
            link.utilization
        }),
        map("Queues", "The longest queue that waited for each link.", Unit::Bytes, |link| {
            link.max_queue_bytes.unwrap_or_default()
        }),
        map("Pauses", "How long each link was paused by PFC.", Unit::Nanoseconds, |link| {
            link.paused_ns.unwrap_or_default()
        }),
        map("Credit stalls", "How long each link waited for credits.", Unit::Nanoseconds, |link| {
            link.credit_stalled_ns.unwrap_or_default()
        }),
    ];
    maps.into_iter().flatten().collect()
}

fn colour_of(job: &JobSummary, coloured: &[&JobSummary]) -> &'static str {
    coloured.iter().position(|other| other.name == job.name).map_or(GREY, |index| COLOURS[index])
}

fn job_timeline(summary: &Summary, coloured: &[&JobSummary]) -> Figure {
    const MOST_DIVISIONS: usize = 50;
    let bar = |job: &JobSummary| {
        let start = job.start_ns.0.as_ns_f64();
        let ends = job.iteration_ns.iter().scan(start, |end, time| {
            *end += time.0.as_ns_f64();
            Some(*end)
        });
        Bar {
            label: job.name.clone(),
            colour: colour_of(job, coloured),
            from: start,
            to: job.finish_ns.unwrap_or(summary.sim_time_ns).0.as_ns_f64(),
            divisions: ends.filter(|_| job.iteration_ns.len() <= MOST_DIVISIONS).collect(),
            marks: job.finish_ns.map(|_| start + job.bound_ns.0.as_ns_f64()).into_iter().collect(),
            tip: format!(
                "{}: {}",
                job.name,
                job.duration().map_or("unfinished".to_owned(), human::time)
            ),
        }
    };
    let bars: Vec<Bar> = slowest(&summary.jobs, JOBS_SHOWN).into_iter().map(bar).collect();
    let caption = "The dark stroke is the job's bound; white gaps end its iterations.";
    Figure::new("Jobs", caption, &charts::bars(&bars, Unit::Nanoseconds))
}

fn timelines(stored: &Stored<'_>) -> Result<Vec<Figure>> {
    #[derive(Deserialize)]
    struct Point {
        time_ns: f64,
        subject: Name,
        quantity: String,
        value: f64,
    }

    let mut lines: IndexMap<(String, Name), Vec<(f64, f64)>> = IndexMap::new();
    stored.rows("series.csv", |point: Point| {
        lines
            .entry((point.quantity, point.subject))
            .or_default()
            .push((point.time_ns, point.value));
    })?;
    let plot = |quantity: &str, title, caption, unit| {
        let own = lines.iter().filter(|((own, _), _)| own == quantity).take(COLOURS.len());
        let series: Vec<Series> =
            own.map(|((_, name), points)| Series::new(&name.0, points)).collect();
        (!series.is_empty()).then(|| {
            Figure::new(title, caption, &charts::timelines(&series, Unit::Nanoseconds, unit))
        })
    };
    let plots = [
        plot(
            "queue_bytes",
            "Queues over time",
            "The watched links, or else the hottest, at each sample.",
            Unit::Bytes,
        ),
        plot(
            "utilization",
            "Load over time",
            "The share of each interval for which the link was sending.",
            Unit::Share,
        ),
        plot(
            "delivered_bytes",
            "Watched flows",
            "The bytes that have arrived so far.",
            Unit::Bytes,
        ),
    ];
    Ok(plots.into_iter().flatten().collect())
}

fn completion_times(stored: &Stored<'_>, coloured: &[&JobSummary]) -> Result<Vec<Figure>> {
    #[derive(Deserialize)]
    struct Flow {
        job: Name,
        start_ns: Option<f64>,
        delivered_ns: Option<f64>,
    }

    let mut sets: Vec<(String, Vec<f64>)> =
        coloured.iter().map(|job| (job.name.clone(), vec![])).collect();
    stored.rows("flows.csv", |flow: Flow| {
        let time = flow.delivered_ns.zip(flow.start_ns).map(|(end, start)| end - start);
        sets.iter_mut().filter(|set| set.0 == flow.job.0).for_each(|set| set.1.extend(time));
    })?;
    let flows = sets.iter().any(|set| !set.1.is_empty()).then(|| {
        let caption = "The share of each job's flows that took at most so long.";
        Figure::new("Flows", caption, &charts::distributions(sets, Unit::Nanoseconds))
    });
    let spread = |title, pick: fn(&JobSummary) -> &Option<crate::Percentiles>| {
        let bar = |job: &&JobSummary| {
            let times = pick(job).as_ref()?;
            let tip = format!(
                "{}: median {}, p99 {}",
                job.name,
                human::time(times.p50.0),
                human::time(times.p99.0)
            );
            let marks = [times.p50, times.p90, times.p99, times.max]
                .map(|time| time.0.as_ns_f64())
                .to_vec();
            Some(Bar {
                label: job.name.clone(),
                colour: colour_of(job, coloured),
                to: marks[0],
                marks,
                tip,
                ..Bar::default()
            })
        };
        let bars: Vec<Bar> = coloured.iter().filter_map(bar).collect();
        let caption = "The bar is the median; the strokes after it are p90, p99 and the longest.";
        (!bars.is_empty())
            .then(|| Figure::new(title, caption, &charts::bars(&bars, Unit::Nanoseconds)))
    };
    Ok([
        flows,
        spread("Messages", |job| &job.completion_ns),
        spread("Packets", |job| &job.latency_ns),
    ]
    .into_iter()
    .flatten()
    .collect())
}
