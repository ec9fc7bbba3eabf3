//! Baselines that choose hosts as Slurm's `topology/tree` and `topology/block` plug-ins do, for
//! nodes of equal weight and jobs that ask for no switch count or segment.

mod block;
mod tree;

pub use block::SlurmBlock;
use packetloom_topology::{GpuId, HostId};
pub use tree::SlurmTree;

use super::packing::{self, Share};
use crate::Cluster;

/// A plug-in's choice among whole idle hosts.
trait Plugin {
    /// The level of the domains that it chooses.
    fn level(&self) -> usize;

    fn choose(&mut self, gpus: u32, cluster: &Cluster) -> Option<Vec<Share>>;

    /// Whether a job that has one of these domains may also have a host in the other.
    fn may_join(&self, a: u32, b: u32) -> bool;
}

/// A job smaller than a server shares one. So may the remainder of a larger job, if it must.
fn place(plugin: &mut impl Plugin, gpus: u32, cluster: &Cluster) -> Option<Vec<GpuId>> {
    let level = plugin.level();
    let on_idle_hosts = |shares: &[Share]| {
        let hosts = shares.iter().flat_map(|&share| packing::first_idle(cluster, level, share));
        let mut hosts: Vec<HostId> = hosts.collect();
        cluster.sort_by_locality(&mut hosts);
        cluster.take(hosts, shares.iter().map(|share| share.gpus).sum())
    };
    if let Some(gpus) = packing::in_used_server(cluster, gpus) {
        return Some(gpus);
    }
    if let Some(shares) = plugin.choose(gpus, cluster) {
        return on_idle_hosts(&shares);
    }
    let rest = gpus % cluster.server_gpus();
    if rest == 0 || rest == gpus {
        return None;
    }
    let shares = plugin.choose(gpus - rest, cluster)?;
    let host = cluster.used_hosts(rest).find(|&host| {
        let domain = cluster.domains().levels()[level].domain_of(host);
        shares.iter().any(|share| plugin.may_join(share.domain, domain))
    })?;
    Some([on_idle_hosts(&shares)?, cluster.take_from(host, rest)?].concat())
}
