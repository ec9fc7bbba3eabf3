//! One measurement: the real programs of a set of jobs, run together by the caller's engines.
//!
//! All jobs iterate until the trial is stopped, so none is ever timed without its neighbours.

use std::sync::Arc;

use packetloom_collectives::Steering;
use packetloom_placement::JobId;
use packetloom_placement::interference::Cycle;
use packetloom_topology::GpuId;
use packetloom_units::{Time, mix};

use crate::traffic::RoutedJob;
use crate::{Fidelity, ReplayError, Result};

/// A job that is far slower than expected gets trials this many times as long.
const EXTENSIONS: [u32; 4] = [1, 4, 16, 64];
/// A job that is alone repeats itself.
pub(crate) const ITERATIONS_ALONE: u32 = 2;
/// The quickest job of a set gets at most this many times the iterations that were asked for.
const MOST_REPEATS: f64 = 20.0;

/// What a replay needs from its caller: engines, a cache, and a way to report and stop.
pub trait Backend: Sync {
    /// Runs `trial` at `level`, and gives the times at which each job's iterations ended.
    fn run(&self, trial: &Trial, level: Fidelity) -> Result<Vec<Vec<Time>>>;

    /// What was stored under `key` by a replay with the same network and traffic.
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

/// Jobs to be run together.
#[derive(Clone)]
#[non_exhaustive]
pub struct Trial {
    /// The jobs.
    pub jobs: Vec<TrialJob>,
    /// When to stop, unless the jobs are to end by themselves.
    pub stop_at: Option<Time>,
    /// Of the slowest job.
    iterations: u32,
    /// Stands for the jobs' traffic and paths.
    digest: u128,
}

/// One job of a [`Trial`].
#[derive(Clone)]
#[non_exhaustive]
pub struct TrialJob {
    /// Its row in the replay's results.
    pub id: JobId,
    /// Its place in [`Replay::traffic`](crate::Replay::traffic).
    pub class: usize,
    /// Its GPUs, in rank order.
    pub gpus: Vec<GpuId>,
    /// What its class's messages are multiplied by.
    pub stretch: f64,
    /// The compute before each iteration's messages, unless its class has its own.
    pub compute: Option<Time>,
    /// When it starts.
    pub start: Time,
    /// How often it iterates.
    pub iterations: u32,
    /// The paths that the provider has given it.
    pub steering: Option<Arc<Steering>>,
}

impl Trial {
    /// The jobs of `set` in their `cycles`, for so many `iterations` of the slowest after its first.
    pub(crate) fn new(set: &[Arc<RoutedJob>], cycles: &[Cycle], iterations: u32) -> Self {
        let periods = || cycles.iter().map(|cycle| cycle.period_s * cycle.stretch);
        let (iterations, length_s) = length(periods(), iterations);
        let stop_s = length_s + cycles.iter().map(|cycle| cycle.start_s).fold(0.0, f64::max);
        let job = |(job, cycle): (&Arc<RoutedJob>, &Cycle)| {
            // Twice what could fit, so that the job is still running at the end.
            let iterations = (2.0 * stop_s / (job.sender().alone_s() * cycle.stretch)) as u32;
            TrialJob {
                start: Time::from_secs_f64(cycle.start_s),
                iterations,
                ..TrialJob::new(job, cycle.stretch)
            }
        };
        match set {
            [only] => Self::alone(only, TrialJob::new(only, 1.0)),
            _ => Self {
                jobs: set.iter().zip(cycles).map(job).collect(),
                stop_at: Some(Time::from_secs_f64(stop_s)),
                iterations,
                digest: digest(set.iter().flat_map(|job| job.identity())),
            },
        }
    }

    /// The program of `job`, which is `routed`, alone in its ideal place.
    pub(crate) fn ideal(routed: &RoutedJob, job: &TrialJob) -> Self {
        let ideal = routed.ideal.as_deref().unwrap_or(routed);
        Self::alone(ideal, TrialJob { compute: job.compute, ..TrialJob::new(ideal, job.stretch) })
    }

    fn alone(routed: &RoutedJob, job: TrialJob) -> Self {
        Self {
            jobs: vec![job],
            stop_at: None,
            iterations: ITERATIONS_ALONE,
            digest: digest(routed.identity()),
        }
    }

    /// Says all that its result at `level` depends on, given the network.
    pub(crate) fn key(&self, level: Fidelity) -> u128 {
        let of_job = |job: &TrialJob| {
            let compute = job.compute.unwrap_or_default();
            [job.stretch.to_bits(), compute.as_ps(), job.start.as_ps(), job.iterations.into()]
        };
        let own = [self.digest as u64, (self.digest >> 64) as u64, level as u64];
        digest(own.into_iter().chain(self.jobs.iter().flat_map(of_job)))
    }

    /// The mean seconds of each job's iterations, of those that begin once all jobs have started.
    pub(crate) fn measure(&self, level: Fidelity, backend: &dyn Backend) -> Result<Vec<f64>> {
        let last_start =
            self.jobs.iter().map(|job| job.start).max().filter(|_| self.stop_at.is_some());
        let mut trial = self.clone();
        for extension in EXTENSIONS {
            trial.stop_at = self.stop_at.map(|time| time.saturating_mul(extension.into()));
            for (longer, job) in trial.jobs.iter_mut().zip(&self.jobs) {
                longer.iterations = job.iterations.saturating_mul(extension);
            }
            let is_last = extension == EXTENSIONS[EXTENSIONS.len() - 1];
            let fewest = if is_last { 1 } else { (self.iterations as usize / 3).max(1) };
            let mean = |(ends, job): (Vec<Time>, &TrialJob)| {
                let bounds = [&[job.start], &ends[..]].concat();
                let bounds = &bounds[bounds.partition_point(|&time| Some(time) <= last_start)..];
                let count = bounds.len().checked_sub(1).filter(|&count| count >= fewest)?;
                Some((bounds[count] - bounds[0]).as_secs_f64() / count as f64)
            };
            if let Some(seconds) =
                backend.run(&trial, level)?.into_iter().zip(&self.jobs).map(mean).collect()
            {
                return Ok(seconds);
            }
        }
        let (jobs, time) = (self.jobs.len(), trial.stop_at.unwrap_or_default());
        Err(ReplayError::Stuck(format!(
            "one of {jobs} jobs that share links made almost no progress in {time}"
        )))
    }

    /// Its jobs with so many iterations that all end together, if each takes its `periods_s`.
    pub(crate) fn into_even_jobs(mut self, periods_s: &[f64]) -> Vec<TrialJob> {
        if self.stop_at.is_some() {
            let (_, length_s) = length(periods_s.iter().copied(), self.iterations);
            for (job, period_s) in self.jobs.iter_mut().zip(periods_s) {
                job.iterations = (length_s / period_s).round() as u32;
            }
        }
        self.jobs
    }
}

impl TrialJob {
    fn new(job: &RoutedJob, stretch: f64) -> Self {
        let steering = job.is_pinned.then(|| {
            let mut steering = Steering::default();
            for flow in &job.traffic.flows {
                steering.pin(&job.demand.connections()[flow.connection], flow.entropy);
            }
            Arc::new(steering)
        });
        Self {
            id: job.id,
            class: job.class,
            gpus: job.gpus.clone(),
            stretch,
            compute: (!job.pace.is_stated)
                .then(|| Time::from_secs_f64(job.pace.silent_s * stretch)),
            start: Time::ZERO,
            iterations: ITERATIONS_ALONE,
            steering,
        }
    }
}

/// About how often each job of `set` iterates in its trial.
pub(crate) fn repeats(set: &[Arc<RoutedJob>], iterations: u32) -> impl Iterator<Item = f64> {
    let periods = || set.iter().map(|job| job.sender().alone_s());
    // Periods that are ours to choose are stretched by up to two.
    let stretch = if set.iter().all(|job| job.pace.is_stated) { 1.0 } else { 2.0 };
    let length_s = stretch * length(periods(), iterations).1;
    periods().map(
        move |period_s| if set.len() == 1 { ITERATIONS_ALONE.into() } else { length_s / period_s },
    )
}

/// The iterations that the slowest of these periods gets after its first, and the time for all.
fn length(periods_s: impl Iterator<Item = f64>, iterations: u32) -> (u32, f64) {
    let (shortest_s, longest_s) =
        periods_s.fold((f64::INFINITY, 0.0f64), |(low, high), it| (low.min(it), high.max(it)));
    let affordable = MOST_REPEATS * f64::from(iterations) * shortest_s / longest_s;
    let iterations = iterations.min(affordable as u32).max(2);
    (iterations, f64::from(iterations + 1) * longest_s)
}

fn digest(words: impl Iterator<Item = u64>) -> u128 {
    let (high, low) =
        words.fold((0, 1), |(high, low), word| (mix(high ^ word), mix(low).wrapping_add(word)));
    u128::from(high) << 64 | u128::from(mix(low))
}
