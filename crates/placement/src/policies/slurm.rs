//! Baselines after Slurm's `topology/tree` and `topology/block` plug-ins.

use packetloom_topology::{Domains, GpuId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::packing;
use crate::{Cluster, Decision, PlacementModel, Policy, Request};

/// Takes the lowest switch that can hold the job, then best fit over its leaves.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SlurmTree {}

impl PlacementModel for SlurmTree {
    fn policy(&self, _cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(self.clone())
    }
}

impl Policy for SlurmTree {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let gpus = request.gpus;
        let under_one_switch = || {
            let mut levels = Domains::RACK_LEVEL..cluster.domains().levels().len();
            let (level, domain) =
                levels.find_map(|level| Some((level, packing::tightest(cluster, level, gpus)?)))?;
            let racks = packing::racks_in(cluster, level, domain);
            let shares = packing::fewest(cluster, Domains::RACK_LEVEL, racks, gpus);
            packing::assemble(cluster, Domains::RACK_LEVEL, &shares)
        };
        packing::in_used_server(cluster, gpus)
            .or_else(under_one_switch)
            .or_else(|| packing::whatever_is_left(cluster, gpus))
            .into()
    }
}

/// Pairs base blocks into ever larger ones, and takes the fewest inside the smallest with room.
///
/// The base blocks are the scale-up domains where those span several hosts, and else the racks.
/// A job that one base block can hold waits for one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SlurmBlock {}

impl PlacementModel for SlurmBlock {
    fn policy(&self, cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        let level = if cluster.topology().scale_up().hosts > 1 { 0 } else { Domains::RACK_LEVEL };
        let domains = cluster.domains();
        let mut order: Vec<u32> = domains
            .hosts_in_order()
            .iter()
            .map(|&h| domains.levels()[level].domain_of(h))
            .collect();
        order.dedup();
        let base_gpus = cluster.idle_gpus(level).iter().copied().max().unwrap_or(0);
        Box::new(Blocks { level, order, base_gpus })
    }
}

#[derive(Clone)]
struct Blocks {
    level: usize,
    /// The base blocks, in the order in which they pair up.
    order: Vec<u32>,
    /// The GPUs of the largest.
    base_gpus: u32,
}

impl Policy for Blocks {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let gpus = request.gpus;
        let unsplit =
            packing::in_used_server(cluster, gpus).or_else(|| self.within(1, cluster, gpus));
        if unsplit.is_some() || request.waited.is_some() && gpus <= self.base_gpus {
            return unsplit.into();
        }
        let mut sizes = (1..=self.order.len().next_power_of_two().ilog2()).map(|power| 1 << power);
        let split = sizes.find_map(|size| self.within(size, cluster, gpus));
        split.or_else(|| packing::whatever_is_left(cluster, gpus)).into()
    }
}

impl Blocks {
    /// A place inside one aligned run of `size` base blocks: fewest of them, then tightest.
    fn within(&self, size: usize, cluster: &Cluster, gpus: u32) -> Option<Vec<GpuId>> {
        let idle = cluster.idle_gpus(self.level);
        let room = |block: &[u32]| block.iter().map(|&base| idle[base as usize]).sum::<u32>();
        let blocks = self.order.chunks(size).filter(|block| room(block) >= gpus);
        let choices = blocks
            .map(|block| (packing::fewest(cluster, self.level, block.to_vec(), gpus), room(block)));
        let (shares, _) = choices.min_by_key(|(shares, room)| (shares.len(), *room))?;
        packing::assemble(cluster, self.level, &shares)
    }
}
