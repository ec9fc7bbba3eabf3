//! Joint placement as an assignment of *slots*, the server-sized runs of each job's ranks, to hosts.

use std::collections::BTreeSet;
use std::ops::Range;

use packetloom_collectives::Message;
use packetloom_topology::{GpuId, HostId, NicId};

use crate::{Cluster, Request};
use packetloom_flow::{Demand, Flow, FlowModel, Traffic};

pub(super) struct Problem<'a> {
    pub model: &'a FlowModel,
    /// The idle hosts of full size, with those of each domain adjacent.
    pub hosts: Vec<HostId>,
    pub slots: Vec<Slot>,
    pub jobs: Vec<Job>,
    /// The traffic of the jobs that already run.
    pub background: Vec<Traffic>,
    /// Whether every placement is an assignment, and no job's offered rate depends on which.
    pub is_complete: bool,
    server_gpus: u32,
}

pub(super) struct Job {
    pub slots: Range<usize>,
    gpus: u32,
    demand: Option<Demand>,
}

#[derive(Default)]
pub(super) struct Slot {
    /// Its connections to and from other slots.
    pub connections: Vec<Connection>,
}

#[derive(Clone, Copy)]
pub(super) struct Connection {
    pub from: usize,
    pub to: usize,
    /// In bytes per second, with the job's busiest NIC at line rate.
    pub rate: f64,
    message: Message,
}

impl<'a> Problem<'a> {
    /// `None` if there are too few hosts to give each slot its own.
    pub fn new(cluster: &'a Cluster, requests: &[&Request]) -> Option<Self> {
        let (model, server_gpus) = (cluster.flow_model(), cluster.server_gpus());
        let mut hosts: Vec<_> =
            cluster.hosts().filter(|&h| cluster.free_on(h) == server_gpus).collect();
        cluster.sort_by_locality(&mut hosts);
        let running = cluster.jobs().filter_map(|job| {
            model.traffic(&Demand::of(job.request.workload.clone()?), &job.gpus).ok()
        });
        let is_complete = are_alike(cluster, &hosts)
            && requests.iter().all(|request| request.gpus.is_multiple_of(server_gpus));
        let (slots, jobs, background) = (Vec::new(), Vec::new(), running.collect());
        let mut problem = Self { model, hosts, slots, jobs, background, is_complete, server_gpus };
        requests.iter().try_for_each(|request| problem.add(request))?;
        Some(problem)
    }

    fn add(&mut self, request: &Request) -> Option<()> {
        let first = self.slots.len();
        let slots = first..first + request.gpus.div_ceil(self.server_gpus) as usize;
        let gpus = self.gpus_on(self.hosts.get(slots.clone())?, request.gpus);
        self.slots.resize_with(slots.end, Slot::default);
        let demand = request.workload.clone().map(Demand::of);
        if let Some(demand) = &demand {
            let sending_s =
                self.model.sending_seconds(&self.model.traffic(demand, &gpus).ok()?.flows);
            for &message in demand.connections().iter().filter(|_| sending_s > 0.0) {
                let [from, to] =
                    [message.src, message.dst].map(|r| first + (r / self.server_gpus) as usize);
                if from != to {
                    let connection = Connection {
                        from,
                        to,
                        rate: message.bytes.get() as f64 / sending_s,
                        message,
                    };
                    self.slots[from].connections.push(connection);
                    self.slots[to].connections.push(connection);
                }
            }
        }
        self.jobs.push(Job { slots, gpus: request.gpus, demand });
        Some(())
    }

    /// The flows of `connection` when slot `i` is on `hosts[i]`; none if it stays off the fabric.
    pub fn flows(
        &self,
        connection: &Connection,
        hosts: &[HostId],
    ) -> impl Iterator<Item = Flow> + use<'a> {
        let gpu = |slot: usize, rank| {
            GpuId(self.model.topology().gpus_of(hosts[slot]).start + rank % self.server_gpus)
        };
        let (from, to) = (
            gpu(connection.from, connection.message.src),
            gpu(connection.to, connection.message.dst),
        );
        let nics = self.model.nics(&connection.message, from, to).ok().flatten();
        let flows =
            nics.map(|nics| self.model.flows(&connection.message, nics)).into_iter().flatten();
        let rate = connection.rate / f64::from(self.model.conditions().queue_pairs);
        flows.map(move |flow| flow.with_bytes(rate))
    }

    /// The running jobs' flows, in bytes per second.
    pub fn background_flows(&self) -> Vec<Flow> {
        self.background.iter().flat_map(|traffic| self.model.offered(&traffic.flows)).collect()
    }

    /// The score of a whole assignment; infinite if some pair has no route.
    pub fn max_load(&self, hosts: &[HostId]) -> f64 {
        let jobs = self.jobs.iter().zip(self.gpus(hosts));
        let traffic =
            jobs.filter_map(|(job, gpus)| Some(self.model.traffic(job.demand.as_ref()?, &gpus)));
        match traffic.collect::<Result<Vec<_>, _>>() {
            Ok(jobs) => {
                self.model.loads(&Vec::from_iter(jobs.iter().chain(&self.background))).max_load
            }
            Err(_) => f64::INFINITY,
        }
    }

    /// Each job's GPUs under an assignment.
    pub fn gpus(&self, hosts: &[HostId]) -> Vec<Vec<GpuId>> {
        self.jobs.iter().map(|job| self.gpus_on(&hosts[job.slots.clone()], job.gpus)).collect()
    }

    /// The assignment that gives each job these GPUs, if there is one.
    pub fn hosts_of(&self, jobs: &[&[GpuId]]) -> Option<Vec<HostId>> {
        let firsts = jobs.iter().flat_map(|gpus| gpus.iter().step_by(self.server_gpus as usize));
        let hosts: Vec<HostId> =
            firsts.map(|&gpu| self.model.topology().host_of_gpu(gpu)).collect();
        let mut unused: BTreeSet<HostId> = self.hosts.iter().copied().collect();
        hosts.iter().all(|host| unused.remove(host)).then_some(hosts)
    }

    fn gpus_on(&self, hosts: &[HostId], count: u32) -> Vec<GpuId> {
        let all = hosts.iter().flat_map(|&host| self.model.topology().gpus_of(host));
        all.map(GpuId).take(count as usize).collect()
    }
}

/// Whether `hosts` are all the idle ones, each its own scale-up domain with the same NICs.
fn are_alike(cluster: &Cluster, hosts: &[HostId]) -> bool {
    let (topology, model) = (cluster.topology(), cluster.flow_model());
    let nics = |host| topology.nics_of(host).map(|nic| model.nic_capacity(NicId(nic)));
    topology.scale_up().hosts == 1
        && hosts.len() as u32 * cluster.server_gpus() == cluster.all_idle_gpus()
        && hosts.windows(2).all(|pair| nics(pair[0]).eq(nics(pair[1])))
}
