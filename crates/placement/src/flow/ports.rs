//! Deals a job's connections over the ports of NICs that have several, as a collective library
//! does on a dual-plane or dual-ToR fabric. Left to the hash, a ring's few would often share one.

use std::sync::Arc;

use packetloom_collectives::{PlannedSchedule, Steering};
use packetloom_topology::{GpuId, NicId, PortId};
use rustc_hash::FxHashMap;

use super::{Demand, Flow, FlowModel};

/// Entropies tried for one connection. If none suits, it stays where it hashes.
const TRIES: u16 = 256;

impl FlowModel {
    /// `planned` with each NIC's connections on its ports in turn, unless no NIC of the job has
    /// several. The switches in between are still chosen by the hash.
    pub fn dealt_over_ports(
        &self,
        planned: &PlannedSchedule,
        gpus: &[GpuId],
    ) -> Option<PlannedSchedule> {
        let ports_of = |nic: NicId| self.topology.port_count(nic.into());
        let has_several = gpus.iter().any(|&gpu| ports_of(self.topology.nic_of(gpu)) > 1);
        if !has_several || self.topology.nics_forward() || !planned.has_collectives() {
            return None;
        }
        let demand = Demand::of(Arc::new(planned.clone()));
        let (mut steering, mut dealt) = (Steering::default(), FxHashMap::<NicId, usize>::default());
        for flow in self.traffic(&demand, gpus).ok()?.flows {
            let (message, turn) =
                (&demand.connections()[flow.connection], dealt.entry(flow.src).or_default());
            let ends = [flow.src, flow.dst].map(|nic| PortId((*turn % ports_of(nic)) as u16));
            let mut entropies = (0..TRIES).map(|step| flow.entropy.wrapping_add(step));
            if let Some(entropy) =
                entropies.find(|&entropy| self.end_ports(&flow, entropy) == Some(ends))
            {
                steering.pin(message, entropy);
            }
            *turn += 1;
        }
        Some(planned.steered(Arc::new(steering)))
    }

    /// The port by which a flow would leave its NIC, and the one by which it would enter the other.
    fn end_ports(&self, flow: &Flow, entropy: u16) -> Option<[PortId; 2]> {
        let mut ends: Option<[PortId; 2]> = None;
        self.routes().trace(self.conditions.seed, flow.src, flow.dst, entropy, |port| {
            let first = ends.map_or_else(|| self.topology.link_source(port.link).1, |ends| ends[0]);
            ends = Some([first, port.peer_port]);
        });
        ends
    }
}
