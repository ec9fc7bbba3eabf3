//! Hands out a cluster's GPUs as a policy decides, and checks what it decides.

mod proposal;

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_topology::{GpuId, HostId};

use crate::{Allocation, Cluster, Decision, JobId, PlacementModel, Policy, Request};

/// A cluster under one policy. No GPU is ever given to two jobs, whatever the policy says.
#[derive(Clone)]
pub struct Placer {
    cluster: Cluster,
    policy: Box<dyn Policy>,
    lower_bound: Option<f64>,
    /// What the policy is shown when it may not choose among all the free GPUs.
    restricted: Option<Cluster>,
}

/// Why a job cannot have GPUs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("job \"{job}\" {problem}")]
#[non_exhaustive]
pub struct PlacementError {
    /// The job's number.
    pub id: JobId,
    /// The job's name.
    pub job: String,
    /// A phrase that follows the name.
    pub problem: String,
}

impl PlacementError {
    pub(crate) fn new(request: &Request, problem: impl Into<String>) -> Self {
        Self { id: request.id, job: request.name.clone(), problem: problem.into() }
    }
}

type Result<T> = std::result::Result<T, PlacementError>;

impl Placer {
    /// Puts `cluster` under the policy of `model`.
    pub fn new(cluster: Cluster, model: &dyn PlacementModel, seed: u64) -> Self {
        Self { policy: model.policy(&cluster, seed), cluster, lower_bound: None, restricted: None }
    }

    /// The present state.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Starts a job at once, where the policy says.
    pub fn place(&mut self, mut request: Request) -> Result<Arc<Allocation>> {
        request.waited = None;
        match self.propose(&request) {
            Decision::Place(gpus) => self.start(request, gpus),
            Decision::Wait(_) => Err(PlacementError::new(
                &request,
                "was told to wait by its policy, but only a replay has a queue",
            )),
            _ => Err(self.no_room(&request)),
        }
    }

    /// Starts all of `requests` at once: jointly if the policy can, or else in order.
    pub fn place_all(&mut self, requests: Vec<Request>) -> Result<Vec<Arc<Allocation>>> {
        let jointly = self.policy.place_jointly(&requests, &self.cluster);
        let Some(jointly) = jointly.filter(|places| places.gpus.len() == requests.len()) else {
            return requests.into_iter().map(|request| self.place(request)).collect();
        };
        self.lower_bound = jointly.lower_bound;
        let placed = requests.into_iter().zip(jointly.gpus);
        placed.map(|(request, gpus)| self.start(request, gpus)).collect()
    }

    /// The [`lower_bound`](crate::JointPlacement::lower_bound) of the last joint placement.
    pub fn lower_bound(&self) -> Option<f64> {
        self.lower_bound
    }

    /// Starts a job on `hosts`, in rank order, with its GPUs dealt evenly among them. A host that
    /// is listed twice gets two shares.
    pub fn pin(&mut self, request: Request, hosts: &[HostId]) -> Result<Arc<Allocation>> {
        let gpus = deal(&self.cluster, hosts, request.gpus);
        let gpus = gpus.map_err(|problem| PlacementError::new(&request, problem))?;
        self.start(request, gpus)
    }

    /// Starts a job on exactly `gpus`, in rank order.
    pub fn start(&mut self, request: Request, gpus: Vec<GpuId>) -> Result<Arc<Allocation>> {
        self.cluster.check(&request, &gpus)?;
        if self.cluster.is_running(request.id) {
            return Err(PlacementError::new(&request, "has the id of a job that is running"));
        }
        let job = Arc::new(Allocation { request, gpus });
        self.cluster.start(Arc::clone(&job));
        if let Some(restricted) = &mut self.restricted {
            restricted.jobs_mut().insert(job.request.id, Arc::clone(&job));
        }
        self.policy.on_started(&job, &self.cluster);
        Ok(job)
    }

    /// Frees a job's GPUs. Returns `None` if no such job is running.
    pub fn release(&mut self, id: JobId) -> Option<Arc<Allocation>> {
        let job = self.cluster.finish(id)?;
        if let Some(restricted) = &mut self.restricted {
            restricted.jobs_mut().remove(&id);
        }
        self.policy.on_finished(&job, &self.cluster);
        Some(job)
    }

    /// The policy's [`keeps_logged_hosts`](Policy::keeps_logged_hosts).
    pub fn keeps_logged_hosts(&self) -> bool {
        self.policy.keeps_logged_hosts()
    }

    /// The most GPUs that one job can have now, within one network and by the policy's rules.
    pub fn largest_job(&self) -> u32 {
        let in_network = self.free_by_network().into_iter().max().unwrap_or(0);
        in_network.min(self.policy.largest_job().unwrap_or(u32::MAX))
    }

    fn free_by_network(&self) -> Vec<u32> {
        let Some(networks) = self.cluster.networks() else { return vec![self.cluster.free_gpus()] };
        let mut free = vec![0; networks.iter().max().map_or(0, |&last| last as usize + 1)];
        for (&network, on_host) in networks.iter().zip(self.cluster.free_on_hosts()) {
            free[network as usize] += on_host;
        }
        free
    }

    /// The same as [`no_room`](Self::no_room), where the job may have `free[host]` of each host.
    pub fn no_room_among(&self, request: &Request, free: &[u32]) -> PlacementError {
        let mut restricted = self.clone();
        restricted.cluster.set_free_counts(free);
        restricted.no_room(request)
    }

    /// The error that says why `request` does not fit now.
    pub fn no_room(&self, request: &Request) -> PlacementError {
        let (free, all) = (self.cluster.free_gpus(), self.cluster.topology().gpu_count());
        let (wanted, idle) = (request.gpus, self.cluster.all_idle_gpus());
        let reason = match () {
            _ if free < wanted => format!("only {free} of the cluster's {all} are free"),
            _ if idle < wanted => format!("only {idle} of the {free} free ones are on idle hosts"),
            _ if self.largest_job() < wanted => {
                format!("at most {} free ones lie under one root switch", self.largest_job())
            }
            _ => format!("the policy found no place among the {free} free ones"),
        };
        PlacementError::new(request, format!("needs {wanted} GPUs, but {reason}"))
    }
}

/// `gpus` free GPUs from `hosts` in order, as evenly as the hosts' sizes allow, or what prevents it.
pub(crate) fn deal(
    cluster: &Cluster,
    hosts: &[HostId],
    gpus: u32,
) -> std::result::Result<Vec<GpuId>, String> {
    let topology = cluster.topology();
    if let Some(host) = hosts.iter().find(|host| host.0 >= topology.host_count()) {
        let last = topology.host_count().saturating_sub(1);
        return Err(format!("is pinned to host {}, but the hosts are 0 to {last}", host.0));
    }
    if hosts.is_empty() || (gpus as usize) < hosts.len() {
        return Err(format!("is pinned to {} hosts, but has {gpus} GPUs", hosts.len()));
    }
    let mut taken: BTreeMap<HostId, usize> = BTreeMap::new();
    let mut dealt = Vec::new();
    for (&host, share) in hosts.iter().zip(shares(cluster, hosts, gpus)?) {
        let before = taken.entry(host).or_default();
        let (wanted, free) = (*before + share, cluster.free_on(host) as usize);
        if wanted > free {
            let name = topology.host_name(host);
            return Err(format!("needs {wanted} of the GPUs of {name}, which has {free} free"));
        }
        dealt.extend(cluster.free_gpus_of(host).skip(*before).take(share));
        *before = wanted;
    }
    Ok(dealt)
}

/// Deals one GPU at a time to each entry of `hosts` whose server has more.
fn shares(
    cluster: &Cluster,
    hosts: &[HostId],
    gpus: u32,
) -> std::result::Result<Vec<usize>, String> {
    let size = |&host: &HostId| (host, cluster.topology().gpus_of(host).len());
    let mut room: BTreeMap<HostId, usize> = hosts.iter().map(size).collect();
    let all: usize = room.values().sum();
    if all < gpus as usize {
        return Err(format!("needs {gpus} GPUs, but the hosts that it is pinned to have {all}"));
    }
    let (mut shares, mut left) = (vec![0; hosts.len()], gpus);
    while left > 0 {
        for (host, share) in hosts.iter().zip(&mut shares) {
            if let Some(room) = room.get_mut(host).filter(|room| **room > 0 && left > 0) {
                (*room, *share, left) = (*room - 1, *share + 1, left - 1);
            }
        }
    }
    Ok(shares)
}
