//! What running jobs hold: load on links, and trees in switches.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_topology::reduction::{Resources, Tree, TreeAllocator, Unit};
use packetloom_topology::{LinkId, NicId};
use packetloom_units::Rate;

use crate::{Allocation, Cluster, JobId};
use packetloom_flow::{Demand, Flow};

#[derive(Clone)]
pub(super) struct NetworkUsage {
    /// It gives each job the trees that the packet level will.
    pub allocator: TreeAllocator,
    /// By link, in whole bytes per second, so that a job that ends leaves nothing behind.
    loads: Vec<u64>,
    jobs: BTreeMap<JobId, Arc<JobUsage>>,
}

#[derive(Default)]
struct JobUsage {
    trees: Vec<Tree>,
    loads: Vec<(LinkId, u64)>,
}

impl NetworkUsage {
    pub fn new(cluster: &Cluster) -> Self {
        let topology = cluster.topology();
        let unlimited = || Arc::new(Resources::everywhere(topology, Unit::new(u32::MAX, u32::MAX)));
        let resources = cluster.aggregation().cloned().unwrap_or_else(unlimited);
        let mut allocator = TreeAllocator::new(topology.clone(), resources);
        let rates = cluster.flow_model().conditions().link_rates.iter();
        allocator.set_down(&Vec::from_iter(rates.filter(|it| it.1 == Rate::ZERO).map(|it| it.0)));
        Self { allocator, loads: vec![0; topology.link_count() as usize], jobs: BTreeMap::new() }
    }

    pub fn load(&self, link: LinkId) -> f64 {
        self.loads[link.index()] as f64
    }

    /// Counts a job as sending at its line rate: over a tree for each rail, or else between hosts.
    pub fn add(&mut self, job: &Allocation, cluster: &Cluster) {
        let (model, topology) = (cluster.flow_model(), cluster.topology());
        let (mut held, mut flows) = (JobUsage::default(), Vec::new());
        for nics in rails_of(job, cluster).into_iter().filter(|nics| nics.len() > 1) {
            let rate = model.nic_capacity(nics[0]);
            match job.request.in_network.then(|| self.allocator.allocate(&nics)) {
                Some(Ok(tree)) => {
                    for &(up, streams) in &tree.links {
                        let load = (rate * f64::from(streams)) as u64;
                        held.loads.extend([(up, load), (topology.reverse(up), load)]);
                    }
                    held.trees.push(tree);
                }
                _ => {
                    let ring = nics.iter().zip(nics.iter().cycle().skip(1));
                    flows.extend(ring.map(|(&src, &dst)| Flow::new(src, dst, rate)));
                }
            }
        }
        let known = job.request.workload.clone().filter(|_| held.trees.is_empty());
        if let Some(Ok(traffic)) = known.map(|it| model.traffic(&Demand::of(it), &job.gpus)) {
            flows = model.offered(&traffic.flows);
        }
        if !flows.is_empty() {
            model.route(&flows, &mut |link, rate| held.loads.push((link, rate as u64)));
        }
        held.loads.iter().for_each(|&(link, load)| self.loads[link.index()] += load);
        self.jobs.insert(job.request.id, Arc::new(held));
    }

    pub fn remove(&mut self, id: JobId) {
        let Some(held) = self.jobs.remove(&id) else { return };
        held.trees.iter().for_each(|tree| self.allocator.release(tree));
        held.loads.iter().for_each(|&(link, load)| self.loads[link.index()] -= load);
    }
}

/// The NICs of the first rank of each scale-up domain, those of the second, and so on.
fn rails_of(job: &Allocation, cluster: &Cluster) -> Vec<Vec<NicId>> {
    let (topology, mut rails) = (cluster.topology(), Vec::<Vec<NicId>>::new());
    let mut seen: BTreeMap<u32, usize> = BTreeMap::new();
    for &gpu in &job.gpus {
        let rail = seen.entry(topology.scale_up_of_gpu(gpu)).or_default();
        rails.resize(rails.len().max(*rail + 1), Vec::new());
        rails[*rail].push(topology.nic_of(gpu));
        *rail += 1;
    }
    rails
}
