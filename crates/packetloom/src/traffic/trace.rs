//! A job that replays a file.

use std::path::PathBuf;
use std::sync::Arc;

use packetloom_collectives::{Library, Workload};
use packetloom_formats::{Format, Trace, TraceOptions, read_trace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Kind, Seating, Traffic, library};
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
    let mut library = None;
    if matches!(trace.format, Format::Chakra | Format::SimaiWorkload) {
        let iterations = library::iterations(table)?;
        trace.schedule = trace.schedule.map(|schedule| schedule.repeated(iterations));
        library = Some(library::read(table, context.registry)?);
    }
    Ok(Arc::new(Replay { trace, library }))
}

struct Replay {
    trace: Trace,
    /// Plans the trace's collectives, if its format has any.
    library: Option<Library>,
}

impl Traffic for Replay {
    fn ranks(&self) -> Option<u32> {
        Some(self.trace.workload.ranks())
    }

    fn workload(&self, seating: &Seating<'_>) -> Result<Arc<dyn Workload>> {
        match self.trace.schedule.as_ref().zip(self.library.as_ref()) {
            Some((schedule, library)) => seating.plan(schedule, library),
            None => Ok(Arc::clone(&self.trace.workload)),
        }
    }

    fn trace(&self) -> Option<&Trace> {
        Some(&self.trace)
    }
}
