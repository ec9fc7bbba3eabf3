//! The model's `fct.txt`, for the scripts that read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_collectives::Message;
use packetloom_topology::{GpuId, Topology};
use packetloom_units::{Bytes, Time};

use super::idle::IdleFabric;
use crate::Trace;

/// The ideal time counts this header under every algorithm.
const IDEAL_HEADER: u64 = 48;
const FIRST_SOURCE_PORT: u16 = 10_000;

/// When a flow started and when its last ACK came, if it finished.
pub type Completion = Option<(Time, Time)>;

/// `src dst sport dport size start fct ideal` for each finished flow of an ns-3 flow list, in the
/// order of finishing. `gpus` has each rank's GPU, and `completions` follows the list's order.
pub fn fct_text(
    trace: &Trace,
    topology: &Arc<Topology>,
    gpus: &[GpuId],
    mtu: Bytes,
    completions: &[Completion],
) -> String {
    let idle = IdleFabric::new(topology, mtu);
    let (mut ports, mut lines) = (BTreeMap::new(), Vec::new());
    let mut rows = completions.iter().zip(&trace.ports);
    trace.workload.listed_flows(&mut |&Message { src, dst, bytes, .. }| {
        let earlier =
            ports.entry((src, dst)).and_modify(|port: &mut u16| *port = port.wrapping_add(1));
        let source_port = *earlier.or_insert(FIRST_SOURCE_PORT);
        let Some((&Some((start, end)), port)) = rows.next() else { return };
        let [from, to] = [src, dst].map(|rank| topology.nic_of(gpus[rank as usize]));
        let (round_trip, rate) = idle.path(from, to);
        let headers = Bytes::new(IDEAL_HEADER * bytes.get().div_ceil(mtu.get()));
        let ideal = round_trip.saturating_add(rate.time_to_send(bytes + headers));
        let [src, dst] =
            [src, dst].map(|rank| address(*trace.node_ids.get(rank as usize).unwrap_or(&rank)));
        let [start, fct, ideal] = [start, end - start, ideal].map(|time| time.as_ps() / 1000);
        lines.push((
            end,
            format!(
                "{src:08x} {dst:08x} {source_port} {port} {} {start} {fct} {ideal}\n",
                bytes.get()
            ),
        ));
    });
    lines.sort_by_key(|(end, _)| *end);
    lines.into_iter().map(|(_, line)| line).collect()
}

/// 11.x.y.1
fn address(node: u32) -> u32 {
    0x0b00_0001 + (node << 8)
}
