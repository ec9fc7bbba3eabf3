//! One rank's sums in one group, over whatever the manager has given that group.

use packetloom_collectives::Message;
use packetloom_fabric::Packet;
use packetloom_fabric::offload::{OffloadContext, Posted};
use packetloom_topology::{NicId, PortId};
use packetloom_units::{Bytes, Time};

use super::agenda::{Agenda, Due};
use super::sums::{Entry, Sums};
use super::{fallback::Collectives, finisher::Finisher, values, window::Window};
use crate::registry::{Group, Registry};
use crate::wire::{Charter, Leg, Member, Order, Segment, ToManager};
use crate::{JobFindings, Style};

pub(super) struct Stream {
    member: Member,
    sums: Sums,
    means: Means,
    collectives: Collectives,
    /// The port at which it waits for a turn.
    in_line: Option<PortId>,
    /// When it will next look for lost packets.
    next_check: Option<Time>,
    /// Since when it has had data and no slot for it.
    stalled_since: Option<Time>,
    has_finished: bool,
    findings: JobFindings,
}

enum Means {
    None,
    Tree(Box<Seat>),
    /// From the packet with this number on.
    Hosts(u64),
}

/// A member's place in a tree.
struct Seat {
    charter: Charter,
    place: u32,
    port: PortId,
    window: Window,
    finisher: Finisher,
    /// If sums are checked.
    total_weight: Option<u32>,
    /// Where among the sums the last packet that was sent belonged, and the last result.
    sent_sum: usize,
    answered_sum: usize,
}

/// What a stream works with.
pub(super) struct Io<'a, 'b> {
    pub registry: &'a Registry,
    pub group: &'a Group,
    pub member: Member,
    /// The stream's number in its server.
    pub stream: u32,
    pub agenda: &'a mut Agenda,
    pub host: &'a mut OffloadContext<'b>,
}

impl Stream {
    pub fn new(member: Member, job: u32) -> Self {
        let mut findings = JobFindings::new(job);
        findings.members = 1;
        Self {
            member,
            sums: Sums::default(),
            means: Means::None,
            collectives: Collectives::default(),
            in_line: None,
            next_check: None,
            stalled_since: None,
            has_finished: false,
            findings,
        }
    }

    pub fn member(&self) -> Member {
        self.member
    }

    pub fn findings(&self) -> &JobFindings {
        &self.findings
    }

    pub fn on_posted(&mut self, posted: Posted, io: &mut Io<'_, '_>) {
        self.sums.post(posted, io.registry.payload);
    }

    pub fn on_order(&mut self, order: Order, io: &mut Io<'_, '_>) {
        if let (Order::Halt, Means::Tree(seat)) = (&order, &self.means) {
            io.tell_manager(ToManager::Halted {
                group: self.member.group,
                reached: seat.window.base(),
            });
        }
        if let Order::UseTree { from, .. } | Order::UseHosts { from } = order {
            for entry in &mut self.sums.entries {
                let kept = entry.bytes_before(from, io.registry.payload);
                entry.bytes_in_switches = entry.bytes_in_switches.min(kept);
            }
            self.sums.forget_before(from);
        }
        self.means = match order {
            Order::UseTree { charter, place, port, from } => {
                let config = &io.registry.config;
                let window =
                    Window::new(&charter, from, config.style == Style::Atp, io.host.loss_timeout());
                let total_weight = config.check.then(|| values::total_weight(charter.members));
                let finisher = Finisher::default();
                Means::Tree(Box::new(Seat {
                    charter,
                    place,
                    port,
                    window,
                    finisher,
                    total_weight,
                    sent_sum: 0,
                    answered_sum: 0,
                }))
            }
            Order::UseHosts { from } => Means::Hosts(from),
            Order::Halt | Order::Disband => Means::None,
        };
    }

    #[inline(always)]
    pub fn on_turn(&mut self, io: &mut Io<'_, '_>) -> Option<Packet> {
        let port = self.in_line.take();
        let seat = self.means.seat().filter(|seat| Some(seat.port) == port)?;
        if let Some(result) = seat.finisher.outbox.pop_front() {
            return Some(io.pack(&result));
        }
        seat.next_part(&mut self.sums, io).map(|part| io.pack(&part))
    }

    pub fn on_segment(&mut self, segment: &Segment, io: &mut Io<'_, '_>) {
        let Some(seat) = self.means.seat().filter(|seat| seat.charter.id == segment.tree) else {
            return;
        };
        if segment.leg != Leg::Down {
            return seat.finisher.on_part(segment, &seat.charter);
        }
        let old_base = seat.window.base();
        if !seat.window.on_result(segment.number, segment.is_marked, io.host.now()) {
            return;
        }
        let entry = self.sums.holding(segment.number, &mut seat.answered_sum);
        entry.bytes_in_switches += if segment.needed_host { 0 } else { segment.bytes.into() };
        if let Some(weight) = seat.total_weight.filter(|_| io.needs_result(entry)) {
            let right = values::elements(weight, segment.number, segment.bytes);
            if right.eq(segment.values.iter().copied()) && segment.wanted.contains(&seat.place) {
                self.findings.checked_packets += 1;
            } else if let Some(posted) = entry.posted.take() {
                io.host.fail(posted, &format!("the sum of packet {} is wrong", segment.number));
            }
        }
        // The base moves only for the first packet that was unanswered.
        let (base, window, end_of_sum) =
            (seat.window.base(), seat.charter.window, entry.packets.end);
        if base >= end_of_sum {
            for position in self.sums.position(old_base)..self.sums.position(base) {
                let entry = &mut self.sums.entries[position];
                complete(entry, entry.bytes, &mut self.findings, io);
            }
        }
        self.sums.forget_before(base.saturating_sub(window.into()));
    }

    pub fn on_received(&mut self, message: &Message, io: &mut Io<'_, '_>) {
        let ended = self.collectives.on_received(message, io);
        self.complete_on_hosts(ended, io);
    }

    pub fn on_due(&mut self, due: Due, io: &mut Io<'_, '_>) {
        let now = io.host.now();
        if let Due::Timeout = due {
            self.next_check.take_if(|time| *time <= now);
            let window = self.means.seat().map(|seat| &mut seat.window);
            let is_late = |window: &&mut Window| window.deadline().is_some_and(|time| time <= now);
            window.filter(is_late).into_iter().for_each(Window::on_timeout);
        }
        let ended = self.collectives.on_due(due, io);
        self.complete_on_hosts(ended, io);
    }

    pub fn on_finished(&mut self, io: &mut Io<'_, '_>) {
        if !std::mem::replace(&mut self.has_finished, true) {
            io.tell_manager(ToManager::Finished { group: self.member.group });
        }
    }

    /// Does what its state now calls for. Call it after each of the methods above.
    pub fn carry_on(&mut self, io: &mut Io<'_, '_>) {
        if let Some(since) = self.stalled_since.take() {
            self.findings.waited += u128::from((io.host.now() - since).as_ps());
        }
        match self.means {
            Means::None => {}
            Means::Tree(_) => self.carry_on_over_tree(io),
            Means::Hosts(from) => self.carry_on_with_hosts(from, io),
        }
    }

    #[inline(never)]
    fn carry_on_with_hosts(&mut self, from: u64, io: &mut Io<'_, '_>) {
        while let Some(entry) = self.sums.entries.pop_front() {
            let left = entry.bytes - entry.bytes_before(from, io.registry.payload);
            let ended = self.collectives.start(entry, left, io);
            self.complete_on_hosts(ended, io);
        }
    }

    fn carry_on_over_tree(&mut self, io: &mut Io<'_, '_>) {
        let Some(Seat { window, finisher, port, .. }) = self.means.seat() else { return };
        let (has_data, is_open) = (window.next() < self.sums.end, window.is_open());
        self.stalled_since = (has_data && !is_open).then_some(io.host.now());
        let may_send = (has_data && is_open) || window.has_lost() || !finisher.outbox.is_empty();
        if may_send && self.in_line.is_none() {
            self.in_line = Some(*port);
            io.host.ask_for_turn(io.stream, io.nic(), *port, io.group.class);
        }
        if let Some(deadline) = window.deadline()
            && self.next_check.is_none_or(|next| deadline < next)
        {
            self.next_check = Some(deadline);
            io.remind(deadline, Due::Timeout);
        }
    }

    fn complete_on_hosts(&mut self, ended: Option<Entry>, io: &mut Io<'_, '_>) {
        if let (Some(mut entry), &Means::Hosts(from)) = (ended, &self.means) {
            let by_datagram = entry.bytes_before(from, io.registry.payload);
            complete(&mut entry, by_datagram, &mut self.findings, io);
        }
    }
}

/// Hands a rank its result, unless it has it: a sum is redone if another member lacked it.
fn complete(entry: &mut Entry, by_datagram: u64, findings: &mut JobFindings, io: &mut Io<'_, '_>) {
    let Some(posted) = entry.posted.take() else { return };
    findings.bytes += entry.bytes;
    findings.bytes_in_switches += entry.bytes_in_switches.min(entry.bytes);
    io.host.complete(posted, Bytes::new(if io.needs_result(entry) { by_datagram } else { 0 }));
}

impl Means {
    fn seat(&mut self) -> Option<&mut Seat> {
        match self {
            Self::Tree(seat) => Some(seat),
            _ => None,
        }
    }
}

impl Seat {
    #[inline(always)]
    fn next_part(&mut self, sums: &mut Sums, io: &mut Io<'_, '_>) -> Option<Segment> {
        let (number, leg) = self.window.send(sums.end, io.host.now())?;
        if leg == Leg::Again {
            io.host.count_retransmission();
        }
        let (entry, payload) = (sums.holding(number, &mut self.sent_sum), io.registry.payload);
        let bytes = (entry.bytes - entry.bytes_before(number, payload)).min(payload) as u16;
        let elements = || values::elements(values::weight(io.member.index), number, bytes);
        Some(Segment {
            tree: self.charter.id,
            leg,
            number,
            bytes,
            places: self.place..self.place + 1,
            wanted: self.place..self.place + u32::from(io.needs_result(entry)),
            needed_host: false,
            is_marked: false,
            values: self.total_weight.map_or_else(Vec::new, |_| elements().collect()),
        })
    }
}

impl Io<'_, '_> {
    pub fn remind(&mut self, time: Time, due: Due) {
        self.agenda.add(time, self.stream, due, self.host);
    }

    #[inline(always)]
    fn pack(&self, segment: &Segment) -> Packet {
        segment.packed(|payload| self.host.datagram(self.nic(), payload))
    }

    fn nic(&self) -> NicId {
        self.group.nics[self.member.index as usize]
    }

    fn needs_result(&self, entry: &Entry) -> bool {
        entry.sum.root.is_none_or(|root| root == self.group.ranks[self.member.index as usize])
    }

    fn tell_manager(&mut self, report: ToManager) {
        self.host.signal(self.registry.manager().into(), &report);
    }
}
