//! A step before routing that works with any switch model, such as in-network aggregation.

use std::fmt::Debug;

use packetloom_topology::{Device, NicId, PortId};
use packetloom_units::{Bytes, Time};

use crate::context::{Context, Signal};
use crate::link::Links;
use crate::network::{Frame, Network};
use crate::packet::{Header, Kind, Note, Packet};
use crate::stats::Counters;
use crate::timer::Timer;

/// Decides which switches have a stage, and makes them.
pub trait StageModel: Debug + Send + Sync {
    /// The stage of one switch, if it has one.
    fn at_switch(&self, frame: &Frame) -> Option<Box<dyn Stage>>;
}

/// Sees every packet that reaches one switch, ACKs included, before it is routed.
pub trait Stage: Send {
    /// Hand `packet` back through exactly one of [`StageContext::forward`],
    /// [`StageContext::consume`], [`StageContext::hold`] and [`StageContext::lose`].
    fn on_packet(&mut self, packet: Packet, switch: &mut StageContext<'_>);

    /// A timer set with [`StageContext::set_timer`] is due.
    fn on_timer(&mut self, _token: u32, _switch: &mut StageContext<'_>) {}

    /// A packet [injected with a receipt](StageContext::inject_with_receipt) has begun to leave,
    /// or has been dropped.
    fn on_departed(&mut self, _receipt: u32, _switch: &mut StageContext<'_>) {}

    /// An offload or a stage has signalled this one.
    fn on_note(&mut self, _note: &Note, _switch: &mut StageContext<'_>) {}

    /// Adds the stage's own statistics, at the end of the run.
    fn report(&self, _counters: &mut Counters) {}
}

/// What a stage can do.
pub struct StageContext<'a> {
    pub(super) network: &'a Network,
    pub(super) links: &'a mut Links,
    pub(super) context: &'a mut Context,
    pub(super) injections: &'a mut Vec<Injection>,
}

/// The buffer that a consumed packet still takes up, which holds its sender back.
#[derive(Debug)]
#[must_use = "the buffer stays taken until this is released"]
pub struct Held {
    port: u16,
    lane: u8,
    size: u16,
}

pub(super) struct Injection {
    pub(super) packet: Packet,
    pub(super) egress: Option<PortId>,
}

impl StageContext<'_> {
    /// The simulated time.
    pub fn now(&self) -> Time {
        self.context.now()
    }

    /// Lets a packet that has just arrived go on its way.
    pub fn forward(&mut self, packet: Packet) {
        self.injections.push(Injection { packet, egress: None });
    }

    /// Sends a packet that has just arrived out by `egress`, whatever its route.
    pub fn forward_by(&mut self, packet: Packet, egress: PortId) {
        self.injections.push(Injection { packet, egress: Some(egress) });
    }

    /// Ends a packet here, and frees its buffer at once.
    #[inline]
    pub fn consume(&mut self, packet: &Packet) {
        if packet.kind() == Kind::Data {
            self.links.pass(self.links.shape, packet, self.context);
            self.context.stats().conservation.ended += u64::from(packet.size());
        }
    }

    /// Ends a data packet here, and keeps its buffer until [`Self::release`]. If there is no room
    /// the packet counts as dropped, and this returns `None`.
    pub fn hold(&mut self, packet: &Packet) -> Option<Held> {
        if !self.links.charge(self.links.shape, packet, self.context) {
            self.lose(packet);
            return None;
        }
        let conservation = &mut self.context.stats().conservation;
        conservation.ended += u64::from(packet.size());
        conservation.held_by_stages += i64::from(packet.size());
        Some(Held {
            port: packet.ingress().0,
            lane: packet.ingress_lane(),
            size: packet.short_size(),
        })
    }

    /// Frees the buffer of a held packet.
    pub fn release(&mut self, held: Held) {
        self.context.stats().conservation.held_by_stages -= i64::from(held.size);
        let shape = self.links.shape;
        self.links.release(
            shape,
            shape.index(held.port.into(), held.lane),
            held.size,
            self.context,
        );
    }

    /// Ends a packet here, and counts it as dropped.
    pub fn lose(&mut self, packet: &Packet) {
        self.consume(packet);
        self.context.stats().totals.drops += 1;
    }

    /// Sends a packet of the stage's own, through the same queues and flow control as any other:
    /// by `egress`, or else by its route. Inject a clone for each port to multicast.
    #[inline(always)]
    pub fn inject(&mut self, mut packet: Packet, egress: Option<PortId>) {
        if packet.kind() == Kind::Data {
            self.context.stats().conservation.made += u64::from(packet.size());
        }
        packet.set_ingress(Packet::INTERNAL_PORT);
        self.injections.push(Injection { packet, egress });
    }

    /// Like [`Self::inject`] for a datagram, and asks for [`Stage::on_departed`].
    ///
    /// # Panics
    /// When it leaves, if `receipt` is 2²⁸ or more.
    #[inline(always)]
    pub fn inject_with_receipt(&mut self, mut packet: Packet, egress: PortId, receipt: u32) {
        packet.extend().receipt = Some(receipt);
        self.inject(packet, Some(egress));
    }

    /// A [datagram](crate::offload) in the first lane of a traffic class, to inject.
    ///
    /// # Panics
    /// If `payload` is more than the MTU.
    pub fn datagram(&self, dst: NicId, payload: Bytes, class: u8) -> Packet {
        self.network.datagram(dst, payload, class)
    }

    /// Tells the stage of a switch, or the offload of a NIC, something after the run's signal delay.
    pub fn signal(&mut self, to: Device, note: &impl Header) {
        self.context.signal(self.network.nodes.node_of(to), Signal::Note(Note::new(note)));
    }

    /// The bytes that wait for one lane of `port`.
    pub fn queued(&self, port: PortId, lane: u8) -> Bytes {
        Bytes::new(self.links.queued_in(port.index(), lane))
    }

    /// Asks for [`Stage::on_timer`] at `time`. Keep few timers set at once.
    ///
    /// # Panics
    /// If `time` has passed, or `token` is 2²⁸ or more.
    pub fn set_timer(&mut self, time: Time, token: u32) {
        Timer::Stage(token).set(time, self.context);
    }
}
