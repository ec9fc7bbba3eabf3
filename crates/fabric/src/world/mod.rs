//! What every node may read: the parts of a run that never change.

mod faults;
mod layout;
mod paths;
mod route_checks;
mod survey;

use std::{ops::Range, sync::Arc};

use packetloom_collectives::Rank;
use packetloom_kernel::cores;
use packetloom_topology::{GpuId, HostId, Topology};

use crate::{
    Job, Models, Scratch, Setup, SetupError, config::RoutingConfig, link::Sizing, nic::Rules,
    watch::Watch,
};

pub(crate) use faults::{Faults, RouteHistory};
pub(crate) use layout::{Layout, Part};
pub(crate) use survey::Survey;

pub(crate) struct World {
    pub(crate) sizing: Sizing,
    pub(crate) nic: Rules,
    pub(crate) seed: u64,
    pub(crate) topology: Arc<Topology>,
    pub(crate) routes: RouteHistory,
    pub(crate) routing: RoutingConfig,
    pub(crate) faults: Faults,
    pub(crate) layout: Layout,
    pub(crate) models: Models,
    pub(crate) jobs: Vec<Job>,
    pub(crate) records_links: bool,
    pub(crate) watch: Watch,
    pub(crate) scratch: Option<Arc<dyn Scratch>>,
    /// For the work before and after the run.
    pub(crate) threads: usize,
    /// Every rank's scale-up domain, job and number, in that order.
    pub(crate) ranks: Vec<(u32, u32, Rank)>,
}

impl World {
    /// Also returns warnings about the fabric.
    pub(crate) fn new(mut setup: Setup) -> Result<(Self, Vec<String>), SetupError> {
        let topology = setup.topology.clone();
        let threads = if setup.threads > 1 { setup.threads.min(cores()) } else { 1 };
        let faults = Faults::new(&topology, &setup.faults)?;
        let routes = RouteHistory::new(&topology, &faults, setup.routing.convergence);
        let (virtual_lanes, route_warnings) = route_checks::settle(&mut setup, routes.lasting());
        let classes = setup.classes(virtual_lanes)?;
        let sizing = Sizing::new(&setup, classes, virtual_lanes);
        let survey = Survey::new(&topology, &sizing, threads)?;
        let domain_of = |&gpu: &GpuId| topology.scale_up_of(topology.host_of_gpu(gpu));
        let ranks_of = |(index, job): (u32, &Job)| {
            let domains: Vec<u32> = job.gpus.iter().map(domain_of).collect();
            domains.into_iter().zip(0..).map(move |(domain, rank)| (domain, index, rank))
        };
        let mut ranks: Vec<_> = (0..).zip(&setup.jobs).flat_map(ranks_of).collect();
        ranks.sort_unstable();
        let world = Self {
            nic: Rules::new(&setup, &sizing, &survey),
            layout: Layout::new(&setup, &sizing, &survey)?,
            sizing,
            seed: setup.seed,
            topology,
            routes,
            routing: setup.routing,
            faults,
            models: setup.models,
            jobs: setup.jobs,
            records_links: setup.records_links,
            watch: setup.watch,
            scratch: setup.scratch,
            threads,
            ranks,
        };
        Ok((world, survey.into_warnings().chain(route_warnings).collect()))
    }

    /// The scale-up domain of a GPU.
    pub(crate) fn domain_of(&self, gpu: GpuId) -> u32 {
        self.topology.scale_up_of(self.topology.host_of_gpu(gpu))
    }

    pub(crate) fn nics_in(&self, domain: u32) -> Range<u32> {
        self.span(domain, Topology::nics_of)
    }

    pub(crate) fn gpus_in(&self, domain: u32) -> Range<u32> {
        self.span(domain, Topology::gpus_of)
    }

    fn span(&self, domain: u32, of_host: fn(&Topology, HostId) -> Range<u32>) -> Range<u32> {
        let hosts = self.topology.scale_up_hosts(domain);
        let of = |host| of_host(&self.topology, HostId(host));
        of(hosts.start).start..of(hosts.end - 1).end
    }

    /// The jobs and ranks that run in a domain, in order.
    pub(crate) fn ranks_in(&self, domain: u32) -> impl Iterator<Item = (u32, Rank)> {
        let first_of = |domain| self.ranks.partition_point(|rank| rank.0 < domain);
        self.ranks[first_of(domain)..first_of(domain + 1)].iter().map(|&(_, job, rank)| (job, rank))
    }
}
