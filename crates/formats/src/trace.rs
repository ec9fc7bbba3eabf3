//! The traffic of one job, from a file of any trace format.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use packetloom_collectives::{Counts, Layout, Library, Schedule, Workload};
use packetloom_topology::Topology;
use packetloom_units::{Bytes, Time};

use crate::htsim::{self, FailedUplink, StartUnit};
use crate::{Error, Format, Parsed, Result, Source, aicb, chakra, flow_csv, goal, ns3, workload};

/// Reads the trace at `path`.
pub fn read_trace(path: &Path, options: &TraceOptions) -> Result<Parsed<Trace>> {
    if options.format.map_or_else(|| Format::is_chakra(path), |format| format == Format::Chakra) {
        return chakra::read(path, options);
    }
    Trace::parse(&Source::open(path)?, options)
}

/// What a trace file asks of a run.
#[derive(Clone)]
#[non_exhaustive]
pub struct Trace {
    /// The format that it was read as.
    pub format: Format,
    /// Its ranks' programs, with any collectives planned for one rank a server.
    pub workload: Arc<dyn Workload>,
    /// The schedule behind them, if there is one, to plan its collectives for a real placement.
    pub schedule: Option<Schedule>,
    /// How many point-to-point messages it sends.
    pub messages: u64,
    /// Their total size, without the endless ones.
    pub message_bytes: Bytes,
    /// Collective operations, summed over ranks.
    pub collectives: u64,
    /// Further counts, in its format's own terms and before any scaling.
    pub facts: BTreeMap<String, u64>,
    /// Whether some flow never ends, so that the run needs a time limit.
    pub is_endless: bool,
    /// Links that the trace wants down from the start.
    pub failed_uplinks: Vec<FailedUplink>,
    /// Idle time before the first flow, which the workload leaves out and the job's start adds.
    /// ns-3 flow lists start at 2 s by convention.
    pub lead_in: Time,
    /// How many traffic classes its messages use above the job's own.
    pub extra_classes: u8,
    /// In an ns-3 flow list, each flow's destination port.
    pub ports: Vec<u16>,
    /// For an ns-3 flow list on an ns-3 topology, each rank's node id, by which results name it.
    pub node_ids: Vec<u32>,
    /// In a flow list, the file's name and the line of each flow.
    pub(crate) lines: Option<(String, Arc<[usize]>)>,
}

impl Trace {
    /// Reads a trace in any of the text formats.
    pub fn parse(source: &Source, options: &TraceOptions) -> Result<Parsed<Self>> {
        let format = options.format.map_or_else(|| Format::of(source), Ok)?;
        source.check_memory(format)?;
        match format {
            Format::HtsimMatrix => htsim::matrix::read(source, options),
            Format::Ns3Flows => ns3::flows::read(source, options),
            Format::FlowCsv => flow_csv::read(source, options),
            Format::SimaiWorkload => aicb::read(source, options),
            Format::Goal => {
                let schedule = goal::read_for(source, options.topology.as_deref())?;
                Self::of_schedule(source.name(), Format::Goal, schedule, options)
            }
            Format::Workload => {
                Self::of_schedule(source.name(), format, workload::read(source)?, options)
            }
            other => Err(source.error(format!("expected a trace, found a file of format {other}"))),
        }
    }

    /// An error at the line of the flow that has this `row`, if the trace is a flow list.
    pub fn error_at_flow(&self, row: u64, message: impl Into<String>) -> Option<Error> {
        let (file, lines) = self.lines.as_ref()?;
        Some(Error::at_line(file, *lines.get(row as usize)?, message))
    }

    pub(crate) fn of_schedule(
        file: &str,
        format: Format,
        parsed: Parsed<Schedule>,
        options: &TraceOptions,
    ) -> Result<Parsed<Self>> {
        let (counts, schedule) = (parsed.value.counts(), parsed.value.scaled(options.scale));
        let workload =
            schedule.workload(&Layout::one_per_host(schedule.ranks()), &Library::default());
        let workload = workload.map_err(|error| Error::in_file(file, error.to_string()))?;
        let trace = Self {
            schedule: Some(schedule),
            messages: counts.messages,
            message_bytes: counts.message_bytes.scaled(options.scale),
            collectives: counts.collectives,
            ..Self::new(format, workload)
        };
        Ok(Parsed::new(trace, parsed.warnings))
    }

    /// A trace whose counts are still to be filled in.
    pub(crate) fn new(format: Format, workload: Arc<dyn Workload>) -> Self {
        Self {
            format,
            workload,
            schedule: None,
            messages: 0,
            message_bytes: Bytes::ZERO,
            collectives: 0,
            facts: BTreeMap::new(),
            is_endless: false,
            failed_uplinks: Vec::new(),
            lead_in: Time::ZERO,
            extra_classes: 0,
            ports: Vec::new(),
            node_ids: Vec::new(),
            lines: None,
        }
    }
}

/// What to say if a schedule's sends and receives cannot all meet.
pub(crate) fn unmatched(Counts { messages, receives, .. }: Counts) -> Option<String> {
    (messages != receives)
        .then(|| format!("the schedule has {messages} sends but {receives} receives"))
}

/// How to read a trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TraceOptions {
    /// Overrides recognition by content.
    pub format: Option<Format>,
    /// Multiplies message sizes and compute times.
    pub scale: f64,
    /// The unit of an htsim matrix's start times. Without it they are microseconds, with a warning
    /// if they look like picoseconds.
    pub start_unit: Option<StartUnit>,
    /// Where it will run. If that names its nodes by number, an ns-3 flow list means those nodes.
    pub topology: Option<Arc<Topology>>,
    /// The job's size, for a trace that leaves it open: a lone Chakra rank or an older SimAI file.
    pub gpus: Option<u32>,
}

impl TraceOptions {
    /// The ranks of a trace that suits any multiple of `unit`: the job's, or else the topology's.
    pub(crate) fn open_rank_count(&self, unit: u32) -> u32 {
        let available = self.topology.as_ref().map_or(0, |topology| topology.gpu_count());
        self.gpus.unwrap_or((available / unit).max(1) * unit)
    }
}

impl Default for TraceOptions {
    fn default() -> Self {
        Self { format: None, scale: 1.0, start_unit: None, topology: None, gpus: None }
    }
}
