//! Which GPUs are free, counted up the topology's hierarchy of domains.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use packetloom_topology::reduction::Resources;
use packetloom_topology::{Domains, GpuId, HostId, Topology};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::bit_set::BitSet;
use crate::{Allocation, JobId, PlacementError, Request, networks};
use packetloom_flow::{Conditions, FlowModel};

/// The state that a policy reads. Only a [`Placer`](crate::Placer) changes it.
///
/// A host is *idle* when all of its GPUs are free. Jobs larger than a server are built from idle
/// hosts, so domains count the GPUs of those alone.
#[derive(Clone, Debug)]
pub struct Cluster {
    topology: Arc<Topology>,
    flow_model: Arc<FlowModel>,
    aggregation: Option<Arc<Resources>>,
    shape: Arc<Shape>,
    is_free: Vec<bool>,
    free_on_host: Vec<u32>,
    free_gpus: u32,
    /// By level, then by domain.
    idle_gpus: Vec<Vec<u32>>,
    /// The idle hosts, by number and by position.
    idle: BitSet,
    idle_by_position: BitSet,
    /// The hosts that are partly in use, by their free GPUs.
    partly_used: BTreeSet<(u32, HostId)>,
    jobs: BTreeMap<JobId, Arc<Allocation>>,
}

#[derive(Debug)]
struct Shape {
    /// By level, then by domain.
    children: Vec<Vec<Vec<u32>>>,
    /// Each host's place in an order that keeps every domain together.
    position: Vec<u32>,
    /// The hosts in that order.
    order: Vec<HostId>,
    /// The GPUs of each host.
    sizes: Vec<u32>,
    server_gpus: u32,
    has_equal_servers: bool,
    networks: OnceLock<Option<Vec<u32>>>,
}

impl Cluster {
    /// A cluster with every GPU free.
    pub fn new(topology: Arc<Topology>) -> Self {
        let domains = topology.domains();
        let sizes: Vec<u32> = (0..topology.host_count())
            .map(|host| topology.gpus_of(HostId(host)).len() as u32)
            .collect();
        let (mut children, mut idle_gpus) = (Vec::new(), Vec::new());
        for (index, level) in domains.levels().iter().enumerate() {
            let size = |domain| level.hosts(domain).iter().map(|host| sizes[host.index()]).sum();
            children.push((0..level.count()).map(|d| domains.children(index, d)).collect());
            idle_gpus.push((0..level.count()).map(size).collect());
        }
        let (mut position, order) = (vec![0; sizes.len()], domains.hosts_in_order());
        for (place, host) in (0..).zip(&order) {
            position[host.index()] = place;
        }
        let server_gpus = sizes.iter().copied().max().unwrap_or(0);
        let has_equal_servers = sizes.iter().all(|&size| size == server_gpus);
        let (idle, networks) = (BitSet::full(topology.host_count()), OnceLock::new());
        Self {
            flow_model: Arc::new(FlowModel::new(Arc::clone(&topology), Conditions::default())),
            aggregation: None,
            shape: Arc::new(Shape {
                children,
                position,
                order,
                sizes: sizes.clone(),
                server_gpus,
                has_equal_servers,
                networks,
            }),
            is_free: vec![true; topology.gpu_count() as usize],
            free_on_host: sizes,
            free_gpus: topology.gpu_count(),
            idle_gpus,
            idle_by_position: idle.clone(),
            idle,
            partly_used: BTreeSet::new(),
            jobs: BTreeMap::new(),
            topology,
        }
    }

    /// The same cluster with `hosts` out of use for good.
    ///
    /// # Panics
    /// If the topology has no such host.
    pub fn with_occupied(mut self, hosts: &[HostId]) -> Self {
        for &host in hosts {
            let gpus: Vec<GpuId> = self.free_gpus_of(host).collect();
            self.mark(&gpus, false);
        }
        self
    }

    /// The same cluster, with its flow-level model under `conditions`.
    pub fn with_conditions(self, conditions: Conditions) -> Self {
        Self {
            flow_model: Arc::new(FlowModel::new(Arc::clone(&self.topology), conditions)),
            ..self
        }
    }

    /// The same cluster, with these aggregation units in its switches.
    pub fn with_aggregation(self, resources: Resources) -> Self {
        Self { aggregation: Some(Arc::new(resources)), ..self }
    }

    /// What its switches have for aggregation, if that has been stated.
    pub fn aggregation(&self) -> Option<&Arc<Resources>> {
        self.aggregation.as_ref()
    }

    /// For policies that weigh link loads.
    pub fn flow_model(&self) -> &FlowModel {
        &self.flow_model
    }

    /// The network.
    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    /// The hierarchy that `level` and `domain` refer to.
    pub fn domains(&self) -> &Domains {
        self.topology.domains()
    }

    /// The domains of the level below that make up `domain` of `level`.
    pub fn children(&self, level: usize, domain: u32) -> &[u32] {
        &self.shape.children[level][domain as usize]
    }

    /// The GPUs of the largest server.
    pub fn server_gpus(&self) -> u32 {
        self.shape.server_gpus
    }

    /// The running jobs, in order of id.
    pub fn jobs(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.jobs.values()
    }

    /// All free GPUs, those of partly used hosts included.
    pub fn free_gpus(&self) -> u32 {
        self.free_gpus
    }

    /// The GPUs of all idle hosts.
    pub fn all_idle_gpus(&self) -> u32 {
        self.idle_gpus[self.idle_gpus.len() - 1][0]
    }

    /// For each domain of `level`, the GPUs of its idle hosts.
    pub fn idle_gpus(&self, level: usize) -> &[u32] {
        &self.idle_gpus[level]
    }

    /// How many of a host's GPUs are free.
    pub fn free_on(&self, host: HostId) -> u32 {
        self.free_on_host[host.index()]
    }

    /// A host's free GPUs, in order.
    pub fn free_gpus_of(&self, host: HostId) -> impl Iterator<Item = GpuId> {
        self.topology.gpus_of(host).map(GpuId).filter(|&gpu| self.is_free(gpu))
    }

    /// Whether a GPU exists and is free.
    pub fn is_free(&self, gpu: GpuId) -> bool {
        self.is_free.get(gpu.index()) == Some(&true)
    }

    /// Whether a host has GPUs and all are free.
    pub fn is_idle(&self, host: HostId) -> bool {
        self.free_on(host) > 0 && self.free_on(host) as usize == self.topology.gpus_of(host).len()
    }

    /// Every host, in order.
    pub fn hosts(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.topology.host_count()).map(HostId)
    }

    /// The idle hosts, in order.
    pub fn idle_hosts(&self) -> impl Iterator<Item = HostId> {
        self.idle.iter_from(0).map(HostId)
    }

    /// The idle hosts of `domain` of `level`, with those of each lower domain adjacent.
    pub fn idle_hosts_in(&self, level: usize, domain: u32) -> impl Iterator<Item = HostId> {
        let hosts = self.domains().levels()[level].hosts(domain);
        let first = self.shape.position[hosts[0].index()];
        let places = self.idle_by_position.iter_from(first);
        let places = places.take_while(move |&place| place < first + hosts.len() as u32);
        places.map(|place| self.shape.order[place as usize])
    }

    /// All idle hosts, with those of each domain adjacent.
    pub(crate) fn idle_hosts_by_locality(&self) -> impl Iterator<Item = HostId> {
        self.idle_hosts_in(self.idle_gpus.len() - 1, 0)
    }

    /// The partly used hosts with at least `gpus` free, the tightest first.
    pub fn used_hosts(&self, gpus: u32) -> impl Iterator<Item = HostId> {
        self.partly_used.range((gpus, HostId(0))..).map(|&(_, host)| host)
    }

    /// Of those, the one with the lowest number.
    pub(crate) fn first_used_host(&self, gpus: u32) -> Option<HostId> {
        let first_with = |free| self.partly_used.range((free, HostId(0))..).next();
        let firsts = std::iter::successors(first_with(gpus), |&&(free, _)| first_with(free + 1));
        firsts.map(|&(_, host)| host).min()
    }

    /// The partly used host with the fewest free GPUs that has at least `gpus`.
    pub fn tightest_used_host(&self, gpus: u32) -> Option<HostId> {
        self.used_hosts(gpus).next()
    }

    /// Sorts `hosts` so that those of each domain are adjacent. A ring in that order enters and
    /// leaves each domain once.
    pub fn sort_by_locality(&self, hosts: &mut [HostId]) {
        hosts.sort_by_key(|host| self.shape.position[host.index()]);
    }

    /// `gpus` GPUs from the idle ones of `hosts`, host by host, so that consecutive ranks share a
    /// server. If those run out, one partly used host may hold the rest.
    pub fn take(&self, hosts: impl IntoIterator<Item = HostId>, gpus: u32) -> Option<Vec<GpuId>> {
        let idle = hosts.into_iter().filter(|&host| self.is_idle(host));
        let mut taken: Vec<GpuId> =
            idle.flat_map(|host| self.free_gpus_of(host)).take(gpus as usize).collect();
        let rest = gpus - taken.len() as u32;
        if rest > 0 {
            taken.extend(self.take_from(self.tightest_used_host(rest)?, rest)?);
        }
        Some(taken)
    }

    /// The first `gpus` free GPUs of one host.
    pub fn take_from(&self, host: HostId, gpus: u32) -> Option<Vec<GpuId>> {
        (self.free_on(host) >= gpus).then(|| self.free_gpus_of(host).take(gpus as usize).collect())
    }

    /// Fails unless `gpus` are as many as `request` needs, each free and given once.
    pub fn check(&self, request: &Request, gpus: &[GpuId]) -> Result<(), PlacementError> {
        let error = |problem: String| Err(PlacementError::new(request, problem));
        if gpus.len() != request.gpus as usize {
            return error(format!("needs {} GPUs, but was given {}", request.gpus, gpus.len()));
        }
        let mut seen = FxHashSet::with_capacity_and_hasher(gpus.len(), FxBuildHasher);
        let Some(&gpu) = gpus.iter().find(|&&gpu| !self.is_free(gpu) || !seen.insert(gpu)) else {
            return Ok(());
        };
        let (id, count) = (gpu.0, self.topology.gpu_count());
        error(match self.is_free(gpu) {
            true => format!("was given GPU {id} twice"),
            false if id < count => format!("was given GPU {id}, which is not free"),
            false => format!("was given GPU {id}, but the last is {}", count.saturating_sub(1)),
        })
    }

    /// The hosts of `gpus`, each once, in rank order.
    pub fn hosts_of(&self, gpus: &[GpuId]) -> Vec<HostId> {
        let mut hosts: Vec<_> = gpus.iter().map(|&gpu| self.topology.host_of_gpu(gpu)).collect();
        hosts.dedup();
        let mut seen = BTreeSet::new();
        hosts.retain(|&host| seen.insert(host));
        hosts
    }

    /// The racks of `gpus` in ascending order, each with the number of hosts used there.
    pub fn racks_of(&self, gpus: &[GpuId]) -> Vec<(u32, u32)> {
        let mut racks = BTreeMap::new();
        for host in self.hosts_of(gpus) {
            *racks.entry(self.domains().racks().domain_of(host)).or_default() += 1;
        }
        racks.into_iter().collect()
    }

    pub(crate) fn has_equal_servers(&self) -> bool {
        self.shape.has_equal_servers
    }

    /// For each host, its network. `None` if the fabric is all one.
    pub(crate) fn networks(&self) -> Option<&[u32]> {
        self.shape.networks.get_or_init(|| networks::of_hosts(&self.topology)).as_deref()
    }

    /// For each host, how many GPUs it has.
    pub fn sizes(&self) -> &[u32] {
        &self.shape.sizes
    }

    /// For each host, how many of its GPUs are free.
    pub fn free_on_hosts(&self) -> &[u32] {
        &self.free_on_host
    }

    /// Makes the first `free[host]` GPUs of each host the free ones, whatever jobs run there.
    /// A host whose count is the same already is left as it is.
    pub(crate) fn set_free_counts(&mut self, free: &[u32]) {
        for index in differences(&self.free_on_host, free) {
            let host = HostId(index as u32);
            let first = self.topology.gpus_of(host).start as usize;
            let gpus = &mut self.is_free[first..][..self.shape.sizes[index] as usize];
            gpus.fill(false);
            gpus[..free[index] as usize].fill(true);
            self.recount(host, free[index]);
        }
    }

    /// The running jobs, to change without freeing or taking GPUs.
    pub(crate) fn jobs_mut(&mut self) -> &mut BTreeMap<JobId, Arc<Allocation>> {
        &mut self.jobs
    }

    pub(crate) fn is_running(&self, id: JobId) -> bool {
        self.jobs.contains_key(&id)
    }

    pub(crate) fn start(&mut self, job: Arc<Allocation>) {
        self.mark(&job.gpus, false);
        self.jobs.insert(job.request.id, job);
    }

    pub(crate) fn finish(&mut self, id: JobId) -> Option<Arc<Allocation>> {
        let job = self.jobs.remove(&id)?;
        self.mark(&job.gpus, true);
        Some(job)
    }

    fn mark(&mut self, gpus: &[GpuId], is_free: bool) {
        let topology = Arc::clone(&self.topology);
        for on_host in gpus.chunk_by(|&a, &b| topology.host_of_gpu(a) == topology.host_of_gpu(b)) {
            on_host.iter().for_each(|gpu| self.is_free[gpu.index()] = is_free);
            let host = topology.host_of_gpu(on_host[0]);
            self.recount(host, self.free_gpus_of(host).count() as u32);
        }
    }

    /// The host has `after` free GPUs.
    fn recount(&mut self, host: HostId, after: u32) {
        let (size, before) = (self.shape.sizes[host.index()], self.free_on(host));
        self.free_on_host[host.index()] = after;
        self.free_gpus = self.free_gpus + after - before;
        self.idle.set(host.0, after == size);
        self.idle_by_position.set(self.shape.position[host.index()], after == size);
        if (1..size).contains(&before) {
            self.partly_used.remove(&(before, host));
        }
        if (1..size).contains(&after) {
            self.partly_used.insert((after, host));
        }
        let idle = |free| if free == size { size } else { 0 };
        for (level, counts) in self.topology.domains().levels().iter().zip(&mut self.idle_gpus) {
            let count = &mut counts[level.domain_of(host) as usize];
            *count = *count + idle(after) - idle(before);
        }
    }
}

/// The places where two lists of one length differ. Equal stretches are compared as memory, which
/// is far quicker than a loop.
pub(crate) fn differences(a: &[u32], b: &[u32]) -> Vec<usize> {
    fn search(a: &[u32], b: &[u32], first: usize, found: &mut Vec<usize>) {
        if a.len() <= 16 {
            found.extend((0..a.len()).filter(|&at| a[at] != b[at]).map(|at| first + at));
            return;
        }
        let size = a.len().div_ceil(16).max(16);
        for (part, (a, b)) in a.chunks(size).zip(b.chunks(size)).enumerate() {
            if a != b {
                search(a, b, first + part * size, found);
            }
        }
    }
    let mut found = Vec::new();
    search(a, b, 0, &mut found);
    found
}
