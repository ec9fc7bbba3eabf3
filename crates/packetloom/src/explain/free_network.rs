//! One iteration of a job on a network that takes no time. What is left is the job's own schedule.

use std::collections::{BTreeMap, VecDeque};

use packetloom_collectives::{Activity, Message, Milestone, Rank, Transport, Workload};
use packetloom_units::Time;

/// Times are nanoseconds.
pub(super) struct Iteration {
    pub(super) duration: f64,
    /// The most that one rank spent on its compute and its stage's collectives, if ranks report it.
    pub(super) busiest_rank: f64,
}

enum Event {
    Start,
    Received(Message),
    Acked(u64),
    Wake(u64),
    Notified(u64),
}

#[derive(Default)]
struct Network {
    now: Time,
    /// The rank whose program is being called.
    rank: Rank,
    due: VecDeque<(Rank, Event)>,
    /// Ranks keep in step, so many wake at each time.
    wakes: BTreeMap<Time, Vec<(Rank, u64)>>,
    busy: Vec<Time>,
    has_ended: Vec<bool>,
}

pub(super) fn first_iteration(workload: &dyn Workload) -> Iteration {
    let ranks = 0..workload.ranks();
    let mut programs = Vec::from_iter(ranks.clone().map(|rank| workload.program(rank)));
    let (busy, has_ended) = (vec![Time::ZERO; ranks.len()], vec![false; ranks.len()]);
    let mut network = Network { busy, has_ended, ..Network::default() };
    network.due.extend(ranks.map(|rank| (rank, Event::Start)));
    let mut duration = Time::ZERO;
    while let Some((rank, event)) = network.next() {
        if network.has_ended[rank as usize] {
            continue;
        }
        (duration, network.rank) = (network.now, rank);
        let program = &mut programs[rank as usize];
        match event {
            Event::Start => program.on_start(&mut network),
            Event::Received(message) => program.on_received(&message, &mut network),
            Event::Acked(token) => program.on_acked(token, &mut network),
            Event::Wake(token) => program.on_wake(token, &mut network),
            Event::Notified(token) => program.on_notified(token, &mut network),
        }
    }
    let busiest_rank = network.busy.into_iter().max().unwrap_or_default().as_ns_f64();
    Iteration { duration: duration.as_ns_f64(), busiest_rank }
}

impl Network {
    fn next(&mut self) -> Option<(Rank, Event)> {
        if self.due.is_empty() {
            let (time, wakes) = self.wakes.pop_first()?;
            self.now = self.now.max(time);
            self.due.extend(wakes.into_iter().map(|(rank, token)| (rank, Event::Wake(token))));
        }
        self.due.pop_front()
    }
}

impl Transport for Network {
    fn now(&self) -> Time {
        self.now
    }

    fn send(&mut self, message: Message, token: u64) {
        let receiver = if message.sum.is_some() { message.src } else { message.dst };
        self.due.push_back((receiver, Event::Received(message)));
        self.due.push_back((message.src, Event::Acked(token)));
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        self.wakes.entry(time).or_default().push((self.rank, token));
    }

    fn notify(&mut self, rank: Rank, token: u64) {
        self.due.push_back((rank, Event::Notified(token)));
    }

    fn reach(&mut self, milestone: Milestone) {
        let rank = self.rank as usize;
        match milestone {
            Milestone::IterationEnded(_) => self.has_ended[rank] = true,
            // A trace that does not state the kind has its waits for other stages under `Other`.
            Milestone::Spent(Activity::Pipeline | Activity::Other, _) => {}
            Milestone::Spent(_, time) if !self.has_ended[rank] => self.busy[rank] += time,
            _ => {}
        }
    }
}
