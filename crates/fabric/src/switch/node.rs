//! A switch as a kernel node: a model, fitted into everything that all switches share.

use std::{hint::cold_path, sync::Arc};

use packetloom_kernel::{Message, Node, Waiting};
use packetloom_topology::{Device, PortId};
use packetloom_units::Time;

use super::detours::Detours;
use super::stage::{Injection, Stage, StageContext};
use super::{Chassis, Switch};
use crate::balance::PortChooser;
use crate::context::{Context, Fabric, Signal};
use crate::link::{Links, Shape};
use crate::network::{Frame, Network};
use crate::node::FabricNode;
use crate::packet::{Kind, Packet};
use crate::router::Router;
use crate::stats::Stats;
use crate::timer::Timer;

/// A switch that is ready to run.
pub struct BuiltSwitch(Box<dyn AnySwitch>);

/// A [`SwitchNode`] of any model.
trait AnySwitch: FabricNode {
    fn add(&mut self, chooser: Option<Box<dyn PortChooser>>, stage: Option<Box<dyn Stage>>);
}

impl<S: Switch, const SHAPE: usize> AnySwitch for SwitchNode<S, SHAPE> {
    fn add(&mut self, chooser: Option<Box<dyn PortChooser>>, stage: Option<Box<dyn Stage>>) {
        (self.router.chooser, self.stage) = (chooser, stage);
    }
}

impl BuiltSwitch {
    /// The node, with the other models' parts in it.
    pub(crate) fn with(
        mut self,
        chooser: Option<Box<dyn PortChooser>>,
        stage: Option<Box<dyn Stage>>,
    ) -> Box<dyn FabricNode> {
        self.0.add(chooser, stage);
        self.0
    }
}

impl Frame {
    /// Completes the switch. The loop over its events is compiled for `S`, so a model from
    /// another crate is as fast as a built-in one.
    pub fn fit<S: Switch>(self, model: S) -> BuiltSwitch {
        let links = Links::new(&self.network, std::iter::once(self.id().into()));
        match links.shape.kind() {
            0 => self.assemble::<S, 0>(model, links),
            1 => self.assemble::<S, 1>(model, links),
            2 => self.assemble::<S, 2>(model, links),
            _ => self.assemble::<S, { Shape::OTHER }>(model, links),
        }
    }

    fn assemble<S: Switch, const SHAPE: usize>(self, model: S, links: Links) -> BuiltSwitch {
        let (network, device) = (&self.network, Device::Switch(self.id()));
        BuiltSwitch(Box::new(SwitchNode::<S, SHAPE> {
            links,
            router: Router::new(network, device),
            detours: Detours::new(network, device),
            model,
            hashes_until: Time::ZERO,
            has_express_acks: network.sizing.switch.ack_priority,
            has_telemetry: network.transport.feedback.telemetry,
            stage: None,
            injections: Vec::new(),
            network: self.network,
        }))
    }
}

/// `SHAPE` is the [kind](Shape::kind) of its links.
struct SwitchNode<S, const SHAPE: usize> {
    links: Links,
    router: Router,
    detours: Option<Box<Detours>>,
    model: S,
    /// Until then a packet needs nothing but the ECMP hash: no stage, balancer or change of lane.
    hashes_until: Time,
    has_express_acks: bool,
    has_telemetry: bool,
    stage: Option<Box<dyn Stage>>,
    injections: Vec<Injection>,
    network: Arc<Network>,
}

impl<S: Switch, const SHAPE: usize> SwitchNode<S, SHAPE> {
    #[inline(always)]
    fn shape(&self) -> Shape {
        self.links.shape.of_kind::<SHAPE>()
    }

    #[inline(always)]
    fn route_to(&mut self, egress: PortId, packet: &mut Packet, context: &mut Context) {
        let (shape, links, packet) = (self.shape(), &mut self.links, packet.take());
        if packet.is_data() {
            self.model.on_packet(packet, egress, &mut Chassis::new(shape, links, context));
        } else {
            links.send_express(shape, egress.index(), packet, context);
        }
    }

    /// Out of line, to keep the loop for other packets small.
    #[inline(never)]
    fn on_unusual(&mut self, packet: &mut Packet, egress: PortId, context: &mut Context) {
        if packet.is_frame() || !self.links.has_port(egress.index()) {
            return self.on_arrival(packet, context);
        }
        self.route_to(egress, packet, context);
    }

    #[inline]
    fn forward(&mut self, mut packet: Packet, context: &mut Context) {
        self.router.update(&self.network, context.now());
        if self.is_express(&packet) {
            let rescue = || self.detours.as_ref()?.rescue(&self.router, &packet, context.now());
            return match self.router.hashed(packet.destination(), packet.entropy()).or_else(rescue)
            {
                Some(egress) => {
                    self.links.send_express(self.shape(), egress.index(), packet, context)
                }
                None => Links::drop_packet(packet.spill(), context),
            };
        }
        let egress = if self.router.has_virtual_lanes() {
            self.route_on_lanes(&mut packet, context)
        } else {
            self.router.choose(packet.destination(), &packet, &self.links, context.now())
        };
        let (shape, links) = (self.shape(), &mut self.links);
        match egress {
            Some(egress) => {
                self.model.on_packet(packet, egress, &mut Chassis::new(shape, links, context))
            }
            None => {
                links.pass(shape, &packet, context);
                Links::drop_packet(packet.spill(), context);
            }
        }
    }

    #[inline(never)]
    fn route_on_lanes(&mut self, packet: &mut Packet, context: &mut Context) -> Option<PortId> {
        match &mut self.detours {
            Some(detours) => detours.route(&mut self.router, packet, &self.links, context),
            None => self.router.route(packet.destination(), packet, &self.links, context.now()),
        }
    }

    #[inline]
    fn is_express(&self, packet: &Packet) -> bool {
        !packet.is_data() && (self.has_express_acks || packet.kind() == Kind::Trimmed)
    }

    /// Calls the stage, and then sends on what it injected.
    #[inline(always)]
    fn run_stage(
        &mut self,
        context: &mut Context,
        call: impl FnOnce(&mut dyn Stage, &mut StageContext<'_>),
    ) {
        let Some(stage) = &mut self.stage else { return };
        let (links, injections) = (&mut self.links, &mut self.injections);
        call(
            &mut **stage,
            &mut StageContext { network: &self.network, links, context, injections },
        );
        if !self.injections.is_empty() {
            self.send_injections(context);
        }
    }

    #[inline(never)]
    fn send_injections(&mut self, context: &mut Context) {
        let mut injections = std::mem::take(&mut self.injections);
        for Injection { packet, egress } in injections.drain(..) {
            match egress {
                None => self.forward(packet, context),
                Some(egress) if self.is_express(&packet) => {
                    self.links.send_express(self.shape(), egress.index(), packet, context);
                }
                Some(egress) => {
                    let (shape, links) = (self.shape(), &mut self.links);
                    self.model.on_packet(packet, egress, &mut Chassis::new(shape, links, context));
                }
            }
        }
        self.injections = injections;
    }

    #[inline(never)]
    fn on_rare_timer(&mut self, timer: Timer, context: &mut Context) {
        let (shape, links) = (self.shape(), &mut self.links);
        match timer {
            Timer::CreditFlush(lane) => links.on_credit_timer(lane, context),
            Timer::Headers(port) => links.on_header_turn(port, context),
            Timer::Model(token) => {
                self.model.on_timer(token, &mut Chassis::new(shape, links, context))
            }
            Timer::Stage(token) => self.run_stage(context, |stage, at| stage.on_timer(token, at)),
            Timer::QueueReport => {
                let reports = self.detours.iter_mut().flat_map(|detours| &mut detours.reports);
                reports.for_each(|reports| reports.send(links, context));
            }
            Timer::Departed(receipt) => {
                self.run_stage(context, |stage, at| stage.on_departed(receipt, at))
            }
            _ => unreachable!("a switch set {timer:?}"),
        }
    }
}

impl<S: Switch, const SHAPE: usize> Node<Fabric> for SwitchNode<S, SHAPE> {
    #[inline(never)]
    fn on_arrival(&mut self, packet: &mut Packet, context: &mut Context) {
        if packet.is_frame() {
            return self.links.on_frame(packet, context);
        }
        let packet = packet.take();
        if self.stage.is_some() {
            return self.run_stage(context, |stage, at| stage.on_packet(packet, at));
        }
        self.forward(packet, context);
        if self.has_express_acks {
            self.hashes_until = self.router.only_hashes_until();
        }
    }

    #[inline(always)]
    fn previews(&self, end: Time) -> bool {
        end <= self.hashes_until
    }

    /// A hint is the egress that the hash picks on the present routes.
    #[inline(always)]
    fn preview(&self, waiting: Waiting<'_, Fabric>, hints: &mut [u16]) {
        self.router.hash_each(waiting, hints);
    }

    #[inline(always)]
    fn on_previewed(&mut self, packet: &mut Packet, hint: u16, context: &mut Context) {
        let (egress, shape, links) = (PortId(hint), self.shape(), &mut self.links);
        if !(packet.is_ordinary() && links.has_port(egress.index())) {
            cold_path();
            self.on_unusual(packet, egress, context);
        } else if SHAPE == Shape::OTHER || shape.has_credits() || !S::PASSES_WHEN_CLEAR {
            self.route_to(egress, packet, context);
        } else if !links.try_send_at_once(egress.index(), packet, context) {
            let chassis =
                &mut Chassis { busy: Some(egress), ..Chassis::new(shape, links, context) };
            self.model.on_packet(packet.take(), egress, chassis);
        }
    }

    fn warm_up(&self, waiting: Waiting<'_, Fabric>) {
        if self.links.warm_up_ports(waiting.messages().len()) {
            self.links.warm_up_buffer();
            return self.model.warm_up();
        }
        for packet in waiting.messages() {
            self.links.warm_up_port(self.router.port_number(packet).into());
        }
    }

    #[inline(always)]
    fn begin(&mut self, waiting: Waiting<'_, Fabric>, context: &Context) {
        self.links.warm_up_peers(waiting.messages().len(), context);
        if self.shape() != Shape::PLAIN && self.stage.is_some() {
            waiting.messages().for_each(Packet::warm_up_extension);
        }
        if self.has_telemetry {
            cold_path();
            waiting.messages().for_each(Packet::warm_up_telemetry);
        }
    }

    #[inline(always)]
    fn on_timer(&mut self, token: u32, context: &mut Context) {
        let Some(port) = Timer::port_of(token) else {
            return self.on_rare_timer(Timer::from_token(token), context);
        };
        let (shape, links) = (self.shape(), &mut self.links);
        if links.on_wake(port) {
            self.model.on_port_ready(PortId(port as u16), &mut Chassis::new(shape, links, context));
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &mut Context) {
        match signal {
            Signal::Link { port, condition } => self.links.set_condition(port, condition),
            Signal::Queues(from, queues) => {
                if let Some(reports) = self.detours.as_mut().and_then(|it| it.reports.as_mut()) {
                    reports.receive(from, queues, context.now());
                }
            }
            Signal::Note(note) => self.run_stage(context, |stage, at| stage.on_note(&note, at)),
            _ => unreachable!("a switch was sent a server's signal"),
        }
    }
}

impl<S: Switch, const SHAPE: usize> FabricNode for SwitchNode<S, SHAPE> {
    fn links(&self) -> &Links {
        &self.links
    }

    fn retire(self: Box<Self>, stats: &mut Stats) {
        self.links.retire(&self.network, stats);
        self.model.for_each_queued(&mut |egress, packet| {
            self.links.retire_packet(egress.index(), packet, stats);
        });
        self.model.report(&mut stats.counters);
        self.router.report(&mut stats.counters);
        self.detours.iter().for_each(|detours| detours.report(&mut stats.counters));
        self.stage.iter().for_each(|stage| stage.report(&mut stats.counters));
    }
}
