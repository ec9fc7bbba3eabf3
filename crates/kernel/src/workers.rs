//! What the threads do with the shards. All that takes longer in a larger model is done here.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{mem, time::Instant};

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::{Control, Delays, Factory, Model, Processes, balance::shard_of};
use crate::{
    directory::Directory, exchange::Exchange, migration::Migration, shard::Shard, window::Window,
};

/// What is done to every shard in one round.
pub(crate) enum Task {
    /// Takes the shards from `first` on through a window.
    Run {
        window: NumberedWindow,
        first: usize,
    },
    MeasureLoad,
    Pack(Arc<Directory>),
    Settle(Arc<Directory>),
    Retire,
}

/// A window, and its number from 1.
pub(crate) type NumberedWindow = (u64, Window);

/// All that the threads of one process share.
pub(crate) struct Workers<'a, M: Model, F: Factory<M>> {
    factory: &'a F,
    pub(crate) delays: Arc<Delays>,
    shards: Vec<CachePadded<Mutex<Shard<M, F>>>>,
    pub(crate) exchange: Exchange<M>,
    /// For each shard, the nodes that are moving to it.
    migrations: Vec<Mutex<Vec<Migration<M, F>>>>,
    pub(crate) task: RwLock<Task>,
    /// Run in tasks since they were last taken.
    events: AtomicU64,
}

impl<'a, M: Model, F: Factory<M>> Workers<'a, M, F> {
    /// Its shards have no nodes until they settle.
    pub(crate) fn new(
        factory: &'a F,
        delays: &Delays,
        processes: &dyn Processes,
        shards: usize,
    ) -> Self {
        let delays = Arc::new(delays.clone());
        Self {
            factory,
            shards: (0..shards)
                .map(|at| Mutex::new(Shard::new(at, 0..0, delays.clone())).into())
                .collect(),
            delays,
            exchange: Exchange::new(processes, shards),
            migrations: (0..shards).map(|_| Mutex::default()).collect(),
            task: RwLock::new(Task::MeasureLoad),
            events: AtomicU64::new(0),
        }
    }

    /// Does the present task for one shard, and times it.
    pub(crate) fn perform(&self, index: usize) {
        let task = self.task.read();
        if let Task::Run { window, first } = &*task
            && (index < *first || self.exchange.is_idle(index, window.1.end))
        {
            return;
        }
        let (shard, began) = (&mut *self.shards[index].lock(), Instant::now());
        match &*task {
            Task::Run { window, .. } => return self.run_timed(shard, window, began),
            Task::MeasureLoad => shard.measure_load(),
            Task::Pack(directory) => self.pack(shard, self.own(directory)),
            Task::Settle(directory) => self.settle(shard, directory),
            Task::Retire => {
                shard.receive_mail(&self.exchange);
                shard.retire(self.factory);
                return shard.meter.work += began.elapsed();
            }
        }
        shard.meter.exchange += began.elapsed();
    }

    /// Takes one shard through a window that is too thin to be worth timing. Returns its events.
    pub(crate) fn run_untimed(&self, index: usize, window: &NumberedWindow) -> u64 {
        if self.exchange.is_idle(index, window.1.end) {
            return 0;
        }
        self.run(&mut self.shards[index].lock(), window, || ())
    }

    fn run_timed(&self, shard: &mut Shard<M, F>, window: &NumberedWindow, began: Instant) {
        let (mut laps, mut lap) = ([began; 3], 0);
        let events = self.run(shard, window, || (laps[lap], lap) = (Instant::now(), lap + 1));
        let [opened, received, visited] = laps;
        shard.meter.work += (opened - began) + (visited - received);
        shard.meter.exchange += (received - opened) + visited.elapsed();
        self.events.fetch_add(events, Relaxed);
    }

    /// Calls `lap` between each two of the four steps.
    fn run(
        &self,
        shard: &mut Shard<M, F>,
        &(number, window): &NumberedWindow,
        mut lap: impl FnMut(),
    ) -> u64 {
        shard.meter.open(number);
        shard.open(window);
        lap();
        let had_mail = shard.receive_mail(&self.exchange);
        lap();
        shard.visit_all(self.factory);
        lap();
        shard.send_mail(&self.exchange);
        self.exchange.report(shard.index, shard.earliest(), had_mail || shard.meter.events > 0);
        shard.meter.events
    }

    fn pack(&self, shard: &mut Shard<M, F>, bounds: &[u32]) {
        if shard.nodes() != (bounds[shard.index]..bounds[shard.index + 1]) {
            shard.receive_mail(&self.exchange);
            let packed = shard.pack(bounds).into_iter().zip(&self.migrations);
            for (migration, arriving) in packed.filter(|(packed, _)| !packed.is_empty()) {
                arriving.lock().push(migration);
            }
        }
    }

    fn settle(&self, shard: &mut Shard<M, F>, directory: &Arc<Directory>) {
        let (index, own) = (shard.index, self.own(directory));
        if shard.nodes() != (own[index]..own[index + 1]) {
            shard.settle(own[index]..own[index + 1], mem::take(&mut self.migrations[index].lock()));
            self.exchange.report(index, shard.earliest(), false);
        }
        shard.set_directory(directory);
    }

    /// Leaves the controls for this process's nodes where the shards find them as they settle.
    pub(crate) fn deliver(&self, controls: Vec<Control<M::Signal>>, directory: &Directory) {
        let bounds = self.own(directory);
        let nodes = bounds[0]..bounds[self.shards.len()];
        let mut packed: Vec<_> = self.shards.iter().map(|_| Migration::<M, F>::default()).collect();
        for (sequence, control) in controls.into_iter().enumerate() {
            if nodes.contains(&control.node.0) {
                let signals = &mut packed[shard_of(bounds, control.node)].batch.signals;
                signals.push(control.into_signal(sequence));
            }
        }
        self.migrations.iter().zip(packed).for_each(|(arriving, one)| arriving.lock().push(one));
    }

    /// The bounds of this process's shards.
    fn own<'b>(&self, directory: &'b Directory) -> &'b [u32] {
        directory.bounds_of(self.exchange.number_of(0)..self.exchange.number_of(self.shards.len()))
    }

    pub(crate) fn shard_count(&self) -> usize {
        self.shards.len()
    }

    /// For a look at the shards between two rounds.
    pub(crate) fn lock_all(&self) -> Vec<MutexGuard<'_, Shard<M, F>>> {
        self.shards.iter().map(|shard| shard.lock()).collect()
    }

    pub(crate) fn take_events(&self) -> u64 {
        self.events.swap(0, Relaxed)
    }

    pub(crate) fn into_stats(self) -> Vec<M::Stats> {
        self.shards.into_iter().map(|shard| shard.into_inner().into_inner().context.stats).collect()
    }
}
