//! The fabric's outcome as the summary that users are promised.

use std::collections::BTreeSet;
use std::time::Duration;

use packetloom_collectives::Activity;
use packetloom_fabric::config::FlowControl;
use packetloom_fabric::{self as fabric, Distribution, JobOutcome, Outcome, Totals};
use packetloom_report::{
    Breakdown, Engine, JobSummary, Nanos, Network, Percentiles, SCHEMA_VERSION, Status, Summary,
};
use packetloom_topology::Topology;
use packetloom_units::Time;

use super::Run;
use crate::Scenario;
use crate::plan::PlacedJob;

pub(super) fn of(run: &Run<'_>, outcome: &Outcome, wall: Duration) -> Summary {
    let (scenario, jobs) = (run.plan.scenario, &run.plan.jobs);
    let first_start = jobs.iter().map(|placed| placed.job.start).min().unwrap_or_default();
    let last_finish = outcome.jobs.iter().map(|job| job.finish.unwrap_or(outcome.end)).max();
    let mut summary = Summary::default();
    summary.version = env!("CARGO_PKG_VERSION").to_owned();
    summary.schema_version = SCHEMA_VERSION;
    (summary.status, summary.stuck) = match &outcome.status {
        fabric::Status::Complete => (Status::Complete, None),
        fabric::Status::TimeLimit => (Status::TimeLimit, None),
        fabric::Status::Stuck(cause) => (Status::Stuck, Some(cause.clone())),
        _ => (Status::Interrupted, None),
    };
    summary.seed = scenario.seed();
    summary.fidelity = scenario.fidelity();
    (summary.scale, summary.approximate) = (scenario.scale(), scenario.is_approximate());
    summary.sim_time_ns = Nanos(outcome.end);
    summary.makespan_ns = Nanos(last_finish.unwrap_or_default().saturating_sub(first_start));
    let cost = scenario.cost();
    (summary.cost, summary.power_w) = (Some(cost.cost), Some(cost.power_w));
    (summary.bill, summary.currency) = (crate::scenario::bill(&cost), cost.currency);
    summary.network = network(&outcome.totals);
    summary.jobs = (jobs.iter().zip(&outcome.jobs).zip(run.simulation.bounds()))
        .map(|((placed, outcome), &bound)| job(&scenario.topology, placed, outcome, bound))
        .collect();
    if scenario.fidelity().is_exact() {
        add_packet_figures(&mut summary, scenario, outcome);
    } else {
        let jobs = summary.jobs.iter_mut().zip(jobs);
        jobs.for_each(|(job, placed)| job.aggregation = placed.workload.has_sums().then_some(None));
    }
    summary.warnings = run.warnings();
    summary.engine = engine(outcome, wall);
    summary
}

impl Run<'_> {
    /// Warnings of jobs that spent their time on resends and timeouts, where those are counted.
    pub(crate) fn crawls(&self, summary: &Summary, outcome: &Outcome) -> Vec<String> {
        let is_counted = summary.sampled != Some(true);
        if is_counted { self.simulation.crawls(outcome) } else { Vec::new() }
    }
}

fn network(totals: &Totals) -> Network {
    let mut network = Network::default();
    network.payload_bytes_delivered = totals.payload_bytes_delivered;
    network.data_packet_hops = totals.data_packet_hops;
    network.flows_unfinished = totals.flows_unfinished;
    network.scale_up_bytes = totals.scale_up_bytes;
    network
}

/// What only a run of every packet knows. Any other has rough estimates of it, for `--explain`.
fn add_packet_figures(summary: &mut Summary, scenario: &Scenario, outcome: &Outcome) {
    macro_rules! copy {
        ($($field:ident)*) => { $(summary.network.$field = Some(outcome.totals.$field);)* };
    }
    copy!(drops trims ecn_marks pfc_pauses credit_stalls retransmitted_packets);
    copy!(out_of_order_packets acks naks cnps timeouts throttled_connections);
    summary.counters = outcome.counters.by_model().clone();
    for (job, outcome) in summary.jobs.iter_mut().zip(&outcome.jobs) {
        job.completion_ns = percentiles(&outcome.completion);
        job.acked_ns = percentiles(&outcome.acknowledgement);
        job.latency_ns = percentiles(&outcome.latency);
        job.retransmitted_packets = Some(outcome.retransmitted_packets);
        job.timeouts = Some(outcome.timeouts);
        job.throttled_connections = Some(outcome.throttled_connections);
    }
    super::aggregation::add_to(summary, outcome, &scenario.topology);
    summary.never_acted = never_acted(scenario, &outcome.totals);
}

fn job(topology: &Topology, placed: &PlacedJob, outcome: &JobOutcome, bound: Time) -> JobSummary {
    let (hosts, racks) = (placed.hosts(topology), topology.domains().racks());
    let starts = [placed.job.start].into_iter().chain(outcome.iteration_ends.iter().copied());
    let iterations =
        starts.zip(&outcome.iteration_ends).map(|(start, end)| end.saturating_sub(start));
    let mut job = JobSummary::default();
    job.name.clone_from(&placed.job.name);
    job.gpus = placed.gpus.len() as u32;
    job.hosts = hosts.iter().map(|host| host.0).collect();
    job.racks =
        hosts.iter().map(|&host| racks.domain_of(host)).collect::<BTreeSet<_>>().len() as u32;
    job.start_ns = Nanos(placed.job.start);
    job.finish_ns = outcome.finish.map(Nanos);
    job.bound_ns = Nanos(bound);
    job.iteration_ns = iterations.map(Nanos).collect();
    job.breakdown_ns = breakdown(outcome, placed.job.start);
    job.training = placed.job.traffic.training(job.gpus, job.duration()).unwrap_or_default();
    job
}

fn breakdown(outcome: &JobOutcome, start: Time) -> Option<Breakdown> {
    let (mut parts, ends) = (Breakdown::default(), &outcome.iteration_ends);
    let each = |time: Time| time / ends.len().max(1) as u64;
    for (activity, &time) in &outcome.spent {
        *match activity {
            Activity::Compute => &mut parts.compute,
            Activity::Tensor => &mut parts.tensor,
            Activity::Pipeline => &mut parts.pipeline,
            Activity::Data => &mut parts.data,
            Activity::Expert => &mut parts.expert,
            Activity::Context => &mut parts.context,
            _ => &mut parts.other,
        } = Nanos(each(time));
    }
    // Ranks that end early wait for the last. In a pipeline that is the bubble's second half.
    let whole = ends.last().map_or(Time::ZERO, |end| end.saturating_sub(start));
    let idle = each(whole.saturating_sub(outcome.spent.values().copied().sum()));
    let part = if parts.pipeline.0 > Time::ZERO { &mut parts.pipeline } else { &mut parts.other };
    part.0 += idle;
    (!outcome.spent.is_empty()).then_some(parts)
}

fn percentiles(times: &Distribution) -> Option<Percentiles> {
    let mut summary = Percentiles::default();
    (summary.count, summary.mean) = (times.count(), Nanos(times.mean()));
    [summary.p50, summary.p90, summary.p99, summary.p999, summary.max] =
        [0.5, 0.9, 0.99, 0.999, 1.0].map(|share| Nanos(times.quantile(share)));
    (summary.count > 0).then_some(summary)
}

/// The mechanisms that `scenario` switches on and that its run never needed.
fn never_acted(scenario: &Scenario, totals: &Totals) -> Vec<String> {
    let switch = &scenario.switch;
    let (flow_control, actions) = match switch.flow_control {
        FlowControl::Pfc => ("PFC", totals.pfc_pauses),
        FlowControl::Credit => ("credit back-pressure", totals.credit_stalls),
        FlowControl::Trim => ("trimming", totals.trims),
        _ => ("dropping", totals.drops),
    };
    let control = scenario.congestion_control.name;
    let has_control = scenario.congestion_control.model.limits_rate();
    let beyond = match scenario.congestion_control.model.idle_load() {
        1.0 => String::new(),
        load => format!(" beyond holding links at {:.0}%", 100.0 * load),
    };
    let mechanisms = [
        (flow_control, actions == 0),
        ("ECN marking", has_control && switch.ecn.enabled != Some(false) && totals.ecn_marks == 0),
        (
            &format!("congestion control ({control}){beyond}"),
            has_control && totals.throttled_connections == 0,
        ),
        ("retransmission", totals.retransmitted_packets == 0),
    ];
    mechanisms.iter().filter(|(_, is_idle)| *is_idle).map(|(name, _)| (*name).to_owned()).collect()
}

fn engine(outcome: &Outcome, wall: Duration) -> Engine {
    let mut engine = Engine::default();
    engine.events = outcome.events;
    engine.wall_s = wall.as_secs_f64();
    engine.events_per_s = (outcome.events as f64 / engine.wall_s.max(1e-9)).round();
    engine.threads = outcome.threads;
    let profile = &outcome.profile;
    engine.processes = profile.processes;
    [engine.work_s, engine.exchange_s, engine.waiting_s] =
        [profile.work, profile.exchange, profile.waiting].map(|time| time.as_secs_f64());
    let rounded = |&(threads, gain): &(usize, f64)| (threads, (gain * 100.0).round() / 100.0);
    engine.projected_speedup = profile.projected_speedups.iter().map(rounded).collect();
    engine.peak_rss_bytes = crate::memory::peak().unwrap_or_default().get();
    engine
}
