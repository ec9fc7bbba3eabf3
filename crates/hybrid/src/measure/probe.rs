//! A job's part in a measurement: its ranks carry the chosen transfers, and do nothing else.
//!
//! They send what the job would, on the same connections and so by the same paths. A collective's
//! first member starts each repeat once all have finished the last.

use std::sync::Arc;

use packetloom_collectives::{
    CallRunner, GroupCall, Handshake, Message, Milestone, PlannedSchedule, Rank, RankProgram,
    Transport, Workload,
};
use packetloom_units::Time;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::log::Track;

/// The tracks of all of a measurement's transfers. It runs on one thread, so they fill in one order.
pub(super) type Log = Arc<Mutex<Vec<Track>>>;

#[derive(Clone)]
pub(super) struct Probe(Arc<Shared>);

struct Shared {
    planned: PlannedSchedule,
    /// By their numbers in the log.
    parts: FxHashMap<u32, Part>,
    /// For each rank that is not idle: the numbers of its parts, and its place among their members.
    roles: FxHashMap<Rank, Vec<(u32, usize)>>,
    /// By sender: the job's sums, whose groups get their trees whether they take part or not.
    sums: Arc<Vec<Message>>,
    log: Log,
}

/// One transfer.
pub(super) struct Part {
    pub work: PartWork,
    pub members: Vec<Rank>,
    /// When to run what as repeat 0, which is not timed.
    pub warm_up: Option<(Time, Portion)>,
    /// When the last member starts repeat 1.
    pub start: Time,
    /// The least time from that to the next, and so on.
    pub period: Time,
    /// By member, or empty: how long before the last each starts a timed repeat.
    pub leads: Vec<Time>,
    pub portion: Portion,
    /// Whether a member ends a repeat only once its sends are acknowledged.
    pub drains: bool,
    /// Whether more repeats follow that one.
    pub repeats: bool,
}

pub(super) enum PartWork {
    Call(PlannedSchedule, GroupCall),
    Message(Message),
}

/// How much of a transfer one repeat runs.
#[derive(Clone, Copy)]
pub(super) struct Portion {
    pub rounds: u32,
    /// Multiplies the size of each message.
    pub scale: f64,
}

impl Part {
    fn portion_of(&self, repeat: u32) -> Portion {
        self.warm_up.filter(|_| repeat == 0).map_or(self.portion, |(_, portion)| portion)
    }
}

struct Program {
    shared: Arc<Shared>,
    rank: Rank,
    runner: CallRunner,
    /// By part: this rank's next repeat, and how many members have finished the last.
    repeats: FxHashMap<u32, (u32, usize)>,
    /// The part in which it only waits for acknowledgements. A job that drains has no other.
    draining: Option<u32>,
}

/// What a token of the probe's own asks for. It also holds the part's number.
#[derive(Clone, Copy)]
enum Signal {
    Start = 0,
    Finished = 1,
    NextRepeat = 2,
}

impl Probe {
    pub fn new(
        planned: &PlannedSchedule,
        parts: Vec<(u32, Part)>,
        sums: Arc<Vec<Message>>,
        log: &Log,
    ) -> Self {
        let mut roles: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (number, part) in &parts {
            let members = if let PartWork::Call(..) = part.work {
                &part.members[..]
            } else {
                &part.members[..1]
            };
            members
                .iter()
                .enumerate()
                .for_each(|(member, &rank)| roles.entry(rank).or_default().push((*number, member)));
            part.members.iter().for_each(|&rank| _ = roles.entry(rank).or_default());
        }
        let (planned, parts, log) = (planned.clone(), parts.into_iter().collect(), Arc::clone(log));
        Self(Arc::new(Shared { planned, parts, roles, sums, log }))
    }
}

impl Workload for Probe {
    fn ranks(&self) -> u32 {
        self.0.planned.ranks()
    }

    fn program(&self, rank: Rank) -> Box<dyn RankProgram> {
        let (shared, runner) = (Arc::clone(&self.0), CallRunner::new(&self.0.planned, rank));
        Box::new(Program { shared, rank, runner, repeats: FxHashMap::default(), draining: None })
    }

    fn demands(&self, src: Rank, visit: &mut dyn FnMut(&Message)) {
        let from = &self.0.sums[self.0.sums.partition_point(|sum| sum.src < src)..];
        from.iter().take_while(|sum| sum.src == src).for_each(visit);
    }

    fn has_sums(&self) -> bool {
        !self.0.sums.is_empty()
    }

    fn notifies(&self) -> bool {
        self.0.parts.values().any(|part| part.repeats && matches!(part.work, PartWork::Call(..)))
    }

    /// Sums that fall back to the hosts take their settings from this.
    fn as_planned(&self) -> Option<&PlannedSchedule> {
        Some(&self.0.planned)
    }
}

impl Signal {
    fn token(self, part: u32) -> u64 {
        u64::from(part) << 32 | (self as u64) << 16
    }
}

impl Program {
    fn member_in(&self, number: u32) -> usize {
        self.shared.roles[&self.rank].iter().find(|role| role.0 == number).map_or(0, |role| role.1)
    }

    /// Asks to start a repeat of which the last member's start is `due`.
    fn await_repeat(&self, number: u32, due: Time, transport: &mut dyn Transport) {
        let lead = self.shared.parts[&number].leads.get(self.member_in(number)).copied();
        transport
            .wake_at(due.saturating_sub(lead.unwrap_or_default()), Signal::Start.token(number));
    }

    fn start(&mut self, number: u32, transport: &mut dyn Transport) {
        let (part, next) =
            (&self.shared.parts[&number], &mut self.repeats.entry(number).or_default().0);
        let repeat = std::mem::replace(next, *next + 1);
        if repeat > 0 {
            self.shared.log.lock()[number as usize].note_start(transport.now());
        }
        let shrinking = &mut Shrinking { transport, parts: &self.shared.parts };
        match &part.work {
            PartWork::Call(planned, call) => {
                let portion = part.portion_of(repeat);
                let is_done = self.runner.start(
                    (planned, *call),
                    (portion.rounds, portion.scale),
                    (number, repeat),
                    shrinking,
                );
                self.finish(is_done.then_some(number), transport);
            }
            PartWork::Message(message) => {
                let mut message = *message;
                message.tag = u64::from(number) << 32 | u64::from(repeat);
                shrinking.send(message, Signal::NextRepeat.token(number));
            }
        }
    }

    fn is_warming_up(&self, number: u32) -> bool {
        self.repeats[&number].0 == 1
    }

    fn finish(&mut self, number: Option<u32>, transport: &mut dyn Transport) {
        let Some(number) = number.or(self.draining.take()) else { return };
        let part = &self.shared.parts[&number];
        if part.drains && self.runner.unacked() > 0 {
            return self.draining = Some(number);
        }
        if self.is_warming_up(number) {
            return self.await_repeat(number, part.start, transport);
        }
        self.shared.log.lock()[number as usize].note_end(self.member_in(number), transport.now());
        if part.repeats {
            transport.notify(part.members[0], Signal::Finished.token(number));
        }
    }

    fn on_signal(&mut self, token: u64, transport: &mut dyn Transport) {
        let number = (token >> 32) as u32;
        let part = &self.shared.parts[&number];
        if token == Signal::Start.token(number) {
            self.start(number, transport);
        } else if token == Signal::Finished.token(number) {
            let finished = &mut self.repeats.entry(number).or_default().1;
            *finished = (*finished + 1) % part.members.len();
            let all = if *finished == 0 { &part.members[..] } else { &[] };
            all.iter().for_each(|&rank| transport.notify(rank, Signal::NextRepeat.token(number)));
        } else if part.repeats || self.is_warming_up(number) {
            let longest_lead = part.leads.iter().copied().max().unwrap_or_default();
            let periods = part.period.saturating_mul((self.repeats[&number].0 - 1).into());
            let due = part.start.saturating_add(periods).max(transport.now() + longest_lead);
            self.await_repeat(number, due, transport);
        }
    }
}

impl RankProgram for Program {
    fn on_start(&mut self, transport: &mut dyn Transport) {
        for &(number, _) in self.shared.roles.get(&self.rank).into_iter().flatten() {
            let part = &self.shared.parts[&number];
            self.repeats.insert(number, (u32::from(part.warm_up.is_none()), 0));
            match part.warm_up {
                Some((start, _)) => transport.wake_at(start, Signal::Start.token(number)),
                None => self.await_repeat(number, part.start, transport),
            }
        }
    }

    fn on_received(&mut self, message: &Message, transport: &mut dyn Transport) {
        let (number, repeat) = CallRunner::call_of(message);
        match (message.slot, repeat) {
            (None, 1..) => self.shared.log.lock()[number as usize].note_end(0, transport.now()),
            (Some(_), 1) => {
                self.shared.log.lock()[number as usize].note_arrival(message, transport.now())
            }
            _ => {}
        }
        let shrinking = &mut Shrinking { transport, parts: &self.shared.parts };
        let finished = self.runner.on_received(message, shrinking);
        self.finish(finished, transport);
    }

    fn on_acked(&mut self, token: u64, transport: &mut dyn Transport) {
        if !CallRunner::owns(token) {
            return self.on_signal(token, transport);
        }
        let finished =
            self.runner.on_acked(token, &mut Shrinking { transport, parts: &self.shared.parts });
        self.finish(finished, transport);
    }

    fn on_wake(&mut self, token: u64, transport: &mut dyn Transport) {
        if !CallRunner::owns(token) {
            return self.on_signal(token, transport);
        }
        let finished =
            self.runner.on_wake(token, &mut Shrinking { transport, parts: &self.shared.parts });
        self.finish(finished, transport);
    }

    fn on_notified(&mut self, token: u64, transport: &mut dyn Transport) {
        self.on_signal(token, transport);
    }

    fn on_handshake(&mut self, handshake: Handshake, transport: &mut dyn Transport) {
        self.runner
            .on_handshake(handshake, &mut Shrinking { transport, parts: &self.shared.parts });
    }

    /// A rank that finished would give up its reduction trees.
    fn is_finished(&self) -> bool {
        false
    }

    fn waiting_for(&self) -> String {
        "waits for the measurement to end".into()
    }
}

/// Multiplies the size of each message by its portion's scale.
struct Shrinking<'a> {
    transport: &'a mut dyn Transport,
    parts: &'a FxHashMap<u32, Part>,
}

impl Transport for Shrinking<'_> {
    fn now(&self) -> Time {
        self.transport.now()
    }

    fn send(&mut self, mut message: Message, token: u64) {
        let (number, repeat) = CallRunner::call_of(&message);
        message.bytes = message.bytes.scaled(self.parts[&number].portion_of(repeat).scale);
        self.transport.send(message, token);
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        self.transport.wake_at(time, token);
    }

    fn notify(&mut self, rank: Rank, token: u64) {
        self.transport.notify(rank, token);
    }

    fn handshake(&mut self, handshake: Handshake) -> bool {
        self.transport.handshake(handshake)
    }

    fn reach(&mut self, _: Milestone) {}
}
