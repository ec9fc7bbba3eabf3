//! Times a set of jobs at the chosen fidelity. Each packet-level measurement is made once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_kernel::par_map;
use packetloom_report::ReplaySummary;
use packetloom_units::mix;

use crate::contention::JobSet;
use crate::engine::Engine;
use crate::traffic::RoutedJob;
use crate::{Fidelity, PacketBackend, Replay, Result, TrafficClass, packet_run};
use packetloom_flow::FlowModel;

/// How far a copy of the engine runs ahead in search of sets for idle threads to measure.
const LOOKAHEAD_STEPS: usize = 500;

pub(crate) struct Measurer<'a> {
    replay: &'a Replay<'a>,
    backend: &'a dyn PacketBackend,
    /// For each set measured, the seconds that each job needs for all its traffic.
    measured: BTreeMap<u128, Vec<f64>>,
    /// The measurements that the result rests on. A look ahead may have made more.
    used: BTreeSet<u128>,
}

impl<'a> Measurer<'a> {
    pub fn new(replay: &'a Replay<'a>, backend: &'a dyn PacketBackend) -> Self {
        Self { replay, backend, measured: BTreeMap::new(), used: BTreeSet::new() }
    }

    pub fn measurements(&self) -> u64 {
        self.used.len() as u64
    }

    /// Makes the measurements that [`slowdowns`](Self::slowdowns) needs for `sets`.
    pub fn prepare(&mut self, sets: &[JobSet], engine: Option<&Engine>) -> Result<()> {
        match self.replay.settings.fidelity {
            Fidelity::Packet => self.measure(sets, engine),
            _ => Ok(()),
        }
    }

    /// How many times as long as ideal each job's iterations take.
    pub fn slowdowns(&self, set: &JobSet) -> Vec<f64> {
        self.packet_slowdowns(set).unwrap_or_else(|| self.flow_slowdowns(set))
    }

    /// Records how far the flow level's slowdowns are from the packet level's on `sample`, in which
    /// a set may occur several times.
    pub fn compare_levels(&mut self, sample: &[JobSet], summary: &mut ReplaySummary) -> Result<()> {
        self.measure(sample, None)?;
        let (mut error, mut bias, mut worst) = (0.0, 0.0, 0.0f64);
        for set in sample {
            let gpus: usize = set.iter().map(|job| job.gpus.len()).sum();
            for ((job, flow), packet) in
                set.iter().zip(self.flow_slowdowns(set)).zip(self.slowdowns(set))
            {
                let weight = job.gpus.len() as f64 / (gpus * sample.len()) as f64;
                let off = flow / packet - 1.0;
                (error, bias, worst) =
                    (error + weight * off.abs(), bias + weight * off, worst.max(off.abs()));
            }
        }
        [summary.flow_vs_packet_error, summary.flow_vs_packet_bias, summary.flow_vs_packet_worst] =
            [error, bias, worst].map(|value| (!sample.is_empty()).then_some(value));
        Ok(())
    }

    fn model(&self) -> &'a FlowModel {
        self.replay.cluster.flow_model()
    }

    fn flow_slowdowns(&self, set: &JobSet) -> Vec<f64> {
        let footprints: Vec<_> = set.iter().map(|job| &job.footprint).collect();
        let timed = set.iter().zip(self.model().contended_seconds(&footprints));
        timed
            .map(|(job, seconds)| self.slowdown(job, seconds, ideal_of(job).footprint.alone_s))
            .collect()
    }

    fn packet_slowdowns(&self, set: &JobSet) -> Option<Vec<f64>> {
        if self.measured.is_empty() {
            return None;
        }
        let slowdown = |(job, &seconds): (&Arc<RoutedJob>, &f64)| {
            let ideal_s = match ideal_set(job) {
                Some(ideal) => self.measured.get(&key(&ideal))?[0],
                None => ideal_of(job).footprint.alone_s,
            };
            Some(self.slowdown(job, seconds, ideal_s))
        };
        set.iter().zip(self.measured.get(&key(set))?).map(slowdown).collect()
    }

    /// A lucky hash can beat the ideal place's, but no job is credited with more than ideal.
    fn slowdown(&self, job: &RoutedJob, seconds: f64, ideal_s: f64) -> f64 {
        let TrafficClass { comm_fraction, .. } = self.replay.traffic[job.class];
        let excess = seconds / ideal_s - 1.0;
        if excess.is_finite() && excess > 1e-9 { 1.0 + comm_fraction * excess } else { 1.0 }
    }

    fn measure(&mut self, sets: &[JobSet], engine: Option<&Engine>) -> Result<()> {
        let needed: Vec<JobSet> = with_ideals(sets).collect();
        let mut missing = BTreeMap::new();
        self.find_missing(needed.iter().cloned(), &mut missing);
        if let Some(engine) = engine.filter(|_| !missing.is_empty() && self.replay.threads > 1) {
            self.look_ahead(engine.clone(), sets.to_vec(), &mut missing);
        }
        let mut results = self.measure_all(missing);
        for key in needed.iter().map(key) {
            if let Some(result) = results.remove(&key) {
                self.measured.insert(key, result?);
            }
            self.used.insert(key);
        }
        // A guessed set that failed may never occur, and fails again if it does.
        self.measured
            .extend(results.into_iter().filter_map(|(key, result)| Some((key, result.ok()?))));
        Ok(())
    }

    fn find_missing(
        &mut self,
        sets: impl Iterator<Item = JobSet>,
        missing: &mut BTreeMap<u128, JobSet>,
    ) {
        for set in sets {
            let key = key(&set);
            if !self.measured.contains_key(&key) {
                match self.backend.cached(key).filter(|seconds| seconds.len() == set.len()) {
                    Some(seconds) => _ = self.measured.insert(key, seconds),
                    None => _ = missing.insert(key, set),
                }
            }
        }
    }

    /// Each measurement decides what comes next, so the next sets can only be guessed: by running
    /// on with the flow-level model wherever a measurement is missing.
    fn look_ahead(
        &mut self,
        mut engine: Engine,
        mut sets: Vec<JobSet>,
        missing: &mut BTreeMap<u128, JobSet>,
    ) {
        for _ in 0..LOOKAHEAD_STEPS {
            if missing.len() >= 2 * self.replay.threads {
                return;
            }
            sets.iter().for_each(|set| engine.set_slowdowns(set, &self.slowdowns(set)));
            let Ok(Some(step)) = engine.advance() else { return };
            sets = step.changed;
            self.find_missing(with_ideals(&sets), missing);
        }
    }

    fn measure_all(&self, sets: BTreeMap<u128, JobSet>) -> BTreeMap<u128, Result<Vec<f64>>> {
        let (model, settings, backend) = (self.model(), &self.replay.settings, self.backend);
        let results = par_map(self.replay.threads, sets, |(key, set)| {
            let seconds = packet_run::measure(&set, model, settings, backend);
            (key, seconds.inspect(|seconds| backend.store(key, seconds)))
        });
        results.into_iter().collect()
    }
}

fn ideal_of(job: &Arc<RoutedJob>) -> &Arc<RoutedJob> {
    job.ideal.as_ref().unwrap_or(job)
}

/// The job alone in its ideal place, if it has anything for a packet engine to carry there.
fn ideal_set(job: &Arc<RoutedJob>) -> Option<JobSet> {
    let ideal = ideal_of(job);
    (!ideal.traffic.flows.is_empty()).then(|| JobSet::from([Arc::clone(ideal)]))
}

fn with_ideals(sets: &[JobSet]) -> impl Iterator<Item = JobSet> {
    sets.iter().flat_map(|set| set.iter().filter_map(ideal_set).chain([Arc::clone(set)]))
}

/// A job's size fixes its traffic, so its GPUs and its paths say all that a measurement depends on.
fn key(set: &JobSet) -> u128 {
    let words = set.iter().flat_map(|job| {
        let gpus = job.gpus.iter().map(|gpu| u64::from(gpu.0));
        gpus.chain([u64::MAX]).chain(job.traffic.flows.iter().map(|flow| u64::from(flow.entropy)))
    });
    let (high, low) =
        words.fold((0, 1), |(high, low), word| (mix(high ^ word), mix(low).wrapping_add(word)));
    u128::from(high) << 64 | u128::from(mix(low))
}
