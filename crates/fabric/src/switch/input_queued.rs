//! A crossbar whose packets wait at its inputs.

use std::collections::VecDeque;

use packetloom_topology::{Device, PortId};
use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::islip::{Islip, Request};
use super::{BuiltSwitch, Chassis, Switch, SwitchModel};
use crate::config::Setup;
use crate::network::Frame;
use crate::packet::{Packet, Queues};
use crate::stats::Counters;

/// There is a queue for each pair of ports.
const MOST_PORTS: usize = 2048;

/// A crossbar that iSLIP schedules. In each slot, which lasts a packet's time at the fastest
/// port, an input sends to one output and an output takes from one input.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct InputQueued {
    /// An input has a queue for each output. If false it has one for each lane, whose head blocks
    /// all behind it.
    pub virtual_output_queues: bool,
    /// Rounds of request, grant and accept in each slot.
    pub iterations: u32,
    /// How much faster the crossbar is than the fastest port.
    pub speedup: f64,
    /// Packets that may wait behind the crossbar, for each port and lane.
    pub output_packets: u32,
}

impl Default for InputQueued {
    fn default() -> Self {
        Self { virtual_output_queues: true, iterations: 4, speedup: 1.0, output_packets: 4 }
    }
}

impl SwitchModel for InputQueued {
    fn build(&self, frame: Frame) -> BuiltSwitch {
        let (ports, lanes) = (frame.ports(), frame.lanes());
        let fastest = frame.topology().ports(frame.id().into()).map(|port| port.rate).max();
        let crossbar = Crossbar {
            ports,
            lanes,
            waiting: Queues::new(ports * ports * lanes),
            arrival_order: vec![
                VecDeque::new();
                if self.virtual_output_queues { 0 } else { ports * lanes }
            ],
            scheduler: Islip::new(ports, self.iterations),
            rate: fastest.unwrap_or(Rate::MAX).scaled(self.speedup),
            is_running: false,
            crossed: Queues::new(ports * lanes),
            room: vec![self.output_packets.into(); ports * lanes],
            last_lane: vec![0; ports],
            slots: 0,
            transfers: 0,
        };
        frame.fit(crossbar)
    }

    fn check(&self, setup: &Setup) -> Result<(), String> {
        let switches =
            setup.topology.devices().filter(|device| matches!(device, Device::Switch(_)));
        let ports = switches.map(|switch| setup.topology.port_count(switch)).max().unwrap_or(0);
        if ports > MOST_PORTS {
            Err(format!("an input-queued switch may have {MOST_PORTS} ports, but one has {ports}"))
        } else if self.iterations == 0
            || self.output_packets == 0
            || !(1.0..=1000.0).contains(&self.speedup)
        {
            Err("input-queued's iterations and output_packets must be at least 1, and its speedup from 1 to 1000".into())
        } else {
            Ok(())
        }
    }
}

struct Crossbar {
    ports: usize,
    lanes: usize,
    /// By input, output and lane.
    waiting: Queues,
    /// Without virtual output queues: by input and lane, of which only the first may request.
    arrival_order: Vec<VecDeque<Request>>,
    scheduler: Islip,
    rate: Rate,
    /// Whether a slot is in progress.
    is_running: bool,
    /// By output and lane: what has crossed, and how many more packets may.
    crossed: Queues,
    room: Vec<i64>,
    last_lane: Vec<usize>,
    slots: u64,
    transfers: u64,
}

impl Crossbar {
    fn output_queue(&self, request: Request) -> usize {
        request.output as usize * self.lanes + usize::from(request.lane)
    }

    fn input_queue(&self, request: Request) -> usize {
        request.input as usize * self.ports * self.lanes + self.output_queue(request)
    }

    fn has_room(&self, request: Request) -> bool {
        self.room[self.output_queue(request)] > 0
    }

    fn enqueue(&mut self, request: Request, packet: Packet) {
        let line = request.input as usize * self.lanes + usize::from(packet.ingress_lane());
        let is_first = self.arrival_order.get_mut(line).is_none_or(|order| {
            order.push_back(request);
            order.len() == 1
        });
        if is_first {
            self.scheduler.requests.insert(request);
        }
        self.waiting.push(self.input_queue(request), packet);
    }

    /// Moves one packet across, and returns its size.
    fn cross(&mut self, request: Request, chassis: &mut Chassis<'_>) -> u32 {
        let (from, to) = (self.input_queue(request), self.output_queue(request));
        let packet = self.waiting.pop(from).expect("a request to have a packet");
        let size = packet.size();
        self.crossed.push(to, packet);
        self.room[to] -= 1;
        self.transfers += 1;
        chassis.wake(PortId(request.output as u16));

        let first_line = request.input as usize * self.lanes;
        if let Some(orders) = self.arrival_order.get_mut(first_line..first_line + self.lanes) {
            let order = orders.iter_mut().find(|order| order.front() == Some(&request));
            order.and_then(VecDeque::pop_front);
            self.scheduler.requests.remove(&request);
            self.scheduler.requests.extend(orders.iter().filter_map(VecDeque::front));
        } else if self.waiting.front(from).is_none() {
            self.scheduler.requests.remove(&request);
        }
        size
    }

    fn run_slot(&mut self, chassis: &mut Chassis<'_>) {
        let (room, lanes) = (&self.room, self.lanes);
        let matches = self
            .scheduler
            .next_slot(|to| room[to.output as usize * lanes + usize::from(to.lane)] > 0);
        self.is_running = !matches.is_empty();
        let heads =
            matches.iter().filter_map(|&request| self.waiting.front(self.input_queue(request)));
        let Some(largest) = heads.map(Packet::size).max() else { return };

        // Short packets share a slot, or each would take as long as the longest.
        let mut longest = 0;
        for request in matches {
            let mut moved = self.cross(request, chassis);
            while moved < largest && self.scheduler.requests.contains(&request) {
                moved += self.cross(request, chassis);
            }
            longest = longest.max(moved);
        }
        self.slots += 1;
        let length = self.rate.time_to_send(Bytes::new(longest.into())).max(Time::from_ps(1));
        chassis.set_timer(chassis.now() + length, 0);
    }
}

impl Switch for Crossbar {
    fn on_packet(&mut self, packet: Packet, egress: PortId, chassis: &mut Chassis<'_>) {
        let Some(packet) = chassis.admit(egress, packet) else { return };
        let input = packet.ingress().0.into();
        let request = Request { output: egress.0.into(), input, lane: packet.lane() };
        if packet.ingress() == Packet::INTERNAL_PORT {
            // A stage's multicast is copied at the outputs, and so takes no input's time.
            let queue = self.output_queue(request);
            self.room[queue] -= 1;
            return self.crossed.push(queue, packet);
        }
        self.enqueue(request, packet);
        if !self.is_running {
            self.run_slot(chassis);
        } else if self.scheduler.requests.contains(&request)
            && self.has_room(request)
            && self.scheduler.claim(request)
        {
            // A real crossbar's slots are far shorter than a packet, so idle ports do not wait.
            self.cross(request, chassis);
        }
    }

    fn on_port_ready(&mut self, port: PortId, chassis: &mut Chassis<'_>) {
        let (ready, last) = (chassis.ready_lanes(port), self.last_lane[port.index()]);
        let in_turn = (1..=self.lanes).map(|step| (last + step) % self.lanes);
        for lane in in_turn.filter(|lane| ready >> lane & 1 != 0) {
            let queue = port.index() * self.lanes + lane;
            let Some(packet) = self.crossed.pop(queue) else { continue };
            chassis.send(port, packet);
            self.last_lane[port.index()] = lane;
            self.room[queue] += 1;
            if !self.is_running {
                self.run_slot(chassis);
            }
            return;
        }
    }

    fn on_timer(&mut self, _token: u32, chassis: &mut Chassis<'_>) {
        self.run_slot(chassis);
    }

    fn for_each_queued(&self, visit: &mut dyn FnMut(PortId, &Packet)) {
        for (queue, packet) in self.waiting.iter().chain(self.crossed.iter()) {
            visit(PortId((queue / self.lanes % self.ports) as u16), packet);
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.add("input-queued", "slots", self.slots);
        counters.add("input-queued", "transfers", self.transfers);
    }
}
