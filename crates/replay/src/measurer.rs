//! Times a set of jobs at the chosen fidelity. Each trial is run once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_kernel::par_map;
use packetloom_placement::interference::{self, Cycle, slowdown};

use crate::contention::JobSet;
use crate::cost::Method;
use crate::engine::Engine;
use crate::traffic::RoutedJob;
use crate::trial::Trial;
use crate::{Backend, Cost, Fidelity, MomentJob, Replay, ReplaySettings, Result};

/// How far a copy of the engine runs ahead in search of sets for idle threads to measure.
const LOOKAHEAD_STEPS: usize = 500;
/// No set gets more than one in so many of the steps that the flow level may take.
const FEWEST_SHARES: usize = 10;
/// The phases at which jobs of one period are timed, where theirs are not known. It is prime, so
/// that each pair of up to so many jobs meets at evenly spaced offsets.
const PHASES: u32 = 7;

pub(crate) struct Measurer<'a> {
    replay: &'a Replay<'a>,
    backend: &'a dyn Backend,
    /// For each trial that has been run, the seconds of each job's mean iteration.
    measured: BTreeMap<u128, Vec<f64>>,
    /// The trials with packets that the result rests on. A look ahead may have made more.
    used: BTreeSet<u128>,
    /// In a dry replay: the packet-hops of each set that would be measured.
    foreseen: BTreeMap<u128, f64>,
    /// Multiplies the iterations for which phases are followed.
    care: u32,
    steps_of_a_set: f64,
    /// Whether a set that has programs of its own was timed by its phases.
    has_simplified: bool,
    /// Which of the [`PHASES`] jobs start at, in place of their own times.
    phase: Option<u32>,
}

/// The trials of one set: of all its jobs together, and then of each in its ideal place.
struct Trials {
    level: Fidelity,
    all: Vec<Trial>,
}

type Missing = BTreeMap<u128, (Trial, Fidelity)>;

impl<'a> Measurer<'a> {
    /// For about so many `sets`.
    pub fn new(replay: &'a Replay<'a>, backend: &'a dyn Backend, sets: usize) -> Self {
        let steps_of_a_set = replay.settings.flow_steps as f64 / sets.max(FEWEST_SHARES) as f64;
        Self {
            replay,
            backend,
            measured: BTreeMap::new(),
            used: BTreeSet::new(),
            foreseen: BTreeMap::new(),
            care: 1,
            steps_of_a_set,
            has_simplified: false,
            phase: None,
        }
    }

    /// For a few sets whose small differences matter.
    pub fn thorough(replay: &'a Replay<'a>, backend: &'a dyn Backend, sets: usize) -> Self {
        Self { care: 10, ..Self::new(replay, backend, sets) }
    }

    pub fn measurements(&self) -> u64 {
        self.used.len() as u64
    }

    pub fn cost(&self) -> Cost {
        Cost { sets: self.foreseen.len() as u64, packet_hops: self.foreseen.values().sum() }
    }

    /// For each of `sets`, how many times as long as ideal each job's iterations take.
    pub fn slowdowns(&mut self, sets: &[JobSet], engine: Option<&Engine>) -> Result<Vec<Vec<f64>>> {
        let mut sets = Vec::from_iter(sets.iter().map(|set| (set, self.method(set))));
        self.has_simplified |=
            sets.iter().any(|(set, method)| method.is_none() && has_programs(set));
        for (set, method) in sets.iter_mut().filter(|_| self.replay.is_dry) {
            if let Some(method) = method.take_if(|it| it.level != Fidelity::Flow) {
                let key = Trial::new(set, &self.cycles(set), method.iterations).key(method.level);
                self.foreseen.insert(key, method.packet_hops(set));
            }
        }
        self.slowdowns_by(&sets, engine)
    }

    /// The same, each by its own method, or with none by following its phases.
    pub fn slowdowns_by(
        &mut self,
        sets: &[(&JobSet, Option<Method>)],
        engine: Option<&Engine>,
    ) -> Result<Vec<Vec<f64>>> {
        let trials = sets.iter().map(|&(set, method)| Some(self.trials(set, method?)));
        let trials = Vec::from_iter(trials);
        let mut missing = Missing::new();
        trials.iter().flatten().for_each(|trials| self.find_missing(trials, &mut missing));
        if let Some(engine) = engine.filter(|_| !missing.is_empty() && self.replay.threads > 1) {
            let sets = sets.iter().map(|(set, _)| Arc::clone(set)).collect();
            self.look_ahead(engine.clone(), sets, &mut missing);
        }
        self.measure(missing, &trials)?;
        let both = sets.iter().zip(&trials);
        Ok(both.map(|((set, _), trials)| self.best_known(set, trials.as_ref())).collect())
    }

    /// The same as [`moment`](Self::moment), where it is not known when the jobs began. Jobs of one
    /// period keep their offset, so their slowdowns are the means over all offsets. The programs
    /// are those of the offset that comes nearest.
    pub fn mean_moment(&mut self, set: &JobSet) -> Result<Vec<MomentJob>> {
        let stated = set.iter().filter(|job| job.pace.is_stated).map(|job| job.sender().alone_s());
        let mut periods_s = Vec::from_iter(stated);
        periods_s.sort_by(f64::total_cmp);
        let iterations = f64::from(self.replay.settings.iterations);
        if periods_s.windows(2).all(|pair| (pair[1] - pair[0]) * iterations > pair[0]) {
            return self.moment(set);
        }
        let at_phase = |phase| {
            self.phase = Some(phase);
            self.moment(set)
        };
        let moments = (0..PHASES).map(at_phase).collect::<Result<Vec<_>>>();
        self.phase = None;
        let moments = moments?;
        let mean =
            |job: usize| moments.iter().map(|it| it[job].slowdown).sum::<f64>() / f64::from(PHASES);
        let means = Vec::from_iter((0..set.len()).map(mean));
        let distance = |moment: &Vec<MomentJob>| -> f64 {
            moment.iter().zip(&means).map(|(job, mean)| (job.slowdown - mean).abs()).sum()
        };
        let nearest = moments.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        let jobs = nearest.into_iter().flatten().zip(&means);
        Ok(jobs.map(|(it, &slowdown)| MomentJob { slowdown, ..it }).collect())
    }

    /// The programs by which `set` is timed, or would be, with what the replay found for each.
    pub fn moment(&mut self, set: &JobSet) -> Result<Vec<MomentJob>> {
        let slowdowns = self.slowdowns(std::slice::from_ref(set), None)?.concat();
        let (cycles, method) = (self.cycles(set), self.method(set));
        let iterations = method.map_or(self.replay.settings.iterations, |it| it.iterations);
        let trial = Trial::new(set, &cycles, iterations);
        let measured = method.and_then(|it| self.measured.get(&trial.key(it.level)));
        let followed = || cycles.iter().map(|cycle| cycle.period_s * cycle.stretch).collect();
        let jobs = trial.into_even_jobs(&measured.cloned().unwrap_or_else(followed)).into_iter();
        Ok(jobs.zip(slowdowns).map(|(job, slowdown)| MomentJob { job, slowdown }).collect())
    }

    /// Only a program's own run shows its latencies, and what its compute hides. A job that is
    /// known by its `comm_fraction` has neither, so its phases say all.
    pub fn flow_method(&self, set: &JobSet) -> Option<Method> {
        let links = self.replay.cluster.topology().link_count();
        let methods = [self.replay.settings.iterations, ReplaySettings::FEWEST_ITERATIONS];
        let mut methods =
            methods.into_iter().map(|iterations| Method { level: Fidelity::Flow, iterations });
        has_programs(set).then(|| methods.find(|it| it.steps(set, links) <= self.steps_of_a_set))?
    }

    /// What the user should know of how sets were timed.
    pub fn warning(&self) -> Option<String> {
        self.has_simplified.then(|| {
            "some programs are too long for `replay.flow_steps`, and are timed as if they computed \
             and sent once an iteration"
                .into()
        })
    }

    fn method(&self, set: &JobSet) -> Option<Method> {
        let settings = &self.replay.settings;
        match settings.fidelity {
            Fidelity::Flow | Fidelity::Sampled => self.flow_method(set),
            level => Some(Method::at(level, settings.iterations, set)),
        }
    }

    fn cycles(&self, set: &JobSet) -> Vec<Cycle> {
        let mut senders = Vec::from_iter(set.iter().map(|job| job.sender()));
        for (place, sender) in (0..).zip(&mut senders) {
            let step = |phase| (f64::from(phase) + 0.5) / f64::from(PHASES);
            sender.phase = self.phase.map(|phase| (f64::from(place) * step(phase)).fract());
        }
        let iterations = interference::affordable(self.replay.settings.iterations, set.len());
        interference::cycles(self.replay.cluster.flow_model(), &senders, self.care * iterations)
    }

    fn trials(&self, set: &JobSet, Method { level, iterations }: Method) -> Trials {
        let together = Trial::new(set, &self.cycles(set), iterations);
        let ideals = set.iter().zip(&together.jobs).map(|(routed, job)| Trial::ideal(routed, job));
        let mut all = Vec::from_iter(ideals);
        all.insert(0, together);
        Trials { level, all }
    }

    /// By the `trials` of `set` if they have been run, and otherwise by following its phases.
    fn best_known(&self, set: &JobSet, trials: Option<&Trials>) -> Vec<f64> {
        let measured = trials.and_then(|Trials { level, all }| {
            let seconds = |trial: &Trial| self.measured.get(&trial.key(*level));
            let both = seconds(&all[0])?.iter().zip(&all[1..]);
            both.map(|(&period_s, ideal)| Some(slowdown(period_s, seconds(ideal)?[0]))).collect()
        });
        let followed =
            |(job, cycle): (&Arc<RoutedJob>, Cycle)| slowdown(cycle.period_s, job.pace.ideal_s);
        measured.unwrap_or_else(|| set.iter().zip(self.cycles(set)).map(followed).collect())
    }

    fn measure(&mut self, missing: Missing, needed: &[Option<Trials>]) -> Result<()> {
        let backend = self.backend;
        let results = par_map(self.replay.threads, missing, |(key, (trial, level))| {
            let keep = |seconds: &Vec<f64>| {
                if level != Fidelity::Flow {
                    backend.store(key, seconds)
                }
            };
            (key, trial.measure(level, backend).inspect(keep))
        });
        let mut results = BTreeMap::from_iter(results);
        for Trials { level, all } in needed.iter().flatten() {
            for key in all.iter().map(|trial| trial.key(*level)) {
                if let Some(result) = results.remove(&key) {
                    self.measured.insert(key, result?);
                }
                self.used.extend((*level != Fidelity::Flow).then_some(key));
            }
        }
        // A guessed set that failed may never occur, and fails again if it does.
        self.measured
            .extend(results.into_iter().filter_map(|(key, result)| Some((key, result.ok()?))));
        Ok(())
    }

    fn find_missing(&mut self, trials: &Trials, missing: &mut Missing) {
        for trial in &trials.all {
            let key = trial.key(trials.level);
            if !self.measured.contains_key(&key) {
                match self.backend.cached(key).filter(|seconds| seconds.len() == trial.jobs.len()) {
                    Some(seconds) => _ = self.measured.insert(key, seconds),
                    None => _ = missing.insert(key, (trial.clone(), trials.level)),
                }
            }
        }
    }

    /// Each measurement decides what comes next, so the next sets can only be guessed: by running
    /// on with the flow-level model wherever a measurement is missing.
    fn look_ahead(&mut self, mut engine: Engine, mut sets: Vec<JobSet>, missing: &mut Missing) {
        for _ in 0..LOOKAHEAD_STEPS {
            for set in &sets {
                let trials = self.method(set).map(|method| self.trials(set, method));
                trials.iter().for_each(|trials| self.find_missing(trials, missing));
                engine.set_slowdowns(set, &self.best_known(set, trials.as_ref()));
            }
            if missing.len() >= 2 * self.replay.threads {
                return;
            }
            let Ok(Some(step)) = engine.advance() else { return };
            sets = step.changed;
        }
    }
}

fn has_programs(set: &JobSet) -> bool {
    set.iter().any(|job| job.pace.is_stated)
}
