//! The section on training jobs: what they achieved, where their time went, and their pipelines.

use indexmap::IndexMap;
use packetloom_units::Time;
use serde::Deserialize;

use super::Result;
use super::axis::{Axis, Unit};
use super::charts::{self, MARGIN, Stack};
use super::page::{Figure, Page};
use super::stored::{Name, Stored};
use super::svg::{Anchor, Area, COLOURS, GREY, LINE, Svg, WIDTH};
use crate::run_table::{JOBS_SHOWN, filled_columns, slowest};
use crate::{JobSummary, human};

/// The most stages in a timeline.
const LANES: usize = 32;
const LEFT: f64 = 62.0;
/// What a rank can be doing: its name in results, its name on the page, and its colour.
const ACTIVITIES: [(&str, &str, &str); 9] = [
    ("forward", "forward", "#7db4e0"),
    ("backward", "backward", COLOURS[0]),
    ("compute", "compute", COLOURS[9]),
    ("tensor", "tensor parallel", COLOURS[1]),
    ("context", "context parallel", COLOURS[8]),
    ("expert", "expert parallel", COLOURS[3]),
    ("data", "data parallel", COLOURS[2]),
    ("other", "other", GREY),
    ("pipeline", "pipeline and its bubble", "#e0d7c6"),
];

/// A row of `stages.csv`.
#[derive(Deserialize)]
struct Span {
    job: Name,
    stage: usize,
    start_ns: f64,
    end_ns: f64,
    activity: String,
}

pub(super) fn add(page: &mut Page, stored: &Stored<'_>, jobs: &[JobSummary]) -> Result<()> {
    let trains =
        |job: &&JobSummary| job.breakdown_ns.is_some() || job.training.memory_bytes.is_some();
    let jobs = Vec::from_iter(jobs.iter().filter(trains).cloned());
    let jobs = slowest(&jobs, JOBS_SHOWN);
    let mut spans = IndexMap::<Name, Vec<Span>>::new();
    stored
        .rows("stages.csv", |span: Span| spans.entry(span.job.clone()).or_default().push(span))?;
    let timelines = spans.iter().map(|(job, spans)| timeline(&job.0, spans));
    let figures = Vec::from_iter(breakdown(&jobs).into_iter().chain(timelines));
    if !jobs.is_empty() {
        page.heading("Training");
        let (headings, rows) = filled_columns(jobs.iter().map(|job| cells(job)).collect());
        page.table(&headings, &rows);
        page.grid(figures);
    }
    Ok(())
}

fn cells(job: &JobSummary) -> Vec<(&'static str, Option<String>)> {
    let [tokens, mfu] = job.training.cells();
    let iterations = job.iteration_ns.iter().map(|time| time.0);
    let mean = (!job.iteration_ns.is_empty())
        .then(|| iterations.sum::<Time>() / job.iteration_ns.len() as u64);
    let each = job
        .training
        .tokens_per_s
        .map(|rate| human::count((rate / f64::from(job.gpus)).round() as u64));
    let excess = if job.training.fits_memory == Some(false) { ", too much" } else { "" };
    vec![
        ("job", Some(job.name.clone())),
        tokens,
        mfu,
        ("iteration", mean.map(human::time)),
        ("GPUs", Some(human::count(job.gpus.into()))),
        ("tokens/s a GPU", each),
        ("memory a GPU", job.training.memory_bytes.map(|bytes| human::bytes(bytes) + excess)),
    ]
}

fn breakdown(jobs: &[&JobSummary]) -> Option<Figure> {
    let stack = |job: &&JobSummary| {
        let times = serde_json::to_value(job.breakdown_ns?).ok()?;
        let part = |&(name, label, colour): &(&str, &'static str, &'static str)| {
            Some((label, colour, times[name].as_f64().filter(|&time| time > 0.0)?))
        };
        Some(Stack { label: job.name.clone(), parts: ACTIVITIES.iter().filter_map(part).collect() })
    };
    let stacks = Vec::from_iter(jobs.iter().filter_map(stack));
    let caption =
        "One iteration of the mean rank: its compute, and the communication that no compute hides.";
    (!stacks.is_empty()).then(|| {
        Figure::new("Where the time went", caption, &charts::stacks(&stacks, Unit::Nanoseconds))
    })
}

fn timeline(job: &str, spans: &[Span]) -> Figure {
    let stages = spans.iter().map(|span| span.stage.saturating_add(1)).max().unwrap_or(1);
    let every = stages.div_ceil(LANES);
    let lanes = stages.div_ceil(every);
    let pitch = (220.0 / lanes as f64).clamp(LINE, 40.0);
    let area = Area { x: LEFT, y: 2.0, width: WIDTH - LEFT - MARGIN, height: pitch * lanes as f64 };
    let axis =
        Axis::spanning(Unit::Nanoseconds, spans.iter().flat_map(|it| [it.start_ns, it.end_ns]));

    // For each lane and each column of one unit's width, the share of each activity.
    let mut shares = vec![vec![[0.0; ACTIVITIES.len()]; area.width as usize]; lanes];
    for pass in passes(spans).into_iter().filter(|pass| pass[0].stage % every == 0) {
        let (start, end) = (pass[0].start_ns, pass[pass.len() - 1].end_ns);
        let mix = ACTIVITIES.map(|(name, ..)| {
            let own = pass.iter().filter(|span| span.activity == name);
            own.map(|span| (span.end_ns - span.start_ns) / (end - start)).sum::<f64>()
        });
        let [from, to] = [start, end].map(|time| axis.share(time) * area.width);
        let columns = shares[pass[0].stage / every].iter_mut().enumerate();
        for (x, column) in columns.take(to.ceil() as usize).skip(from as usize) {
            let covered = to.min(x as f64 + 1.0) - from.max(x as f64);
            column.iter_mut().zip(mix).for_each(|(share, own)| *share += covered * own);
        }
    }
    let mut svg = Svg::default();
    charts::x_axis(&mut svg, area, axis);
    let mut paths: [String; ACTIVITIES.len()] = Default::default();
    for (lane, columns) in shares.iter().enumerate() {
        let top = area.y + pitch * lane as f64;
        svg.text((LEFT - 6.0, top + pitch / 2.0), Anchor::End, &format!("stage {}", lane * every));
        add_lane(&mut paths, columns, top + pitch - 2.0, pitch - 4.0);
    }
    let drawn = Vec::from_iter(ACTIVITIES.iter().zip(&paths).filter(|(_, path)| !path.is_empty()));
    drawn.iter().for_each(|((_, label, colour), path)| svg.shapes(path, colour, label));
    svg.legend(drawn.iter().map(|&(&(_, label, colour), _)| (colour, label)));
    let caption = "The first iteration, on the first rank of each stage. A pass is one block, in which \
                   the communication of its layers is stacked by its share of the time.";
    Figure::new(&format!("The pipeline of {job}"), caption, &svg)
}

/// Joins the spans of each pass with the waits of its layers, which are too many to draw.
fn passes(spans: &[Span]) -> Vec<&[Span]> {
    let is_pass = |span: &Span| matches!(&*span.activity, "forward" | "backward");
    let is_inner =
        |span: &Span| is_pass(span) || matches!(&*span.activity, "tensor" | "context" | "expert");
    let mut passes = Vec::new();
    for mut run in spans.chunk_by(|a, b| a.stage == b.stage && is_inner(a) && is_inner(b)) {
        while !run.is_empty() {
            let mut computes = run.iter().enumerate().filter(|(_, span)| is_pass(span));
            let first = computes.next().map(|(_, span)| &span.activity);
            let turn = computes.find(|(_, span)| Some(&span.activity) != first);
            let end = turn.map_or(run.len(), |(at, _)| at);
            passes.extend(run.split_off(..end));
        }
    }
    passes
}

/// Adds to each activity's path a box for each run of `columns` that look alike.
fn add_lane(paths: &mut [String], columns: &[[f64; ACTIVITIES.len()]], floor: f64, height: f64) {
    let tops = Vec::from_iter(columns.iter().map(|shares| {
        let mut sum = 0.0;
        shares.map(|share| {
            sum += share;
            (sum * height).round()
        })
    }));
    let mut x = LEFT;
    for run in tops.chunk_by(|a, b| a == b) {
        let mut below = 0.0;
        for (path, &top) in paths.iter_mut().zip(&run[0]) {
            if top > below {
                *path += &format!("M{x} {:.0}h{}v{}H{x}z", floor - top, run.len(), top - below);
                below = top;
            }
        }
        x += run.len() as f64;
    }
}
