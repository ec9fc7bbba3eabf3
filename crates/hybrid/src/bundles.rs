//! Links that always carry the same bytes, so that one can stand for them all.
//!
//! Sprayed over three tiers, one message loads over a thousand links. In a whole Clos they are a
//! few sets of equals, such as a leaf's uplinks.

use packetloom_fabric::Setup;
use packetloom_flow::{Flow, FlowModel, Routing};
use packetloom_topology::{Device, LinkId, NicId};
use packetloom_units::{Purpose, Random};
use rustc_hash::FxHashMap;

/// Each leaf sends to so many others, and receives from as many, in the traffic that tells links apart.
const PEERS: usize = 8;

/// For each link, the one that stands for it. Empty if each stands for itself.
#[derive(Default)]
pub(crate) struct Bundles(Vec<LinkId>);

impl Bundles {
    /// Routes flows of random sizes between the jobs' leaves. Only equals then have equal loads.
    pub fn new(model: &FlowModel, setup: &Setup) -> Self {
        let topology = model.topology();
        let leaf_of = |nic: NicId| topology.ports(nic.into()).next().map(|port| port.peer);
        let is_clos = |leaf: Device| model.routes().forwarding(leaf).formula().is_some();
        let gpus = setup.jobs.iter().flat_map(|job| &job.gpus);
        let mut nics = Vec::from_iter(gpus.flat_map(|&gpu| topology.rails_of(gpu).map(NicId)));
        if model.conditions().routing != Routing::EvenSplit
            || !nics.first().and_then(|&nic| leaf_of(nic)).is_some_and(is_clos)
        {
            return Self::default();
        }
        nics.sort_by_key(|&nic| (leaf_of(nic), nic));
        nics.dedup_by_key(|nic| leaf_of(*nic));
        let (mut random, mut flows) = (Random::new(0, Purpose::Traffic, 0), Vec::new());
        let mut peers = nics.clone();
        for _ in 0..PEERS {
            random.shuffle(&mut peers);
            // Neighbours in the order of the leaves load the links within a pod.
            let neighbours = nics.iter().zip(nics.iter().cycle().skip(1));
            for (&src, &dst) in nics.iter().zip(&peers).chain(neighbours) {
                flows.push(Flow::new(src, dst, 1.0 + random.unit()));
            }
        }
        flows.retain(|flow| flow.src != flow.dst && model.routes().reaches(flow.src, flow.dst));
        let mut loads = vec![0.0; topology.link_count() as usize];
        model.route(&flows, &mut |link, bytes| loads[link.index()] += bytes);

        let mut first_with = FxHashMap::default();
        let stands_for = |(link, load): (LinkId, f64)| {
            if load == 0.0 || !model.is_between_switches(link) {
                return link;
            }
            // Sums of the same terms in another order differ in their last bits.
            let tiers = [topology.link_source(link).0, topology.link(link).peer]
                .map(|it| topology.tier(it));
            *first_with
                .entry((load.to_bits() >> 12, model.capacity(link).to_bits(), tiers))
                .or_insert(link)
        };
        Self((0..).map(LinkId).zip(loads).map(stands_for).collect())
    }

    pub fn stands_for(&self, link: LinkId) -> LinkId {
        self.0.get(link.index()).copied().unwrap_or(link)
    }
}
