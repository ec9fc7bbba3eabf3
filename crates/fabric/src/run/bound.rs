//! A job's analytic bound, from its demands and its critical path. The pass over its demands also
//! finds pairs with no route.

use std::ops::Range;

use packetloom_collectives::{ComputeBound, CriticalPath, Message, Rank};
use packetloom_kernel::{par_map, runs_of};
use packetloom_topology::{Device, GpuId, NicId};
use packetloom_units::{Bytes, Time};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::config::{Job, SetupError};
use crate::network::Network;

/// One direction of something that carries one byte at a time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Port {
    NicOut(NicId),
    NicIn(NicId),
    GpuOut(GpuId),
    GpuIn(GpuId),
}

/// A thread takes at least so many of a job's ranks at a time, and so many of its ports.
const LEAST_RANKS: u32 = 256;
const PORTS_AT_A_TIME: usize = 1 << 14;
/// Each run of ranks lists the ports that it loads, which in an all-to-all is all of them.
const RUNS_PER_THREAD: u32 = 16;
/// A port rounds each chunk's time down to a picosecond, which saves less than the rest of this.
const AFTER_ROUNDING: f64 = 1.0 - 1e-6;

/// What some ranks of one job ask of the fabric.
#[derive(Default)]
struct Demands {
    job: usize,
    /// In the order of the ports.
    loads: Vec<(Port, Bytes)>,
    /// The most that one rank needs for its compute, and for its own sends beside that.
    longest_rank: Time,
    unroutable: Option<Message>,
    has_sums: bool,
}

pub(super) fn of_jobs(
    network: &Network,
    has_offload: bool,
    warnings: &mut Vec<String>,
) -> Result<Vec<Time>, SetupError> {
    let all_ranks: usize = network.setup.jobs.iter().map(|job| job.gpus.len()).sum();
    let threads = network.threads.clamp(1, all_ranks / LEAST_RANKS as usize + 1);
    let runs = network.setup.jobs.iter().enumerate().flat_map(|(index, job)| {
        let ranks = job.workload.ranks();
        let length = (ranks / (RUNS_PER_THREAD * threads as u32)).max(LEAST_RANKS);
        runs_of(length, ranks).map(move |run| (index, run))
    });
    let demands = par_map(threads, runs, |(job, ranks)| Demands::of(network, job, ranks));
    let mut rest = &demands[..];
    let bound_of = |job| {
        let own = rest.split_off(..rest.partition_point(|demands| demands.job == job));
        of_job(network, job, has_offload, own.unwrap_or_default(), warnings)
    };
    let bounds: Vec<Time> =
        (0..network.setup.jobs.len()).map(bound_of).collect::<Result<_, _>>()?;
    let jobs = network.setup.jobs.iter().zip(bounds);
    Ok(par_map(threads, jobs, |(job, bound)| critical_path(network, job).max(bound)))
}

fn critical_path(network: &Network, job: &Job) -> Time {
    let port_time = |message: &Message| {
        let [_, (port, bytes)] = loads_of(network, job.ends_of(message), message)?;
        let (number, rate) = match port {
            Port::NicIn(nic) => (nic.0.into(), network.rate_of(nic)),
            _ => (u64::MAX, network.topology.scale_up().rate),
        };
        Some((number, rate.time_to_send(bytes).scaled(AFTER_ROUNDING)))
    };
    let planned = job.workload.as_planned().filter(|it| CriticalPath::is_informative(it));
    planned.map_or(Time::ZERO, |planned| CriticalPath::new(planned, &port_time).duration())
}

fn of_job(
    network: &Network,
    index: usize,
    has_offload: bool,
    demands: &[Demands],
    warnings: &mut Vec<String>,
) -> Result<Time, SetupError> {
    let job = &network.setup.jobs[index];
    if demands.iter().any(|some| some.has_sums) && !has_offload {
        let problem = format!("job \"{}\" sums in the network, which has no aggregation", job.name);
        return Err(SetupError::new(format!("job.{index}.algorithm"), problem));
    }
    if let Some(message) = demands.iter().find_map(|some| some.unroutable) {
        let error = SetupError::new(format!("job.{index}"), no_route(network, index, &message));
        return Err(SetupError { row: message.row, ..error });
    }
    let mut loads = Vec::from_iter(demands.iter().flat_map(|some| &some.loads).copied());
    // Each run is in order already, so this only merges.
    loads.sort_by_key(|&(port, _)| port);
    loads.dedup_by(|(port, more), (first, total)| {
        let is_same = port == first;
        *total = total.saturating_add(if is_same { *more } else { Bytes::ZERO });
        is_same
    });
    if !loads.iter().any(|(port, _)| matches!(port, Port::NicOut(_))) {
        let reason = if loads.is_empty() {
            "it sends nothing"
        } else {
            "it stays inside its scale-up domain"
        };
        warnings.push(format!("nothing of job \"{}\" crosses the fabric: {reason}", job.name));
    }
    let busiest =
        par_map(network.threads, loads.chunks(PORTS_AT_A_TIME), |some| longest(network, some));
    Ok(demands.iter().map(|some| some.longest_rank).chain(busiest).max().unwrap_or_default())
}

impl Demands {
    fn of(network: &Network, index: usize, ranks: Range<Rank>) -> Self {
        let (job, mut demands) =
            (&network.setup.jobs[index], Self { job: index, ..Self::default() });
        let mut all =
            FxHashMap::<Port, Bytes>::with_capacity_and_hasher(2 * ranks.len(), FxBuildHasher);
        let mut own: Vec<(Port, Bytes)> = Vec::new();
        for rank in ranks {
            own.clear();
            job.workload.demands(rank, &mut |message| {
                demands.has_sums |= message.sum.is_some();
                let Some(loads) = loads_of(network, job.ends_of(message), message) else {
                    demands.unroutable.get_or_insert(*message);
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
            let ComputeBound { mut critical_path, silent, .. } = job.workload.compute_bound(rank);
            if silent > Time::ZERO {
                critical_path = critical_path.max(silent.saturating_add(longest(network, &own)));
            }
            demands.longest_rank = demands.longest_rank.max(critical_path);
        }
        demands.loads.extend(all);
        demands.loads.sort_unstable_by_key(|&(port, _)| port);
        demands
    }
}

fn longest(network: &Network, loads: &[(Port, Bytes)]) -> Time {
    loads.iter().map(|&(port, bytes)| time_through(network, port, bytes)).max().unwrap_or_default()
}

/// What a demand puts on the port that it leaves by and on the one that it enters by.
fn loads_of(
    network: &Network,
    (src, dst): (GpuId, GpuId),
    message: &Message,
) -> Option<[(Port, Bytes); 2]> {
    if network.topology.share_scale_up(src, dst) {
        let bytes = if src == dst { Bytes::ZERO } else { message.bytes };
        return Some([(Port::GpuOut(src), bytes), (Port::GpuIn(dst), bytes)]);
    }
    let (from, to) = network.nics_between(src, dst, message.rail)?;
    let packets = message.bytes.get().div_ceil(network.sizing.mtu.into());
    let wire = Bytes::new(network.sizing.header.into())
        .saturating_mul(packets)
        .saturating_add(message.bytes);
    Some([(Port::NicOut(from), wire), (Port::NicIn(to), wire)])
}

fn time_through(network: &Network, port: Port, bytes: Bytes) -> Time {
    let (Port::NicOut(nic) | Port::NicIn(nic)) = port else {
        return network.topology.scale_up().rate.time_to_send(bytes);
    };
    let latency = network.topology.ports(Device::Nic(nic)).map(|cable| cable.latency).min();
    network.rate_of(nic).time_to_send(bytes).saturating_add(latency.unwrap_or_default())
}

fn no_route(network: &Network, index: usize, message: &Message) -> String {
    let job = &network.setup.jobs[index];
    let host = |gpu| network.topology.host_name(network.topology.host_of_gpu(gpu));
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
