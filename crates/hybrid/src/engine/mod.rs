//! One pass over a run: the ranks' programs as they are, with each collective and each
//! point-to-point message as one transfer, at the rates that the pass is handed.

mod jobs;
mod queue;
mod sharing;
mod situations;
mod transfers;
mod transport;

use std::rc::Rc;

use packetloom_collectives::{Message, RankProgram, Transport};
use packetloom_fabric::supervisor::Supervisor;
use packetloom_fabric::watch::Observations;
use packetloom_fabric::{Job, JobOutcome, Status};
use packetloom_kernel::{END_OF_TIME, prefetch};
use packetloom_units::Time;

use crate::Run;
use crate::catalog::{Catalog, TransferId};
use crate::rates::Rates;
use jobs::JobState;
use queue::{Event, EventQueue, RankId};
use sharing::{Context, Sharing};
pub(crate) use situations::Situation;
use transfers::Transfers;
use transport::RankTransport;

/// The caller is asked whether to go on after so many events.
const EVENTS_BETWEEN_LOOKS: u64 = 1 << 16;

/// A pass that is only a sample has at least so many events, and so many iterations of each job.
const SAMPLE_EVENTS: u64 = 4_000_000;
const SAMPLE_ITERATIONS: usize = 2;

/// A large job's programs do not fit the cache, so each is fetched this many calls before its own.
const FETCHED_AHEAD: usize = 8;

/// What a pass found.
pub(crate) struct Pass {
    pub status: Status,
    pub end: Time,
    pub events: u64,
    pub jobs: Vec<JobOutcome>,
    /// By transfer: how many times it was carried.
    pub repeats: Vec<f64>,
    pub situations: Vec<Rc<Situation>>,
    pub outages: Vec<Outage>,
    /// Those of the jobs that record their flows.
    pub messages: Vec<SentMessage>,
    /// The messages and collectives that had started, and not ended.
    pub undelivered: u64,
    pub watched: Observations,
}

impl Pass {
    /// For each job, its duration so far times its ranks.
    pub fn rank_seconds(&self, catalog: &Catalog<'_>) -> Vec<f64> {
        let jobs = catalog.network.setup.jobs.iter().zip(&self.jobs);
        let of_job = |(job, outcome): (&Job, &JobOutcome)| {
            let duration = outcome.finish.unwrap_or(self.end).saturating_sub(job.start);
            job.gpus.len() as f64 * duration.as_secs_f64()
        };
        jobs.map(of_job).collect()
    }
}

/// A transfer's meeting a link that is down.
#[derive(Clone, Copy)]
pub(crate) struct Outage {
    pub period: u32,
    pub transfer: TransferId,
    pub started: Time,
}

/// A point-to-point message.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SentMessage {
    /// The index of its job.
    pub job: u32,
    /// What was sent.
    pub message: Message,
    /// When.
    pub started: Time,
    /// When its last byte arrived, if that did.
    pub delivered: Option<Time>,
    /// When the sender heard of that, if it did.
    pub acked: Option<Time>,
}

struct Engine<'a, 'b> {
    /// By [`RankId`], each with its job. `None` before its start.
    programs: Vec<(u32, Option<Box<dyn RankProgram>>)>,
    machine: Machine<'a, 'b>,
    /// Room for the ranks that one transfer lets go.
    finished: Vec<(RankId, u64)>,
}

/// All but the programs, which act on it.
struct Machine<'a, 'b> {
    catalog: &'a mut Catalog<'b>,
    rates: &'a Rates,
    supervisor: Option<Box<dyn Supervisor>>,
    now: Time,
    queue: EventQueue,
    /// The indices of the present period, of its links' state, and of the jobs that hold trees.
    period: u32,
    state: u32,
    holders: u32,
    jobs: Vec<JobState>,
    unfinished_jobs: usize,
    /// Whether any job has.
    has_sums: bool,
    transfers: Transfers,
    sharing: Sharing,
    repeats: Vec<f64>,
    outages: Vec<Outage>,
    messages: Vec<SentMessage>,
    operations: transport::Operations,
}

impl<'b> Machine<'_, 'b> {
    /// The transfers under way, and what they need of the rest.
    fn with_context(&mut self) -> (&mut Sharing, Context<'_, 'b>) {
        let Self { catalog, rates, queue, now, sharing, .. } = self;
        (sharing, Context { catalog, rates, queue, now: *now })
    }
}

/// Runs a pass. `look` is shown the time, and says whether to go on.
pub(crate) fn run(
    run: &Run<'_>,
    catalog: &mut Catalog<'_>,
    rates: &Rates,
    look: &dyn Fn(Time) -> bool,
) -> Pass {
    let mut engine = Engine::new(run, catalog, rates);
    let stop_at = run.stop_at.unwrap_or(END_OF_TIME).min(END_OF_TIME);
    let (mut batch, mut events, mut next_look) = (Vec::new(), 0, EVENTS_BETWEEN_LOOKS);
    let (mut last_work, mut stopped) = (Time::ZERO, None);
    while let Some(time) = engine.machine.queue.pop(&mut batch) {
        if time > stop_at {
            (engine.machine.now, stopped) = (stop_at, Some(Status::TimeLimit));
            break;
        } else if events >= next_look && !look(time) {
            stopped = Some(Status::Interrupted);
            break;
        } else if events >= next_look && run.is_a_sample && engine.has_repeated(events) {
            stopped = Some(Status::TimeLimit);
            break;
        } else if events >= next_look {
            next_look = events + EVENTS_BETWEEN_LOOKS;
        }
        (engine.machine.now, events) = (time, events + batch.len() as u64);
        batch.iter().take(FETCHED_AHEAD).for_each(|event| engine.fetch_for(event));
        let mut events = batch.drain(..);
        while let Some(event) = events.next() {
            events.as_slice().get(FETCHED_AHEAD - 1).inspect(|ahead| engine.fetch_for(ahead));
            if engine.handle(event) {
                last_work = time;
            }
        }
    }
    engine.into_pass(stopped, last_work, events)
}

impl<'a, 'b> Engine<'a, 'b> {
    fn new(run: &Run<'_>, catalog: &'a mut Catalog<'b>, rates: &'a Rates) -> Self {
        let (network, mut queue) = (catalog.network, EventQueue::default());
        for (index, (period, _)) in (0..).zip(&network.periods) {
            queue.push(period.start, Event::Period(index));
        }
        let (mut programs, mut jobs) = (Vec::new(), Vec::new());
        for (index, job) in (0..).zip(&network.setup.jobs) {
            jobs.push(JobState::new(job, programs.len() as RankId));
            programs.extend(job.gpus.iter().map(|_| (index, None)));
            queue.push(job.start, Event::Start { job: index });
        }
        let machine = Machine {
            rates,
            supervisor: run.supervisor.as_ref().map(|model| model.build()),
            now: Time::ZERO,
            queue,
            period: 0,
            state: 0,
            holders: 0,
            unfinished_jobs: jobs.len(),
            has_sums: jobs.iter().any(|job| job.has_sums),
            jobs,
            transfers: Transfers::new(programs.len()),
            sharing: Sharing::default(),
            repeats: Vec::new(),
            outages: Vec::new(),
            messages: Vec::new(),
            operations: Default::default(),
            catalog,
        };
        Self { programs, machine, finished: Vec::new() }
    }

    /// Whether the pass is long, and every job has finished or shown what its iterations take.
    fn has_repeated(&self, events: u64) -> bool {
        let has_shown =
            |job: &JobState| job.finish.is_some() || job.iterations_ended() >= SAMPLE_ITERATIONS;
        events > SAMPLE_EVENTS && self.machine.jobs.iter().all(has_shown)
    }

    #[inline]
    fn fetch_for(&self, event: &Event) {
        if let Event::Wake(rank, _) | Event::Acked(rank, _) = *event {
            self.fetch(rank);
        }
    }

    #[inline]
    fn fetch(&self, rank: RankId) {
        self.programs[rank as usize].1.iter().for_each(|program| prefetch(&**program));
    }

    /// Returns whether the event was part of any job's work.
    #[inline]
    fn handle(&mut self, event: Event) -> bool {
        let machine = &mut self.machine;
        match event {
            Event::Wake(rank, token) => self.call(rank, |it, to| it.on_wake(token, to)),
            Event::Acked(rank, token) => self.call(rank, |it, to| it.on_acked(token, to)),
            Event::Notified(rank, token) => self.call(rank, |it, to| it.on_notified(token, to)),
            Event::Handshake(rank, shake) => self.call(rank, |it, to| it.on_handshake(*shake, to)),
            Event::Received(index) => {
                let (rank, message) = machine.deliver(index);
                self.call(rank, |program, transport| program.on_received(&message, transport));
                self.machine.end_if_finished(self.programs[rank as usize].0);
            }
            Event::Start { job } => self.start(job),
            Event::Transfer { index, version, step } => {
                let (mut finished, undone) =
                    (std::mem::take(&mut self.finished), machine.unfinished_jobs);
                machine.on_step((index, version), step, &mut finished);
                let is_work = !finished.is_empty() || machine.unfinished_jobs < undone;
                finished.iter().take(FETCHED_AHEAD).for_each(|&(rank, _)| self.fetch(rank));
                for (rank, token) in finished.drain(..) {
                    self.call(rank, |program, transport| program.on_carried(token, transport));
                }
                self.finished = finished;
                return is_work;
            }
            Event::Retime { index } => {
                let (sharing, mut context) = machine.with_context();
                sharing.retime(index, &mut context);
                return false;
            }
            Event::Period(index) => {
                (machine.period, machine.state) =
                    (index, machine.catalog.network.periods[index as usize].1);
                machine.review();
                machine.on_new_period();
                return false;
            }
        }
        true
    }

    fn start(&mut self, job: u32) {
        let workload = &self.machine.catalog.network.setup.jobs[job as usize].workload;
        self.machine.review();
        if workload.as_planned().is_none() {
            return self.machine.start_whole(job);
        }
        let first = self.machine.jobs[job as usize].first_rank;
        for rank in 0..workload.ranks() {
            self.programs[(first + rank) as usize].1 = Some(workload.program(rank));
            self.call(first + rank, |program, transport| program.on_start(transport));
        }
    }

    #[inline]
    fn call(
        &mut self,
        id: RankId,
        callback: impl FnOnce(&mut dyn RankProgram, &mut dyn Transport),
    ) {
        let (job, Some(program)) = &mut self.programs[id as usize] else { return };
        let (job, machine) = (*job, &mut self.machine);
        let rank = id - machine.jobs[job as usize].first_rank;
        callback(&mut **program, &mut RankTransport { machine, job, rank });
        if program.is_finished() && !machine.jobs[job as usize].has_counted(rank) {
            machine.finish_rank(job, rank);
        }
    }

    fn into_pass(mut self, stopped: Option<Status>, last_work: Time, events: u64) -> Pass {
        let status = match stopped {
            _ if self.machine.unfinished_jobs == 0 => Status::Complete,
            Some(status) => status,
            None => Status::Stuck(self.why_stuck()),
        };
        if status == Status::Complete {
            self.machine.now = last_work;
        }
        let collectives = self.machine.count_unfinished();
        let messages = self.machine.listed_messages();
        let Machine { now, jobs, mut repeats, sharing, outages, operations, catalog, .. } =
            self.machine;
        repeats.resize(catalog.len(), 0.0);
        Pass {
            status,
            end: now,
            events,
            undelivered: collectives + jobs.iter().map(|job| job.undelivered).sum::<u64>(),
            jobs: jobs.into_iter().map(JobState::into_outcome).collect(),
            repeats,
            situations: sharing.situations.into_vec(),
            outages,
            messages,
            watched: operations.into_observations(),
        }
    }

    fn why_stuck(&self) -> String {
        let jobs = (0..).zip(&self.machine.catalog.network.setup.jobs).zip(&self.machine.jobs);
        let causes =
            jobs.filter(|(_, state)| state.finish.is_none()).map(|((index, job), state)| {
                let programs =
                    self.programs[state.first_rank as usize..].iter().take(job.gpus.len());
                let waiting = (0..).zip(programs).find_map(|(rank, (_, program))| {
                    let program = program.as_ref().filter(|program| !program.is_finished())?;
                    Some(format!("rank {rank} {}", program.waiting_for()))
                });
                let cause = self.machine.blocked_transfer(index).or(waiting).unwrap_or_default();
                format!("job \"{}\": {cause}", job.name)
            });
        Vec::from_iter(causes.take(4)).join("; ")
    }
}
