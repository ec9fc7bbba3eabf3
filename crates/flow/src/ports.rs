//! Deals a job's connections over the ports of NICs that have several, as a collective library
//! does on a dual-plane or dual-ToR fabric. Left to the hash, a ring's few would often share one.

use std::sync::Arc;

use packetloom_collectives::{PlannedSchedule, Steering};
use packetloom_topology::{GpuId, NicId, PortId};
use rustc_hash::FxHashMap;

use super::{Demand, FlowModel};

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
            let (seed, nics) = (self.conditions.seed, (flow.src, flow.dst));
            if let Some(entropy) = self.routes().entropy_through(seed, nics, flow.entropy, ends) {
                steering.pin(message, entropy);
            }
            *turn += 1;
        }
        Some(planned.steered(Arc::new(steering)))
    }
}
