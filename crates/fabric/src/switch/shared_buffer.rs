//! The output-queued switch of most Ethernet and InfiniBand fabrics.

use packetloom_topology::PortId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BuiltSwitch, Chassis, Switch, SwitchModel};
use crate::network::Frame;
use crate::packet::{Packet, Queues};

/// A switch whose ports share one memory, with a queue for each egress port and lane.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SharedBuffer {
    /// How a port chooses among traffic classes.
    pub scheduling: Scheduling,
}

/// How a port chooses among traffic classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Scheduling {
    /// Lanes take turns, a packet each.
    #[default]
    RoundRobin,
    /// The highest class goes first, and its lanes take turns.
    Strict,
}

impl SwitchModel for SharedBuffer {
    fn build(&self, frame: Frame) -> BuiltSwitch {
        let (ports, lanes) = (frame.ports(), frame.lanes());
        let is_strict = self.scheduling == Scheduling::Strict;
        let switch = OutputQueues {
            queues: Queues::new(ports * lanes),
            lanes,
            lanes_of_equal_rank: if is_strict { frame.lanes_per_class() } else { lanes } as u32,
            last_served: vec![0; if lanes > 1 { ports } else { 0 }],
        };
        frame.fit(switch)
    }
}

struct OutputQueues {
    queues: Queues,
    lanes: usize,
    lanes_of_equal_rank: u32,
    last_served: Vec<u8>,
}

impl OutputQueues {
    #[inline]
    fn next_lane(&mut self, port: PortId, ready: u16) -> usize {
        let last = &mut self.last_served[port.index()];
        let first_of_top_rank = ready.ilog2() & !(self.lanes_of_equal_rank - 1);
        let ready = ready >> first_of_top_rank << first_of_top_rank;
        let after_last = u32::from(*last) + 1;
        *last = ((after_last + ready.rotate_right(after_last).trailing_zeros()) % u16::BITS) as u8;
        usize::from(*last)
    }
}

impl Switch for OutputQueues {
    const PASSES_WHEN_CLEAR: bool = true;

    #[inline(always)]
    fn on_packet(&mut self, packet: Packet, egress: PortId, chassis: &mut Chassis<'_>) {
        if chassis.is_clear(egress, packet.lane()) {
            chassis.pass(egress, packet);
        } else if let Some(packet) = chassis.admit(egress, packet) {
            let lane = usize::from(packet.lane()) % chassis.lanes();
            self.queues.push(egress.index() * chassis.lanes() + lane, packet);
        }
    }

    #[inline(always)]
    fn on_port_ready(&mut self, port: PortId, chassis: &mut Chassis<'_>) {
        let lanes = chassis.lanes();
        let lane = if lanes == 1 { 0 } else { self.next_lane(port, chassis.ready_lanes(port)) };
        if let Some(packet) = self.queues.pop(port.index() * lanes + lane) {
            chassis.send(port, packet);
        }
    }

    fn warm_up(&self) {
        self.queues.prefetch();
    }

    fn for_each_queued(&self, visit: &mut dyn FnMut(PortId, &Packet)) {
        for (queue, packet) in self.queues.iter() {
            visit(PortId((queue / self.lanes) as u16), packet);
        }
    }
}
