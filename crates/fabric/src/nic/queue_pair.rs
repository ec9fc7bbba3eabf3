//! The sending end of a reliable connection.

use std::{hint::cold_path, ops::Range};

use packetloom_topology::NicId;
use packetloom_units::{Bytes, Time, mix};

use super::pacer::Pacer;
use super::scoreboard::{Flight, Scoreboard, Transmission};
use super::send_queue::SendQueue;
use super::spraying::Spraying;
use super::{Connection, NicContext};
use crate::balance::BalancerModel;
use crate::congestion::{Ack, Loss, LossCause};
use crate::envelope::SendHandle;
use crate::network::{Network, TransportRules};
use crate::packet::{Flag, Kind, Packet, distance};
use crate::router::Router;
use crate::stats::Stats;
use crate::tasks::Task;

/// After so many NAKs with no progress a sender waits for its timeout, or senders that keep
/// dropping each other's packets could go on for ever.
const MOST_REWINDS: u32 = 64;

#[derive(Default)]
pub(super) struct QueuePair {
    pub(super) id: u32,
    pub(super) lane: u8,
    pub(super) turn: Turn,
    /// Whether its NIC's timer will fire by its deadline. Progress only puts a deadline off.
    pub(super) is_timed: bool,
    pub(super) pacer: Pacer,
    pub(super) connection: Connection,
    state: State,
    entropy: u16,
    last_port: u16,
    send_queue: SendQueue,
    /// Packet numbers: all below `acked` have arrived, and none from `unsent` on has been sent.
    /// `next` is below `unsent` only while going back N.
    acked: u64,
    next: u64,
    unsent: u64,
    /// Under go-back-N, the payload of the packets below `acked`.
    acked_bytes: u64,
    flight: Flight,
    /// Packets sent since the last that asked for an ACK.
    unasked: u64,
    /// When the wait for an ACK began, or the peer was last heard from.
    waiting_since: Time,
    /// How long that wait may last, before any backoff.
    timeout: Time,
    /// Probes and timeouts, and NAKs that sent it back, since it last made progress.
    retries: u32,
    rewinds: u32,
    scoreboard: Option<Box<Scoreboard>>,
    spraying: Spraying,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Turn {
    #[default]
    Idle,
    InLine,
    AsleepUntil(Time),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Closed,
    Open,
    /// To be closed once everything is acknowledged.
    Closing,
    /// Out of retries.
    Failed,
}

impl QueuePair {
    pub(super) fn new(id: u32) -> Self {
        Self { id, ..Self::default() }
    }

    pub(super) fn open(
        &mut self,
        src: NicId,
        connection: Connection,
        balancer: Option<&dyn BalancerModel>,
        network: &Network,
        now: Time,
    ) {
        let (rules, entropy) = (&network.transport, connection.entropy(src, network));
        self.pacer = Pacer::new(rules.window);
        self.timeout = rules.timeout.unwrap_or_default();
        if rules.reads_routes || !rules.feedback.waits_for_cnp {
            let path = network.path(src, connection.dst, entropy, now);
            if !rules.feedback.waits_for_cnp {
                self.pacer.connect(&*network.congestion, &path);
            }
            if let Some(balancer) = balancer.filter(|_| connection.path.is_none()) {
                self.spraying =
                    Spraying::new(balancer, network, (src, connection.dst), entropy, &path);
            }
            self.timeout = rules.timeout_on(&path);
            let scoreboard = || Box::new(Scoreboard::new(self.acked, rules.reordering_on(&path)));
            self.scoreboard = rules.is_selective.then(scoreboard);
        }
        self.send_queue.set_mtu(network.sizing.mtu);
        self.lane = connection.class << network.sizing.virtual_lane_bits;
        (self.connection, self.entropy, self.state) = (connection, entropy, State::Open);
    }

    pub(super) fn close(&mut self, stats: &mut Stats) {
        self.pacer.retire(self.connection.job, stats);
        self.spraying.report(&mut stats.counters);
        (self.state, self.turn, self.scoreboard, self.spraying) = Default::default();
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        matches!(self.state, State::Open | State::Closing)
    }

    #[inline]
    pub(super) fn is_spent(&self) -> bool {
        self.state == State::Closing && self.acked == self.send_queue.end
    }

    #[inline]
    pub(super) fn first_handle(&self) -> Option<SendHandle> {
        self.send_queue.first_handle()
    }

    /// Adds a message, and returns the numbers of its packets.
    pub(super) fn post(&mut self, bytes: Bytes, handle: SendHandle, is_last: bool) -> Range<u64> {
        if self.is_open() {
            self.state = if is_last { State::Closing } else { State::Open };
        }
        self.send_queue.push(bytes.get(), handle)
    }

    /// Whether it has a packet that its window allows. It may always ask for an ACK, without which
    /// a window that has shrunk would never open.
    #[inline]
    pub(super) fn may_send(&self) -> bool {
        (self.next < self.send_queue.end || self.next_to_resend().is_some())
            && (self.flight.bytes < self.pacer.window
                || !self.awaits_ack()
                || self.scoreboard.as_ref().is_some_and(|board| board.is_stranded()))
            && self.state != State::Failed
    }

    /// Whether it may send, and its pace allows that by `time`.
    #[inline(always)]
    pub(super) fn is_ready(&self, time: Time) -> bool {
        self.may_send() && self.pacer.ready_at <= time
    }

    #[inline]
    fn awaits_ack(&self) -> bool {
        self.flight.packets > self.unasked
    }

    #[inline]
    fn next_to_resend(&self) -> Option<u64> {
        let scoreboard = self.scoreboard.as_ref()?;
        cold_path();
        scoreboard.next_to_resend()
    }

    /// Which of its NIC's ports to use: all in turn if packets may be reordered.
    #[inline(never)]
    pub(super) fn next_port(&mut self, router: &mut Router, io: &NicContext<'_>) -> usize {
        router.update(io.network, io.context.now());
        let port = if io.network.transport.reorders {
            self.spraying.next_port(router.candidates(self.connection.dst), self.last_port)
        } else {
            router.hashed(self.connection.dst, self.entropy)
        };
        self.last_port = port.map_or(0, |port| port.0);
        self.last_port.into()
    }

    #[inline(always)]
    pub(super) fn next_packet(&mut self, io: &mut NicContext<'_>) -> Packet {
        let (now, resend) = (io.context.now(), self.next_to_resend());
        let number = resend.unwrap_or(self.next);
        let (payload, ends_message) = self.send_queue.packet(number);
        let is_resent = number < self.unsent;
        if is_resent {
            cold_path();
            io.context.stats().note_resent(self.connection.job);
        }
        self.next += u64::from(resend.is_none());
        self.unsent = self.unsent.max(self.next);
        if !self.awaits_ack() {
            self.waiting_since = now;
        }
        self.flight.bytes += u64::from(payload);
        self.flight.packets += 1;
        let size = payload + io.network.sizing.header;
        self.pacer.on_sent(now, size);
        let asks = self.unasked + 1 >= io.network.transport.ack_every.into()
            || ends_message
            || resend.is_some()
            || (is_resent && number == self.acked)
            || self.flight.bytes >= self.pacer.window;
        self.unasked = if asks { 0 } else { self.unasked + 1 };
        let port = self.last_port;
        let entropy = self.spraying.next_entropy(port, self.retries).unwrap_or(self.entropy);
        if let Some(scoreboard) = &mut self.scoreboard {
            cold_path();
            scoreboard.on_sent(number, Transmission { payload, entropy, port, asks }, now);
        }

        let mut packet = Packet::new(Kind::Data, size, self.lane);
        packet.set(Flag::AsksForAck, asks);
        packet.number(number as u32, Packet::stamp_of(now));
        packet.address(self.connection.dst, self.id, entropy);
        packet
    }

    #[inline(always)]
    pub(super) fn on_reply(&mut self, reply: &Packet, io: &mut NicContext<'_>) {
        match reply.kind() {
            Kind::Ack => self.on_ack(reply, io),
            Kind::Nak => self.on_nak(reply, io),
            _ => self.on_cnp(io.network, io.context.now()),
        }
    }

    #[inline(never)]
    fn on_cnp(&mut self, network: &Network, now: Time) {
        if network.transport.feedback.waits_for_cnp && !self.pacer.has_controller() {
            let (src, dst) = (network.transport.sender_of(self.id), self.connection.dst);
            self.pacer.connect(&*network.congestion, &network.path(src, dst, self.entropy, now));
        }
        self.pacer.tell(now, |controller| controller.on_cnp(now));
    }

    #[inline(always)]
    fn on_ack(&mut self, ack: &Packet, io: &mut NicContext<'_>) {
        let (now, rules) = (io.context.now(), &io.network.transport);
        let newly_acked = Bytes::new(self.acknowledge(ack, io));
        let (flight, acked_packets, sent_packets) = (self.flight, self.acked, self.next);
        if rules.feedback.reads_acks {
            self.pacer.tell(now, |controller| {
                controller.on_ack(&Ack {
                    now,
                    round_trip: ack.age(now),
                    is_marked: ack.is_marked(),
                    newly_acked,
                    in_flight: Bytes::new(flight.bytes),
                    acked_packets,
                    sent_packets,
                    telemetry: ack.lists().map_or(&[], |lists| &lists.telemetry),
                    packet: Some(ack),
                });
            });
        }
        if self.scoreboard.is_some() {
            cold_path();
            self.allow_for(ack.age(now), rules);
            let lost = self.give_up(Scoreboard::lose_overtaken);
            if lost > 0 {
                self.on_loss(LossCause::Gap, lost, now);
            }
        } else {
            self.spraying.on_ack(ack);
        }
    }

    /// Under selective recovery, no packet counts as lost before twice the longest round trip yet.
    fn allow_for(&mut self, round_trip: Time, rules: &TransportRules) {
        if rules.timeout.is_none() {
            self.timeout = self.timeout.max(round_trip * 2);
        }
        if let Some(scoreboard) = self.scoreboard.as_mut().filter(|_| rules.reorders) {
            scoreboard.allow_reordering(round_trip * 2);
        }
    }

    /// Has the scoreboard give up the packets that `choose` does, and returns their payload.
    fn give_up(
        &mut self,
        choose: impl FnOnce(&mut Scoreboard, &mut Flight, &mut dyn FnMut(Transmission)) -> u64,
    ) -> u64 {
        let Some(scoreboard) = &mut self.scoreboard else { return 0 };
        choose(scoreboard, &mut self.flight, &mut |sent| self.spraying.on_vanished(sent))
    }

    /// Takes in what a reply says has arrived, and returns the payload that is news.
    #[inline(always)]
    fn acknowledge(&mut self, reply: &Packet, io: &mut NicContext<'_>) -> u64 {
        let (before, packets_before) = (self.acked, self.flight.packets);
        self.acked += reply.distance_from(before).unwrap_or(0);
        while let Some(handle) = self.send_queue.pop_acked(self.acked) {
            cold_path();
            io.tasks.add_now(Task::Acked(handle), io.context);
        }
        let newly_acked = if let Some(scoreboard) = &mut self.scoreboard {
            cold_path();
            let early = reply.lists().into_iter().flat_map(|lists| &lists.arrived_early);
            let early = early.filter_map(|&sequence| Some(before + distance(sequence, before)?));
            let (spraying, mut is_matched) = (&mut self.spraying, false);
            let arrived = &mut |sent| is_matched |= spraying.on_arrived(sent, reply);
            let payload = scoreboard.on_ack(self.acked, early, &mut self.flight, arrived);
            if !is_matched {
                spraying.on_ack(reply);
            }
            spraying.on_answer(reply);
            payload
        } else {
            let acked_bytes = self.send_queue.payload_before(self.acked);
            let payload = acked_bytes - std::mem::replace(&mut self.acked_bytes, acked_bytes);
            self.next = self.next.max(self.acked);
            self.flight.bytes = self.flight.bytes.saturating_sub(payload);
            self.flight.packets = self.next - self.acked;
            payload
        };
        if self.acked > before || self.flight.packets < packets_before {
            self.is_timed &= self.retries == 0;
            (self.waiting_since, self.retries, self.rewinds) = (io.context.now(), 0, 0);
        }
        self.unasked = self.unasked.min(self.flight.packets);
        newly_acked
    }

    #[cold]
    fn on_nak(&mut self, nak: &Packet, io: &mut NicContext<'_>) {
        let Some(ahead) = nak.distance_from(self.acked) else { return };
        let lost = match &mut self.scoreboard {
            Some(scoreboard) => {
                let lost = scoreboard.on_nak(self.acked + ahead, nak, &mut self.flight);
                self.waiting_since = io.context.now();
                self.allow_for(nak.age(io.context.now()), &io.network.transport);
                lost
            }
            None => {
                self.acknowledge(nak, io);
                self.rewinds += 1;
                if self.rewinds > MOST_REWINDS {
                    return;
                }
                self.go_back()
            }
        };
        let cause = if nak.has(Flag::WasTrimmed) { LossCause::Trimmed } else { LossCause::Gap };
        self.on_loss(cause, lost, io.context.now());
    }

    /// When it will give up waiting for an ACK, if it is waiting for one. Retries are spread at
    /// random, or senders that lost packets together would lose them together again.
    #[inline]
    pub(super) fn deadline(&self, rules: &TransportRules) -> Option<Time> {
        let timeout = || {
            let Some(retries) = self.retries.checked_sub(rules.probes) else {
                return self.scoreboard.as_ref().map_or(self.timeout, |board| board.reordering());
            };
            let (doublings, spread_share) =
                if rules.backoff { (retries.min(10), 4) } else { (0, 256) };
            let timeout = self.timeout.saturating_mul(1 << doublings);
            let spread = mix(u64::from(self.id) << 32 | u64::from(retries)) >> 56;
            timeout.saturating_add(timeout / (256 * spread_share) * spread * u64::from(retries > 0))
        };
        self.awaits_ack().then(|| self.waiting_since.saturating_add(timeout()))
    }

    pub(super) fn on_timeout(&mut self, io: &mut NicContext<'_>) {
        let (now, rules) = (io.context.now(), &io.network.transport);
        let cause = if self.retries < rules.probes {
            io.context.stats().counters.add("nic", "probes", 1);
            LossCause::Gap
        } else {
            io.context.stats().note_timeout(self.connection.job, now - self.waiting_since);
            LossCause::Timeout
        };
        let lost = match self.scoreboard {
            Some(_) => self.give_up(|it, flight, lost| it.probe(now, flight, lost)),
            None => self.go_back(),
        };
        // No ACK is awaited now, so the next packet may go whatever the window.
        (self.unasked, self.rewinds) = (self.flight.packets, 0);
        self.on_loss(cause, lost, now);
        self.retries += 1;
        if let Some(handle) =
            self.send_queue.first_handle().filter(|_| self.retries > rules.probes + rules.retries)
        {
            self.state = State::Failed;
            let cause = format!("its {} retries were exhausted with no ACK", rules.retries);
            io.tasks.add_now(Task::Failed(handle, cause.into()), io.context);
        }
    }

    fn go_back(&mut self) -> u64 {
        self.next = self.acked;
        std::mem::take(&mut self.flight).bytes
    }

    fn on_loss(&mut self, cause: LossCause, bytes: u64, now: Time) {
        self.unasked = self.unasked.min(self.flight.packets);
        let (bytes, in_flight) = (Bytes::new(bytes), Bytes::new(self.flight.bytes));
        self.pacer
            .tell(now, |controller| controller.on_loss(&Loss { now, cause, bytes, in_flight }));
    }
}
