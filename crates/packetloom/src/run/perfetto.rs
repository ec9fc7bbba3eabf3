//! What the watched ranks did, in the trace-event JSON that Perfetto opens.

use std::io::{self, Write};

use packetloom_report::human;
use packetloom_units::Time;
use serde_json::json;

use super::Results;
use crate::Plan;

/// One bar on a rank's timeline.
struct Slice {
    job: usize,
    rank: u32,
    start: Time,
    end: Time,
    name: String,
}

/// A job is a process. A rank is as many threads as it has operations under way at once.
pub(super) fn write(plan: &Plan<'_>, results: &Results, output: &mut dyn Write) -> io::Result<()> {
    write!(output, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut separator = "";
    let mut event = |event: serde_json::Value| {
        write!(output, "{}\n{event}", std::mem::replace(&mut separator, ","))
    };
    for (pid, placed) in (1..).zip(&plan.jobs) {
        event(
            json!({ "ph": "M", "name": "process_name", "pid": pid, "args": { "name": placed.job.name } }),
        )?;
    }
    let mut threads = plan.jobs.len();
    for slices in slices(plan, results)?.chunk_by(|a, b| (a.job, a.rank) == (b.job, b.rank)) {
        let (topology, pid, rank) = (&plan.scenario.topology, slices[0].job + 1, slices[0].rank);
        let host =
            topology.host_name(topology.host_of_gpu(plan.jobs[slices[0].job].gpus[rank as usize]));
        let mut free_at: Vec<Time> = Vec::new();
        for slice in slices {
            let lane =
                free_at.iter().position(|&free| free <= slice.start).unwrap_or(free_at.len());
            let tid = threads + 1 + lane;
            if lane == free_at.len() {
                free_at.push(Time::ZERO);
                let name = format!("rank {rank} on {host}");
                event(
                    json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": { "name": name } }),
                )?;
            }
            free_at[lane] = slice.end;
            let (ts, dur) = (slice.start.as_us_f64(), (slice.end - slice.start).as_us_f64());
            event(
                json!({ "ph": "X", "name": slice.name, "pid": pid, "tid": tid, "ts": ts, "dur": dur }),
            )?;
        }
        threads += free_at.len();
    }
    writeln!(output, "\n]}}")
}

/// Operations that took time, and for jobs that have none, their flows. By job, rank and start.
fn slices(plan: &Plan<'_>, results: &Results) -> io::Result<Vec<Slice>> {
    let outcome = &results.outcome;
    let slice = |job, rank, start: Time, end: Option<Time>, name: String| match end {
        Some(end) => Slice { job, rank, start, end, name },
        None => {
            Slice { job, rank, start, end: outcome.end.max(start), name: name + " (unfinished)" }
        }
    };
    let operations = &outcome.watched.operations;
    let has_operations =
        |job: usize| operations.binary_search_by_key(&job, |op| op.job as usize).is_ok();
    let mut flows = Vec::new();
    outcome.flows.try_for_each(|flow| {
        if flow.src < plan.scenario.watch.ranks
            && !has_operations(flow.job)
            && let Some(start) = flow.start
        {
            let name = format!("send {} to rank {}", human::bytes(flow.bytes.get()), flow.dst);
            flows.push(slice(flow.job, flow.src, start, flow.delivered, name));
        }
        Ok(())
    })?;
    let operations = operations.iter().filter(|op| op.end != Some(op.start));
    let operations =
        operations.map(|op| slice(op.job as usize, op.rank, op.start, op.end, op.name.clone()));
    let mut slices: Vec<Slice> = operations.chain(flows).collect();
    slices.sort_by_key(|slice| (slice.job, slice.rank, slice.start));
    Ok(slices)
}
