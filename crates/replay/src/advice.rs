//! Where one more job should go, among jobs that are running.

use std::collections::BTreeMap;

use packetloom_placement::policies::{FewestRacks, SlurmTree, TorBinPack};
use packetloom_placement::{Cluster, Decision, JobId, PlacementModel, Placer, Request};
use packetloom_report::{Choice, Neighbour};
use packetloom_topology::GpuId;

use crate::admission::Job;
use crate::contention::Contention;
use crate::log::LoggedJob;
use crate::measurer::Measurer;
use crate::traffic::TrafficModel;
use crate::{Backend, MomentJob, Replay, Result};

/// The policy's own choice, and those that it makes when it cannot have that.
const CHOICES: usize = 4;

/// The places that were found for a job.
#[non_exhaustive]
pub struct Candidates {
    /// The policy's own first.
    pub places: Vec<Candidate>,
    /// What the user should know of how they were timed.
    pub warning: Option<String>,
}

/// One place for a job.
#[non_exhaustive]
pub struct Candidate {
    /// What would come of it. Its `hostlist` is left empty.
    pub choice: Choice,
    /// The job and all that it would share links with, numbered as they were given, the job last.
    pub moment: Vec<MomentJob>,
}

impl Replay<'_> {
    /// Places for `wanted` among the `running` jobs on their GPUs. Of each host it
    /// may have at most `allowed` GPUs.
    pub fn advise(
        &self,
        running: &[(&LoggedJob, Vec<GpuId>)],
        wanted: &LoggedJob,
        allowed: &[u32],
        backend: &dyn Backend,
    ) -> Result<Candidates> {
        let seed = self.cluster.flow_model().conditions().seed;
        let mut placer = Placer::new(self.cluster.clone(), self.policy, seed);
        let (traffic_model, mut measurer) = (
            TrafficModel::new(self),
            Measurer::thorough(self, backend, 2 * CHOICES * (1 + running.len())),
        );
        let mut contention = Contention::new(self.cluster.topology().link_count());
        for (id, (logged, gpus)) in (0..).map(JobId).zip(running) {
            let hosts = self.cluster.hosts_of(gpus).len() as u32;
            let is_spread = hosts > logged.size.div_ceil(self.cluster.server_gpus());
            let job = Job::new(logged, logged.size, is_spread.then_some(hosts));
            let request = traffic_model.request(id, &job)?;
            traffic_model
                .route(&request, &job, gpus, 0.0)?
                .into_iter()
                .for_each(|it| contention.add(it));
            placer.start(request, gpus.clone())?;
        }
        contention.settle(&traffic_model);
        let before = contention.take_changed();

        let (id, job) = (JobId(running.len() as u32), Job::new(wanted, wanted.size, None));
        // A job that cannot fit has no ideal place either, and the reason would be about that.
        let bare = Request::new(id, &wanted.name, wanted.size);
        let free = placer.cluster().free_on_hosts().iter().zip(allowed);
        let mut free = Vec::from_iter(free.map(|(&free, &allowed)| free.min(allowed)));
        self.cluster.cut_off_hosts().iter().for_each(|host| free[host.index()] = 0);
        if wanted.size > free.iter().sum() {
            return Err(placer.no_room_among(&bare, &free).into());
        }
        let (request, mut candidates) = (traffic_model.request(id, &job)?, Vec::new());
        let mut all = places(&mut placer, &request, free.clone())?;
        for other in self.others_places(placer.cluster(), &request, &free)? {
            all.extend((!all.contains(&other)).then_some(other));
        }
        for gpus in all {
            let (mut choice, mut contention) = (Choice::default(), contention.clone());
            let hosts = self.cluster.hosts_of(&gpus);
            choice.hosts =
                hosts.iter().map(|&host| self.cluster.topology().host_name(host)).collect();
            choice.racks = self.cluster.racks_of(&gpus).len() as u32;
            traffic_model
                .route(&request, &job, &gpus, 0.0)?
                .into_iter()
                .for_each(|it| contention.add(it));
            contention.settle(&traffic_model);
            let own_set =
                contention.take_changed().into_iter().find(|set| set.iter().any(|it| it.id == id));
            let moment =
                own_set.map(|set| measurer.mean_moment(&set)).transpose()?.unwrap_or_default();
            let after = BTreeMap::from_iter(moment.iter().map(|it| (it.job.id, it.slowdown)));
            choice.slowdown = after.get(&id).copied().unwrap_or(1.0);
            choice.gpus_lost = f64::from(wanted.size) * (1.0 - 1.0 / choice.slowdown);

            let neighbours = contention.neighbours(id);
            let met = before.iter().filter(|set| set.iter().any(|it| neighbours.contains(&it.id)));
            let met = met.map(|set| measurer.mean_moment(set)).collect::<Result<Vec<_>>>()?;
            for MomentJob { job, slowdown: before } in met.into_iter().flatten() {
                if neighbours.contains(&job.id) {
                    let (logged, after) = (running[job.id.0 as usize].0, after[&job.id]);
                    choice.gpus_lost += f64::from(logged.size) * (1.0 / before - 1.0 / after);
                    choice.neighbours.push(Neighbour::new(
                        &logged.name,
                        logged.size,
                        before,
                        after,
                    ));
                }
            }
            candidates.push(Candidate { choice, moment });
        }
        Ok(Candidates { places: candidates, warning: measurer.warning() })
    }

    /// Where the usual policies would put the job, among those that run on `busy`.
    fn others_places(
        &self,
        busy: &Cluster,
        request: &Request,
        free: &[u32],
    ) -> Result<Vec<Vec<GpuId>>> {
        let models: [&dyn PlacementModel; 3] =
            [&TorBinPack::default(), &SlurmTree::default(), &FewestRacks];
        let mut places = Vec::new();
        for model in models {
            let mut placer =
                Placer::new(self.cluster.clone(), model, busy.flow_model().conditions().seed);
            for job in busy.jobs() {
                placer.start(job.request.clone(), job.gpus.clone())?;
            }
            if let Decision::Place(gpus) = placer.propose_among(request, free) {
                places.push(gpus);
            }
        }
        Ok(places)
    }
}

/// Each next place is the policy's without a part of the last one: its smallest share of a rack,
/// or failing that one host.
fn places(placer: &mut Placer, request: &Request, mut free: Vec<u32>) -> Result<Vec<Vec<GpuId>>> {
    let Decision::Place(first) = placer.propose_among(request, &free) else {
        return Err(placer.no_room_among(request, &free).into());
    };
    let mut places = vec![first];
    while places.len() < CHOICES {
        let (cluster, last) = (placer.cluster(), &places[places.len() - 1]);
        let smallest = cluster.racks_of(last).into_iter().min_by_key(|&(_, hosts)| hosts);
        let rack = cluster.domains().racks().hosts(smallest.map_or(0, |(rack, _)| rack)).to_vec();
        let host = Vec::from_iter(cluster.hosts_of(last).pop());
        let next = [rack, host].into_iter().find_map(|hosts| {
            let mut fewer = free.clone();
            hosts.iter().for_each(|host| fewer[host.index()] = 0);
            let Decision::Place(gpus) = placer.propose_among(request, &fewer) else { return None };
            Some((gpus, fewer))
        });
        let Some((gpus, fewer)) = next else { break };
        places.push(gpus);
        free = fewer;
    }
    Ok(places)
}
