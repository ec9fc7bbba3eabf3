//! A switch model in a crate of its own, with parameters, counters and a header field.

use packetloom::fabric::switch::{BuiltSwitch, Chassis, Frame, Queues, Switch, SwitchModel};
use packetloom::fabric::{Counters, Header, Packet};
use packetloom::topology::PortId;
use packetloom::units::{Bytes, mix};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Connections are hashed into this many queues for each lane of a port.
const QUEUES: usize = 4;

/// A switch with stochastic fair queueing, so that a light connection seldom waits behind a heavy
/// one. It tells senders about long queues.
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
        let (outputs, lanes) = (frame.ports() * frame.lanes(), frame.lanes());
        frame.fit(FairSwitch {
            queues: Queues::new(outputs * QUEUES),
            outputs: vec![Output::default(); outputs],
            lanes,
            stamp_above: self.stamp_above,
            stamped: 0,
        })
    }
}

/// One lane of one port.
#[derive(Clone, Copy, Default)]
struct Output {
    /// A bit for each of its queues that holds packets.
    waiting: u8,
    /// The first queue to look at for the next turn.
    next: u8,
}

impl Output {
    /// The queue that sends next, if any is waiting.
    fn turn(self) -> u8 {
        (self.next + self.waiting.rotate_right(self.next.into()).trailing_zeros() as u8)
            % QUEUES as u8
    }
}

struct FairSwitch {
    queues: Queues,
    outputs: Vec<Output>,
    lanes: usize,
    stamp_above: Bytes,
    stamped: u64,
}

impl FairSwitch {
    /// Inlined, as a call that borrowed the packet would keep every packet out of the registers.
    #[inline(always)]
    fn stamp(&mut self, packet: &mut Packet, queued: Bytes) {
        std::hint::cold_path();
        let earlier = packet.header().map_or(Bytes::ZERO, |LongestQueue(bytes)| bytes);
        packet.set_header(&LongestQueue(queued.max(earlier)));
        self.stamped += 1;
    }
}

impl Switch for FairSwitch {
    const PASSES_WHEN_CLEAR: bool = true;

    #[inline(always)]
    fn on_packet(&mut self, packet: Packet, egress: PortId, chassis: &mut Chassis<'_>) {
        if chassis.is_clear(egress, packet.lane()) {
            return chassis.pass(egress, packet);
        }
        let Some(packet) = chassis.admit(egress, packet) else { return };
        let output =
            egress.index() * chassis.lanes() + usize::from(packet.lane()) % chassis.lanes();
        let queue = (mix(packet.connection().into()) % QUEUES as u64) as usize;
        self.outputs[output].waiting |= 1 << queue;
        self.queues.push(output * QUEUES + queue, packet);
    }

    #[inline(always)]
    fn on_port_ready(&mut self, port: PortId, chassis: &mut Chassis<'_>) {
        let highest_lane = (chassis.ready_lanes(port) | 1).ilog2() as usize % chassis.lanes();
        let index = port.index() * chassis.lanes() + highest_lane;
        let turn = self.outputs[index].turn();
        let Output { waiting, next } = &mut self.outputs[index];
        let queue = index * QUEUES + usize::from(turn);
        let mut packet = self.queues.pop(queue).expect("a ready lane to have a packet");
        *waiting ^= u8::from(self.queues.front(queue).is_none()) << turn;
        *next = turn + 1;

        let behind = chassis.queued(port, packet.lane()) - Bytes::new(packet.size().into());
        if behind > self.stamp_above {
            self.stamp(&mut packet, behind);
        }
        chassis.send(port, packet);
    }

    fn warm_up(&self) {
        self.queues.prefetch();
    }

    fn for_each_queued(&self, visit: &mut dyn FnMut(PortId, &Packet)) {
        for (queue, packet) in self.queues.iter() {
            visit(PortId((queue / QUEUES / self.lanes) as u16), packet);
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
