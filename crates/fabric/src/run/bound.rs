//! A job's analytic bound, from its demands alone. The same pass finds pairs with no route.

use packetloom_collectives::Message;
use packetloom_topology::{Device, GpuId, NicId};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use crate::{SetupError, world::World};

/// One direction of something that carries one byte at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Port {
    NicOut(NicId),
    NicIn(NicId),
    GpuOut(GpuId),
    GpuIn(GpuId),
}

pub(super) fn of_job(
    world: &World,
    index: usize,
    warnings: &mut Vec<String>,
) -> Result<Time, SetupError> {
    let job = &world.jobs[index];
    let mut all: FxHashMap<Port, Bytes> = FxHashMap::default();
    let mut own: Vec<(Port, Bytes)> = Vec::new();
    let (mut bound, mut unroutable) = (Time::ZERO, None);
    let mut lacks_offload = false;
    all.reserve(2 * job.gpus.len());
    for rank in 0..job.workload.ranks() {
        own.clear();
        job.workload.demands(rank, &mut |message| {
            lacks_offload |= message.sum.is_some() && world.models.offload.is_none();
            let Some(loads) = loads_of(world, job.ends_of(message), message) else {
                unroutable.get_or_insert(*message);
                return;
            };
            for (port, bytes) in loads {
                let total = all.entry(port).or_default();
                *total = total.saturating_add(bytes);
            }
            match own.iter_mut().find(|(port, _)| *port == loads[0].0) {
                Some((_, total)) => *total = total.saturating_add(loads[0].1),
                None => own.push(loads[0]),
            }
        });
        let compute = job.workload.compute_bound(rank);
        bound = bound.max(compute.critical_path);
        if compute.silent > Time::ZERO {
            let sending = own.iter().map(|&(port, bytes)| time_through(world, port, bytes)).max();
            bound = bound.max(compute.silent.saturating_add(sending.unwrap_or_default()));
        }
    }
    if lacks_offload {
        let problem = format!("job \"{}\" sums in the network, which has no aggregation", job.name);
        return Err(SetupError::new(format!("job.{index}.algorithm"), problem));
    }
    if let Some(message) = unroutable {
        let error = SetupError::new(format!("job.{index}"), no_route(world, index, &message));
        return Err(SetupError { row: message.row, ..error });
    }
    if !all.keys().any(|port| matches!(port, Port::NicOut(_))) {
        let reason =
            if all.is_empty() { "it sends nothing" } else { "it stays inside its scale-up domain" };
        warnings.push(format!("nothing of job \"{}\" crosses the fabric: {reason}", job.name));
    }
    Ok(all.into_iter().map(|(port, bytes)| time_through(world, port, bytes)).fold(bound, Time::max))
}

/// What a demand puts on the port that it leaves by and on the one that it enters by.
fn loads_of(
    world: &World,
    (src, dst): (GpuId, GpuId),
    message: &Message,
) -> Option<[(Port, Bytes); 2]> {
    if world.domain_of(src) == world.domain_of(dst) {
        let bytes = if src == dst { Bytes::ZERO } else { message.bytes };
        return Some([(Port::GpuOut(src), bytes), (Port::GpuIn(dst), bytes)]);
    }
    let (from, to) = world.nics_between(src, dst, message.rail)?;
    let packets = message.bytes.get().div_ceil(world.sizing.mtu.into());
    let wire = Bytes::new(world.sizing.header.into())
        .saturating_mul(packets)
        .saturating_add(message.bytes);
    Some([(Port::NicOut(from), wire), (Port::NicIn(to), wire)])
}

fn time_through(world: &World, port: Port, bytes: Bytes) -> Time {
    let (Port::NicOut(nic) | Port::NicIn(nic)) = port else {
        return world.topology.scale_up().rate.time_to_send(bytes);
    };
    let latency = world.topology.ports(Device::Nic(nic)).map(|cable| cable.latency).min();
    world.rate_of(nic).time_to_send(bytes).saturating_add(latency.unwrap_or_default())
}

fn no_route(world: &World, index: usize, message: &Message) -> String {
    let job = &world.jobs[index];
    let host = |gpu| world.topology.host_name(world.topology.host_of_gpu(gpu));
    let (src, dst) = job.ends_of(message);
    format!(
        "job \"{}\" sends from rank {} on {} to rank {} on {}, but there is no route between them",
        job.name,
        message.src,
        host(src),
        message.dst,
        host(dst)
    )
}
