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
use crate::effort::{Account, Effort};
use crate::tasks::{Task, Workshop};
use crate::{Control, END_OF_TIME, Ending, Model, Options, Processes, Progress};
use crate::{crew::Leader, loads::Loads, projection::Projection, window::Window};

/// The caller is shown the progress after about this much work, counted in events.
const WORK_BETWEEN_LOOKS: u64 = 50_000;
/// What an empty window costs, in events.
const WORK_OF_A_WINDOW: u64 = 10;
/// What it can cost between processes that must take turns on a core.
const WORK_OF_A_REDUCTION: u64 = 10_000;
/// However few nodes are busy, weighings are as far apart as this many thin windows.
const THIN_WINDOWS_PER_WEIGHING: u64 = 1000;

/// The thread that leads a process's crew, and speaks to the other processes.
pub(crate) struct Conductor<'a, M: Model> {
    leader: &'a mut dyn Leader,
    workshop: &'a Workshop<'a, M>,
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
    /// The load is next weighed when so many events have run.
    next_weighing: u64,
    /// Spent in the crew's rounds, which time themselves, or with other processes.
    accounted: Duration,
    trading: Duration,
}

/// What the processes tell each other after each window. Of all, it is what holds for any.
struct News {
    earliest: Time,
    most_events: u64,
    is_interrupted: bool,
    has_new_cuts: bool,
}

impl<'a, M: Model> Conductor<'a, M> {
    pub(crate) fn new(
        leader: &'a mut dyn Leader,
        workshop: &'a Workshop<'a, M>,
        processes: &'a dyn Processes,
        options: &'a Options,
        parts: &'a [u32],
    ) -> Self {
        let nodes = parts[processes.rank()]..parts[processes.rank() + 1];
        let (plan, shards) = (&workshop.plan, workshop.shard_count());
        Self {
            leader,
            workshop,
            processes,
            has_peers: processes.count() > 1,
            options,
            parts,
            balancer: Balancer::new(plan, nodes.clone(), shards),
            projection: Projection::new(plan, nodes, shards, options.thin_window),
            progress: Progress::default(),
            events: 0,
            next_weighing: options.thin_window.saturating_mul(THIN_WINDOWS_PER_WEIGHING),
            accounted: Duration::ZERO,
            trading: Duration::ZERO,
        }
    }

    pub(crate) fn conduct(
        mut self,
        controls: Vec<Control<M::Signal>>,
        watch: &mut dyn FnMut(&Progress) -> ControlFlow<()>,
    ) -> (Ending, Progress, Effort) {
        let began = Instant::now();
        self.deal(controls);
        let ending = self.run_windows(watch);
        self.round(Task::Retire);
        let accounts = self.processes.share(self.account(began.elapsed()));
        self.progress.events = accounts.iter().map(|account| account.events).sum();
        (ending, self.progress, Effort::of(&accounts))
    }

    fn run_windows(&mut self, watch: &mut dyn FnMut(&Progress) -> ControlFlow<()>) -> Ending {
        let stop_at = self.options.stop_at.min(END_OF_TIME);
        let work_of_a_window = if self.has_peers { WORK_OF_A_REDUCTION } else { WORK_OF_A_WINDOW };
        let (mut window, mut unwatched) = (Window::default(), 0);
        loop {
            let is_watched = unwatched >= WORK_BETWEEN_LOOKS;
            let own = News {
                earliest: self.workshop.exchange.earliest(),
                most_events: self.events,
                is_interrupted: is_watched && watch(self.totalled()).is_break(),
                has_new_cuts: self.progress.events > self.next_weighing && self.weigh(),
            };
            let news = if self.has_peers { self.confer(&own) } else { own };
            unwatched = if is_watched { 0 } else { unwatched };
            unwatched += news.most_events + work_of_a_window;
            let start = news.earliest;
            if start == Time::MAX {
                return Ending::Drained;
            } else if start > stop_at {
                self.progress.now = stop_at;
                return Ending::TimeLimit;
            } else if news.is_interrupted {
                return Ending::Interrupted;
            } else if news.has_new_cuts {
                self.move_nodes();
            }
            window = window.next(&self.workshop.plan, start, stop_at + Time::from_ps(1));
            self.progress.now = window.settled.saturating_sub(Time::from_ps(1));
            self.progress.windows += 1;
            self.run_window(window);
        }
    }

    fn totalled(&mut self) -> &Progress {
        let shards = self.workshop.lock_all();
        let totals = shards.iter().map(|shard| M::totals(&shard.context.tally));
        self.progress.totals =
            totals.fold([0; 2], |sum, more| [sum[0] + more[0], sum[1] + more[1]]);
        &self.progress
    }

    /// A window that is expected to be thin starts on this thread, and is shared if it is not.
    fn run_window(&mut self, window: Window) {
        let (workshop, thin_window) = (self.workshop, self.options.thin_window);
        let (shards, number) = (workshop.shard_count(), self.progress.windows);
        let window = (number, window);
        let begins_alone = self.events < thin_window;
        let (mut first, mut events) = (0, 0);
        if begins_alone || (shards == 1 && !self.has_peers) {
            while first < shards && (first == 0 || events < thin_window) {
                (first, events) = (first + 1, events + workshop.run_untimed(first, &window));
            }
        }
        if first < shards {
            self.round(Task::Run { window, first });
            events += workshop.take_events();
        }
        self.events = events;
        self.progress.events += events;
        if self.projection.count(events, begins_alone) {
            let shards = workshop.lock_all();
            let loads = Loads::new(shards.iter().map(|shard| shard.meter.visits_in(number)));
            self.projection.sample(&loads, begins_alone);
        }
    }

    /// One reduction, and then a trade of batches if any process has some.
    fn confer(&mut self, own: &News) -> News {
        let (exchange, began) = (&self.workshop.exchange, Instant::now());
        // The least of the complements is the complement of the most.
        let flags = [own.is_interrupted, own.has_new_cuts, exchange.has_outgoing()];
        let [interrupted, recut, mail] = flags.map(|flag| !u64::from(flag));
        let mut words = [own.earliest.as_ps(), !own.most_events, interrupted, recut, mail];
        self.processes.least(&mut words);
        let [earliest, events, flags @ ..] = words;
        let [is_interrupted, has_new_cuts, has_mail] = flags.map(|word| !word != 0);
        if has_mail {
            let met = Instant::now();
            exchange.trade(self.processes);
            self.trading += met.elapsed();
        }
        self.accounted += began.elapsed();
        News {
            earliest: Time::from_ps(earliest),
            most_events: !events,
            is_interrupted,
            has_new_cuts,
        }
    }

    /// Gives each shard its nodes and their controls.
    fn deal(&mut self, controls: Vec<Control<M::Signal>>) {
        let (plan, shards) = (&self.workshop.plan, self.workshop.shard_count());
        let of_part = |part: &[u32]| cut_evenly(plan, part[0]..part[1], shards);
        let directory = Directory::new(&Vec::from_iter(self.parts.windows(2).map(of_part)));
        // The best guess at the size of the first window.
        self.events = controls.len() as u64;
        self.workshop.deliver(controls, &directory);
        self.round(Task::Settle(Arc::new(directory)));
    }

    /// Weighs the load since the last time, and says whether the cuts should move.
    fn weigh(&mut self) -> bool {
        self.round(Task::Weigh);
        let (plan, shards) = (&self.workshop.plan, self.workshop.lock_all());
        let loads = Loads::new(shards.iter().map(|shard| &shard.meter.weighed[..]));
        let interval = (self.options.events_per_rebalance.saturating_mul(loads.nodes()))
            .max(self.options.thin_window.saturating_mul(THIN_WINDOWS_PER_WEIGHING));
        self.next_weighing = self.progress.events.saturating_add(interval);
        self.projection.review(plan, &loads, self.events);
        let has_new_cuts = self.balancer.review(plan, &loads, self.events);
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
        *self.workshop.task.write() = task;
        self.leader.run_round();
        self.accounted += began.elapsed();
    }

    /// What this thread did outside rounds and reductions is work: thin windows, above all.
    fn account(&self, elapsed: Duration) -> Account {
        let shards = self.workshop.lock_all();
        let meters = || shards.iter().map(|shard| &shard.meter);
        let alone = elapsed.saturating_sub(self.accounted);
        Account {
            events: self.progress.events,
            spans: self.projection.spans(),
            system_threads: self.leader.threads() as u32,
            elapsed,
            work: alone + meters().map(|meter| meter.work).sum(),
            exchange: self.trading + meters().map(|meter| meter.exchange).sum(),
        }
    }
}
