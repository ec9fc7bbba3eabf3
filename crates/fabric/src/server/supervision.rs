//! The signals between a [`Supervisor`] and the ranks that it steers.
//!
//! To change a running job, its office asks each of the job's servers to hold, takes the furthest
//! of the boundaries that they report, and has them all change over there. A job starts held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_collectives::{Boundary, Steering};
use packetloom_kernel::{Control, NodeId};
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use super::Server;
use crate::node::{Context, Signal};
use crate::supervisor::{Situation, Supervisor, SupervisorModel};
use crate::world::World;

/// The first three go to the office, the others to a job's servers.
#[derive(Serialize, Deserialize)]
pub(crate) enum Memo {
    Review,
    RankFinished { job: u32 },
    Held { job: u32, boundary: Boundary },
    Hold { job: u32 },
    Steer { job: u32, steering: Arc<Steering>, boundary: Boundary },
}

/// The supervisor, and what it knows of each job that has started.
pub(super) struct Office {
    supervisor: Box<dyn Supervisor>,
    name: &'static str,
    jobs: BTreeMap<u32, Dossier>,
}

struct Dossier {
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

/// A review for each time that a job starts or a link changes, if there is a supervisor.
pub(crate) fn reviews(world: &World) -> Vec<Control<Signal>> {
    if world.models.supervisor.is_none() {
        return Vec::new();
    }
    let starts = world.jobs.iter().map(|job| job.start);
    let faults = world.faults.changes(&world.topology).into_iter().map(|(_, time, _)| time);
    let times: BTreeSet<Time> = starts.chain(faults).chain(world.routes.changes()).collect();
    let review = |time| Control { node: office_node(world), time, signal: Memo::Review.into() };
    times.into_iter().map(review).collect()
}

fn office_node(world: &World) -> NodeId {
    world.layout.node_of_domain(0)
}

impl From<Memo> for Signal {
    fn from(memo: Memo) -> Self {
        Self::Supervision(Box::new(memo))
    }
}

impl Server {
    pub(super) fn on_memo(&mut self, memo: Memo, context: &mut Context) {
        let world = Arc::clone(&self.world);
        let Some(model) = world.models.supervisor.as_deref() else { return };
        match memo {
            Memo::Review => self.office(model).review(&world, context),
            Memo::RankFinished { job } => self.office(model).on_rank_finished(job, &world, context),
            Memo::Held { job, boundary } => self.office(model).on_held(job, &boundary, context),
            Memo::Hold { job } => {
                let mut boundary = Boundary::default();
                for resident in self.ranks.of_job(job) {
                    self.call(resident, context, |program, _| boundary.extend(&program.hold()));
                }
                context.signal(office_node(&world), Memo::Held { job, boundary }.into());
            }
            Memo::Steer { job, steering, boundary } => {
                for resident in self.ranks.of_job(job) {
                    self.call(resident, context, |program, to| {
                        program.steer(&steering, &boundary, to)
                    });
                }
            }
        }
    }

    /// Tells the office, once, when a rank has nothing left to do or to have acknowledged.
    #[cold]
    pub(super) fn report_if_finished(&mut self, resident: usize, context: &mut Context) {
        let resident = &mut self.ranks.residents[resident];
        if resident.is_done() && !std::mem::replace(&mut resident.has_reported, true) {
            let memo = Memo::RankFinished { job: resident.job };
            context.signal(office_node(&self.world), memo.into());
        }
    }

    fn office(&mut self, model: &dyn SupervisorModel) -> &mut Office {
        let open =
            || Office { supervisor: model.build(), name: model.name(), jobs: BTreeMap::new() };
        self.office.get_or_insert_with(|| Box::new(open()))
    }
}

impl Office {
    fn review(&mut self, world: &World, context: &mut Context) {
        let now = context.now();
        let started = (0..).zip(&world.jobs).filter(|(_, job)| job.start <= now);
        let new: Vec<_> = started.filter(|(index, _)| !self.jobs.contains_key(index)).collect();
        for &(index, job) in &new {
            let server = |&gpu| world.layout.node_of_domain(world.domain_of(gpu));
            let (servers, unfinished_ranks) =
                (job.gpus.iter().map(server).collect(), job.gpus.len());
            self.jobs.insert(index, Dossier { servers, unfinished_ranks, change: None });
        }
        let running = self.jobs.iter().filter(|(_, dossier)| dossier.unfinished_ranks > 0);
        let running = running.map(|(&job, _)| job as usize).collect();
        let situation = Situation { running, link_rates: world.link_rates(now) };

        let mut decisions = BTreeMap::from_iter(self.supervisor.review(&situation));
        for (job, _) in new {
            let steering = decisions.remove(&(job as usize)).unwrap_or_default();
            self.jobs[&job].steer(job, &steering, &Boundary::default(), context);
        }
        context.tally().counters.add(self.name, "reviews", 1);
        context.tally().counters.add(self.name, "reconfigurations", decisions.len() as u64);
        for (job, steering) in decisions {
            if let Some(dossier) = self.jobs.get_mut(&(job as u32)) {
                dossier.begin_change(job as u32, steering, context);
            }
        }
    }

    fn on_rank_finished(&mut self, job: u32, world: &World, context: &mut Context) {
        let Some(dossier) = self.jobs.get_mut(&job) else { return };
        dossier.unfinished_ranks -= 1;
        if dossier.unfinished_ranks == 0 {
            self.review(world, context);
        }
    }

    fn on_held(&mut self, job: u32, boundary: &Boundary, context: &mut Context) {
        let Some(dossier) = self.jobs.get_mut(&job) else { return };
        let is_agreed = |change: &mut Change| {
            change.boundary.extend(boundary);
            change.replies_due -= 1;
            change.replies_due == 0
        };
        if let Some(change) = dossier.change.take_if(is_agreed) {
            dossier.steer(job, &change.steering, &change.boundary, context);
        }
    }
}

impl Dossier {
    /// A change that is still being agreed on takes the newer steering.
    fn begin_change(&mut self, job: u32, steering: Arc<Steering>, context: &mut Context) {
        if let Some(change) = &mut self.change {
            change.steering = steering;
            return;
        }
        let (boundary, replies_due) = (Boundary::default(), self.servers.len());
        self.change = Some(Change { steering, boundary, replies_due });
        self.servers.iter().for_each(|&server| context.signal(server, Memo::Hold { job }.into()));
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
            context.signal(server, Memo::Steer { job, steering, boundary }.into());
        }
    }
}
