//! What the threads do with the shards. All that takes longer in a larger model is done here.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{mem, time::Instant};

use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::{Control, Model, Plan, Processes, balance::shard_of};
use crate::{
    directory::Directory, exchange::Exchange, moving::Consignment, shard::Shard, window::Window,
};

/// What is done to every shard in one round.
pub(crate) enum Task {
    /// Takes the shards from `first` on through a window.
    Run {
        window: Numbered,
        first: usize,
    },
    Weigh,
    Pack(Arc<Directory>),
    Settle(Arc<Directory>),
    Retire,
}

/// A window, and its number from 1.
pub(crate) type Numbered = (u64, Window);

/// All that the threads of one process share.
pub(crate) struct Workshop<'a, M: Model> {
    model: &'a M,
    pub(crate) plan: Arc<Plan>,
    shards: Vec<Mutex<Shard<M>>>,
    pub(crate) exchange: Exchange<M>,
    /// For each shard, what is on its way there between packing and settling.
    doorsteps: Vec<Mutex<Vec<Consignment<M>>>>,
    pub(crate) task: RwLock<Task>,
    /// Run in tasks since they were last taken.
    events: AtomicU64,
}

impl<'a, M: Model> Workshop<'a, M> {
    /// Its shards have no nodes until they settle.
    pub(crate) fn new(model: &'a M, plan: &Plan, processes: &dyn Processes, shards: usize) -> Self {
        let plan = Arc::new(plan.clone());
        Self {
            model,
            shards: (0..shards).map(|at| Mutex::new(Shard::new(at, 0..0, plan.clone()))).collect(),
            plan,
            exchange: Exchange::new(processes, shards),
            doorsteps: (0..shards).map(|_| Mutex::default()).collect(),
            task: RwLock::new(Task::Weigh),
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
            Task::Weigh => shard.weigh(),
            Task::Pack(directory) => self.pack(shard, self.own(directory)),
            Task::Settle(directory) => self.settle(shard, directory),
            Task::Retire => {
                shard.receive_mail(&self.exchange);
                shard.retire(self.model);
                return shard.meter.work += began.elapsed();
            }
        }
        shard.meter.exchange += began.elapsed();
    }

    /// Takes one shard through a window that is too thin to be worth timing. Returns its events.
    pub(crate) fn run_untimed(&self, index: usize, window: &Numbered) -> u64 {
        if self.exchange.is_idle(index, window.1.end) {
            return 0;
        }
        self.run(&mut self.shards[index].lock(), window, || ())
    }

    fn run_timed(&self, shard: &mut Shard<M>, window: &Numbered, began: Instant) {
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
        shard: &mut Shard<M>,
        &(number, window): &Numbered,
        mut lap: impl FnMut(),
    ) -> u64 {
        shard.meter.open(number);
        shard.open(window);
        lap();
        let had_mail = shard.receive_mail(&self.exchange);
        lap();
        shard.visit_all(self.model);
        lap();
        shard.send_mail(&self.exchange);
        self.exchange.report(shard.index, shard.earliest(), had_mail || shard.meter.events > 0);
        shard.meter.events
    }

    fn pack(&self, shard: &mut Shard<M>, bounds: &[u32]) {
        if shard.nodes() != (bounds[shard.index]..bounds[shard.index + 1]) {
            shard.receive_mail(&self.exchange);
            let packed = shard.pack(bounds).into_iter().zip(&self.doorsteps);
            for (consignment, doorstep) in packed.filter(|(packed, _)| !packed.is_empty()) {
                doorstep.lock().push(consignment);
            }
        }
    }

    fn settle(&self, shard: &mut Shard<M>, directory: &Arc<Directory>) {
        let (index, own) = (shard.index, self.own(directory));
        if shard.nodes() != (own[index]..own[index + 1]) {
            shard.settle(own[index]..own[index + 1], mem::take(&mut self.doorsteps[index].lock()));
            self.exchange.report(index, shard.earliest(), false);
        }
        shard.address_by(directory);
    }

    /// Leaves the controls for this process's nodes where the shards find them as they settle.
    pub(crate) fn deliver(&self, controls: Vec<Control<M::Signal>>, directory: &Directory) {
        let bounds = self.own(directory);
        let nodes = bounds[0]..bounds[self.shards.len()];
        let mut packed: Vec<_> = self.shards.iter().map(|_| Consignment::<M>::default()).collect();
        for (sequence, control) in controls.into_iter().enumerate() {
            if nodes.contains(&control.node.0) {
                let notices = &mut packed[shard_of(bounds, control.node)].parcel.notices;
                notices.push(control.into_notice(sequence));
            }
        }
        self.doorsteps.iter().zip(packed).for_each(|(doorstep, one)| doorstep.lock().push(one));
    }

    /// The bounds of this process's shards.
    fn own<'b>(&self, directory: &'b Directory) -> &'b [u32] {
        directory.bounds_of(self.exchange.number_of(0)..self.exchange.number_of(self.shards.len()))
    }

    pub(crate) fn shard_count(&self) -> usize {
        self.shards.len()
    }

    /// For a look at the shards between two rounds.
    pub(crate) fn lock_all(&self) -> Vec<MutexGuard<'_, Shard<M>>> {
        self.shards.iter().map(Mutex::lock).collect()
    }

    pub(crate) fn take_events(&self) -> u64 {
        self.events.swap(0, Relaxed)
    }

    pub(crate) fn into_tallies(self) -> Vec<M::Tally> {
        self.shards.into_iter().map(|shard| shard.into_inner().context.tally).collect()
    }
}
