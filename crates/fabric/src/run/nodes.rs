//! Makes each node of the fabric from its models, when the kernel first needs it.

use std::sync::Arc;

use packetloom_kernel::{Factory, NodeId};

use super::probe;
use crate::context::Fabric;
use crate::models::Models;
use crate::network::{Frame, Network, NodeKind};
use crate::node::FabricNode;
use crate::packet::{Kind, Packet};
use crate::server::Server;
use crate::stats::Stats;

pub(super) struct Nodes {
    pub(super) network: Arc<Network>,
    pub(super) models: Models,
}

impl Factory<Fabric> for Nodes {
    type Node = dyn FabricNode;

    fn build(&self, id: NodeId) -> Box<dyn FabricNode> {
        let (network, models) = (self.network.clone(), &self.models);
        let node = match network.nodes.kind(id) {
            NodeKind::Switch(switch) => {
                let frame = Frame::new(network, switch);
                let chooser = models.balancer.at_switch(&frame);
                let stage = models.stage.as_ref().and_then(|stage| stage.at_switch(&frame));
                models.switch.build(frame).with(chooser, stage)
            }
            NodeKind::Servers(domain) => Server::build(network, models, domain),
        };
        probe::attach(&self.network, id, node)
    }

    fn retire(&self, node: Box<dyn FabricNode>, stats: &mut Stats) {
        node.retire(stats);
    }

    fn retire_message(&self, _: NodeId, packet: Packet, stats: &mut Stats) {
        match packet.kind() {
            Kind::Data => stats.conservation.in_flight += u64::from(packet.size()),
            Kind::Credit => stats.conservation.credits_returning += u64::from(packet.sequence()),
            _ => {}
        }
    }
}
