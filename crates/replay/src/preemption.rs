//! Makes room for the first waiting job at the cost of running jobs of a lower priority.

use std::cmp::Reverse;
use std::sync::Arc;

use packetloom_placement::{Decision, Request};
use packetloom_topology::GpuId;

use crate::queue::Queue;

/// Preempts jobs until the policy has a place for the first waiting one, and returns that place.
/// The lowest priority goes first, and of those the latest to start. Only jobs on the hosts of the
/// place are preempted, and none if all would not be enough.
pub(crate) fn make_room(queue: &mut Queue) -> Option<Vec<GpuId>> {
    let mut request: Request = queue.waiting[0].request.clone();
    request.waited = None;
    let (priority, topology) = (queue.priority(request.id), Arc::clone(queue.cluster().topology()));
    let is_lower = |id| queue.running.contains_key(&id) && queue.priority(id) < priority;
    let mut victims =
        Vec::from_iter(queue.cluster().jobs().filter(|job| is_lower(job.request.id)).cloned());
    victims.sort_by_key(|job| {
        let id = job.request.id;
        (queue.priority(id), Reverse((queue.running[&id].start_s.to_bits(), id)))
    });
    let mut free = queue.cluster().free_on_hosts().to_vec();
    let (last, gpus) = victims.iter().enumerate().find_map(|(index, job)| {
        job.gpus.iter().for_each(|&gpu| free[topology.host_of_gpu(gpu).index()] += 1);
        let Decision::Place(gpus) = queue.placer.reserve_among(&request, &free) else {
            return None;
        };
        Some((index, gpus))
    })?;

    let mut wanted = vec![0; free.len()];
    gpus.iter().for_each(|&gpu| wanted[topology.host_of_gpu(gpu).index()] += 1);
    for job in &victims[..=last] {
        let mut hosts = job.gpus.iter().map(|&gpu| topology.host_of_gpu(gpu));
        if hosts.any(|host| queue.cluster().free_on(host) < wanted[host.index()]) {
            queue.requeue(job.request.id, false);
        }
    }
    queue.placer.as_free_gpus(&gpus)
}
