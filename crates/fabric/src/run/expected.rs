//! A guess at where the events will be, for processes, which cannot trade nodes once they run.

use packetloom_collectives::{Message, Rank};
use packetloom_units::mix;

use crate::config::Job;
use crate::network::Network;

/// So many ranks are followed in all, but at least so many of each job.
const RANKS_FOLLOWED: usize = 4096;
const LEAST_OF_A_JOB: usize = 8;
/// A packet costs the server at either end about as much as it costs two switches.
const SERVER_WEIGHT: u64 = 2;
/// Keeps the sums from overflowing.
const MOST_PACKETS: u64 = 1 << 30;

/// For each node, about how many packets pass it. Idle hosts get none, and neither do core
/// switches while jobs stay inside their pods.
pub(super) fn loads(network: &Network) -> Vec<u64> {
    let mut loads = vec![0; network.nodes.delays.nodes() as usize];
    let followed = (RANKS_FOLLOWED / network.setup.jobs.len().max(1)).max(LEAST_OF_A_JOB);
    for job in &network.setup.jobs {
        let (ranks, stride) = (job.gpus.len(), job.gpus.len().div_ceil(followed).max(1));
        for first in (0..ranks).step_by(stride) {
            // A fixed place in each stride would always find the same rail.
            let stands_for = stride.min(ranks - first) as u64;
            let rank = first as u64 + mix(first as u64) % stands_for;
            follow(network, job, rank as Rank, stands_for, &mut loads);
        }
    }
    loads
}

/// Puts all of a rank's packets on the route of one of them, drawn at random.
fn follow(network: &Network, job: &Job, rank: Rank, stands_for: u64, loads: &mut [u64]) {
    let (mut packets, mut drawn) = (0, None::<Message>);
    job.workload.demands(rank, &mut |message| {
        let (src, dst) = job.ends_of(message);
        if !network.topology.share_scale_up(src, dst) {
            let more =
                message.bytes.get().div_ceil(network.sizing.mtu.into()).clamp(1, MOST_PACKETS);
            packets += more;
            if mix(packets ^ mix(rank.into())) % packets < more {
                drawn = Some(*message);
            }
        }
    });
    let weight = packets.clamp(1, MOST_PACKETS) * stands_for;
    let server_of = |gpu| network.nodes.node_of_domain(network.domain_of(gpu)).0 as usize;
    loads[server_of(job.gpus[rank as usize])] += weight * SERVER_WEIGHT;
    let Some(message) = drawn else { return };
    let (src, dst) = job.ends_of(&message);
    let Some((from, to)) = network.nics_between(src, dst, message.rail) else { return };
    network.routes.lasting().trace(network.seed, from, to, mix(rank.into()) as u16, |cable| {
        let node = network.nodes.node_of(cable.peer).0 as usize;
        loads[node] += if node == server_of(dst) { weight * SERVER_WEIGHT } else { weight };
    });
}
