//! The loop over windows.
//!
//! **Invariant:** what this thread does between two windows depends on the number of shards, and
//! on the number of nodes only through binary searches.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use packetloom_units::Time;

use crate::balance::{Balancer, cut_evenly};
use crate::directory::Directory;
use crate::profile::{ProcessProfile, Profile};
use crate::workers::{Task, Workers};
use crate::{Control, END_OF_TIME, Ending, Factory, Model, Options, Processes, Progress};
use crate::{loads::Loads, pool::Pool, projection::Projection, window::Window};

/// The caller is shown the progress after about this much work, counted in events.
const WORK_BETWEEN_LOOKS: u64 = 50_000;
/// What an empty window costs, in events.
const WORK_OF_A_WINDOW: u64 = 10;
/// What it can cost between processes that must take turns on a core.
const WORK_OF_A_REDUCTION: u64 = 10_000;
/// However few nodes are busy, measurements are as far apart as this many thin windows.
const THIN_WINDOWS_PER_MEASUREMENT: u64 = 1000;

/// Runs on a process's first thread: starts each window, and speaks to the other processes.
pub(crate) struct Scheduler<'a, M: Model, F: Factory<M>> {
    pool: &'a mut dyn Pool,
    workers: &'a Workers<'a, M, F>,
    processes: &'a dyn Processes,
    has_peers: bool,
    options: &'a Options,
    /// The bounds of the processes.
    parts: &'a [u32],
    balancer: Balancer,
    projection: Projection,
    progress: Progress,
    /// Of the last window.
    events: u64,
    /// The load is next measured when so many events have run.
    next_measurement: u64,
    /// Spent in the pool's rounds, which time themselves, or with other processes.
    accounted: Duration,
    exchanging: Duration,
}

/// What a process reports after each window. Combined, a flag is set if any process set it.
struct WindowReport {
    earliest: Time,
    most_events: u64,
    is_interrupted: bool,
    has_new_cuts: bool,
}

impl<'a, M: Model, F: Factory<M>> Scheduler<'a, M, F> {
    pub(crate) fn new(
        pool: &'a mut dyn Pool,
        workers: &'a Workers<'a, M, F>,
        processes: &'a dyn Processes,
        options: &'a Options,
        parts: &'a [u32],
    ) -> Self {
        let nodes = parts[processes.rank()]..parts[processes.rank() + 1];
        let (delays, shards) = (&workers.delays, workers.shard_count());
        Self {
            pool,
            workers,
            processes,
            has_peers: processes.count() > 1,
            options,
            parts,
            balancer: Balancer::new(delays, nodes.clone(), shards),
            projection: Projection::new(delays, nodes, shards, options.thin_window),
            progress: Progress::default(),
            events: 0,
            next_measurement: options.thin_window.saturating_mul(THIN_WINDOWS_PER_MEASUREMENT),
            accounted: Duration::ZERO,
            exchanging: Duration::ZERO,
        }
    }

    pub(crate) fn run(
        mut self,
        controls: Vec<Control<M::Signal>>,
        watch: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> (Ending, Progress, Profile) {
        let began = Instant::now();
        self.assign_nodes(controls);
        let ending = self.run_windows(watch);
        self.round(Task::Retire);
        let profiles = self.processes.share(self.profile(began.elapsed()));
        self.progress.events = profiles.iter().map(|profile| profile.events).sum();
        (ending, self.progress, Profile::of(&profiles))
    }

    fn run_windows(&mut self, watch: &mut dyn FnMut(&Progress) -> ControlFlow<()>) -> Ending {
        let stop_at = self.options.stop_at.min(END_OF_TIME);
        let work_of_a_window = if self.has_peers { WORK_OF_A_REDUCTION } else { WORK_OF_A_WINDOW };
        let (mut window, mut unwatched) = (Window::default(), 0);
        loop {
            let is_watched = unwatched >= WORK_BETWEEN_LOOKS;
            let own = WindowReport {
                earliest: self.workers.exchange.earliest(),
                most_events: self.events,
                is_interrupted: is_watched && watch(self.totalled()).is_break(),
                has_new_cuts: self.progress.events > self.next_measurement && self.measure_load(),
            };
            let report = if self.has_peers { self.reduce(&own) } else { own };
            unwatched = if is_watched { 0 } else { unwatched };
            unwatched += report.most_events + work_of_a_window;
            let start = report.earliest;
            if start == Time::MAX {
                return Ending::Drained;
            } else if start > stop_at {
                self.progress.now = stop_at;
                return Ending::TimeLimit;
            } else if report.is_interrupted {
                return Ending::Interrupted;
            } else if report.has_new_cuts {
                self.move_nodes();
            }
            window = window.next(&self.workers.delays, start, stop_at + Time::from_ps(1));
            self.progress.now = window.settled.saturating_sub(Time::from_ps(1));
            self.progress.windows += 1;
            self.run_window(window);
        }
    }

    fn totalled(&mut self) -> &Progress {
        let shards = self.workers.lock_all();
        let totals = shards.iter().map(|shard| M::totals(&shard.context.stats));
        self.progress.totals =
            totals.fold([0; 2], |sum, more| [sum[0] + more[0], sum[1] + more[1]]);
        &self.progress
    }

    /// A window that is expected to be thin starts on this thread, and is shared if it is not.
    fn run_window(&mut self, window: Window) {
        let (workers, thin_window) = (self.workers, self.options.thin_window);
        let (shards, number) = (workers.shard_count(), self.progress.windows);
        let window = (number, window);
        let begins_alone = self.events < thin_window;
        let (mut first, mut events) = (0, 0);
        if begins_alone || (shards == 1 && !self.has_peers) {
            while first < shards && (first == 0 || events < thin_window) {
                (first, events) = (first + 1, events + workers.run_untimed(first, &window));
            }
        }
        if first < shards {
            self.round(Task::Run { window, first });
            events += workers.take_events();
        }
        self.events = events;
        self.progress.events += events;
        if self.projection.count(events, begins_alone) {
            let shards = workers.lock_all();
            let loads = Loads::new(shards.iter().map(|shard| shard.meter.visits_in(number)));
            self.projection.sample(&loads, begins_alone);
        }
    }

    /// One reduction, and then an exchange of buffers if any process has some.
    fn reduce(&mut self, own: &WindowReport) -> WindowReport {
        let (exchange, began) = (&self.workers.exchange, Instant::now());
        // The least of the complements is the complement of the most.
        let flags = [own.is_interrupted, own.has_new_cuts, exchange.has_outgoing()];
        let [interrupted, recut, mail] = flags.map(|flag| !u64::from(flag));
        let mut words = [own.earliest.as_ps(), !own.most_events, interrupted, recut, mail];
        self.processes.least(&mut words);
        let [earliest, events, flags @ ..] = words;
        let [is_interrupted, has_new_cuts, has_mail] = flags.map(|word| !word != 0);
        if has_mail {
            let met = Instant::now();
            exchange.exchange_buffers(self.processes);
            self.exchanging += met.elapsed();
        }
        self.accounted += began.elapsed();
        WindowReport {
            earliest: Time::from_ps(earliest),
            most_events: !events,
            is_interrupted,
            has_new_cuts,
        }
    }

    /// Gives each shard its nodes and their controls.
    fn assign_nodes(&mut self, controls: Vec<Control<M::Signal>>) {
        let (delays, shards) = (&self.workers.delays, self.workers.shard_count());
        let of_part = |part: &[u32]| cut_evenly(delays, part[0]..part[1], shards);
        let directory = Directory::new(&Vec::from_iter(self.parts.windows(2).map(of_part)));
        // The best guess at the size of the first window.
        self.events = controls.len() as u64;
        self.workers.deliver(controls, &directory);
        self.round(Task::Settle(Arc::new(directory)));
    }

    /// Measures the load since the last time, and says whether the cuts should move.
    fn measure_load(&mut self) -> bool {
        self.round(Task::MeasureLoad);
        let (delays, shards) = (&self.workers.delays, self.workers.lock_all());
        let loads = Loads::new(shards.iter().map(|shard| &shard.meter.measured[..]));
        let interval = (self.options.events_per_rebalance.saturating_mul(loads.nodes()))
            .max(self.options.thin_window.saturating_mul(THIN_WINDOWS_PER_MEASUREMENT));
        self.next_measurement = self.progress.events.saturating_add(interval);
        self.projection.review(delays, &loads, self.events);
        let has_new_cuts = self.balancer.review(delays, &loads, self.events);
        self.progress.rebalances += u64::from(has_new_cuts);
        has_new_cuts
    }

    fn move_nodes(&mut self) {
        let directory =
            Arc::new(Directory::new(&self.processes.share(self.balancer.bounds.clone())));
        self.round(Task::Pack(directory.clone()));
        self.round(Task::Settle(directory));
    }

    fn round(&mut self, task: Task) {
        let began = Instant::now();
        *self.workers.task.write() = task;
        self.pool.run_round();
        self.accounted += began.elapsed();
    }

    /// What this thread did outside rounds and reductions is work: thin windows, above all.
    fn profile(&self, elapsed: Duration) -> ProcessProfile {
        let shards = self.workers.lock_all();
        let meters = || shards.iter().map(|shard| &shard.meter);
        let alone = elapsed.saturating_sub(self.accounted);
        ProcessProfile {
            events: self.progress.events,
            spans: self.projection.spans(),
            system_threads: self.pool.threads() as u32,
            elapsed,
            work: alone + meters().map(|meter| meter.work).sum(),
            exchange: self.exchanging + meters().map(|meter| meter.exchange).sum(),
        }
    }
}
