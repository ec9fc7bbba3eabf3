//! The signals between a [`Supervisor`] and the ranks that it steers.
//!
//! To change a running job, the supervisor asks each of the job's servers to hold, takes the furthest
//! of the boundaries that they report, and has them all change over there. A job starts held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_collectives::{Boundary, Steering};
use packetloom_kernel::{Control, NodeId};
use packetloom_units::Time;

use super::Server;
use crate::context::{Context, Signal};
use crate::network::Network;
use crate::supervisor::{Situation, Supervisor, SupervisorMessage, SupervisorModel};

/// The supervisor, and what it knows of each job that has started.
pub(super) struct SupervisorState {
    supervisor: Box<dyn Supervisor>,
    name: &'static str,
    jobs: BTreeMap<u32, SupervisedJob>,
}

struct SupervisedJob {
    servers: BTreeSet<NodeId>,
    unfinished_ranks: usize,
    change: Option<Change>,
}

/// A change of steering that waits for the servers' boundaries.
struct Change {
    steering: Arc<Steering>,
    boundary: Boundary,
    replies_due: usize,
}

/// A review for each time that a job starts or a link changes.
pub(crate) fn reviews(network: &Network) -> Vec<Control<Signal>> {
    let starts = network.setup.jobs.iter().map(|job| job.start);
    let faults = network.faults.changes(&network.topology).into_iter().map(|(_, time, _)| time);
    let times: BTreeSet<Time> = starts.chain(faults).chain(network.routes.changes()).collect();
    let review = |time| Control {
        node: supervisor_node(network),
        time,
        signal: SupervisorMessage::Review.into(),
    };
    times.into_iter().map(review).collect()
}

fn supervisor_node(network: &Network) -> NodeId {
    network.nodes.node_of_domain(0)
}

impl Server {
    pub(super) fn on_supervisor_message(
        &mut self,
        message: SupervisorMessage,
        context: &mut Context,
    ) {
        let network = Arc::clone(&self.network);
        let Some(model) = self.supervisor_model.clone() else { return };
        match message {
            SupervisorMessage::Review => self.supervisor(&*model).review(&network, context),
            SupervisorMessage::RankFinished { job } => {
                self.supervisor(&*model).on_rank_finished(job, &network, context)
            }
            SupervisorMessage::Held { job, boundary } => {
                self.supervisor(&*model).on_held(job, &boundary, context)
            }
            SupervisorMessage::Hold { job } => {
                let mut boundary = Boundary::default();
                for local_rank in self.ranks.of_job(job) {
                    self.call(local_rank, context, |program, _| boundary.extend(&program.hold()));
                }
                context.signal(
                    supervisor_node(&network),
                    SupervisorMessage::Held { job, boundary }.into(),
                );
            }
            SupervisorMessage::Steer { job, steering, boundary } => {
                for local_rank in self.ranks.of_job(job) {
                    self.call(local_rank, context, |program, to| {
                        program.steer(&steering, &boundary, to)
                    });
                }
            }
        }
    }

    /// Tells the supervisor, once, when a rank has nothing left to do or to have acknowledged.
    #[cold]
    pub(super) fn report_if_finished(&mut self, local_rank: usize, context: &mut Context) {
        let local_rank = &mut self.ranks.local[local_rank];
        if local_rank.is_done() && !std::mem::replace(&mut local_rank.has_reported, true) {
            let message = SupervisorMessage::RankFinished { job: local_rank.job };
            context.signal(supervisor_node(&self.network), message.into());
        }
    }

    fn supervisor(&mut self, model: &dyn SupervisorModel) -> &mut SupervisorState {
        let open = || SupervisorState {
            supervisor: model.build(),
            name: model.name(),
            jobs: BTreeMap::new(),
        };
        self.supervisor.get_or_insert_with(|| Box::new(open()))
    }
}

impl SupervisorState {
    fn review(&mut self, network: &Network, context: &mut Context) {
        let now = context.now();
        let started = (0..).zip(&network.setup.jobs).filter(|(_, job)| job.start <= now);
        let new: Vec<_> = started.filter(|(index, _)| !self.jobs.contains_key(index)).collect();
        for &(index, job) in &new {
            let server = |&gpu| network.nodes.node_of_domain(network.domain_of(gpu));
            let (servers, unfinished_ranks) =
                (job.gpus.iter().map(server).collect(), job.gpus.len());
            self.jobs.insert(index, SupervisedJob { servers, unfinished_ranks, change: None });
        }
        let running = self.jobs.iter().filter(|(_, supervised)| supervised.unfinished_ranks > 0);
        let running = running.map(|(&job, _)| job as usize).collect();
        let situation =
            Situation { running, link_rates: network.faults.link_rates(&network.routes, now) };

        let mut decisions = BTreeMap::from_iter(self.supervisor.review(&situation));
        for (job, _) in new {
            let steering = decisions.remove(&(job as usize)).unwrap_or_default();
            self.jobs[&job].steer(job, &steering, &Boundary::default(), context);
        }
        context.stats().counters.add(self.name, "reviews", 1);
        context.stats().counters.add(self.name, "reconfigurations", decisions.len() as u64);
        for (job, steering) in decisions {
            if let Some(supervised) = self.jobs.get_mut(&(job as u32)) {
                supervised.begin_change(job as u32, steering, context);
            }
        }
    }

    fn on_rank_finished(&mut self, job: u32, network: &Network, context: &mut Context) {
        let Some(supervised) = self.jobs.get_mut(&job) else { return };
        supervised.unfinished_ranks -= 1;
        if supervised.unfinished_ranks == 0 {
            self.review(network, context);
        }
    }

    fn on_held(&mut self, job: u32, boundary: &Boundary, context: &mut Context) {
        let Some(supervised) = self.jobs.get_mut(&job) else { return };
        let is_agreed = |change: &mut Change| {
            change.boundary.extend(boundary);
            change.replies_due -= 1;
            change.replies_due == 0
        };
        if let Some(change) = supervised.change.take_if(is_agreed) {
            supervised.steer(job, &change.steering, &change.boundary, context);
        }
    }
}

impl SupervisedJob {
    /// A change that is still being agreed on takes the newer steering.
    fn begin_change(&mut self, job: u32, steering: Arc<Steering>, context: &mut Context) {
        if let Some(change) = &mut self.change {
            change.steering = steering;
            return;
        }
        let (boundary, replies_due) = (Boundary::default(), self.servers.len());
        self.change = Some(Change { steering, boundary, replies_due });
        self.servers
            .iter()
            .for_each(|&server| context.signal(server, SupervisorMessage::Hold { job }.into()));
    }

    fn steer(
        &self,
        job: u32,
        steering: &Arc<Steering>,
        boundary: &Boundary,
        context: &mut Context,
    ) {
        for &server in &self.servers {
            let (steering, boundary) = (Arc::clone(steering), boundary.clone());
            context.signal(server, SupervisorMessage::Steer { job, steering, boundary }.into());
        }
    }
}
