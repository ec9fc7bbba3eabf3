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
        let demand = || Demand::of(Arc::new(planned.clone()));
        let demand = self.has_ports_to_deal(planned, gpus).then(demand)?;
        Some(planned.steered(self.port_pins(&demand, gpus)?))
    }

    /// The demand of [`dealt_over_ports`](Self::dealt_over_ports), from that of a job with no pins.
    /// It does not walk the rank programs again, which takes long.
    pub fn dealt_demand(&self, demand: &Demand, gpus: &[GpuId]) -> Option<Demand> {
        let planned = demand.workload.as_planned().filter(|it| self.has_ports_to_deal(it, gpus))?;
        let (pins, mut connections) = (self.port_pins(demand, gpus)?, demand.connections.clone());
        // Steering leaves out point-to-point messages and sums in the network.
        for message in connections.iter_mut().filter(|it| it.slot.is_some() && it.sum.is_none()) {
            message.path = pins.path_of(message);
        }
        Some(Demand { workload: Arc::new(planned.steered(pins)), connections })
    }

    fn has_ports_to_deal(&self, planned: &PlannedSchedule, gpus: &[GpuId]) -> bool {
        let has_several = |&gpu| self.topology.port_count(self.topology.nic_of(gpu).into()) > 1;
        gpus.iter().any(has_several) && !self.topology.nics_forward() && planned.has_collectives()
    }

    fn port_pins(&self, demand: &Demand, gpus: &[GpuId]) -> Option<Arc<Steering>> {
        let ports_of = |nic: NicId| self.topology.port_count(nic.into());
        let (mut steering, mut dealt) = (Steering::default(), FxHashMap::<NicId, usize>::default());
        for flow in self.traffic(demand, gpus).ok()?.flows {
            let (message, turn) =
                (&demand.connections()[flow.connection], dealt.entry(flow.src).or_default());
            let ends = [flow.src, flow.dst].map(|nic| PortId((*turn % ports_of(nic)) as u16));
            let (seed, nics) = (self.conditions.seed, (flow.src, flow.dst));
            if let Some(entropy) = self.routes().entropy_through(seed, nics, flow.entropy, ends) {
                steering.pin(message, entropy);
            }
            *turn += 1;
        }
        Some(Arc::new(steering))
    }
}
