//! A switch model in a crate of its own, with parameters, counters and a header field.

use std::collections::VecDeque;

use packetloom::fabric::switch::{BuiltSwitch, Chassis, Frame, Queues, Switch, SwitchModel};
use packetloom::fabric::{Counters, Header, Packet};
use packetloom::topology::PortId;
use packetloom::units::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A switch whose ports serve their inputs in turn, so that a light sender does not wait behind a
/// heavy one. It tells senders about long queues.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fair {
    /// A packet that leaves more than this behind it is stamped with the queue's length.
    pub stamp_above: Bytes,
}

impl Default for Fair {
    fn default() -> Self {
        Self { stamp_above: Bytes::from_kib(256) }
    }
}

/// The longest queue that a packet has met. It comes back to the sender in the ACK.
#[derive(Serialize, Deserialize)]
pub struct LongestQueue(pub Bytes);

impl Header for LongestQueue {
    const NAME: &'static str = "longest-queue";
}

impl SwitchModel for Fair {
    fn build(&self, frame: Frame) -> BuiltSwitch {
        // The last input stands for packets that the switch itself makes.
        let (inputs, lanes) = (frame.ports() + 1, frame.lanes());
        let outputs = frame.ports() * lanes;
        frame.fit(FairSwitch {
            queues: Queues::new(outputs * inputs),
            turns: vec![VecDeque::new(); outputs],
            inputs,
            lanes,
            stamp_above: self.stamp_above,
            stamped: 0,
        })
    }
}

/// An output is one lane of one port.
struct FairSwitch {
    /// By output and input.
    queues: Queues,
    /// For each output, its queues that hold packets, in the order of their next turn.
    turns: Vec<VecDeque<u32>>,
    inputs: usize,
    lanes: usize,
    stamp_above: Bytes,
    stamped: u64,
}

impl FairSwitch {
    fn stamp(&mut self, packet: &mut Packet, queued: Bytes) {
        let earlier = packet.header().map_or(Bytes::ZERO, |LongestQueue(bytes)| bytes);
        packet.set_header(&LongestQueue(queued.max(earlier)));
        self.stamped += 1;
    }
}

impl Switch for FairSwitch {
    #[inline]
    fn on_packet(&mut self, packet: Packet, egress: PortId, chassis: &mut Chassis<'_>) {
        if chassis.is_clear(egress, packet.lane()) {
            return chassis.pass(egress, packet);
        }
        let Some(packet) = chassis.admit(egress, packet) else { return };
        let output = egress.index() * self.lanes + usize::from(packet.lane());
        let queue = output * self.inputs + packet.ingress().index().min(self.inputs - 1);
        if self.queues.front(queue).is_none() {
            self.turns[output].push_back(queue as u32);
        }
        self.queues.push(queue, packet);
    }

    #[inline]
    fn on_port_ready(&mut self, port: PortId, chassis: &mut Chassis<'_>) {
        let highest_lane = chassis.ready_lanes(port).ilog2();
        let turns = &mut self.turns[port.index() * self.lanes + highest_lane as usize];
        let queue = turns.pop_front().expect("a ready lane to have a turn");
        let mut packet = self.queues.pop(queue as usize).expect("a turn to have a packet");
        if self.queues.front(queue as usize).is_some() {
            turns.push_back(queue);
        }
        let behind = chassis.queued(port, packet.lane()) - Bytes::new(packet.size().into());
        if behind > self.stamp_above {
            self.stamp(&mut packet, behind);
        }
        chassis.send(port, packet);
    }

    fn for_each_queued(&self, visit: &mut dyn FnMut(PortId, &Packet)) {
        for (queue, packet) in self.queues.iter() {
            visit(PortId((queue / self.inputs / self.lanes) as u16), packet);
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("fair", "stamped", self.stamped);
    }
}

#[test]
fn conforms() {
    let mut models = packetloom::fabric::Models::default();
    models.switch = std::sync::Arc::new(Fair { stamp_above: Bytes::from_kib(16) });
    packetloom::fabric::conformance::check(&models).unwrap();
}
