//! EASY backfill: only the first waiting job has a reservation, and that is a count of GPUs.

use packetloom_topology::HostId;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::queue::Queue;
use packetloom_placement::{Cluster, Decision, Request};

/// What is held for the first job.
struct Reservation {
    /// When enough hosts are expected to be idle.
    start_s: f64,
    /// The idle GPUs that it will not need then.
    spare_gpus: u32,
}

/// Starts later jobs that end before the first can start, or that fit beside it.
pub(crate) fn start_jobs(queue: &mut Queue, now_s: f64) -> Result<()> {
    let (mut reservation, mut place) = (None, 1);
    for _ in 0..queue.settings.backfill_depth {
        let Some(job) = queue.waiting.get(place) else { break };
        if job.request.gpus <= queue.cluster().free_gpus() {
            let held = reservation.get_or_insert_with(|| reserve(queue, now_s));
            let ends_in_time = now_s + job.expected_s <= held.start_s;
            let takes =
                if ends_in_time { 0 } else { on_whole_hosts(&job.request, queue.cluster()) };
            if takes <= held.spare_gpus
                && let Decision::Place(gpus) = queue.propose(place, now_s)
            {
                held.spare_gpus -= takes;
                queue.start(place, gpus, now_s)?;
                continue;
            }
        }
        place += 1;
    }
    Ok(())
}

/// The GPUs of the hosts that a job touches.
fn on_whole_hosts(request: &Request, cluster: &Cluster) -> u32 {
    let server_gpus = cluster.server_gpus();
    request.hosts.unwrap_or(request.gpus.div_ceil(server_gpus)) * server_gpus
}

fn reserve(queue: &Queue, now_s: f64) -> Reservation {
    let (cluster, first) = (queue.cluster(), &queue.waiting[0].request);
    let wanted = first.hosts.map_or(first.gpus, |_| on_whole_hosts(first, cluster));
    let (topology, mut idle_gpus) = (cluster.topology(), cluster.all_idle_gpus());
    if idle_gpus >= wanted {
        // The policy is holding out for a better place, and any job could take that away.
        return Reservation { start_s: queue.retry_s().unwrap_or(now_s), spare_gpus: 0 };
    }
    let mut freed: FxHashMap<HostId, u32> = FxHashMap::default();
    for of_job in queue.releases.chunk_by(|a, b| a.job == b.job) {
        for release in of_job {
            let free = freed.entry(release.host).or_insert(cluster.free_on(release.host));
            *free += release.gpus;
            idle_gpus +=
                if *free as usize == topology.gpus_of(release.host).len() { *free } else { 0 };
        }
        if let Some(spare_gpus) = idle_gpus.checked_sub(wanted) {
            return Reservation { start_s: of_job[0].time_s, spare_gpus };
        }
    }
    Reservation { start_s: now_s, spare_gpus: 0 }
}
