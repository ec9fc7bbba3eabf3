//! A network in which each rank has one outgoing link, and nothing else is shared.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_collectives::algorithms::Ring;
use packetloom_collectives::{
    Activity, Boundary, Handshake, Layout, Library, Message, Milestone, Rank, Schedule, Steering,
    Transport, Tuning, Workload,
};
use packetloom_units::{Purpose, Random, Rate, Time};

/// Messages leave a rank one after another, and arrive in order on each connection.
#[derive(Clone, Copy)]
pub struct Network {
    pub rate: Rate,
    pub latency: Time,
    /// Each message takes up to this much longer, at random.
    pub jitter: Time,
    pub seed: u64,
}

#[derive(Default)]
pub struct Outcome {
    /// The last delivery or end of compute.
    pub finish: Time,
    pub log: Vec<(Time, Record)>,
    pub stuck: Vec<String>,
    /// Summed over the ranks.
    pub spent: BTreeMap<Activity, Time>,
}

pub enum Record {
    Sent(Message),
    Delivered(Message),
    Acked(Message),
}

enum Event {
    Start,
    Deliver(Message),
    Ack(Message, u64),
    Wake(u64),
    Notify(u64),
    Handshake(Handshake),
    Hold,
    Steer(Arc<Steering>),
}

struct State {
    network: Network,
    random: Random,
    now: Time,
    rank: Rank,
    queue: BTreeMap<(Time, u64), (Rank, Event)>,
    scheduled: u64,
    link_free_at: Vec<Time>,
    last_arrival: BTreeMap<(Rank, Rank, u32), Time>,
    outcome: Outcome,
}

impl Network {
    /// 400 Gb/s, 2 µs.
    pub const USUAL: Self =
        Self { rate: Rate::from_gbps(400), latency: Time::from_us(2), jitter: Time::ZERO, seed: 0 };
    /// Communication takes no time.
    pub const FREE: Self = Self { rate: Rate::MAX, latency: Time::ZERO, ..Self::USUAL };

    /// Runs a schedule with one rank on each host, rings, and no software latency.
    pub fn run_schedule(self, schedule: &Schedule) -> Outcome {
        let mut library = Library::new(Arc::new(Ring::default()), Tuning::default());
        library.tuning.step_latency = Some(Time::ZERO);
        self.run(&*schedule.workload(&Layout::one_per_host(schedule.ranks()), &library).unwrap())
    }

    pub fn run(self, workload: &dyn Workload) -> Outcome {
        self.run_steered(workload, &[])
    }

    /// Holds every rank at each of the given times, and steers them all one latency later.
    pub fn run_steered(
        self,
        workload: &dyn Workload,
        changes: &[(Time, Arc<Steering>)],
    ) -> Outcome {
        let mut boundary = Boundary::default();
        let mut programs: Vec<_> =
            (0..workload.ranks()).map(|rank| workload.program(rank)).collect();
        let mut state = State {
            network: self,
            random: Random::new(self.seed, Purpose::Node, 0),
            now: Time::ZERO,
            rank: 0,
            queue: BTreeMap::new(),
            scheduled: 0,
            link_free_at: vec![Time::ZERO; programs.len()],
            last_arrival: BTreeMap::new(),
            outcome: Outcome::default(),
        };
        (0..workload.ranks()).for_each(|rank| state.schedule(Time::ZERO, rank, Event::Start));
        for (time, steering) in changes {
            for rank in 0..workload.ranks() {
                state.schedule(*time, rank, Event::Hold);
                state.schedule(*time + self.latency, rank, Event::Steer(Arc::clone(steering)));
            }
        }
        while let Some(((now, _), (rank, event))) = state.queue.pop_first() {
            (state.now, state.rank) = (now, rank);
            let program = &mut programs[rank as usize];
            match event {
                Event::Start => program.on_start(&mut state),
                Event::Deliver(message) => {
                    state.outcome.finish = now;
                    state.outcome.log.push((now, Record::Delivered(message)));
                    program.on_received(&message, &mut state);
                }
                Event::Ack(message, token) => {
                    state.outcome.log.push((now, Record::Acked(message)));
                    program.on_acked(token, &mut state);
                }
                Event::Hold => boundary.extend(&program.hold()),
                Event::Steer(steering) => program.steer(&steering, &boundary, &mut state),
                Event::Wake(token) => program.on_wake(token, &mut state),
                Event::Handshake(handshake) => program.on_handshake(handshake, &mut state),
                Event::Notify(token) => program.on_notified(token, &mut state),
            }
        }
        let stuck = programs.iter().enumerate().filter(|(_, program)| !program.is_finished());
        let stuck = stuck.map(|(rank, program)| format!("rank {rank} {}", program.waiting_for()));
        Outcome { stuck: stuck.collect(), ..state.outcome }
    }
}

impl Outcome {
    /// The finish of a run that must not be stuck.
    #[track_caller]
    pub fn completed(&self) -> Time {
        assert_eq!(self.stuck, [""; 0]);
        self.finish
    }

    pub fn sent(&self) -> impl Iterator<Item = &Message> {
        self.log.iter().filter_map(|(_, record)| match record {
            Record::Sent(message) => Some(message),
            _ => None,
        })
    }

    pub fn bytes_from(&self, src: Rank) -> u64 {
        self.sent().filter(|message| message.src == src).map(|message| message.bytes.get()).sum()
    }
}

impl State {
    fn schedule(&mut self, time: Time, rank: Rank, event: Event) {
        self.scheduled += 1;
        self.queue.insert((time.max(self.now), self.scheduled), (rank, event));
    }
}

impl Transport for State {
    fn now(&self) -> Time {
        self.now
    }

    fn send(&mut self, message: Message, token: u64) {
        assert_eq!(message.src, self.rank);
        let Network { rate, latency, jitter, .. } = self.network;
        let free_at = &mut self.link_free_at[self.rank as usize];
        *free_at = self.now.max(*free_at);
        if rate != Rate::MAX {
            *free_at += rate.time_to_send(message.bytes);
        }
        let earliest = *free_at + latency + Time::from_ps(self.random.below(jitter.as_ps()));
        let last = self.last_arrival.entry((message.src, message.dst, message.connection));
        let arrival = *last.and_modify(|last| *last = earliest.max(*last)).or_insert(earliest);
        self.outcome.log.push((self.now, Record::Sent(message)));
        self.schedule(arrival, message.dst, Event::Deliver(message));
        self.schedule(arrival + latency, message.src, Event::Ack(message, token));
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        self.schedule(time, self.rank, Event::Wake(token));
    }

    fn notify(&mut self, rank: Rank, token: u64) {
        self.schedule(self.now + self.network.latency, rank, Event::Notify(token));
    }

    fn handshake(&mut self, handshake: Handshake) -> bool {
        self.schedule(self.now + self.network.latency, handshake.dst, Event::Handshake(handshake));
        true
    }

    fn reach(&mut self, milestone: Milestone) {
        match milestone {
            Milestone::ComputeEnded => self.outcome.finish = self.now,
            Milestone::Spent(activity, time) => {
                *self.outcome.spent.entry(activity).or_default() += time;
            }
            _ => {}
        }
    }
}
