//! A plan's link loads and job times in the flow-level model.

use std::sync::Arc;

use packetloom_fabric::{JobOutcome, Status};
use packetloom_flow::{Demand, FlowModel, Footprint, Loads, Routing, Traffic};
use packetloom_placement::Cluster;
use packetloom_report::{JobLoad, LinkLoad, LoadSpread, LoadsSummary, Nanos, SCHEMA_VERSION};
use packetloom_topology::{LinkId, Topology};
use packetloom_units::Time;

use crate::error::{Error, Result};
use crate::plan::PlacedJob;
use crate::{Control, Plan};

const HOTTEST_LINKS: usize = 10;

/// What the flow-level model says of a plan.
#[non_exhaustive]
pub struct LoadsResults {
    /// The figures.
    pub summary: LoadsSummary,
    topology: Arc<Topology>,
    loads: Vec<f64>,
    bytes: Option<Vec<f64>>,
}

impl Plan<'_> {
    /// Works out the link loads with all jobs sending at once, and how long each job takes.
    pub fn loads(&self) -> Result<LoadsResults> {
        if self.jobs.is_empty() {
            return Err(
                Error::input("the scenario has no jobs").help("add a [[job]], or give --trace")
            );
        }
        let cluster = self.scenario.cluster()?;
        let model = cluster.flow_model();
        let traffic = self.jobs.iter().zip(self.steered_workloads(model)).map(|(job, workload)| {
            let traffic = model.traffic(&Demand::of(workload), &job.gpus);
            traffic.map_err(|error| job.job.origin.error(error))
        });
        let traffic: Vec<Traffic> = traffic.collect::<Result<_>>()?;
        let loads = model.loads(&Vec::from_iter(&traffic));
        let mut summary = self.summarise(model, &loads);
        let (times, bytes) = if model.conditions().routing == Routing::Optimal {
            let jobs = self.jobs.iter().zip(&traffic);
            (
                jobs.map(|(job, traffic)| optimal_times(model, (job, traffic), &loads)).collect(),
                None,
            )
        } else {
            let footprints: Vec<_> = traffic.iter().map(|job| model.footprint(job)).collect();
            (self.fair_times()?, Some(bytes_on_links(model, &footprints)))
        };
        summary.jobs = self
            .jobs
            .iter()
            .zip(times)
            .map(|(job, times)| job_load(job, times, &cluster))
            .collect();
        let topology = Arc::clone(&self.scenario.topology);
        let mut results = LoadsResults { summary, topology, loads: loads.of_link, bytes };
        results.summary.hottest_links = results.hottest_links();
        Ok(results)
    }

    fn summarise(&self, model: &FlowModel, loads: &Loads) -> LoadsSummary {
        let mut summary = LoadsSummary::default();
        summary.version = env!("CARGO_PKG_VERSION").to_owned();
        summary.schema_version = SCHEMA_VERSION;
        (summary.seed, summary.approximate) = (self.scenario.seed(), true);
        summary.scale = self.scenario.scale();
        summary.routing = model.conditions().routing.to_string();
        summary.max_load = rounded(loads.max_load);
        // A bound from programs planned for another layout may not hold for these.
        let (over, bound) = match self.placement_bound.map(rounded) {
            Some(bound) if bound <= summary.max_load => ("placements", bound),
            _ if self.scenario.placement.model().minimizes_load() => {
                ("placements", summary.max_load.min(1.0))
            }
            _ => ("routings", rounded(loads.lower_bound)),
        };
        (summary.lower_bound_over, summary.lower_bound) = (over.to_owned(), bound);
        summary.proven_optimal = summary.max_load <= bound * (1.0 + 1e-6);
        let uplinks = (0..)
            .map(LinkId)
            .zip(&loads.of_link)
            .filter(|(link, _)| model.is_between_switches(*link));
        summary.uplinks = LoadSpread::of(uplinks.map(|(_, &load)| rounded(load)).collect());
        let cost = self.scenario.cost();
        (summary.cost, summary.power_w) = (Some(cost.cost), Some(cost.power_w));
        (summary.bill, summary.currency) = (crate::scenario::bill(&cost), cost.currency);
        summary.warnings = [self.scenario.warnings(), &self.scenario.flow_warnings()].concat();
        summary.warnings.extend(self.unused_settings());
        summary
    }

    /// From the jobs' programs, run at fair rates: together, and each as if alone.
    fn fair_times(&self) -> Result<Vec<Times>> {
        let mut scenario = self.scenario.clone();
        scenario.general.stop_at = None;
        let control = Control::default();
        let plan = Plan::of(&scenario, self.jobs.clone()).folded(&control)?;
        let durations = |are_apart| -> Result<Vec<Time>> {
            let estimate = plan.at_fair_rates(are_apart, &control)?;
            let duration = |(placed, outcome): (&PlacedJob, &JobOutcome)| match (
                outcome.finish,
                &estimate.status,
            ) {
                (Some(finish), _) => Ok(finish - placed.job.start),
                (_, Status::Stuck(cause)) => {
                    Err(placed.job.origin.error(format!("the jobs cannot finish: {cause}")))
                }
                _ => Err(placed.job.origin.error("the job would not finish within 200 days")),
            };
            self.jobs.iter().zip(&estimate.jobs).map(duration).collect()
        };
        let together = durations(false)?;
        let alone = if self.jobs.len() > 1 { durations(true)? } else { together.clone() };
        Ok(alone
            .into_iter()
            .zip(together)
            .map(|(alone, together)| Times { alone, together })
            .collect())
    }
}

/// How long a job takes.
struct Times {
    alone: Time,
    together: Time,
}

/// Optimal routing slows alike all jobs that leave their switch: their NICs can send at line rate
/// over the highest load. Any other job has only its own links' load.
fn optimal_times(model: &FlowModel, (placed, job): (&PlacedJob, &Traffic), loads: &Loads) -> Times {
    let links = model.footprint(job).links;
    let max_load = if links.iter().any(|&(link, _)| model.is_between_switches(link)) {
        loads.max_load
    } else {
        links.iter().map(|(link, _)| loads.of_link[link.index()]).fold(0.0, f64::max)
    };
    let at_load = |load: f64| (model.sending_seconds(&job.flows) * load).max(job.scale_up_s);
    let alone_load = if max_load > 1.0 + 1e-6 { model.loads(&[job]).max_load } else { max_load };
    let with_compute = |seconds| {
        let sending = Time::from_secs_f64(seconds);
        let ranks = (0..placed.workload.ranks()).map(|rank| placed.workload.compute_bound(rank));
        let ranks = ranks.map(|rank| rank.critical_path.max(rank.silent.saturating_add(sending)));
        ranks.max().unwrap_or(sending)
    };
    let [alone, together] = [alone_load.min(max_load), max_load].map(at_load).map(with_compute);
    Times { alone, together }
}

fn bytes_on_links(model: &FlowModel, footprints: &[Footprint]) -> Vec<f64> {
    let mut bytes = vec![0.0; model.topology().link_count() as usize];
    footprints
        .iter()
        .flat_map(|job| &job.links)
        .for_each(|(link, more)| bytes[link.index()] += more);
    bytes
}

fn job_load(job: &PlacedJob, times: Times, cluster: &Cluster) -> JobLoad {
    let Times { alone: solo, together: time } = times;
    let mut load = JobLoad::default();
    load.name.clone_from(&job.job.name);
    load.gpus = job.gpus.len() as u32;
    load.hosts = cluster.hosts_of(&job.gpus).iter().map(|host| host.0).collect();
    load.racks = cluster.racks_of(&job.gpus).len() as u32;
    load.training = job.job.traffic.training(load.gpus, Some(time)).unwrap_or_default();
    (load.solo_ns, load.time_ns) = (Nanos(solo), Nanos(time));
    load.slowdown =
        if solo == Time::ZERO { 1.0 } else { rounded(time.as_secs_f64() / solo.as_secs_f64()) };
    load
}

/// Drops the last digits of long sums, so that a full link reads as 1.
fn rounded(value: f64) -> f64 {
    (value * 1e9).round() / 1e9
}

impl LoadsResults {
    /// Both directions of every cable.
    pub fn links(&self) -> impl Iterator<Item = LinkLoad> {
        (0..self.topology.link_count()).map(|link| self.link(LinkId(link)))
    }

    fn hottest_links(&self) -> Vec<LinkLoad> {
        let load = |link: &LinkId| rounded(self.loads[link.index()]);
        let mut links: Vec<_> =
            (0..self.topology.link_count()).map(LinkId).filter(|l| load(l) > 0.0).collect();
        links.sort_by(|a, b| load(b).total_cmp(&load(a)));
        links.into_iter().take(HOTTEST_LINKS).map(|link| self.link(link)).collect()
    }

    fn link(&self, id: LinkId) -> LinkLoad {
        let mut link = LinkLoad::default();
        [link.from, link.to] = self.topology.link_names(id);
        link.cable = self.topology.cable_index(id);
        link.load = rounded(self.loads[id.index()]);
        link.payload_bytes = self.bytes.as_ref().map(|bytes| bytes[id.index()].round() as u64);
        link
    }
}
