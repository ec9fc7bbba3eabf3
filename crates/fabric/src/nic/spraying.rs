//! The balancer's part in one queue pair: which port and which entropy each packet takes.

use packetloom_topology::{NicId, PortId};
use packetloom_units::{Purpose, Random, mix};
use smallvec::SmallVec;

use super::scoreboard::Transmission;
use crate::balance::{BalancerModel, EntropyChooser};
use crate::congestion::Path;
use crate::network::Network;
use crate::packet::Packet;
use crate::stats::Counters;

/// A chooser for each port of the NIC, or one for them all, or none.
#[derive(Default)]
pub(super) struct Spraying(SmallVec<[Box<dyn EntropyChooser>; 1]>);

impl Spraying {
    pub(super) fn new(
        balancer: &dyn BalancerModel,
        network: &Network,
        (src, dst): (NicId, NicId),
        entropy: u16,
        path: &Path,
    ) -> Self {
        // Only a scoreboard remembers which port an acknowledged packet left by.
        let ports = if network.transport.is_selective {
            network.topology.port_count(src.into())
        } else {
            1
        };
        let path =
            Path { line_rate: path.line_rate / ports.max(1) as u64, ports: ports as u32, ..*path };
        let stream = mix(u64::from(src.0) << 32 | u64::from(dst.0)) ^ u64::from(entropy);
        let chooser = |port| {
            let random = Random::new(network.seed, Purpose::Hashing, stream ^ port << 16);
            let uplinks = network.uplinks((src, PortId(port as u16)), dst);
            balancer.at_sender(&Path { uplinks, ..path }, random)
        };
        Self((0..ports as u64).map_while(chooser).collect())
    }

    #[inline]
    fn at(&mut self, port: u16) -> Option<&mut Box<dyn EntropyChooser>> {
        let last = self.0.len().checked_sub(1)?;
        self.0.get_mut(last.min(port.into()))
    }

    /// The first of `ports` after `last` that will take its turn.
    pub(super) fn next_port(&mut self, ports: &[PortId], last: u16) -> Option<PortId> {
        let (before, after) = ports.split_at(ports.partition_point(|port| port.0 <= last));
        let mut in_turn = after.iter().chain(before).copied();
        let next = in_turn.clone().next();
        in_turn.find(|port| self.at(port.0).is_none_or(|chooser| chooser.takes_turn())).or(next)
    }

    #[inline]
    pub(super) fn next_entropy(&mut self, port: u16, retries: u32) -> Option<u16> {
        self.at(port).map(|it| if retries == 0 { it.next() } else { it.next_after_silence() })
    }

    /// `reply` says that a packet has arrived. Returns whether that is the packet which it answers.
    pub(super) fn on_arrived(&mut self, sent: Transmission, reply: &Packet) -> bool {
        let is_answered = sent.entropy == reply.entropy();
        // One that asked, and is covered by another's ACK, may have a broken way back.
        match self.at(sent.port) {
            Some(chooser) if sent.asks && !is_answered => chooser.on_unanswered(sent.entropy),
            Some(chooser) => chooser.on_ack(sent.entropy, is_answered && reply.is_marked()),
            None => {}
        }
        is_answered
    }

    pub(super) fn on_answer(&mut self, reply: &Packet) {
        self.0.iter_mut().for_each(|chooser| chooser.on_answer(reply.entropy()));
    }

    pub(super) fn report(&self, counters: &mut Counters) {
        self.0.iter().for_each(|chooser| chooser.report(counters));
    }

    /// For an ACK whose packet has no record, and so no known port.
    #[inline]
    pub(super) fn on_ack(&mut self, ack: &Packet) {
        if let [only] = &mut self.0[..] {
            only.on_ack(ack.entropy(), ack.is_marked());
        }
    }

    pub(super) fn on_vanished(&mut self, sent: Transmission) {
        self.at(sent.port).into_iter().for_each(|chooser| chooser.on_vanished(sent.entropy));
    }
}
