//! The rank programs that run on a server.

use packetloom_collectives::{Handshake, Message, Milestone, Rank, RankProgram, Span, Transport};
use packetloom_kernel::END_OF_TIME;
use packetloom_units::Time;

use super::Server;
use crate::context::{Context, Signal};
use crate::network::Network;
use crate::stats::Stats;
use crate::tasks::Task;
use crate::watch::OperationEdge;

/// With fewer calls in a visit, to warm up would cost more than it saved.
const BUSY_CALLS: usize = 16;

pub(super) struct Ranks {
    /// By job and then rank.
    pub(super) local: Box<[LocalRank]>,
    /// Calls to the programs since they were last [warmed up](Self::warm_up).
    calls: usize,
}

pub(super) struct LocalRank {
    pub(super) job: u32,
    rank: Rank,
    /// `None` before the job starts, and while [`Server::call`] has taken it out.
    program: Option<Box<dyn RankProgram>>,
    pub(super) messages_sent: u64,
    /// How many notes of its operations have been taken.
    notes: u64,
    pub(super) messages_acked: u64,
    /// Whether a supervisor has been told that it is done.
    pub(super) has_reported: bool,
}

impl LocalRank {
    pub(super) fn is_done(&self) -> bool {
        self.messages_acked == self.messages_sent
            && self.program.as_ref().is_some_and(|program| program.is_finished())
    }
}

impl Ranks {
    pub(super) fn new(network: &Network, domain: u32) -> Self {
        let local_rank = |(job, rank)| LocalRank {
            job,
            rank,
            program: None,
            messages_sent: 0,
            notes: 0,
            messages_acked: 0,
            has_reported: false,
        };
        Self { local: network.ranks_in(domain).map(local_rank).collect(), calls: 0 }
    }

    /// The place of a rank, or of the first one after it.
    #[inline]
    pub(super) fn find(&self, job: u32, rank: Rank) -> usize {
        let local = &self.local[..];
        // Most servers hold consecutive ranks of one job.
        let guess = rank.wrapping_sub(local.first().map_or(0, |first| first.rank)) as usize;
        if local.get(guess).is_some_and(|it| (it.job, it.rank) == (job, rank)) {
            return guess;
        }
        local.partition_point(|local_rank| (local_rank.job, local_rank.rank) < (job, rank))
    }

    /// Warms up the programs, if they were busy in the last visit and so are likely to be again.
    #[inline(always)]
    pub(super) fn warm_up(&mut self) {
        if std::mem::take(&mut self.calls) >= BUSY_CALLS.max(2 * self.local.len()) {
            std::hint::cold_path();
            self.local.iter().flat_map(|it| &it.program).for_each(|program| program.warm_up());
        }
    }

    pub(super) fn of_job(&self, job: u32) -> std::ops::Range<usize> {
        self.find(job, 0)..self.find(job + 1, 0)
    }

    pub(super) fn retire(&self, stats: &mut Stats) {
        for LocalRank { job, rank, program, .. } in &self.local {
            match program {
                Some(program) if program.is_finished() => stats.job(*job).finished_ranks += 1,
                Some(program) => stats.job(*job).note_waiting(*rank, || program.waiting_for()),
                None => {}
            }
        }
    }
}

impl Server {
    pub(super) fn start_job(&mut self, job: u32, context: &mut Context) {
        self.last_active = context.now();
        for index in self.ranks.of_job(job) {
            let local_rank = &mut self.ranks.local[index];
            let program = local_rank
                .program
                .insert(self.network.setup.jobs[job as usize].workload.program(local_rank.rank));
            if self.supervisor_model.is_some() {
                program.hold();
            }
            self.call(index, context, |program, transport| program.on_start(transport));
        }
    }

    /// Calls the program of a local rank.
    #[inline]
    pub(super) fn call(
        &mut self,
        local_rank: usize,
        context: &mut Context,
        callback: impl FnOnce(&mut dyn RankProgram, &mut dyn Transport),
    ) {
        self.ranks.calls += 1;
        let LocalRank { job, rank, ref mut program, .. } = self.ranks.local[local_rank];
        let mut program = program.take().expect("a job to start on all ranks at once");
        callback(
            &mut *program,
            &mut RankTransport { server: self, context, local_rank, job, rank },
        );
        let finished = (self.offloading.is_some() && program.is_finished()).then_some(rank);
        // The old value is still `None`, so its drop is skipped.
        std::mem::forget(self.ranks.local[local_rank].program.replace(program));
        if self.supervisor_model.is_some() {
            self.report_if_finished(local_rank, context);
        }
        if let Some(rank) = finished {
            self.offload(context, |offload, host| offload.on_finished(job, rank, host));
        }
    }

    /// A handshake takes the idle delay of its route, and no link's time.
    fn send_handshake(&mut self, job: u32, handshake: Handshake, context: &mut Context) {
        let (network, gpus) = (&self.network, &self.network.setup.jobs[job as usize].gpus);
        let (src, dst) = (gpus[handshake.src as usize], gpus[handshake.dst as usize]);
        let due = context.now().saturating_add(network.delay_between(src, dst, handshake.rail));
        let handshake = Box::new(handshake);
        if self.scale_up.holds(dst) {
            self.await_handshake(job, handshake, due, context);
        } else {
            let node = network.nodes.node_of_domain(network.domain_of(dst));
            context.send_ahead(node, Signal::Handshake { job, due, handshake });
        }
    }

    pub(super) fn await_handshake(
        &mut self,
        job: u32,
        handshake: Box<Handshake>,
        due: Time,
        context: &mut Context,
    ) {
        let local_rank = self.ranks.find(job, handshake.dst);
        self.tasks.add(due, Task::Handshake { local_rank, handshake }, context);
    }

    fn notify(&mut self, job: u32, rank: Rank, token: u64, context: &mut Context) {
        let local_rank = self.ranks.find(job, rank);
        if self.ranks.local.get(local_rank).is_some_and(|r| (r.job, r.rank) == (job, rank)) {
            return self.tasks.add_now(Task::Notify { local_rank, token }, context);
        }
        let domain =
            self.network.domain_of(self.network.setup.jobs[job as usize].gpus[rank as usize]);
        context
            .signal(self.network.nodes.node_of_domain(domain), Signal::Notify { job, rank, token });
    }
}

/// Does what a program asks. Whatever would call a program in turn goes through the task queue.
struct RankTransport<'a> {
    server: &'a mut Server,
    context: &'a mut Context,
    local_rank: usize,
    job: u32,
    rank: Rank,
}

impl Transport for RankTransport<'_> {
    fn now(&self) -> Time {
        self.context.now()
    }

    fn send(&mut self, message: Message, token: u64) {
        match message.sum {
            Some(_) => self.server.post_sum(self.job, message, token, self.context),
            None => self.server.send(self.local_rank, &message, token, self.context),
        }
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        // No timer is set for `Time::MAX`, and the run would seem stuck rather than out of time.
        let time = time.min(END_OF_TIME + Time::from_ps(1));
        self.server.tasks.add(
            time,
            Task::Wake { local_rank: self.local_rank, token },
            self.context,
        );
    }

    fn compute(&mut self, duration: Time, token: u64) {
        let setup = &self.server.network.setup;
        self.wake_at(setup.compute_end((self.job, self.rank), token, self.now(), duration), token);
    }

    fn notify(&mut self, rank: Rank, token: u64) {
        self.server.notify(self.job, rank, token, self.context);
    }

    fn handshake(&mut self, handshake: Handshake) -> bool {
        self.server.send_handshake(self.job, handshake, self.context);
        true
    }

    fn reach(&mut self, milestone: Milestone) {
        let now = self.now();
        self.context.stats().job(self.job).reach(milestone, now);
    }

    fn spend(&mut self, span: Span) {
        if self.server.network.setup.watch.stages {
            self.context.stats().watched.spans.push((self.job, span));
        }
    }

    fn note(&mut self, operation: u32, begins: Option<&dyn std::fmt::Display>) {
        if self.rank < self.server.network.setup.watch.ranks {
            let count = &mut self.server.ranks.local[self.local_rank].notes;
            let note =
                OperationEdge { operation, name: begins.map(ToString::to_string), ordinal: *count };
            *count += 1;
            let now = self.now();
            self.context.stats().watched.add_note((self.job, self.rank), now, note);
        }
    }
}
