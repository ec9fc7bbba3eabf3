//! ns-3's `fct.txt`, for the jobs that replay an ns-3 flow list.

use std::io::{self, Write};

use packetloom_formats::{Format, Trace, ns3};

use super::Results;
use crate::Plan;
use crate::plan::PlacedJob;

pub(super) fn is_wanted(plan: &Plan<'_>) -> bool {
    plan.jobs.iter().any(|placed| flow_list(placed).is_some())
}

pub(super) fn write(plan: &Plan<'_>, results: &Results, output: &mut dyn Write) -> io::Result<()> {
    let (topology, mtu) = (&plan.scenario.topology, plan.scenario.nic.config.mtu);
    for flows in results.outcome.flows.chunk_by(|a, b| a.job == b.job) {
        let placed = &plan.jobs[flows[0].job];
        let Some(trace) = flow_list(placed) else { continue };
        let completions: Vec<_> = flows.iter().map(|flow| flow.start.zip(flow.acked)).collect();
        output.write_all(
            ns3::fct_text(trace, topology, &placed.gpus, mtu, &completions).as_bytes(),
        )?;
    }
    Ok(())
}

fn flow_list(placed: &PlacedJob) -> Option<&Trace> {
    placed
        .job
        .traffic
        .trace()
        .filter(|trace| trace.format == Format::Ns3Flows && placed.job.lists_flows)
}
