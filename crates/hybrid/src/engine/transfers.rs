//! A transfer's life: from the calls or the send that start it, through any pauses, to its end.

use std::collections::VecDeque;

use packetloom_collectives::{CommunicatorId, GroupCall, Message, Rank};
use packetloom_units::Time;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::queue::{Event, RankId, Step};
use super::{Machine, Outage, SentMessage};
use crate::catalog::{Key, Transfer, TransferId, Work};

/// A collective with more messages than this is carried whole.
const MOST_MESSAGES: f64 = 16_384.0;

/// Most collectives are among the GPUs of one server.
type ByMember<T> = SmallVec<[T; 8]>;

/// The collectives that only some ranks have called, and the messages under way.
#[derive(Default)]
pub(super) struct Transfers {
    meetings: Vec<Meeting>,
    /// By rank: for each of its communicators, the index of its meeting and its place there.
    seats: Vec<SmallVec<[(CommunicatorId, u32, u32); 3]>>,
    /// By the index of a running transfer.
    purposes: Vec<Purpose>,
    /// Messages on one connection leave one after another. Those here wait for one that is running.
    connections: FxHashMap<(RankId, Rank, u32, Option<u16>), VecDeque<u32>>,
    pub messages: Vec<(SentMessage, u64)>,
    pub free_messages: Vec<u32>,
}

/// One group of a communicator, and its next collective.
struct Meeting {
    job: u32,
    call: GroupCall,
    members: ByMember<RankId>,
    /// By member: its token, and when it called.
    tokens: ByMember<Option<u64>>,
    arrivals: ByMember<Time>,
    missing: usize,
    last_end: Time,
    /// By kind, once known: whether a call is carried whole.
    carried: SmallVec<[Option<bool>; 16]>,
}

#[derive(Default)]
struct Purpose {
    /// The index of its meeting or of its message.
    owner: u32,
    /// Of the members that have yet to finish.
    tokens: ByMember<Option<u64>>,
    started: Time,
    /// The last period whose outage it has met.
    struck_in: Option<u32>,
    is_running: bool,
}

impl Transfers {
    pub fn new(ranks: usize) -> Self {
        Self { seats: vec![SmallVec::new(); ranks], ..Self::default() }
    }
}

impl Machine<'_, '_> {
    /// A collective starts when the last of its ranks has called it. Returns false if the rank is to
    /// send its messages instead.
    pub(super) fn call(
        &mut self,
        (job, rank): (u32, Rank),
        (communicator, kind): (CommunicatorId, u32),
        token: u64,
    ) -> bool {
        let (index, member) = self.seat(job, rank, communicator);
        if !self.is_carried(index, kind) {
            return false;
        }
        let meeting = &mut self.transfers.meetings[index as usize];
        (meeting.tokens[member], meeting.arrivals[member]) = (Some(token), self.now);
        meeting.call.kind = kind;
        meeting.missing -= 1;
        if meeting.missing > 0 {
            return true;
        }
        // Until the last collective ended, the links had no room for early callers.
        meeting.arrivals.iter_mut().for_each(|arrival| *arrival = meeting.last_end.max(*arrival));
        let (call, state) = (meeting.call, &self.jobs[job as usize]);
        let holders = if state.has_sums { self.holders } else { 0 };
        let work = Work::Call { call, plan: state.plan, holders };
        let base = self.catalog.find(Key { job, work, state: self.state });
        let transfer = self.catalog.with_arrivals(base, &meeting.arrivals, self.now);
        let running = self.begin(transfer, 1.0, index);
        let (meeting, purpose) = (
            &mut self.transfers.meetings[index as usize],
            &mut self.transfers.purposes[running as usize],
        );
        meeting.missing = meeting.members.len();
        std::mem::swap(&mut meeting.tokens, &mut purpose.tokens);
        meeting.tokens.resize(meeting.missing, None);
        self.resume(running);
        true
    }

    /// In a collective with a root, some ranks can be calls ahead of others. That counts while it is
    /// short, and it then has few enough messages to send each as a transfer.
    fn is_carried(&mut self, meeting: u32, kind: u32) -> bool {
        let Meeting { job, call, carried, .. } = &mut self.transfers.meetings[meeting as usize];
        carried.resize(carried.len().max(kind as usize + 1), None);
        *carried[kind as usize].get_or_insert_with(|| {
            let (job, call) = (*job, GroupCall { kind, ..*call });
            let has_root = self.catalog.plan(job, 0).call_of(call).operation.has_root();
            if !has_root || self.supervisor.is_some() {
                return true;
            }
            let id = self.catalog.find(Key {
                job,
                work: Work::Call { call, plan: 0, holders: 0 },
                state: 0,
            });
            let Transfer { rounds, volume, .. } = &self.catalog[id];
            *rounds > 1 || volume.messages > MOST_MESSAGES || volume.summed_bytes > 0.0
        })
    }

    fn seat(&mut self, job: u32, rank: Rank, communicator: CommunicatorId) -> (u32, usize) {
        let (first, Transfers { seats, meetings, .. }) =
            (self.jobs[job as usize].first_rank, &mut self.transfers);
        loop {
            let own = seats[(first + rank) as usize].iter().find(|seat| seat.0 == communicator);
            if let Some(&(_, meeting, member)) = own {
                return (meeting, member as usize);
            }
            let plan = self.catalog.plan(job, 0);
            let call =
                GroupCall { communicator, group: plan.group_of(communicator, rank), kind: 0 };
            let members = ByMember::from_iter(
                plan.members(communicator, call.group).iter().map(|rank| first + rank),
            );
            for (member, &rank) in (0..).zip(&members) {
                seats[rank as usize].push((communicator, meetings.len() as u32, member));
            }
            let (tokens, arrivals) =
                (smallvec![None; members.len()], smallvec![Time::ZERO; members.len()]);
            meetings.push(Meeting {
                job,
                call,
                missing: members.len(),
                last_end: Time::ZERO,
                carried: SmallVec::new(),
                members,
                tokens,
                arrivals,
            });
        }
    }

    pub(super) fn send(&mut self, job: u32, message: Message, token: u64) {
        let sent =
            (SentMessage { job, message, started: self.now, delivered: None, acked: None }, token);
        let Transfers { messages, free_messages, connections, .. } = &mut self.transfers;
        let index = free_messages.pop().unwrap_or(messages.len() as u32);
        match messages.get_mut(index as usize) {
            Some(free) => *free = sent,
            None => messages.push(sent),
        }
        let state = &mut self.jobs[job as usize];
        state.undelivered += 1;
        let connection =
            (state.first_rank + message.src, message.dst, message.connection, message.rail);
        match connections.get_mut(&connection) {
            Some(waiting) => waiting.push_back(index),
            None => {
                connections.insert(connection, VecDeque::new());
                self.start_message(index);
            }
        }
    }

    fn start_message(&mut self, index: u32) {
        let SentMessage { job, message, .. } = self.transfers.messages[index as usize].0;
        let work = Work::of_message(&message);
        let transfer = self.catalog.find(Key { job, work, state: self.state });
        let rounded = work.message().map_or(0, |rounded| rounded.bytes.get());
        let running =
            self.begin(transfer, message.bytes.get().max(1) as f64 / rounded.max(1) as f64, index);
        self.resume(running);
    }

    /// Starts all the traffic of a job that is no schedule.
    pub(super) fn start_whole(&mut self, job: u32) {
        let transfer = self.catalog.find(Key { job, work: Work::Whole, state: self.state });
        let running = self.begin(transfer, 1.0, job);
        self.resume(running);
    }

    fn begin(&mut self, transfer: TransferId, scale: f64, owner: u32) -> u32 {
        let index = self.sharing.add(transfer, scale);
        self.transfers.purposes.resize_with(self.sharing.running.len(), Purpose::default);
        let purpose = &mut self.transfers.purposes[index as usize];
        (purpose.owner, purpose.started, purpose.struck_in, purpose.is_running) =
            (owner, self.now, None, true);
        index
    }

    /// Lets a transfer go on in the links' present state, unless something stops it.
    fn resume(&mut self, index: u32) {
        let mut id = self.sharing.running[index as usize].transfer;
        if self.catalog[id].key.state != self.state {
            self.count_progress(index);
            id = self.catalog.find(Key { state: self.state, ..self.catalog[id].key });
            self.sharing.running[index as usize].transfer = id;
        }
        let window =
            self.catalog.call(self.catalog[id].key).and_then(|(plan, _)| plan.steering().window);
        let opens =
            window.map(|window| window.next_open(self.now)).filter(|&opens| opens > self.now);
        if let Some(until) = self.outage_ends(index).or(opens) {
            let version = self.sharing.running[index as usize].version;
            if until < Time::MAX {
                self.queue.push(until, Event::Transfer { index, version, step: Step::Resume });
            }
            return;
        }
        let (sharing, mut context) = self.with_context();
        sharing.join(index, &mut context);
        if let Some(window) = window {
            let version = self.sharing.running[index as usize].joins;
            self.queue.push(
                window.closes_after(self.now),
                Event::Transfer { index, version, step: Step::Close },
            );
        }
    }

    /// When a transfer can go on, if it crosses a link that is down.
    fn outage_ends(&mut self, index: u32) -> Option<Time> {
        let (id, network) = (self.sharing.running[index as usize].transfer, self.catalog.network);
        let (transfer, bundles) = (&self.catalog[id], &network.states[self.state as usize].bundles);
        let is_crossed =
            |&link| transfer.loads.iter().any(|load| load.resource == bundles.stands_for(link).0);
        if !transfer.is_cut
            && !network.periods[self.period as usize].0.black_holes.iter().any(is_crossed)
        {
            return None;
        }
        let next_period =
            network.periods.get(self.period as usize + 1).map_or(Time::MAX, |next| next.0.start);
        let purpose = &mut self.transfers.purposes[index as usize];
        if purpose.struck_in.replace(self.period) == Some(self.period) {
            return transfer.is_cut.then_some(next_period);
        }
        self.outages.push(Outage { period: self.period, transfer: id, started: purpose.started });
        Some(match self.rates.stall(self.catalog, self.period, id) {
            Some(stall) => self.now.saturating_add(stall.unwrap_or(Time::MAX)),
            None => next_period,
        })
    }

    fn pause(&mut self, index: u32) {
        let (sharing, mut context) = self.with_context();
        sharing.leave(index, &mut context);
    }

    /// Moves every transfer that is advancing to the links' new state.
    pub(super) fn on_new_period(&mut self) {
        let indices = 0..self.sharing.running.len() as u32;
        let advancing =
            Vec::from_iter(indices.filter(|&it| self.sharing.running[it as usize].has_resources));
        advancing.iter().for_each(|&index| self.pause(index));
        advancing.into_iter().for_each(|index| self.resume(index));
    }

    /// Adds to `finished` the ranks whose part in a collective is over, each with its token.
    pub(super) fn on_step(
        &mut self,
        (index, version): (u32, u32),
        step: Step,
        finished: &mut Vec<(RankId, u64)>,
    ) {
        let running = &self.sharing.running[index as usize];
        match step {
            Step::Close | Step::Stop if running.has_resources && running.joins == version => {
                let transfer = &self.catalog[running.transfer];
                let call = self.catalog.call(transfer.key);
                let window = call.and_then(|(plan, _)| plan.steering().window);
                if window.is_none_or(|window| window.next_open(self.now) == self.now) {
                    // A window that is open all the time, or has opened again meanwhile, closes later.
                    if let Some(window) = window {
                        let close = Event::Transfer { index, version, step: Step::Close };
                        self.queue.push(window.closes_after(self.now), close);
                    }
                } else if let Step::Close = step {
                    // The window holds back new messages only, and each piece has one under way.
                    let steps = f64::from(transfer.rounds) * f64::from(transfer.steps);
                    let draining = running.seconds.unwrap_or(transfer.alone) / steps.max(1.0);
                    let stops = self.now.saturating_add(Time::from_secs_f64(draining));
                    self.queue.push(stops, Event::Transfer { index, version, step: Step::Stop });
                } else {
                    self.pause(index);
                    self.resume(index);
                }
            }
            Step::Resume if running.version == version => self.resume(index),
            Step::Reach if running.version == version => self.on_goal(index, finished),
            _ => {}
        }
    }

    fn on_goal(&mut self, index: u32, finished: &mut Vec<(RankId, u64)>) {
        let (running, purpose) = (
            &mut self.sharing.running[index as usize],
            &mut self.transfers.purposes[index as usize],
        );
        let (transfer, owner) = (&self.catalog[running.transfer], purpose.owner);
        let (work, latency) = (transfer.key.work, transfer.latency);
        if let Work::Call { .. } = work {
            for (member, &rank) in
                self.transfers.meetings[owner as usize].members.iter().enumerate()
            {
                if running.ends.as_ref().is_none_or(|ends| f64::from(ends[member]) <= running.goal)
                {
                    finished.extend(purpose.tokens[member].take().map(|token| (rank, token)));
                }
            }
        }
        if running.goal < 1.0 {
            running.goal = running.goal_after(running.goal);
            let (sharing, mut context) = self.with_context();
            return sharing.await_goal(index, &mut context);
        }
        purpose.is_running = false;
        self.pause(index);
        self.count(index, 1.0);
        self.sharing.remove(index);
        match work {
            Work::Call { .. } => self.transfers.meetings[owner as usize].last_end = self.now,
            Work::Message { .. } => self.on_sent(owner, latency),
            Work::Whole => self.finish_whole(owner),
        }
    }

    /// The last byte of a message has left.
    fn on_sent(&mut self, index: u32, latency: Time) {
        let (SentMessage { job, message, .. }, token) = self.transfers.messages[index as usize];
        let (sender, gpus) = (
            self.jobs[job as usize].first_rank + message.src,
            &self.catalog.network.setup.jobs[job as usize].gpus,
        );
        let is_remote = self.catalog.network.way(gpus, &message).nics.is_some();
        let delivered = self.now.saturating_add(latency);
        let acked = delivered.saturating_add(if is_remote { latency } else { Time::ZERO });
        let sent = &mut self.transfers.messages[index as usize].0;
        (sent.delivered, sent.acked) = (Some(delivered), Some(acked));
        self.queue.push(delivered, Event::Received(index));
        self.queue.push(acked, Event::Acked(sender, token));
        let connection = (sender, message.dst, message.connection, message.rail);
        match self.transfers.connections.get_mut(&connection).and_then(VecDeque::pop_front) {
            Some(next) => self.start_message(next),
            None => _ = self.transfers.connections.remove(&connection),
        }
    }

    /// Counts what each unfinished transfer has done, at the end of a pass. Returns how many of those
    /// are collectives.
    pub(super) fn count_unfinished(&mut self) -> u64 {
        let mut collectives = 0;
        for index in 0..self.sharing.running.len() as u32 {
            if self.transfers.purposes[index as usize].is_running {
                self.count_progress(index);
                let key = self.catalog[self.sharing.running[index as usize].transfer].key;
                collectives += u64::from(key.work.message().is_none());
            }
        }
        collectives
    }

    fn count_progress(&mut self, index: u32) {
        let progress = self.sharing.running[index as usize].advance_to(self.now);
        self.count(index, progress);
    }

    /// Counts a transfer's volume up to `progress`, under the routes that it has now.
    fn count(&mut self, index: u32, progress: f64) {
        let running = &mut self.sharing.running[index as usize];
        let share = progress - std::mem::replace(&mut running.counted, progress);
        self.repeats.resize(self.catalog.len(), 0.0);
        self.repeats[self.catalog[running.transfer].base as usize] += share * running.scale;
    }

    /// Why a job's collectives cannot go on, if they are why it is stuck.
    pub(super) fn blocked_transfer(&self, job: u32) -> Option<String> {
        let mut running = self.sharing.running.iter().zip(&self.transfers.purposes);
        if running
            .any(|(it, purpose)| purpose.is_running && self.catalog[it.transfer].key.job == job)
        {
            return Some("its packets do not get through, as when a link is down for longer than its senders retry".into());
        }
        let is_waiting = |it: &&Meeting| it.job == job && it.missing < it.members.len();
        let meeting = self.transfers.meetings.iter().find(is_waiting)?;
        let rank = |has_called: bool| {
            let member = meeting.tokens.iter().position(|token| token.is_some() == has_called)?;
            Some(meeting.members[member] - self.jobs[job as usize].first_rank)
        };
        let (waiting, absent, call) =
            (rank(true)?, rank(false)?, self.catalog.plan(job, 0).call_of(meeting.call));
        Some(format!(
            "rank {waiting} waits in `{} {}` for rank {absent} to call it, which only the packet \
             level lets a rank leave without",
            call.operation, call.size
        ))
    }
}
