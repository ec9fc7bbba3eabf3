//! The conformance kit passes the built-in models, and names what is wrong with broken ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use packetloom_fabric::conformance::{Promise, check};
use packetloom_fabric::switch::*;
use packetloom_fabric::{Models, Packet, balance};
use packetloom_topology::PortId;

use crate::pairings::congestion_controls;

fn models(change: impl FnOnce(&mut Models)) -> Models {
    let mut models = Models::default();
    change(&mut models);
    models
}

#[test]
fn the_built_in_models_conform() {
    let mut one_queue = InputQueued::default();
    one_queue.virtual_output_queues = false;
    let others = [
        models(|models| models.switch = Arc::new(InputQueued::default())),
        models(|models| models.switch = Arc::new(one_queue)),
        models(|models| models.balancer = Arc::new(balance::Spray::default())),
        models(|models| models.balancer = Arc::new(balance::Flowlet::default())),
        models(|models| models.balancer = Arc::new(balance::Adaptive::default())),
    ];
    let controls =
        congestion_controls().map(|(_, control)| models(|models| models.congestion = control));
    for models in controls.iter().chain(&others) {
        assert_eq!(check(models).map(|cases| cases.len()), Ok(8), "{models:?}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Defect {
    HidesItsQueues,
    DropsAPacket,
    NeverSends,
    RemembersOtherRuns,
    ReadsOtherSwitches,
}

/// A plain output-queued switch but for its defect. All its copies share one number.
#[derive(Debug)]
struct Broken(Defect, Arc<AtomicU64>);

struct BrokenSwitch {
    defect: Defect,
    shared: Arc<AtomicU64>,
    queues: Queues,
    sent: u64,
    learnt: u64,
}

impl SwitchModel for Broken {
    fn build(&self, frame: Frame) -> BuiltSwitch {
        let (defect, shared, queues) = (self.0, self.1.clone(), Queues::new(frame.ports() * 16));
        let earlier_builds = shared.fetch_add(1, Relaxed);
        let learnt = if defect == Defect::RemembersOtherRuns {
            earlier_builds
        } else {
            shared.store(0, Relaxed);
            0
        };
        frame.fit(BrokenSwitch { defect, shared, queues, sent: 0, learnt })
    }
}

impl Switch for BrokenSwitch {
    fn on_packet(&mut self, packet: Packet, egress: PortId, chassis: &mut Chassis<'_>) {
        if self.defect == Defect::ReadsOtherSwitches {
            self.learnt +=
                u64::from(self.shared.swap(chassis.now().as_ps(), Relaxed) > chassis.now().as_ps());
        }
        if let Some(packet) = chassis.admit(egress, packet) {
            self.queues.push(egress.index() * 16 + usize::from(packet.lane()), packet);
        }
    }

    fn on_port_ready(&mut self, port: PortId, chassis: &mut Chassis<'_>) {
        if self.defect == Defect::NeverSends {
            return;
        }
        let lane = chassis.ready_lanes(port).trailing_zeros() as usize;
        let packet = self.queues.pop(port.index() * 16 + lane).unwrap();
        self.sent += 1;
        match (self.defect, self.sent) {
            (Defect::DropsAPacket, 100) => chassis.discard(port, packet),
            _ => chassis.send(port, packet),
        }
    }

    fn for_each_queued(&self, visit: &mut dyn FnMut(PortId, &Packet)) {
        let shown = self.queues.iter().filter(|_| self.defect != Defect::HidesItsQueues);
        shown.for_each(|(queue, packet)| visit(PortId(queue as u16 / 16), packet));
    }

    fn report(&self, counters: &mut packetloom_fabric::Counters) {
        counters.add("broken", "learnt", self.learnt);
    }
}

#[test]
fn each_defect_is_caught_as_the_promise_that_it_breaks() {
    for (defect, promise) in [
        (Defect::HidesItsQueues, Promise::Conservation),
        (Defect::DropsAPacket, Promise::Losslessness),
        (Defect::NeverSends, Promise::Progress),
        (Defect::RemembersOtherRuns, Promise::Determinism),
        (Defect::ReadsOtherSwitches, Promise::Lookahead),
    ] {
        let failure =
            check(&models(|models| models.switch = Arc::new(Broken(defect, Arc::default()))))
                .unwrap_err();
        assert_eq!(failure.promise, promise, "{defect:?}: {failure}");
    }
}
