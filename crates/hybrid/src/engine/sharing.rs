//! The transfers under way: who shares which resource, and how far each has come.
//!
//! When a transfer starts or ends, only its group is timed again. That waits a little, so that
//! changes which come close together cost one timing, and then holds from when they came.

use std::rc::Rc;
use std::sync::Arc;

use packetloom_units::Time;
use smallvec::SmallVec;

use super::queue::{Event, EventQueue, Step};
use super::situations::{Situation, Situations};
use crate::catalog::{Catalog, TransferId};
use crate::rates::{NEVER, Rates};

/// A group is timed again within this share of the time of the transfers next to a change, for each
/// transfer that it had. A small group costs little to time.
const PATIENCE: f64 = 1.0 / 1024.0;
const MOST_PATIENCE: f64 = 1.0 / 16.0;

/// Brief congestion cuts little, so senders stay slow for at most so many times as long as it lasted.
const LAG_FOR_ITS_CAUSE: u64 = 4;

#[derive(Default)]
pub(super) struct Sharing {
    /// By index. Those that have ended are listed in `free`.
    pub running: Vec<Running>,
    free: Vec<u32>,
    /// By a resource's slot: the indices of its users.
    users: Vec<SmallVec<[u32; 4]>>,
    pub situations: Situations,
    searches: u64,
}

#[derive(Default)]
pub(super) struct Running {
    pub transfer: TransferId,
    /// Its size over that of `transfer`.
    pub scale: f64,
    /// The share of it that was done at `since`.
    progress: f64,
    since: Time,
    /// The share whose bytes have been counted.
    pub counted: f64,
    /// What it would take whole at its present rate, if it has one.
    pub seconds: Option<f64>,
    /// The progress at which its next members finish.
    pub goal: f64,
    /// The progress at which each does, if they differ.
    pub ends: Option<Arc<[f32]>>,
    /// Rises whenever the events for it become void.
    pub version: u32,
    /// Rises whenever it takes its resources, which voids the events of its window.
    pub joins: u32,
    pub has_resources: bool,
    situation: Option<(Rc<Situation>, usize)>,
    changes: Option<Changes>,
    /// When it took its present rate.
    paced_since: Time,
    /// When its senders take up the rate that others have left them.
    recovers_at: Option<Time>,
    /// The last search for a group that found it.
    found_by: u64,
}

/// The changes beside a transfer since its group was timed.
#[derive(Clone, Copy)]
struct Changes {
    total_ps: u128,
    count: u32,
    deadline: Time,
}

/// What [`Sharing`] works with.
pub(super) struct Context<'a, 'b> {
    pub catalog: &'a Catalog<'b>,
    pub rates: &'a Rates,
    pub queue: &'a mut EventQueue,
    pub now: Time,
}

impl Sharing {
    /// A transfer that has yet to [join](Self::join).
    pub fn add(&mut self, transfer: TransferId, scale: f64) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.running.push(Running::default());
            self.running.len() as u32 - 1
        });
        let running = &mut self.running[index as usize];
        *running = Running {
            transfer,
            scale,
            version: running.version,
            joins: running.joins,
            ..Running::default()
        };
        index
    }

    /// Frees the index of a transfer that has [left](Self::leave).
    pub fn remove(&mut self, index: u32) {
        self.free.push(index);
    }

    /// Takes its resources, and begins to advance.
    pub fn join(&mut self, index: u32, context: &mut Context<'_, '_>) {
        self.users.resize_with(context.catalog.slot_count(), SmallVec::new);
        let running = &mut self.running[index as usize];
        (running.has_resources, running.since) = (true, context.now);
        running.joins = running.joins.wrapping_add(1);
        let (id, transfer) = (running.transfer, &context.catalog[running.transfer]);
        let (own, mut beside) = (transfer.alone * running.scale, None);
        for load in &transfer.loads {
            let users = &mut self.users[load.slot as usize];
            if let Some(&other) = users.first() {
                let other = &self.running[other as usize];
                let (seconds, size) = beside.unwrap_or((own, 1));
                beside =
                    Some((other.seconds.unwrap_or(own).min(seconds), other.group_size().max(size)));
            }
            users.push(index);
        }
        match beside {
            Some(beside) => self.note_change(index, beside, context),
            None => {
                let situation = self.situations.find(&[id], context.catalog, context.rates);
                self.enter(index, (situation, 0), context.now, context);
            }
        }
    }

    /// Gives up its resources, and keeps its progress.
    pub fn leave(&mut self, index: u32, context: &mut Context<'_, '_>) {
        let running = &mut self.running[index as usize];
        running.advance_to(context.now);
        let own = running.seconds.take();
        (running.has_resources, running.situation, running.changes) = (false, None, None);
        running.version = running.version.wrapping_add(1);
        self.searches += 1;
        for load in &context.catalog[running.transfer].loads {
            let users = &mut self.users[load.slot as usize];
            users.retain(|user| *user != index);
            // The others on this resource are in the first one's group.
            let Some(&other) = users.first() else { continue };
            let neighbour = &mut self.running[other as usize];
            if std::mem::replace(&mut neighbour.found_by, self.searches) != self.searches {
                let beside = (neighbour.seconds.or(own).unwrap_or(0.0), neighbour.group_size());
                self.note_change(other, beside, context);
            }
        }
    }

    fn note_change(
        &mut self,
        index: u32,
        (seconds, size): (f64, usize),
        context: &mut Context<'_, '_>,
    ) {
        let patience = (PATIENCE * size as f64).min(MOST_PATIENCE);
        let deadline = context.now.saturating_add(Time::from_secs_f64(patience * seconds));
        let none = Changes { total_ps: 0, count: 0, deadline: Time::MAX };
        let changes = self.running[index as usize].changes.get_or_insert(none);
        changes.total_ps += u128::from(context.now.as_ps());
        changes.count += 1;
        if deadline < changes.deadline {
            changes.deadline = deadline;
            context.queue.push(deadline, Event::Retime { index });
        }
    }

    /// Times the group of a transfer, if a change beside that is due.
    pub fn retime(&mut self, index: u32, context: &mut Context<'_, '_>) {
        if self.running[index as usize].changes.is_none_or(|it| it.deadline > context.now) {
            return;
        }
        let mut group = self.group_of(index, context.catalog);
        group.sort_unstable_by_key(|&index| (self.running[index as usize].transfer, index));
        let changes = group.iter().filter_map(|&index| self.running[index as usize].changes.take());
        let (total, count) =
            changes.fold((0, 0), |sum, it| (sum.0 + it.total_ps, sum.1 + it.count));
        let changed =
            if count > 0 { Time::from_ps((total / u128::from(count)) as u64) } else { context.now };
        let ids = Vec::from_iter(group.iter().map(|&index| self.running[index as usize].transfer));
        let situation = self.situations.find(&ids, context.catalog, context.rates);
        for (place, index) in group.into_iter().enumerate() {
            self.enter(index, (Rc::clone(&situation), place), changed, context);
        }
    }

    fn group_of(&mut self, first: u32, catalog: &Catalog<'_>) -> Vec<u32> {
        self.searches += 1;
        self.running[first as usize].found_by = self.searches;
        let (mut group, mut next) = (vec![first], 0);
        while let Some(&index) = group.get(next) {
            for load in &catalog[self.running[index as usize].transfer].loads {
                // Its first user finds the rest, so that a crowded resource is read once.
                let users = &self.users[load.slot as usize];
                for &user in if users[0] == index { &users[1..] } else { &users[..1] } {
                    let found_by = &mut self.running[user as usize].found_by;
                    group.extend(
                        (std::mem::replace(found_by, self.searches) != self.searches)
                            .then_some(user),
                    );
                }
            }
            next += 1;
        }
        group
    }

    /// Gives a transfer its rate in a situation, `from` a time that may have passed.
    fn enter(
        &mut self,
        index: u32,
        (situation, place): (Rc<Situation>, usize),
        from: Time,
        context: &mut Context<'_, '_>,
    ) {
        let running = &mut self.running[index as usize];
        let (timing, is_new) = (&situation.timings[place], running.goal == 0.0);
        if running.seconds.is_some() {
            running.advance_to(from.max(running.since));
        }
        if is_new {
            running.ends = timing.ends.clone();
            running.goal = running.goal_after(0.0);
        }
        let mut seconds = timing.seconds * running.scale;
        if let Some(slower) = running.seconds.filter(|&slower| slower > seconds) {
            let lag = context.rates.lag(&context.catalog[running.transfer], slower / running.scale);
            let lag =
                lag.min(from.saturating_sub(running.paced_since).saturating_mul(LAG_FOR_ITS_CAUSE));
            let recovered = *running.recovers_at.get_or_insert(from.saturating_add(lag));
            if recovered > context.now {
                running.changes = Some(Changes { total_ps: 0, count: 0, deadline: recovered });
                context.queue.push(recovered, Event::Retime { index });
                seconds = slower;
            }
        }
        running.recovers_at.take_if(|_| running.changes.is_none());
        let seconds = Some(seconds);
        running.situation = Some((situation, place));
        if std::mem::replace(&mut running.seconds, seconds) != seconds {
            running.paced_since = running.since;
            self.await_goal(index, context);
        }
    }

    /// Asks for an event when it reaches its goal.
    pub fn await_goal(&mut self, index: u32, context: &mut Context<'_, '_>) {
        let running = &mut self.running[index as usize];
        let left = (running.goal - running.progress).max(0.0) * running.seconds.unwrap_or(0.0);
        let due = running.since.saturating_add(Time::from_secs_f64(left)).max(context.now);
        running.version = running.version.wrapping_add(1);
        if running.seconds.is_some_and(|seconds| seconds < NEVER) {
            let version = running.version;
            context.queue.push(due, Event::Transfer { index, version, step: Step::Reach });
        }
    }
}

impl Running {
    /// When it was last timed. One that has yet to be is taken for part of a crowd that starts together.
    fn group_size(&self) -> usize {
        self.situation.as_ref().map_or(16, |(situation, _)| situation.transfers.len())
    }

    /// The next progress at which any members finish.
    pub fn goal_after(&self, progress: f64) -> f64 {
        let ends = self.ends.iter().flat_map(|ends| ends.iter()).map(|&end| f64::from(end));
        ends.filter(|&end| end > progress).fold(1.0, f64::min)
    }

    /// The share of it that is done.
    pub fn advance_to(&mut self, time: Time) -> f64 {
        let elapsed = time.saturating_sub(self.since).as_secs_f64();
        if let (Some(seconds), Some((situation, place))) = (self.seconds, &self.situation) {
            situation.seconds[*place].update(|spent| spent + elapsed);
            self.progress =
                if seconds > 0.0 { (self.progress + elapsed / seconds).min(1.0) } else { 1.0 };
        }
        self.since = time;
        self.progress
    }
}
