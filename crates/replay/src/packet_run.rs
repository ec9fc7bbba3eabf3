//! One packet-level measurement of a set of jobs.
//!
//! Each job's iteration is scaled so that the flow-level model expects it to last the configured
//! time. All jobs then iterate side by side until the run is stopped, and the pace of each is read
//! from the ends of its iterations, once the pipeline has filled.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_collectives::{Message, Workload};
use packetloom_topology::{GpuId, LinkId};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use crate::condensed::{self, Condensed};
use crate::contention::JobSet;
use crate::traffic::RoutedJob;
use crate::{ReplayError, ReplaySettings, Result};
use packetloom_flow::{Flow, FlowModel};

/// A job of very many connections iterates more slowly, so that they still send full packets.
const SMALLEST_HEAVY_MESSAGE: f64 = 16_384.0;
/// A job that is far slower than expected gets runs this many times as long.
const EXTENSIONS: [u64; 4] = [1, 4, 16, 64];

/// What a replay needs from its caller: a packet engine, a cache, and a way to report and stop.
pub trait PacketBackend: Sync {
    /// Simulates `run` at packet level, and gives the times at which each job's iterations ended.
    fn simulate(&self, run: &PacketRun) -> Result<Vec<Vec<Time>>>;

    /// What was stored under `key` by a replay with the same network, traffic and settings.
    fn cached(&self, _key: u128) -> Option<Vec<f64>> {
        None
    }

    /// Keeps a measurement for later replays.
    fn store(&self, _key: u128, _seconds: &[f64]) {}

    /// Is called with the share of the jobs that have finished. False interrupts the replay.
    fn may_continue(&self, _progress: f64) -> bool {
        true
    }
}

/// Jobs that all start at time 0 and iterate until they are stopped.
#[non_exhaustive]
pub struct PacketRun {
    /// The jobs.
    pub jobs: Vec<PacketJob>,
    /// When to stop.
    pub stop_at: Time,
}

/// One job of a [`PacketRun`].
#[non_exhaustive]
pub struct PacketJob {
    /// Its GPUs, in rank order.
    pub gpus: Vec<GpuId>,
    /// Its scaled iterations.
    pub workload: Arc<dyn Workload>,
    /// The share of its traffic that one of them sends.
    scale: f64,
}

/// The seconds that each job of `set` needs for all its traffic, at the pace measured.
pub(crate) fn measure(
    set: &JobSet,
    model: &FlowModel,
    settings: &ReplaySettings,
    backend: &dyn PacketBackend,
) -> Result<Vec<f64>> {
    let (mut run, periods_s) = scaled_run(set, model, settings);
    let length = Time::from_secs_f64(periods_s).saturating_mul(settings.iterations.into());
    for extension in EXTENSIONS {
        run.stop_at = length.saturating_mul(extension);
        let ends = backend.simulate(&run)?;
        let seconds = set.iter().zip(&run.jobs).zip(&ends).map(|((job, scaled), ends)| {
            Some((period_s(ends)? / scaled.scale).max(job.traffic.scale_up_s))
        });
        if let Some(seconds) = seconds.collect() {
            return Ok(seconds);
        }
    }
    let (jobs, time) = (set.len(), run.stop_at);
    Err(ReplayError::Stuck(format!(
        "one of {jobs} jobs that share links made almost no progress in {time} at packet level"
    )))
}

/// The run, with the longest time that an iteration is expected to take in it.
fn scaled_run(set: &JobSet, model: &FlowModel, settings: &ReplaySettings) -> (PacketRun, f64) {
    let footprints: Vec<_> = set.iter().map(|job| &job.footprint).collect();
    let mut bytes_on: FxHashMap<LinkId, f64> = FxHashMap::default();
    for &(link, bytes) in footprints.iter().flat_map(|footprint| &footprint.links) {
        *bytes_on.entry(link).or_default() += bytes;
    }
    let (mut jobs, mut longest_s) = (Vec::new(), 0.0f64);
    for (job, expected_s) in set.iter().zip(model.contended_seconds(&footprints)) {
        let smallest = SMALLEST_HEAVY_MESSAGE / job.footprint.heaviest_bytes;
        let scale = (settings.iteration_time.as_secs_f64() / expected_s).max(smallest);
        longest_s = longest_s.max(scale * expected_s);
        let message = |flow: &Flow| {
            let mut message: Message = job.demand.connections()[flow.connection];
            message.path = job.is_pinned.then_some(flow.entropy).or(message.path);
            message.bytes = message.bytes.scaled(scale).max(Bytes::new(1));
            message
        };
        let kept = flows_that_matter(job, model, &bytes_on).map(|flow| (flow.connection, flow));
        let messages = BTreeMap::from_iter(kept).into_values().map(message).collect();
        let workload = Arc::new(Condensed::new(job.gpus.len() as u32, messages));
        jobs.push(PacketJob { gpus: job.gpus.clone(), scale, workload });
    }
    (PacketRun { jobs, stop_at: Time::ZERO }, longest_s)
}

/// A flow that has all its links to itself affects no other, and of those only the slowest can
/// set its job's pace. Leaving out the rest saves most of the packets of a well-placed job.
/// A sum in the network needs all its parts.
fn flows_that_matter<'a>(
    job: &'a RoutedJob,
    model: &FlowModel,
    bytes_on: &FxHashMap<LinkId, f64>,
) -> impl Iterator<Item = &'a Flow> {
    let (mut kept, mut slowest_alone) = (Vec::new(), (0.0, 0, None));
    for flow in &job.traffic.flows {
        let (mut is_alone, mut seconds, mut links) = (true, 0.0f64, 0);
        let is_hashed = model.conditions().routing.is_hashed();
        model.route_by_hash(flow, &mut |link, bytes| {
            is_alone &= bytes_on.get(&link) == Some(&bytes)
                && (is_hashed || !model.is_between_switches(link));
            (seconds, links) = (seconds.max(bytes / model.capacity(link)), links + 1);
        });
        if !is_alone || job.demand.connections()[flow.connection].sum.is_some() {
            kept.push(flow);
        } else if (seconds, links) > (slowest_alone.0, slowest_alone.1) {
            slowest_alone = (seconds, links, Some(flow));
        }
    }
    kept.into_iter().chain(slowest_alone.2)
}

/// The mean time between ends after the first. It spans whole turns of the pipeline, because
/// iterations that overlap can end in bunches.
fn period_s(ends: &[Time]) -> Option<f64> {
    let periods = ends.len().checked_sub(2)? / condensed::DEPTH * condensed::DEPTH;
    let (first, last) = (ends[ends.len() - 1 - periods], ends[ends.len() - 1]);
    (periods > 0).then(|| last.saturating_sub(first).as_secs_f64() / periods as f64)
}
