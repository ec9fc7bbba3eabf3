//! What a placement policy implements, and what it is asked.

use std::fmt::{self, Debug};
use std::sync::Arc;

use dyn_clone::DynClone;
use packetloom_collectives::Workload;
use packetloom_topology::{GpuId, HostId};
use packetloom_units::Time;

use crate::Cluster;
use crate::interference::Pace;

/// A placement policy's parameters, and the factory of the policy.
pub trait PlacementModel: Debug + Send + Sync {
    /// The policy for one run or replay on `cluster`, where no job runs yet.
    fn policy(&self, cluster: &Cluster, seed: u64) -> Box<dyn Policy>;

    /// Whether the policy may look at [`Request::workload`], which costs planning each job twice.
    fn reads_traffic(&self) -> bool {
        true
    }

    /// Whether it searches for the least highest link load, so that `loads` gives a bound over
    /// all placements.
    fn minimizes_load(&self) -> bool {
        false
    }

    /// Tells it from a policy of the same name and keys that may decide otherwise, so that a
    /// comparison does not take that one's stored runs for its own.
    fn revision(&self) -> &str {
        ""
    }
}

/// Chooses GPUs for jobs as they come. It is `Clone` so that replay can look ahead on a copy.
pub trait Policy: DynClone + Send {
    /// Proposes a place for one job. The job may still not start, so a policy that keeps state
    /// changes it in [`on_started`](Self::on_started), not here.
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision;

    /// Where backfill should hold hosts for a job that cannot start yet. `cluster` has the GPUs
    /// that should be free by then. It is asked far more often than [`place`](Self::place), so a
    /// policy whose search is slow should give a rougher answer.
    fn reserve(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        self.place(request, cluster)
    }

    /// Whether a job can run only on its [`logged_hosts`](Request::logged_hosts).
    fn keeps_logged_hosts(&self) -> bool {
        false
    }

    /// The GPUs of the largest job that it would ever place, if that is not all of them.
    fn largest_job(&self) -> Option<u32> {
        None
    }

    /// Places jobs that are all known beforehand together.
    /// With `None` they are placed one at a time.
    fn place_jointly(
        &mut self,
        _requests: &[Request],
        _cluster: &Cluster,
    ) -> Option<JointPlacement> {
        None
    }

    /// A job has started, whether this policy placed it or it was pinned.
    fn on_started(&mut self, _job: &Allocation, _cluster: &Cluster) {}

    /// A job has ended, and its GPUs are free again.
    fn on_finished(&mut self, _job: &Allocation, _cluster: &Cluster) {}
}

dyn_clone::clone_trait_object!(Policy);

/// A policy's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision {
    /// Start on these free GPUs, in rank order.
    Place(Vec<GpuId>),
    /// There is room, but better may come. Ask again when a job ends, or after this much longer.
    Wait(Time),
    /// Ask again when a job ends.
    NoRoom,
}

impl From<Option<Vec<GpuId>>> for Decision {
    fn from(gpus: Option<Vec<GpuId>>) -> Self {
        gpus.map_or(Self::NoRoom, Self::Place)
    }
}

/// Places for several jobs, chosen together.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JointPlacement {
    /// The GPUs of each request, in rank order.
    pub gpus: Vec<Vec<GpuId>>,
    /// A highest link load that no placement of these jobs can go below, if the policy knows one.
    pub lower_bound: Option<f64>,
}

impl JointPlacement {
    /// With no claim about other placements.
    pub fn new(gpus: Vec<Vec<GpuId>>) -> Self {
        Self { gpus, lower_bound: None }
    }
}

/// A job's number within its run or replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u32);

/// A job that wants GPUs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// Unique among the jobs of one cluster.
    pub id: JobId,
    /// For messages.
    pub name: String,
    /// How many GPUs it needs.
    pub gpus: u32,
    /// How many hosts share those evenly, if that is more than they would fill. The policy is then
    /// asked for so many whole hosts, and sees each that has room for a share as idle.
    pub hosts: Option<u32>,
    /// What it will send, where that is known.
    pub workload: Option<Arc<dyn Workload>>,
    /// The compute that goes with that workload, if the workload's own does not count.
    pub pace: Option<Pace>,
    /// Whether it would have the switches sum its data.
    pub in_network: bool,
    /// How long it has been in the queue. `None` if it cannot wait: it starts now or never.
    pub waited: Option<Time>,
    /// The hosts that it had in a job log. Empty if there is no such record.
    pub logged_hosts: Vec<HostId>,
}

impl Request {
    /// A job of unknown traffic that cannot wait.
    pub fn new(id: JobId, name: impl Into<String>, gpus: u32) -> Self {
        Self {
            id,
            name: name.into(),
            gpus,
            hosts: None,
            workload: None,
            pace: None,
            in_network: false,
            waited: None,
            logged_hosts: Vec::new(),
        }
    }
}

impl Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut request = f.debug_struct("Request");
        request.field("id", &self.id).field("name", &self.name).field("gpus", &self.gpus);
        request.finish_non_exhaustive()
    }
}

/// A job with its GPUs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Allocation {
    /// What it asked for.
    pub request: Request,
    /// Its GPUs, in rank order.
    pub gpus: Vec<GpuId>,
}
