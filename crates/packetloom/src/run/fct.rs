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
    let (topology, mtu) = (&plan.scenario.topology, plan.scenario.nic.mtu);
    let mut by_job = vec![Vec::new(); plan.jobs.len()];
    results.outcome.flows.try_for_each(|flow| {
        by_job[flow.job]
            .extend(flow_list(&plan.jobs[flow.job]).map(|_| flow.start.zip(flow.acked)));
        Ok(())
    })?;
    for (placed, completions) in plan.jobs.iter().zip(by_job) {
        let Some(trace) = flow_list(placed) else { continue };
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
