//! Wraps each server's offload, and doubles and reorders the datagrams that it sends and receives.

use std::collections::HashMap;
use std::sync::Arc;

use packetloom_collectives::{Message, Rank};
use packetloom_fabric::offload::{Offload, OffloadContext, OffloadModel, Posted};
use packetloom_fabric::{Counters, Note, Packet};
use packetloom_topology::{NicId, PortId};
use packetloom_units::{Purpose, Random, Time};

use crate::setup::Setup;

/// Set in the number of the stream by which a server sends what it has held back.
const HELD_BACK: u32 = 1 << 29;
const CHANCE: f64 = 0.1;

/// For a fabric whose NICs have one port.
pub fn stir(setup: &mut Setup) {
    let inner = setup.models.offload.take().unwrap();
    setup.models.offload = Some(Arc::new(Model { inner, seed: setup.seed }));
}

#[derive(Debug)]
struct Model {
    inner: Arc<dyn OffloadModel>,
    seed: u64,
}

impl OffloadModel for Model {
    fn at_domain(&self, domain: u32) -> Box<dyn Offload> {
        Box::new(Chaos {
            inner: self.inner.at_domain(domain),
            random: Random::new(self.seed, Purpose::Faults, domain.into()),
            late: Vec::new(),
            ready: HashMap::new(),
        })
    }

    fn alarms(&self) -> Vec<(u32, Time)> {
        self.inner.alarms()
    }
}

struct Chaos {
    inner: Box<dyn Offload>,
    random: Random,
    /// Each with when it goes on, and whether it is on its way out.
    late: Vec<(Time, bool, Packet)>,
    /// By the NIC that is to send them.
    ready: HashMap<u32, Vec<Packet>>,
}

impl Chaos {
    /// Perhaps keeps the packet for later, or a copy of it.
    fn stir(
        &mut self,
        packet: Packet,
        is_out: bool,
        host: &mut OffloadContext<'_>,
    ) -> Option<Packet> {
        if !self.random.chance(2.0 * CHANCE) {
            return Some(packet);
        }
        let time = host.now() + Time::from_ns(self.random.below(30_000));
        self.late.push((time, is_out, packet.clone()));
        host.wake_by(time);
        self.random.chance(0.5).then_some(packet)
    }
}

impl Offload for Chaos {
    fn on_turn(&mut self, stream: u32, host: &mut OffloadContext<'_>) -> Option<Packet> {
        if stream & HELD_BACK != 0 {
            return self.ready.get_mut(&(stream - HELD_BACK))?.pop();
        }
        let packet = self.inner.on_turn(stream, host)?;
        self.stir(packet, true, host)
    }

    fn on_datagram(&mut self, packet: Packet, host: &mut OffloadContext<'_>) {
        if let Some(packet) = self.stir(packet, false, host) {
            self.inner.on_datagram(packet, host);
        }
    }

    fn on_wake(&mut self, host: &mut OffloadContext<'_>) {
        let now = host.now();
        for (_, is_out, packet) in Vec::from_iter(self.late.extract_if(.., |late| late.0 <= now)) {
            if is_out {
                // A member addresses its datagrams to its own NIC.
                let NicId(nic) = packet.destination();
                self.ready.entry(nic).or_default().push(packet);
                host.ask_for_turn(HELD_BACK + nic, NicId(nic), PortId(0), 0);
            } else {
                self.inner.on_datagram(packet, host);
            }
        }
        self.late.iter().for_each(|late| host.wake_by(late.0));
        self.inner.on_wake(host);
    }

    fn on_posted(&mut self, posted: Posted, host: &mut OffloadContext<'_>) {
        self.inner.on_posted(posted, host);
    }

    fn on_received(&mut self, job: u32, message: &Message, host: &mut OffloadContext<'_>) {
        self.inner.on_received(job, message, host);
    }

    fn on_acked(&mut self, token: u64, host: &mut OffloadContext<'_>) {
        self.inner.on_acked(token, host);
    }

    fn on_finished(&mut self, job: u32, rank: Rank, host: &mut OffloadContext<'_>) {
        self.inner.on_finished(job, rank, host);
    }

    fn on_note(&mut self, note: &Note, host: &mut OffloadContext<'_>) {
        self.inner.on_note(note, host);
    }

    fn report(&self, counters: &mut Counters) {
        self.inner.report(counters);
    }
}
