//! What `packetloom loads` found.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Nanos, Scale, TextTable, human};

/// How many links and jobs the table shows. The files hold them all.
const SHOWN_LINKS: usize = 5;
const SHOWN_JOBS: usize = 20;

/// Link loads in the flow-level model. A load of 1 is a full link, with each job's busiest NIC
/// offering its line rate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LoadsSummary {
    /// The version of Packetloom that made it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// The seed of the hash and of the placement.
    pub seed: u64,
    /// Always true: no packet was simulated.
    pub approximate: bool,
    /// What message sizes and compute times were multiplied by.
    pub scale: Scale,
    /// How the model routed the traffic, in words.
    pub routing: String,
    /// The highest load of any link.
    pub max_load: f64,
    /// A load that the choices named by `lower_bound_over` cannot go below.
    pub lower_bound: f64,
    /// `routings` of this placement, or `placements` under this routing.
    pub lower_bound_over: String,
    /// Whether `max_load` meets `lower_bound`.
    pub proven_optimal: bool,
    /// The price of the whole fabric: in US dollars, unless `prices` names a list in another currency.
    pub cost: Option<f64>,
    /// The unit of `cost`.
    pub currency: String,
    /// What the whole fabric draws, in watts.
    pub power_w: Option<f64>,
    /// The parts that add up to `cost` and `power_w`.
    pub bill: Vec<crate::BillLine>,
    /// The loads of the links between switches.
    pub uplinks: LoadSpread,
    /// The ten most loaded links.
    pub hottest_links: Vec<LinkLoad>,
    /// The jobs, in the scenario's order.
    pub jobs: Vec<JobLoad>,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
}

/// The distribution of load over some links.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LoadSpread {
    /// How many links there are.
    pub links: u64,
    /// How many have a load above 1.
    pub overloaded: u64,
    /// The mean load.
    pub mean: f64,
    /// The median.
    pub p50: f64,
    /// The 90th percentile.
    pub p90: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The highest.
    pub max: f64,
}

/// One direction of one cable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkLoad {
    /// The device that sends.
    pub from: String,
    /// The device that receives.
    pub to: String,
    /// Which of the cables between them, from 0.
    pub cable: u32,
    /// Offered traffic over capacity.
    pub load: f64,
    /// What it carries over the whole run. Optimal routing gives only rates.
    pub payload_bytes: Option<u64>,
}

/// One job in the flow-level model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct JobLoad {
    /// Its name.
    pub name: String,
    /// Its ranks.
    pub gpus: u32,
    /// Its hosts' indices, in rank order.
    pub hosts: Vec<u32>,
    /// The racks that it spans.
    pub racks: u32,
    /// Its duration at max-min fair rates, with its compute and without any latency.
    pub time_ns: Nanos,
    /// The same with the fabric to itself.
    pub solo_ns: Nanos,
    /// `time_ns / solo_ns`.
    pub slowdown: f64,
    /// For a training job: its throughput and its memory.
    #[serde(flatten)]
    pub training: crate::TrainingFigures,
}

impl LoadSpread {
    /// Of `loads`, in any order.
    pub fn of(mut loads: Vec<f64>) -> Self {
        loads.sort_by(f64::total_cmp);
        Self {
            links: loads.len() as u64,
            overloaded: loads.iter().filter(|&&load| load > 1.0 + 1e-6).count() as u64,
            mean: mean(&loads),
            p50: percentile(&loads, 50),
            p90: percentile(&loads, 90),
            p99: percentile(&loads, 99),
            max: percentile(&loads, 100),
        }
    }
}

/// Zero if there are no values.
pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |sum, value| sum + value) / values.len().max(1) as f64
}

/// The least of the `sorted` values that `percent` of them do not exceed; zero if there are none.
pub(crate) fn percentile(sorted: &[f64], percent: usize) -> f64 {
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(0.0)
}

impl fmt::Display for LoadsSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (routing, over) = (&self.routing, &self.lower_bound_over);
        writeln!(f, "Flow-level model under {routing}: approximate, with no queues.")?;
        self.scale.caveat().iter().try_for_each(|caveat| writeln!(f, "{caveat}"))?;
        writeln!(f)?;
        write!(f, "Highest link load {:.3}, ", self.max_load)?;
        match (self.proven_optimal, over.as_str()) {
            (true, _) => writeln!(f, "proven the least over all {over}.")?,
            (false, "placements") => {
                writeln!(f, "the best found; no placement goes below {:.3}.", self.lower_bound)?
            }
            (false, _) => {
                writeln!(f, "and no routing of this placement goes below {:.3}.", self.lower_bound)?
            }
        }
        let LoadSpread { links, overloaded, mean, p50, p90, p99, max } = self.uplinks;
        if links > 0 {
            writeln!(
                f,
                "Between switches: {overloaded} of {links} links overloaded; mean {mean:.2}, \
                 median {p50:.2}, p90 {p90:.2}, p99 {p99:.2}, highest {max:.2}."
            )?;
        }
        if let Some(cost) = crate::bill::in_words(self.cost, &self.currency, self.power_w) {
            writeln!(f, "The fabric costs {cost}.")?;
        }
        let mut links = TextTable::new(["from", "to", "load"]).with_text_columns([1]);
        for link in self.hottest_links.iter().take(SHOWN_LINKS) {
            links.row([&link.from, &link.to, &format!("{:.3}", link.load)]);
        }
        let trains = self.jobs.iter().any(|job| job.training.mfu.is_some());
        let figures = |it: crate::TrainingFigures| it.cells().into_iter().filter(move |_| trains);
        let headings = ["job", "GPUs", "racks", "alone", "together", "slowdown"].into_iter();
        let mut jobs = TextTable::new(headings.chain(figures(Default::default()).map(|it| it.0)));
        for job in self.jobs.iter().take(SHOWN_JOBS) {
            let (solo, time) = (human::time(job.solo_ns.0), human::time(job.time_ns.0));
            let (gpus, racks) = (job.gpus.to_string(), job.racks.to_string());
            let cells =
                [job.name.clone(), gpus, racks, solo, time, format!("{:.2}×", job.slowdown)];
            let more = figures(job.training).map(|(_, cell)| cell.unwrap_or_else(|| "-".into()));
            jobs.row(cells.into_iter().chain(more));
        }
        if !self.hottest_links.is_empty() {
            write!(f, "\n{links}")?;
        }
        write!(f, "\n{jobs}")?;
        match self.jobs.len().saturating_sub(SHOWN_JOBS) {
            0 => Ok(()),
            more => writeln!(f, " and {more} more; --json lists them all"),
        }
    }
}
