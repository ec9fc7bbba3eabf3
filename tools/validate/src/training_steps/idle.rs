//! A step's time on an idle network. One GPU of each pipeline rank runs its real program, and every
//! transfer takes what the flow level gives for it alone.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use packetloom::collectives::training::{Efficiency, Training};
use packetloom::collectives::{
    CommunicatorId, GroupCall, Layout, Library, Message, Milestone, Operation, PlannedSchedule,
    Rank, RankLocation, Transport, Workload,
};
use packetloom::units::{Bytes, Time};
use packetloom::{Document, Plan, Registry, Scenario};

use super::rows::{Cluster, Row};
use crate::Result;

/// What takes time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Real,
    /// Only what stays in one NVLink domain.
    FreeFabric,
    Free,
}

/// Remembers the time of each transfer, and of each step.
#[derive(Default)]
pub struct Timer {
    /// By a cluster whose servers are a group's part of each domain, and the number of those.
    known: HashMap<(Cluster, u32, Operation, Bytes), Time>,
    steps: HashMap<String, f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Woken(u64),
    Carried(u64),
    Acked(u64),
    /// The index of the message.
    Received(usize),
}

struct Machine<'a> {
    timer: &'a mut Timer,
    planned: &'a PlannedSchedule,
    cluster: Cluster,
    network: Network,
    /// The GPUs of a pipeline rank, of which the first is run.
    width: u32,
    rank: Rank,
    now: Time,
    queue: BinaryHeap<Reverse<(Time, Rank, Event)>>,
    messages: Vec<Message>,
    /// A call's time, and how many of the ranks that are run make it.
    calls: HashMap<GroupCall, (Time, usize)>,
    waiting: HashMap<CommunicatorId, Vec<(Rank, u64)>>,
    failure: Result,
}

impl Timer {
    /// Of `training` on the GPUs of `row`.
    pub fn seconds(&mut self, row: &Row, training: &Training, network: Network) -> Result<f64> {
        let mut training = training.clone();
        training.efficiency.get_or_insert(Efficiency::of(training.gpu));
        let key = format!("{} {network:?} {training:?}", row.name);
        if let Some(&seconds) = self.steps.get(&key) {
            return Ok(seconds);
        }
        let seconds = self.run(row, &training, network)?;
        self.steps.insert(key, seconds);
        Ok(seconds)
    }

    fn run(&mut self, row: &Row, training: &Training, network: Network) -> Result<f64> {
        let (cluster, width) = (row.cluster, row.gpus / training.pp);
        let seat = |rank| {
            let host = rank / cluster.gpus_per_server;
            RankLocation::new(rank, host).in_domain(host / cluster.servers_per_domain)
        };
        let layout = Layout::new((0..row.gpus).map(seat).collect());
        let named = |error| format!("{}: {error}", row.name);
        let planned =
            training.schedule_for(&layout).map_err(named)?.plan(&layout, &Library::default())?;
        let mut programs = Vec::from_iter((0..training.pp).map(|it| planned.program(it * width)));
        let (rank, now, queue, messages, calls, waiting) = Default::default();
        let (timer, planned, failure) = (self, &planned, Ok(()));
        let mut machine = Machine {
            timer,
            planned,
            cluster,
            network,
            width,
            rank,
            now,
            queue,
            messages,
            calls,
            waiting,
            failure,
        };
        for (number, program) in (0..).zip(&mut programs) {
            machine.rank = number * width;
            program.on_start(&mut machine);
        }
        while let Some(Reverse((now, rank, event))) = machine.queue.pop() {
            (machine.now, machine.rank) = (now, rank);
            let program = &mut programs[(rank / width) as usize];
            match event {
                Event::Woken(token) => program.on_wake(token, &mut machine),
                Event::Carried(token) => program.on_carried(token, &mut machine),
                Event::Acked(token) => program.on_acked(token, &mut machine),
                Event::Received(index) => {
                    let message = machine.messages[index];
                    program.on_received(&message, &mut machine);
                }
            }
        }
        machine.failure?;
        match programs.iter().find(|program| !program.is_finished()) {
            Some(stuck) => Err(format!("{}: a rank {}", row.name, stuck.waiting_for()).into()),
            None => Ok(machine.now.as_secs_f64()),
        }
    }

    fn alone(&mut self, key: (Cluster, u32, Operation, Bytes)) -> Result<Time> {
        if let Some(&time) = self.known.get(&key) {
            return Ok(time);
        }
        let (cluster, servers, operation, size) = key;
        let text = cluster.tables(&format!("kind = 'star'\nhosts = {}", servers.max(2)))?
            + &format!("[[job]]\ncollective = '{operation}'\nsize = '{}B'\n", size.get())
            + &format!("gpus = {}", servers * cluster.gpus_per_server);
        let time = at_the_flow_level(&Document::parse("one collective", &text)?)?;
        self.known.insert(key, time);
        Ok(time)
    }
}

/// How long the first job of `document` takes.
pub fn at_the_flow_level(document: &Document) -> Result<Time> {
    let scenario = Scenario::resolve(document, &Registry::default())?;
    Ok(Plan::new(&scenario)?.loads()?.summary.jobs[0].time_ns.0)
}

impl Machine<'_> {
    fn time(&mut self, members: &[Rank], operation: Operation, size: Bytes) -> Time {
        let domain = self.cluster.gpus_per_server * self.cluster.servers_per_domain;
        let domains = BTreeSet::from_iter(members.iter().map(|rank| rank / domain)).len() as u32;
        if self.network == Network::Free || (self.network == Network::FreeFabric && domains > 1) {
            return Time::ZERO;
        }
        let gpus_per_server = (members.len() as u32).div_ceil(domains);
        let cluster = Cluster { gpus_per_server, servers_per_domain: 1, ..self.cluster };
        self.timer.alone((cluster, domains, operation, size)).unwrap_or_else(|error| {
            self.failure = Err(error);
            Time::ZERO
        })
    }

    fn after(&mut self, delay: Time, rank: Rank, event: Event) {
        self.queue.push(Reverse((self.now + delay, rank, event)));
    }
}

impl Transport for Machine<'_> {
    fn now(&self) -> Time {
        self.now
    }

    fn send(&mut self, message: Message, token: u64) {
        let time = self.time(&[message.src, message.dst], Operation::Sendrecv, message.bytes);
        self.after(time, message.dst, Event::Received(self.messages.len()));
        self.after(time, message.src, Event::Acked(token));
        self.messages.push(message);
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        self.after(time.saturating_sub(self.now), self.rank, Event::Woken(token));
    }

    fn notify(&mut self, _: Rank, _: u64) {}

    fn carry(&mut self, communicator: CommunicatorId, kind: u32, token: u64) -> bool {
        let planned = self.planned;
        let call =
            GroupCall { communicator, group: planned.group_of(communicator, self.rank), kind };
        let (time, callers) = self.calls.get(&call).copied().unwrap_or_else(|| {
            let (members, made) =
                (planned.members(communicator, call.group), planned.call_of(call));
            let callers = members.iter().filter(|rank| rank.is_multiple_of(self.width)).count();
            let found = (self.time(members, made.operation, made.size), callers);
            self.calls.insert(call, found);
            found
        });
        let waiting = self.waiting.entry(communicator).or_default();
        waiting.push((self.rank, token));
        if waiting.len() == callers {
            let end = self.now + time;
            let ends = waiting.drain(..).map(|(rank, token)| (end, rank, Event::Carried(token)));
            self.queue.extend(ends.map(Reverse));
        }
        true
    }

    fn reach(&mut self, _: Milestone) {}
}
