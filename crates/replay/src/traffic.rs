//! The traffic that jobs are taken to send, and its paths.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_collectives::Workload;
use packetloom_topology::{Domains, GpuId, HostId};
use packetloom_units::{Purpose, Random};
use rustc_hash::FxHashMap;

use crate::admission::Job;
use crate::{Fidelity, Replay, ReplayError, Result};
use packetloom_flow::{Demand, FlowModel, Footprint, Traffic};
use packetloom_placement::interference::{Pace, Sender};
use packetloom_placement::mccs::{FlowAssignment, Mccs, PathFinder, Rings};
use packetloom_placement::policies::FewestRacks;
use packetloom_placement::{Cluster, JobId, Placer, Request};

/// What the jobs of a range of sizes send.
#[derive(Clone)]
#[non_exhaustive]
pub struct TrafficClass {
    /// The smallest job of the class.
    pub min_gpus: u32,
    /// The jobs that it is for: those with this [`traffic`](crate::log::LoggedJob::traffic).
    pub logged: Option<usize>,
    /// The share of an ideal iteration that a job spends waiting for communication, from 0 to 1,
    /// unless its log says. `None` if its programs have compute of their own.
    pub comm_fraction: Option<f64>,
    /// Tells its programs from those of any other class, in this replay or another.
    pub digest: u64,
    /// Makes its rank programs.
    pub source: Arc<TrafficSource>,
}

impl TrafficClass {
    /// For the jobs whose log does not say what they send.
    pub fn new(min_gpus: u32, comm_fraction: Option<f64>, source: Arc<TrafficSource>) -> Self {
        Self { min_gpus, logged: None, comm_fraction, digest: min_gpus.into(), source }
    }
}

/// Makes the rank programs of one iteration of a job of any size.
///
/// It gives the workload for ranks on these GPUs, or why there is none. Jobs whose ranks are grouped
/// into servers and scale-up domains alike share one workload; racks tell them apart only where
/// each rank is alone in its domain.
pub type TrafficSource =
    dyn Fn(&[GpuId]) -> std::result::Result<Arc<dyn Workload>, String> + Send + Sync;

/// A placed job that sends across the fabric, or that job in its ideal place.
#[derive(Clone)]
pub(crate) struct RoutedJob {
    pub id: JobId,
    pub class: usize,
    pub gpus: Vec<GpuId>,
    pub demand: Arc<Demand>,
    pub traffic: Traffic,
    pub footprint: Footprint,
    /// Whether its flows' entropies are the provider's choice, and not the hash's.
    pub is_pinned: bool,
    /// The same job alone in its ideal place. `None` if this is that one.
    pub ideal: Option<Arc<RoutedJob>>,
    pub pace: Pace,
    pub since_s: f64,
    /// Those of one iteration.
    pub packet_hops: f64,
    pub work: Work,
    class_digest: u64,
}

/// What all the ranks of a job do in one iteration.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    /// Counted only where packets may be needed.
    pub messages: f64,
    /// Computes, calls of collectives, sends and receives.
    pub operations: f64,
}

impl RoutedJob {
    pub fn sender(&self) -> Sender<'_> {
        Sender::new(&self.footprint, self.pace, self.since_s)
    }

    /// Words that say what it sends, and on which paths.
    pub fn identity(&self) -> impl Iterator<Item = u64> {
        let gpus = self.gpus.iter().map(|gpu| u64::from(gpu.0));
        let paths = self.traffic.flows.iter().map(|flow| u64::from(flow.entropy));
        gpus.chain([u64::MAX, self.class_digest]).chain(paths)
    }
}

/// Makes and routes each job's traffic. Rank programs take long to walk, and jobs come in few
/// shapes, so their demands are cached.
pub(crate) struct TrafficModel<'a> {
    /// With no job running.
    pub cluster: &'a Cluster,
    classes: &'a [TrafficClass],
    /// By the traffic that they are for, and their smallest job.
    class_index: BTreeMap<(Option<usize>, u32), usize>,
    mccs: &'a Mccs,
    mtu: f64,
    counts_messages: bool,
    /// Deals connections over the ports of NICs, if a run would.
    ecmp: Option<FlowModel>,
    paths: RefCell<PathFinder>,
    demands: RefCell<FxHashMap<(usize, Shape), Arc<Demand>>>,
    ideals: RefCell<FxHashMap<Size, Arc<RoutedJob>>>,
}

/// A class, and a request's `gpus` and `hosts`.
type Size = (usize, u32, Option<u32>);
type Shape = Vec<[u32; 4]>;

/// Bounds the memory of a replay in which no two jobs have one shape.
const KEPT_DEMANDS: usize = 2048;
/// How many orders of its hosts are tried for a job's ideal place, and how many flows in all.
const IDEAL_ORDERS: usize = 64;
const IDEAL_FLOWS: usize = 1 << 20;

impl<'a> TrafficModel<'a> {
    pub fn new(replay: &'a Replay) -> Self {
        let Replay { cluster, traffic: classes, mccs, .. } = replay;
        let seed = cluster.flow_model().conditions().seed;
        let ecmp = (replay.allows_pinning && !mccs.steers())
            .then(|| FlowModel::with_ecmp(Arc::clone(cluster.topology()), seed));
        let (paths, demands, ideals) = Default::default();
        let class_index =
            classes.iter().map(|class| (class.logged, class.min_gpus)).zip(0..).collect();
        let (mtu, counts_messages) =
            (replay.mtu.get() as f64, replay.settings.fidelity != Fidelity::Flow);
        Self {
            cluster,
            classes,
            class_index,
            mccs,
            mtu,
            counts_messages,
            ecmp,
            paths,
            demands,
            ideals,
        }
    }

    /// Those of the `running` jobs to which the provider now gives other paths, on their new ones.
    pub fn steer<'s>(
        &self,
        running: impl Iterator<Item = &'s Arc<RoutedJob>>,
    ) -> Vec<Arc<RoutedJob>> {
        if self.mccs.flow_assignment == FlowAssignment::None {
            return Vec::new();
        }
        let (model, running) = (self.cluster.flow_model(), Vec::from_iter(running));
        let may_move = |job: &RoutedJob| self.mccs.reconfigure || !job.is_pinned;
        let jobs = Vec::from_iter(
            running.iter().map(|job| (&*job.demand, &job.traffic.flows[..], may_move(job))),
        );
        let entropies = self.paths.borrow_mut().pin(model, &jobs);
        let moved = running.into_iter().zip(entropies).filter(|(job, entropies)| {
            !job.is_pinned || !job.traffic.flows.iter().map(|flow| &flow.entropy).eq(entropies)
        });
        let on_new_paths = |(job, entropies): (&Arc<RoutedJob>, Vec<u16>)| {
            let mut job = RoutedJob { is_pinned: true, ..RoutedJob::clone(job) };
            job.traffic.flows.iter_mut().zip(entropies).for_each(|(flow, new)| flow.entropy = new);
            job.footprint = model.footprint(&job.traffic);
            Arc::new(job)
        };
        moved.map(on_new_paths).collect()
    }

    /// What the policy is told about a job.
    pub fn request(&self, id: JobId, job: &Job) -> Result<Request> {
        let mut request = Request::new(id, job.name.clone(), job.gpus);
        request.hosts = job.hosts;
        request.logged_hosts.clone_from(&job.logged_hosts);
        let has_scale_up = self.cluster.topology().scale_up().enabled;
        let most_within = if has_scale_up { self.cluster.server_gpus() } else { 1 };
        let uses_fabric = job.gpus > most_within || job.hosts.is_some();
        if let Some(class) = self.class_of(job).filter(|_| uses_fabric) {
            let ideal = self.ideal(&request, class)?;
            request.in_network = ideal.demand.has_sums();
            request.workload = Some(Arc::clone(&ideal.demand) as _);
            request.pace = Some(self.pace(job, &ideal));
        }
        Ok(request)
    }

    /// The job on `gpus` from `since_s` on, unless it has no traffic or stays off the fabric.
    pub fn route(
        &self,
        request: &Request,
        job: &Job,
        gpus: &[GpuId],
        since_s: f64,
    ) -> Result<Option<Arc<RoutedJob>>> {
        let topology = self.cluster.topology();
        let is_apart = |&gpu: &GpuId| !topology.share_scale_up(gpu, gpus[0]);
        let Some(class) = self.class_of(job).filter(|_| gpus.iter().any(is_apart)) else {
            return Ok(None);
        };
        let ideal = self.ideal(request, class)?;
        let (pace, work) = (self.pace(job, &ideal), ideal.work);
        let route = RoutedJob {
            ideal: Some(ideal),
            pace,
            since_s,
            work,
            ..self.place(request, class, gpus)?
        };
        Ok((!route.traffic.flows.is_empty()).then(|| Arc::new(route)))
    }

    /// `None` if the job sends nothing.
    fn class_of(&self, job: &Job) -> Option<usize> {
        let (_, &class) =
            self.class_index.range((job.traffic, 0)..=(job.traffic, job.gpus)).next_back()?;
        (job.comm_fraction.or(self.classes[class].comm_fraction) != Some(0.0)).then_some(class)
    }

    fn pace(&self, job: &Job, ideal: &RoutedJob) -> Pace {
        let sending_s = ideal.footprint.alone_s;
        match self.classes[ideal.class].comm_fraction {
            Some(fraction) => Pace::of_fraction(job.comm_fraction.unwrap_or(fraction), sending_s),
            None => Pace::of_program(&*ideal.demand, sending_s),
        }
    }

    /// The job on the fewest racks under the lowest switch of the empty cluster, in the best of
    /// some orders of each rack's hosts. With one order, the hash's luck would set the standard.
    /// It keeps off links that are at fault, if it can.
    fn ideal(&self, request: &Request, class: usize) -> Result<Arc<RoutedJob>> {
        let size = (class, request.gpus, request.hosts);
        if let Some(known) = self.ideals.borrow().get(&size) {
            return Ok(Arc::clone(known));
        }
        let without = |hosts: &[HostId]| {
            let cluster = self.cluster.clone().with_occupied(hosts);
            Placer::new(cluster, &FewestRacks, 0).place(request.clone())
        };
        let job = without(&self.cluster.impaired_hosts())
            .or_else(|_| without(&self.cluster.cut_off_hosts()))?;
        let mut ideal = self.best_order(request, self.place(request, class, &job.gpus)?)?;
        if let Ok(workload) = (self.classes[class].source)(&job.gpus)
            && let Some(planned) = workload.as_planned()
        {
            ideal.work.operations = planned.schedule().counts().operations() as f64;
            ideal.work.messages =
                if self.counts_messages { planned.message_count() as f64 } else { 0.0 };
        }
        let ideal = Arc::new(ideal);
        let ideal = self.steer(std::iter::once(&ideal)).pop().unwrap_or(ideal);
        let mut ideals = self.ideals.borrow_mut();
        if ideals.len() == KEPT_DEMANDS {
            ideals.clear();
        }
        ideals.insert(size, Arc::clone(&ideal));
        Ok(ideal)
    }

    fn best_order(&self, request: &Request, mut best: RoutedJob) -> Result<RoutedJob> {
        let model = self.cluster.flow_model();
        let is_hashed = model.conditions().routing.is_hashed()
            && self.mccs.flow_assignment == FlowAssignment::None;
        let line_rate_s = model.sending_seconds(&best.traffic.flows).max(best.traffic.scale_up_s);
        let mut random = Random::new(model.conditions().seed, Purpose::Placement, u64::MAX - 1);
        for _ in 0..IDEAL_ORDERS.min(IDEAL_FLOWS / (1 + best.traffic.flows.len())) {
            if !is_hashed || best.footprint.alone_s <= line_rate_s * (1.0 + 1e-6) {
                break;
            }
            let other = self.place(request, best.class, &self.shuffled(&best.gpus, &mut random))?;
            if other.footprint.alone_s < best.footprint.alone_s {
                best = other;
            }
        }
        Ok(best)
    }

    /// `gpus` with the servers of each rack, or of each scale-up domain of several, reordered.
    fn shuffled(&self, gpus: &[GpuId], random: &mut Random) -> Vec<GpuId> {
        let topology = self.cluster.topology();
        let level = if topology.scale_up().hosts > 1 { 0 } else { Domains::RACK_LEVEL };
        let kind = |server: &[GpuId]| {
            (
                server.len(),
                self.cluster.domains().levels()[level].domain_of(topology.host_of_gpu(server[0])),
            )
        };
        let mut servers = Vec::from_iter(
            gpus.chunk_by(|&a, &b| topology.host_of_gpu(a) == topology.host_of_gpu(b)),
        );
        servers.chunk_by_mut(|a, b| kind(a) == kind(b)).for_each(|alike| random.shuffle(alike));
        servers.concat()
    }

    fn place(&self, request: &Request, class: usize, gpus: &[GpuId]) -> Result<RoutedJob> {
        let error = |problem| {
            ReplayError::Input(format!(
                "job \"{}\" of {} GPUs: {problem}",
                request.name,
                gpus.len()
            ))
        };
        let model = self.cluster.flow_model();
        let demand = self.demand(class, gpus).map_err(error)?;
        let dealt = self.ecmp.as_ref().and_then(|ecmp| ecmp.dealt_demand(&demand, gpus));
        let demand = dealt.map_or(demand, Arc::new);
        let traffic = model.traffic(&demand, gpus).map_err(|why| error(why.to_string()))?;
        let footprint = model.footprint(&traffic);
        Ok(RoutedJob {
            id: request.id,
            class,
            gpus: gpus.to_vec(),
            pace: Pace::of_fraction(1.0, footprint.alone_s),
            since_s: 0.0,
            packet_hops: footprint.links.iter().map(|(_, bytes)| bytes / self.mtu).sum(),
            work: Work::default(),
            class_digest: self.classes[class].digest,
            demand,
            traffic,
            footprint,
            is_pinned: false,
            ideal: None,
        })
    }

    fn demand(&self, class: usize, gpus: &[GpuId]) -> std::result::Result<Arc<Demand>, String> {
        let (mut demands, shape) = (self.demands.borrow_mut(), (class, self.shape(gpus)));
        if let Some(known) = demands.get(&shape) {
            return Ok(Arc::clone(known));
        }
        if demands.len() == KEPT_DEMANDS {
            demands.clear();
        }
        let demand = Arc::new(Demand::of((self.classes[class].source)(gpus)?));
        demands.insert(shape, Arc::clone(&demand));
        Ok(demand)
    }

    /// Each rank's rail, and its server, scale-up domain and rack, numbered as they first appear.
    /// Then the order of the servers, if the provider decides it.
    fn shape(&self, gpus: &[GpuId]) -> Shape {
        let (topology, racks) = (self.cluster.topology(), self.cluster.domains().racks());
        let mut numbers: [FxHashMap<u32, u32>; 3] = Default::default();
        let location = |&gpu: &GpuId| {
            let host = topology.host_of_gpu(gpu);
            let mut number = |kind: usize, label| {
                let next = numbers[kind].len() as u32;
                *numbers[kind].entry(label).or_insert(next)
            };
            let rail = topology.nic_of(gpu).0 - topology.nics_of(host).start;
            [
                rail,
                number(0, host.0),
                number(1, topology.scale_up_of_gpu(gpu)),
                number(2, racks.domain_of(host)),
            ]
        };
        let mut shape: Vec<[u32; 4]> = gpus.iter().map(location).collect();
        if numbers[1].len() < gpus.len() {
            shape.iter_mut().for_each(|[.., rack]| *rack = 0);
        }
        if self.mccs.rings == Rings::Locality {
            let mut hosts = self.cluster.hosts_of(gpus);
            let levels =
                &self.cluster.domains().levels()[usize::from(topology.scale_up().hosts == 1)..];
            hosts.sort_by_cached_key(|&host| {
                Vec::from_iter(levels.iter().rev().map(|level| level.domain_of(host)))
            });
            shape.extend(hosts.iter().map(|host| [numbers[0][&host.0]; 4]));
        }
        shape
    }
}
