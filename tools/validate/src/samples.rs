//! Public traces, topologies and distributions hold what independent parsers counted in them.

use std::path::Path;

use packetloom_formats::{
    Source, TopologyOptions, TraceOptions, flow_sizes, goal, read_topology, read_trace,
};
use packetloom_topology::Topology;

use crate::{Result, Table};

/// Ranks, messages and bytes.
pub const MATRICES: [(&str, [u64; 3]); 6] = [
    ("htsim/alltoall_serial_16n.cm", [16, 240, 480_000_000]),
    ("htsim/perm_1024n_1024c_0u_2000000b.cm", [1024, 1024, 2_048_000_000]),
    ("htsim/outcast_incast.cm", [128, 21, 42_000_000]),
    ("htsim/incast_3-1_overlapped.tm", [128, 3, 2_500_000]),
    ("htsim/test_cr_1f10m10p.cm", [2, 10, 408_600]),
    ("htsim/gen_random_incast_8192n_32c_16us_1Ms.cm", [8192, 32, 33_554_432]),
];

/// Ranks, messages, bytes, computes, their nanoseconds, `requires` and `irequires`.
pub const SCHEDULES: [(&str, [u64; 7]); 6] = [
    ("goal/loggopsim_binary_tree_32.goal", [32, 31, 31, 0, 0, 26, 0]),
    ("goal/loggopsim_dissemination_32.goal", [32, 160, 160, 0, 0, 128, 0]),
    ("goal/llamp_blocking.goal", [2, 1, 4, 4, 8000, 4, 0]),
    ("goal/llamp_non_blocking.goal", [2, 1, 4, 5, 12_000, 5, 1]),
    ("goal/htsim_storage_financial_10.goal", [77, 260, 20_344_245, 106, 13_227_016, 524, 0]),
    ("goal/htsim_perm64.goal", [64, 64, 128_000_000, 0, 0, 0, 0]),
];

/// With words that the refusal must hold.
const REFUSED: [(&str, &str); 2] =
    [("htsim/a2a.cm", "3600 connections"), ("goal/loggopsim2_testsim.goal", "Portals")];

/// Hosts, switches and cables. For the fat trees the last two follow from the radixes.
const TOPOLOGIES: [(&str, [u64; 3]); 7] = [
    ("ns3-topology/hpcc_fat.txt", [320, 56, 480]),
    ("ns3-topology/hpcc_topology.txt", [65, 1, 65]),
    ("ns3-topology/hpcc_ali_32host_10rack.txt", [320, 28, 800]),
    ("ns3-topology/astra_8nodes_ring_topology.txt", [8, 0, 8]),
    ("htsim/fat_tree_1024.topo", [1024, 320, 3072]),
    ("htsim/fat_tree_128_4os.topo", [128, 68, 288]),
    ("htsim/leaf_spine_1024_oversub.topo", [1024, 40, 1280]),
];

/// Points, the largest size, and the mean in tenths of a byte.
const DISTRIBUTIONS: [(&str, [u64; 3]); 4] = [
    ("flow-cdf/hpcc_WebSearch_distribution.txt", [12, 30_000_000, 17_112_500]),
    ("flow-cdf/hpcc_FbHdp_distribution.txt", [20, 10_000_000, 1_204_208]),
    ("flow-cdf/hkust_VL2_CDF.txt", [13, 1_000_000_000, 126_581_986]),
    ("flow-cdf/homa_Google_SearchRPC.txt", [155, 3_529_904, 4408]),
];

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let data = folder.join("data");
    compare(&data, table, "ranks, flows, bytes", &MATRICES, |path| {
        let trace = read_trace(path, &TraceOptions::default())?.value;
        Ok([trace.workload.ranks().into(), trace.messages, trace.message_bytes.get()])
    });
    compare(&data, table, "ranks, sends, bytes, calcs, ns, requires", &SCHEDULES, count_schedule);
    compare(&data, table, "hosts, switches, cables", &TOPOLOGIES, |path| {
        let topology: Topology = read_topology(path, &TopologyOptions::default())?.value;
        Ok([topology.host_count(), topology.switch_count(), topology.link_count() / 2]
            .map(u64::from))
    });
    compare(&data, table, "points, largest, mean × 10", &DISTRIBUTIONS, |path| {
        let sizes = flow_sizes::read(&Source::open(path)?)?.value;
        Ok([
            sizes.point_count() as u64,
            sizes.largest().get(),
            (sizes.mean() * 10.0).round() as u64,
        ])
    });
    for (file, cause) in REFUSED {
        table.case(file, |table| {
            let error = read_trace(&data.join(file), &TraceOptions::default()).err();
            table.equal(
                "refused, with the cause",
                true,
                error.is_some_and(|e| e.message.contains(cause)),
            );
            Ok(())
        });
    }
    Ok(())
}

fn count_schedule(path: &Path) -> Result<[u64; 7]> {
    let schedule = goal::read(&Source::open(path)?)?.value;
    let counts = schedule.counts();
    let nanoseconds = counts.compute_time.as_ps() / 1000;
    let (ranks, bytes) = (schedule.ranks().into(), counts.message_bytes.get());
    Ok([
        ranks,
        counts.messages,
        bytes,
        counts.computes,
        nanoseconds,
        counts.requires,
        counts.irequires,
    ])
}

pub fn compare<const N: usize>(
    data: &Path,
    table: &mut Table,
    measure: &str,
    samples: &[(&str, [u64; N])],
    count: impl Fn(&Path) -> Result<[u64; N]>,
) {
    let spaced = |counts: [u64; N]| counts.map(|count| count.to_string()).join(" ");
    for &(file, expected) in samples {
        table.case(file, |table| {
            table.equal(measure, spaced(expected), spaced(count(&data.join(file))?));
            Ok(())
        });
    }
}
