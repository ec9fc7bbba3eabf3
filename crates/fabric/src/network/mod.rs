//! What every node may read: the parts of a run that never change.

mod cables;
mod faults;
mod frame;
mod node_map;
mod paths;
mod periods;
mod route_checks;
mod sizing;
mod transport;

use std::{ops::Range, sync::Arc};

use packetloom_collectives::Rank;
use packetloom_kernel::cores;
use packetloom_topology::{GpuId, HostId, NicId, Topology};
use packetloom_units::Bytes;

use crate::config::{Job, RoutingConfig, Setup, SetupError};
use crate::congestion::CongestionModel;
use crate::packet::{Flag, Kind, Packet};

pub(crate) use faults::{Faults, RouteHistory};
pub use frame::Frame;
pub(crate) use node_map::{NodeKind, NodeMap};
pub use periods::Period;
pub(crate) use sizing::{Limits, Sizing};
pub(crate) use transport::TransportRules;

use cables::CableSummary;

/// What the models on the floors above ask of the network.
#[derive(Clone, Copy)]
pub(crate) struct ModelNeeds {
    /// Whether one connection's packets may take different paths.
    pub(crate) reorders: bool,
    /// Whether senders must hear of every marked packet.
    pub(crate) reads_marks: bool,
    /// How many each connection has.
    pub(crate) queue_pairs: u16,
    /// Whether any model signals other nodes.
    pub(crate) signals: bool,
}

pub(crate) struct Network {
    pub(crate) sizing: Sizing,
    pub(crate) transport: TransportRules,
    pub(crate) seed: u64,
    pub(crate) topology: Arc<Topology>,
    pub(crate) routes: RouteHistory,
    pub(crate) faults: Faults,
    pub(crate) nodes: NodeMap,
    pub(crate) congestion: Arc<dyn CongestionModel>,
    pub(crate) setup: Setup,
    /// For the work before and after the run.
    pub(crate) threads: usize,
    /// Every rank's scale-up domain, job and number, in that order.
    pub(crate) ranks: Vec<(u32, u32, Rank)>,
}

impl Network {
    /// Also returns warnings about the fabric.
    pub(crate) fn new(
        mut setup: Setup,
        congestion: Arc<dyn CongestionModel>,
        needs: ModelNeeds,
    ) -> Result<(Self, Vec<String>), SetupError> {
        let topology = setup.topology.clone();
        let threads = if setup.threads > 1 { setup.threads.min(cores()) } else { 1 };
        let faults = Faults::new(&topology, &setup.faults)?;
        let RoutingConfig { convergence, reroute, .. } = setup.routing;
        let routes = RouteHistory::new(&topology, &faults, convergence, reroute);
        let (virtual_lanes, route_warnings) = route_checks::settle(&mut setup, routes.lasting());
        let classes = setup.classes(virtual_lanes)?;
        let sizing = Sizing::new(&setup, congestion.feedback(), classes, virtual_lanes);
        let cables = CableSummary::new(&topology, &sizing, threads)?;
        let domain_of = |&gpu: &GpuId| topology.scale_up_of(topology.host_of_gpu(gpu));
        let ranks_of = |(index, job): (u32, &Job)| {
            let domains: Vec<u32> = job.gpus.iter().map(domain_of).collect();
            domains.into_iter().zip(0..).map(move |(domain, rank)| (domain, index, rank))
        };
        let mut ranks: Vec<_> = (0..).zip(&setup.jobs).flat_map(ranks_of).collect();
        ranks.sort_unstable();
        let network = Self {
            transport: TransportRules::new(&setup, (&*congestion, needs), &sizing, &cables),
            nodes: NodeMap::new(&setup, needs, &sizing, &cables)?,
            sizing,
            seed: setup.seed,
            topology,
            routes,
            faults,
            congestion,
            setup,
            threads,
            ranks,
        };
        Ok((network, cables.into_warnings().chain(route_warnings).collect()))
    }

    pub(crate) fn lane_of_class(&self, class: u8) -> u8 {
        class.min(self.sizing.classes - 1) << self.sizing.virtual_lane_bits
    }

    pub(crate) fn datagram(&self, dst: NicId, payload: Bytes, class: u8) -> Packet {
        assert!(payload.get() <= self.sizing.mtu.into(), "a datagram must fit the MTU");
        let size = payload.get() as u16 + self.sizing.header;
        let mut packet = Packet::new(Kind::Data, size, self.lane_of_class(class));
        packet.set(Flag::Datagram, true);
        packet.address(dst, 0, 0);
        packet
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
