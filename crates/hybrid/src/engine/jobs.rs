//! What a pass keeps of each job, and what follows from a job's start and end.

use std::collections::BTreeMap;

use packetloom_collectives::{Activity, Message, Milestone, Rank};
use packetloom_fabric::supervisor::Situation;
use packetloom_fabric::{Job, JobOutcome};
use packetloom_units::Time;

use super::queue::RankId;
use super::{Machine, SentMessage};

pub(super) struct JobState {
    pub first_rank: RankId,
    pub has_sums: bool,
    /// The index of the plan that its next collectives follow.
    pub plan: u32,
    pub undelivered: u64,
    pub finish: Option<Time>,
    is_finished: Vec<bool>,
    unfinished_ranks: usize,
    /// The last delivery, or end of compute.
    last_work: Time,
    /// For each iteration, how many ranks have ended it and when the last did.
    iterations: Vec<(usize, Time)>,
    spent: BTreeMap<Activity, u128>,
}

impl JobState {
    pub fn new(job: &Job, first_rank: RankId) -> Self {
        Self {
            first_rank,
            has_sums: job.workload.has_sums(),
            plan: 0,
            undelivered: 0,
            finish: None,
            is_finished: vec![false; job.gpus.len()],
            unfinished_ranks: job.gpus.len(),
            last_work: job.start,
            iterations: Vec::new(),
            spent: BTreeMap::new(),
        }
    }

    pub fn iterations_ended(&self) -> usize {
        self.iterations.partition_point(|(ended, _)| *ended == self.is_finished.len())
    }

    pub fn has_counted(&self, rank: Rank) -> bool {
        self.is_finished[rank as usize]
    }

    #[inline]
    pub fn reach(&mut self, milestone: Milestone, now: Time) {
        match milestone {
            Milestone::ComputeEnded => self.last_work = now,
            Milestone::IterationEnded(index) => {
                let count = self.iterations.len().max(index as usize + 1);
                self.iterations.resize(count, (0, now));
                self.iterations[index as usize] = (self.iterations[index as usize].0 + 1, now);
            }
            Milestone::Spent(activity, time) => {
                *self.spent.entry(activity).or_default() += u128::from(time.as_ps());
            }
            _ => {}
        }
    }

    pub fn into_outcome(self) -> JobOutcome {
        let (ranks, mut outcome) = (self.is_finished.len(), JobOutcome::default());
        let ended = self.iterations.iter().take_while(|(ended, _)| *ended == ranks);
        let mean = |total: u128| Time::from_ps((total / ranks as u128) as u64);
        outcome.finish = self.finish;
        outcome.iteration_ends = ended.map(|&(_, time)| time).collect();
        outcome.spent = self.spent.into_iter().map(|(it, total)| (it, mean(total))).collect();
        outcome
    }
}

impl Machine<'_, '_> {
    pub(super) fn finish_rank(&mut self, job: u32, rank: Rank) {
        let state = &mut self.jobs[job as usize];
        state.is_finished[rank as usize] = true;
        state.unfinished_ranks -= 1;
        self.end_if_finished(job);
    }

    pub(super) fn finish_whole(&mut self, job: u32) {
        let state = &mut self.jobs[job as usize];
        (state.unfinished_ranks, state.last_work) = (0, self.now);
        self.end_if_finished(job);
    }

    pub(super) fn end_if_finished(&mut self, job: u32) {
        let state = &mut self.jobs[job as usize];
        if state.unfinished_ranks == 0 && state.undelivered == 0 && state.finish.is_none() {
            state.finish = Some(state.last_work);
            self.unfinished_jobs -= 1;
            self.review();
        }
    }

    /// Ends the message at `index`, and gives its receiver.
    pub(super) fn deliver(&mut self, index: u32) -> (RankId, Message) {
        let sent = self.transfers.messages[index as usize].0;
        self.transfers.free_messages.push(index);
        let state = &mut self.jobs[sent.job as usize];
        (state.undelivered, state.last_work) = (state.undelivered - 1, self.now);
        self.messages.extend(
            Some(sent).filter(|_| self.catalog.network.setup.jobs[sent.job as usize].records_flows),
        );
        (state.first_rank + sent.message.dst, sent.message)
    }

    /// At the end: the messages of the jobs that record them, with only the times that have come.
    pub(super) fn listed_messages(&mut self) -> Vec<SentMessage> {
        let mut is_free = vec![false; self.transfers.messages.len()];
        self.transfers.free_messages.iter().for_each(|&index| is_free[index as usize] = true);
        let (mut listed, jobs) =
            (std::mem::take(&mut self.messages), &self.catalog.network.setup.jobs);
        let under_way = self.transfers.messages.iter().zip(is_free).filter(|(_, is_free)| !is_free);
        listed
            .extend(under_way.map(|(it, _)| it.0).filter(|it| jobs[it.job as usize].records_flows));
        for SentMessage { delivered, acked, .. } in &mut listed {
            [*delivered, *acked] =
                [*delivered, *acked].map(|time| time.filter(|&time| time <= self.now));
        }
        listed
    }

    /// Notes who holds reduction trees, and lets the supervisor steer the collectives yet to start.
    pub(super) fn review(&mut self) {
        let network = self.catalog.network;
        if self.supervisor.is_none() && !self.has_sums {
            return;
        }
        let is_running = |&job: &usize| {
            network.setup.jobs[job].start <= self.now && self.jobs[job].finish.is_none()
        };
        let running = Vec::from_iter((0..self.jobs.len()).filter(is_running));
        let holders = running.iter().filter(|&&job| self.jobs[job].has_sums);
        self.holders = self.catalog.index_holders(holders.map(|&job| job as u32).collect());
        let Some(supervisor) = &mut self.supervisor else { return };
        let link_rates = network.periods[self.period as usize].0.link_rates.clone();
        for (job, steering) in supervisor.review(&Situation::new(running, link_rates)) {
            self.jobs[job].plan = self.catalog.steer(job, steering);
        }
    }
}
