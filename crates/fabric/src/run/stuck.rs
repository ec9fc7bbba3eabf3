//! Saying why a run can go no further.

use std::collections::{BTreeMap, BTreeSet};

use crate::network::Network;
use crate::stats::{Failure, PortLane, Stats};

/// The cause nearest the root: a deadlock starves flows, and a failed flow leaves ranks waiting.
pub(super) fn diagnose(network: &Network, stats: &Stats) -> String {
    deadlock(network, stats)
        .or_else(|| failed_flow(network, stats))
        .or_else(|| waiting_ranks(network, stats))
        .unwrap_or_else(|| "messages are undelivered, and no packet is moving".into())
}

fn deadlock(network: &Network, stats: &Stats) -> Option<String> {
    let topology = &network.topology;
    // A buffer is named by the link that fills it. Its packets wait for the buffers beyond.
    let mut waits: BTreeMap<PortLane, Vec<PortLane>> = BTreeMap::new();
    for &((ingress, lane), beyond) in &stats.waits {
        waits.entry((topology.reverse(ingress), lane)).or_default().push(beyond);
    }
    let cycle = find_cycle(&waits)?;
    let name = |&(link, lane): &PortLane| {
        format!("{} (lane {lane})", topology.link_names(link).join(" -> "))
    };
    let buffers: Vec<String> = cycle.iter().map(name).collect();
    Some(format!(
        "deadlock: a cycle of full buffers, each waiting for the next: {}",
        buffers.join(", ")
    ))
}

/// Depth first, with a stack of its own because a path can be as long as the fabric is large.
fn find_cycle(waits: &BTreeMap<PortLane, Vec<PortLane>>) -> Option<Vec<PortLane>> {
    let after = |buffer: &PortLane| waits.get(buffer).map_or(&[][..], Vec::as_slice).iter();
    let mut seen = BTreeSet::new();
    for &start in waits.keys() {
        let mut path = Vec::from_iter(seen.insert(start).then(|| (start, after(&start))));
        while let Some((_, onward)) = path.last_mut() {
            match onward.next() {
                None => drop(path.pop()),
                Some(next) if seen.insert(*next) => path.push((*next, after(next))),
                Some(next) => {
                    if let Some(first) = path.iter().position(|(buffer, _)| buffer == next) {
                        return Some(path[first..].iter().map(|(buffer, _)| *buffer).collect());
                    }
                }
            }
        }
    }
    None
}

fn failed_flow(network: &Network, stats: &Stats) -> Option<String> {
    let Failure { time, envelope, cause } =
        stats.failures.iter().min_by_key(|failure| (failure.time, failure.envelope.key()))?;
    let (job, message) = (&network.setup.jobs[envelope.job as usize], &envelope.message);
    let host = |gpu| network.topology.host_name(network.topology.host_of_gpu(gpu));
    let (src, dst) = job.ends_of(message);
    let others = match stats.failures.len() - 1 {
        0 => String::new(),
        more => format!("; {more} more failed later"),
    };
    Some(format!(
        "job \"{}\": the flow of {} from rank {} ({}) to rank {} ({}) failed at {time}: {cause}{others}",
        job.name,
        message.bytes,
        message.src,
        host(src),
        message.dst,
        host(dst),
    ))
}

fn waiting_ranks(network: &Network, stats: &Stats) -> Option<String> {
    let (job, stats) =
        network.setup.jobs.iter().zip(&stats.jobs).find(|(_, stats)| !stats.waiting.is_empty())?;
    let named = stats.waiting.iter().map(|(rank, reason)| format!("rank {rank} {reason}"));
    let unnamed = job.gpus.len() - stats.finished_ranks as usize - stats.waiting.len();
    let others = (unnamed > 0).then(|| format!("{unnamed} more ranks wait"));
    Some(format!("job \"{}\": {}", job.name, named.chain(others).collect::<Vec<_>>().join("; ")))
}
