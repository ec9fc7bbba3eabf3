//! The fabric as the kernel sees it: switches and servers, and what passes between them.

use std::sync::Arc;

use packetloom_collectives::{Handshake, Rank};
use packetloom_kernel::{Model, Node, NodeId};
use packetloom_topology::{Device, NicId};
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use crate::link::{Condition, Links};
use crate::nic::Announcement;
use crate::run::Tally;
use crate::switch::Frame;
use crate::world::{Part, World};
use crate::{Kind, Packet, server::Server};

pub(crate) type Context = packetloom_kernel::Context<Fabric>;

pub(crate) struct Fabric(pub(crate) Arc<World>);

/// A switch, or all the servers of one scale-up domain.
pub(crate) trait FabricNode: Node<Fabric> {
    /// Its ports.
    fn links(&self) -> &Links;

    /// Reports what the node has counted and what it still holds.
    fn retire(self: Box<Self>, tally: &mut Tally);
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Signal {
    /// The job with this index starts.
    StartJob(u32),
    /// A fault begins or ends on a port.
    Link { port: usize, condition: Condition },
    /// The bytes that wait for each port of a neighbouring switch.
    Queues(Device, Box<[u32]>),
    /// Sent ahead of a message, in place of the headers that would describe it.
    Announce(NicId, Announcement),
    /// The sender has freed this queue pair.
    Close(NicId, u32),
    /// From one plug-in to another.
    Note(crate::Note),
    /// One of the offload model's alarms.
    WakeOffload,
    /// One rank tells another something without using the network.
    Notify { job: u32, rank: Rank, token: u64 },
    /// Sent ahead, to reach its rank when it is `due`.
    Handshake { job: u32, due: Time, handshake: Box<Handshake> },
    /// Between a supervisor and the servers.
    Supervision(Box<crate::server::Memo>),
}

impl Model for Fabric {
    type Node = dyn FabricNode;
    type Message = Packet;
    type Signal = Signal;
    type Tally = Tally;

    fn build(&self, id: NodeId) -> Box<dyn FabricNode> {
        let world = self.0.clone();
        let node = match world.layout.part(id) {
            Part::Switch(switch) => self.0.models.switch.build(Frame::new(world, switch)).0,
            Part::Servers(domain) => Server::build(world, domain),
        };
        crate::watch::attach(&self.0, id, node)
    }

    fn retire(&self, node: Box<dyn FabricNode>, tally: &mut Tally) {
        node.retire(tally);
    }

    fn totals(Tally { totals, .. }: &Tally) -> [u64; 2] {
        [totals.payload_bytes_delivered, totals.retransmitted_packets]
    }

    fn retire_message(&self, _: NodeId, packet: Packet, tally: &mut Tally) {
        match packet.kind() {
            Kind::Data => tally.ledger.in_flight += u64::from(packet.size()),
            Kind::Credit => tally.ledger.credits_returning += u64::from(packet.sequence()),
            _ => {}
        }
    }
}
