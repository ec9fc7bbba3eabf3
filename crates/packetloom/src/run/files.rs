//! The files that `--out` stores beside a run's summary.

use std::io::{self, Write};

use packetloom_fabric::FlowRecord;
use packetloom_fabric::config::FlowControl;
use packetloom_fabric::watch::Watch;
use packetloom_report::Cell::{Number, Text};
use packetloom_report::{Cell, Nanos, OutputFolder};
use packetloom_topology::{HostId, Topology};
use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::rows::{self, Rows};
use super::{Results, aggregation, fct, perfetto, watched};
use crate::Plan;

pub(crate) const HOSTS_FILE: &str = "hosts.csv";

/// One file of a run's results.
pub(crate) struct File {
    pub(crate) name: &'static str,
    is_wanted: fn(&Plan<'_>) -> bool,
    write: fn(&Plan<'_>, &Results, &mut dyn Write) -> io::Result<()>,
}

impl File {
    pub(crate) fn prepare(
        &self,
        plan: &Plan<'_>,
        results: &Results,
        folder: &mut OutputFolder,
    ) -> io::Result<()> {
        folder.write(self.name, |output| (self.write)(plan, results, output))
    }
}

const FILES: &[File] = &[
    File {
        name: "flows.csv",
        is_wanted: |plan| plan.jobs.iter().any(|placed| placed.job.lists_flows),
        write: flows,
    },
    File { name: "fct.txt", is_wanted: fct::is_wanted, write: fct::write },
    File { name: "links.csv", is_wanted: |_| true, write: links },
    File {
        name: HOSTS_FILE,
        is_wanted: |_| true,
        write: |plan, results, output| {
            write_hosts(&plan.scenario.topology, results.outcome.threads, output)
        },
    },
    File { name: "slots.csv", is_wanted: aggregation::has_slots, write: aggregation::slots },
    File {
        name: "series.csv",
        is_wanted: |plan| has_series(&plan.scenario.watch),
        write: watched::series,
    },
    File {
        name: "paths.csv",
        is_wanted: |plan| !plan.scenario.watch.flows.is_empty(),
        write: watched::paths,
    },
    File {
        name: "stages.csv",
        is_wanted: |plan| watched::pipelines(plan).next().is_some(),
        write: watched::stages,
    },
    File {
        name: "perfetto.json",
        is_wanted: |plan| plan.scenario.watch.ranks > 0,
        write: perfetto::write,
    },
];

impl Plan<'_> {
    /// Prepares the files of `results`, whose run recorded its links and flows, and watched.
    pub(crate) fn write_files(
        &self,
        results: &Results,
        folder: &mut OutputFolder,
    ) -> io::Result<()> {
        self.files().try_for_each(|file| file.prepare(self, results, folder))
    }

    /// The files that its run stores, besides the scenario's.
    pub(crate) fn files(&self) -> impl Iterator<Item = &'static File> {
        FILES.iter().filter(|file| (file.is_wanted)(self))
    }
}

fn has_series(watch: &Watch) -> bool {
    watch.hottest + watch.links.len() + watch.flows.len() > 0
}

fn flows(plan: &Plan<'_>, results: &Results, output: &mut dyn Write) -> io::Result<()> {
    let columns = "job src dst bytes start_ns delivered_ns acked_ns ideal_ns src_host dst_host src_gpu dst_gpu";
    let write = |flow: FlowRecord, file: &mut rows::Text<'_>| {
        let (placed, ends) = (&plan.jobs[flow.job], [flow.src, flow.dst]);
        let node_ids = placed.job.traffic.trace().map_or(&[][..], |trace| &trace.node_ids);
        let [src, dst] = ends.map(|rank| node_ids.get(rank as usize).copied().unwrap_or(rank));
        let gpus = ends.map(|rank| placed.gpus[rank as usize]);
        let [src_host, dst_host] = gpus.map(|gpu| plan.scenario.topology.host_of_gpu(gpu).0);
        let [start, delivered, acked] =
            [flow.start, flow.delivered, flow.acked].map(|time| time.map(Nanos));
        file.row(&[
            Text(&placed.job.name),
            Number(&src),
            Number(&dst),
            Number(&flow.bytes.get()),
            Cell::optional(&start),
            Cell::optional(&delivered),
            Cell::optional(&acked),
            Number(&Nanos(flow.ideal)),
            Number(&src_host),
            Number(&dst_host),
            Number(&gpus[0].0),
            Number(&gpus[1].0),
        ])
    };
    let mut rows = Rows::new(output, columns, results.outcome.threads, write)?;
    results.outcome.flows.try_for_each(|flow| rows.add(flow, 1))?;
    rows.finish()
}

fn links(plan: &Plan<'_>, results: &Results, output: &mut dyn Write) -> io::Result<()> {
    let columns = "from to cable payload_bytes utilization max_queue_bytes paused_ns credit_stalled_ns rate_gbps from_tier to_tier";
    let topology = &plan.scenario.topology;
    let has_credits = plan.scenario.switch.flow_control == FlowControl::Credit;
    let is_exact = plan.scenario.fidelity().is_exact();
    let write = |device, file: &mut rows::Text<'_>| {
        let (name, mut cables_to) = (topology.name(device), FxHashMap::default());
        cables_to.reserve(topology.port_count(device));
        for port in topology.ports(device) {
            let cable = *cables_to.entry(port.peer).and_modify(|last| *last += 1).or_insert(0u32);
            let record = results.outcome.links.get(port.link.index()).copied().unwrap_or_default();
            let (paused, stalled) =
                if has_credits { (Time::ZERO, record.paused) } else { (record.paused, Time::ZERO) };
            let queue = is_exact.then_some(record.longest_queue.get());
            let [paused, stalled] = [paused, stalled].map(|time| is_exact.then_some(Nanos(time)));
            file.row(&[
                Text(&name),
                Text(&topology.name(port.peer)),
                Number(&cable),
                Number(&record.payload.get()),
                Number(&((record.utilization * 1e6).round() / 1e6)),
                Cell::optional(&queue),
                Cell::optional(&paused),
                Cell::optional(&stalled),
                Number(&port.rate.as_gbps_f64()),
                Number(&topology.tier(device)),
                Number(&topology.tier(port.peer)),
            ])?;
        }
        Ok(())
    };
    let mut rows = Rows::new(output, columns, results.outcome.threads, write)?;
    topology.devices().try_for_each(|device| rows.add(device, topology.port_count(device)))?;
    rows.finish()
}

pub(crate) fn write_hosts(
    topology: &Topology,
    threads: usize,
    output: &mut dyn Write,
) -> io::Result<()> {
    let write = |host: HostId, file: &mut rows::Text<'_>| {
        let rack = topology.domains().racks().domain_of(host);
        file.row(&[Number(&host.0), Text(&topology.host_name(host)), Number(&rack)])
    };
    let mut rows = Rows::new(output, "host name rack", threads, write)?;
    (0..topology.host_count()).try_for_each(|host| rows.add(HostId(host), 1))?;
    rows.finish()
}
