//! A job that replays a file.

use std::path::PathBuf;
use std::sync::Arc;

use packetloom_collectives::{Library, Workload};
use packetloom_formats::{Format, Trace, TraceOptions, read_trace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, JobSite, Kind, Traffic, library};
use crate::document::Table;
use crate::error::{Error, Result};

pub(super) const KIND: Kind =
    Kind { key: "trace", read, describe: |catalog| catalog.keys::<TraceKeys>("job") };

#[derive(Serialize, Deserialize, JsonSchema)]
struct TraceKeys {
    /// The file that the job replays.
    trace: PathBuf,
    /// That file's format, if its content does not tell.
    format: Option<String>,
    /// The unit of the start times in an htsim matrix: `us`, the default, or `ps`.
    start_unit: Option<String>,
}

fn read(
    table: &mut Table,
    gpus: Option<u32>,
    context: &mut Context<'_>,
) -> Result<Arc<dyn Traffic>> {
    table.anchor_path("trace")?;
    let keys: TraceKeys = table.take()?;
    let mut options = TraceOptions::default();
    options.format = table.parse_key("format")?;
    options.start_unit = table.parse_key("start_unit")?;
    options.scale = context.general.scale;
    options.topology = context.topology.cloned();
    options.gpus = gpus;
    let parsed = read_trace(&keys.trace, &options).map_err(Error::input)?;
    context.warnings.extend(parsed.warnings.iter().map(ToString::to_string));
    if parsed.value.is_endless && context.general.stop_at.is_none() {
        let error = table.origin("trace").error("this trace has a flow that never ends");
        return Err(error.help("give the run a limit, such as --set stop_at=1ms"));
    }
    let mut trace = parsed.value;
    if options.start_unit.is_some() && trace.format != Format::HtsimMatrix {
        let path = keys.trace.display();
        context.warnings.push(format!("`start_unit` is ignored: {path} is no htsim matrix"));
    }
    context.topology.iter().try_for_each(|topology| check_ranks(&trace, topology.gpu_count()))?;
    let mut library = Library::default();
    if iterates(&trace) {
        let iterations = library::iterations(table)?;
        trace.schedule = trace.schedule.map(|schedule| schedule.repeated(iterations));
        library = library::read(table, context.registry)?;
    }
    Ok(Arc::new(TraceJob { trace, library }))
}

fn iterates(trace: &Trace) -> bool {
    matches!(trace.format, Format::Chakra | Format::SimaiWorkload | Format::Workload)
}

/// Points at the first flow that a topology of `gpus` GPUs has no room for.
fn check_ranks(trace: &Trace, gpus: u32) -> Result<()> {
    let mut first = None;
    if trace.workload.ranks() > gpus {
        trace.workload.listed_flows(&mut |flow| {
            let rank = flow.src.max(flow.dst);
            first = first.or(flow.row.zip(Some(rank)).filter(|_| rank >= gpus));
        });
    }
    let error = first.and_then(|(row, rank)| {
        let found = format!("expected a rank below {gpus}, the topology's GPUs, found {rank}");
        trace.error_at_flow(row, found)
    });
    error.map_or(Ok(()), |error| Err(Error::input(error)))
}

struct TraceJob {
    trace: Trace,
    /// Plans the trace's collectives, if its format has any.
    library: Library,
}

impl Traffic for TraceJob {
    fn has_period(&self) -> bool {
        iterates(&self.trace)
    }

    fn ranks(&self) -> Option<u32> {
        Some(self.trace.workload.ranks())
    }

    fn workload(&self, site: &JobSite<'_>) -> Result<Arc<dyn Workload>> {
        match &self.trace.schedule {
            Some(schedule) => site.plan(schedule, &self.library),
            None => Ok(Arc::clone(&self.trace.workload)),
        }
    }

    fn trace(&self) -> Option<&Trace> {
        Some(&self.trace)
    }
}
