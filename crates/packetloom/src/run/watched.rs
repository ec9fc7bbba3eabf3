//! The files of what was watched: time series, the paths of packets, and pipeline stages.

use std::io::{self, Write};

use packetloom_collectives::{Activity, Pass, Span};
use packetloom_fabric::watch::{Gauge, Observations};
use packetloom_report::Cell::{Number, Text};
use packetloom_report::{CsvFile, Nanos};
use packetloom_topology::LinkId;

use super::Results;
use crate::{Plan, Scenario};

/// The most jobs whose stages are stored.
const PIPELINES: usize = 8;

pub(super) fn series(plan: &Plan<'_>, results: &Results, output: &mut dyn Write) -> io::Result<()> {
    let (scenario, Observations { times, series, .. }) = (plan.scenario, &results.outcome.watched);
    let mut file = CsvFile::new(output, &["time_ns", "subject", "quantity", "value"])?;
    for series in series {
        let mut values: Vec<f64> = series.values.iter().map(|&bytes| bytes as f64).collect();
        let (subject, quantity) = match series.gauge {
            Gauge::Queued(link) => (link_name(scenario, link), "queue_bytes"),
            Gauge::Arrived(flow) => (flow_name(scenario, flow), "delivered_bytes"),
            Gauge::Sent(link) => {
                let rate = scenario.topology.link(link).rate;
                for at in (1..values.len()).rev() {
                    let capacity =
                        rate.as_gbps_f64() / 8.0 * (times[at] - times[at - 1]).as_ns_f64();
                    values[at] =
                        (((values[at] - values[at - 1]) / capacity).min(1.0) * 1e4).round() / 1e4;
                }
                (link_name(scenario, link), "utilization")
            }
            _ => continue,
        };
        for (&time, value) in times.iter().zip(&values) {
            file.row(&[Number(&Nanos(time)), Text(&subject), Text(quantity), Number(value)])?;
        }
    }
    file.finish()
}

pub(super) fn paths(plan: &Plan<'_>, results: &Results, output: &mut dyn Write) -> io::Result<()> {
    let topology = &plan.scenario.topology;
    let columns = ["flow", "connection", "packet", "from", "to", "cable", "arrived_ns", "marked"];
    let mut file = CsvFile::new(output, &columns)?;
    for hops in results.outcome.watched.hops.chunk_by(|a, b| a.flow == b.flow) {
        let flow = flow_name(plan.scenario, hops[0].flow);
        let connections = hops.chunk_by(|a, b| a.connection == b.connection).enumerate();
        for (connection, hop) in
            connections.flat_map(|(index, hops)| hops.iter().map(move |hop| (index, hop)))
        {
            file.row(&[
                Text(&flow),
                Number(&connection),
                Number(&hop.packet),
                Text(&topology.name(topology.link_source(hop.link).0)),
                Text(&topology.name(topology.link(hop.link).peer)),
                Number(&topology.cable_index(hop.link)),
                Number(&Nanos(hop.arrived)),
                Number(&u8::from(hop.is_marked)),
            ])?;
        }
    }
    file.finish()
}

/// The indices of the jobs whose stages are stored.
pub(super) fn pipelines(plan: &Plan<'_>) -> impl Iterator<Item = u32> {
    let jobs = (0..).zip(plan.jobs.iter().map(|placed| &placed.job));
    let training = jobs.filter(|(_, job)| job.traffic.training(job.gpus, None).is_some());
    training.map(|(index, _)| index).take(PIPELINES)
}

pub(super) fn stages(plan: &Plan<'_>, results: &Results, output: &mut dyn Write) -> io::Result<()> {
    let mut file = CsvFile::new(output, &["job", "stage", "start_ns", "end_ns", "activity"])?;
    let (jobs, spans) = (Vec::from_iter(pipelines(plan)), &results.outcome.watched.spans);
    let goes_on = |(job, a): &(u32, Span), (same, b): &(u32, Span)| {
        (job, a.stage, a.end, activity(a)) == (same, b.stage, b.start, activity(b))
    };
    for run in spans.chunk_by(goes_on).filter(|run| jobs.contains(&run[0].0)) {
        let ((job, first), (_, last)) = (run[0], run[run.len() - 1]);
        file.row(&[
            Text(&plan.jobs[job as usize].job.name),
            Number(&first.stage),
            Number(&Nanos(first.start)),
            Number(&Nanos(last.end)),
            Text(activity(&first)),
        ])?;
    }
    file.finish()
}

/// As in a job's `breakdown_ns`, but for the passes.
fn activity(span: &Span) -> &'static str {
    match (span.pass, span.activity) {
        (Some(Pass::Forward), _) => "forward",
        (Some(Pass::Backward), _) => "backward",
        (_, Activity::Compute) => "compute",
        (_, Activity::Tensor) => "tensor",
        (_, Activity::Pipeline) => "pipeline",
        (_, Activity::Data) => "data",
        (_, Activity::Expert) => "expert",
        (_, Activity::Context) => "context",
        _ => "other",
    }
}

fn link_name(scenario: &Scenario, link: LinkId) -> String {
    let [from, to] = scenario.topology.link_names(link);
    match scenario.topology.cable_index(link) {
        0 => format!("{from} > {to}"),
        cable => format!("{from} > {to} #{cable}"),
    }
}

fn flow_name(scenario: &Scenario, flow: usize) -> String {
    let (src, dst) = scenario.watch.flows[flow];
    [src, dst].map(|nic| scenario.topology.name(nic.into())).join(" > ")
}
