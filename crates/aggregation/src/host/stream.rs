//! One rank's sums in one group, over whatever the manager has given that group.

use packetloom_collectives::{Message, Rank, Receivers};
use packetloom_fabric::Packet;
use packetloom_fabric::offload::{OffloadContext, Posted};
use packetloom_topology::{NicId, PortId};
use packetloom_units::{Bytes, Time};

use super::agenda::{Agenda, Due};
use super::{fallback::Collectives, seat::Seat, sums::Sums};
use crate::JobFindings;
use crate::registry::{Group, Registry};
use crate::wire::{Leg, Member, Order, Segment, ToManager, share};

pub(super) struct Stream {
    member: Member,
    sums: Sums,
    means: Means,
    collectives: Collectives,
    /// No member will need the packets before this one over a tree.
    settled: u64,
    /// The first packet that it has not sent over a tree that broke.
    sent_before: u64,
    /// The port at which it waits for a turn.
    in_line: Option<PortId>,
    /// When its window will next be woken.
    next_check: Option<Time>,
    /// Since when it has had data and no slot for it.
    stalled_since: Option<Time>,
    has_finished: bool,
    findings: JobFindings,
}

enum Means {
    /// None yet for the packets from this number on.
    Awaited(u64),
    /// The same, and the manager is to hear when it has one of them.
    Offered(u64),
    Tree(Box<Seat>),
    Hosts,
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
            means: Means::Awaited(0),
            collectives: Collectives::default(),
            settled: 0,
            sent_before: 0,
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
        self.sums.post(posted, io.registry.payload, io.group.ranks.len() as u32);
    }

    pub fn on_order(&mut self, order: Order, io: &mut Io<'_, '_>) {
        let (group, reached) = (self.member.group, self.means.reached());
        self.means = match order {
            Order::UseTree { charter, place, port, from } => {
                let mut seat = Box::new(Seat::new(charter, place, port, from, io));
                (self.settled, seat.sent_before) = (from, self.sent_before);
                Means::Tree(seat)
            }
            Order::UseHosts { from } => {
                self.collectives.assign(from..u64::MAX);
                self.settled = u64::MAX;
                Means::Hosts
            }
            Order::Halt => {
                let sent = self.means.seat().map_or(0, |seat| seat.window.next());
                self.sent_before = self.sent_before.max(sent);
                io.tell_manager(ToManager::Halted { group, reached });
                Means::Awaited(reached)
            }
            Order::Recall => {
                self.settled = self.collectives.recall();
                io.tell_manager(ToManager::Recalled { group, reached: self.settled });
                Means::Awaited(self.settled)
            }
            Order::Offer { until } => {
                self.collectives.assign(reached..until);
                Means::Offered(until)
            }
            Order::Disband => Means::Awaited(reached),
        };
    }

    #[inline(always)]
    pub fn on_turn(&mut self, io: &mut Io<'_, '_>) -> Option<Packet> {
        let port = self.in_line.take();
        self.means.seat().filter(|seat| Some(seat.port) == port)?.next_packet(&mut self.sums, io)
    }

    pub fn on_segment(&mut self, segment: &Segment, io: &mut Io<'_, '_>) {
        let Some(seat) = self.means.seat().filter(|seat| seat.charter.id == segment.tree) else {
            return;
        };
        if segment.leg != Leg::Down {
            let (charter, now) = (&seat.charter, io.host.now());
            return seat.finisher.iter_mut().for_each(|it| it.on_part(segment, charter, now));
        }
        let old_base = seat.window.base();
        let Some(end_of_sum) = seat.on_result(segment, &mut self.sums, &mut self.findings, io)
        else {
            return;
        };
        // The base moves only for the first packet that was unanswered.
        let base = seat.window.base();
        self.settled = self.settled.max(base.saturating_sub(seat.charter.window.into()));
        if base >= end_of_sum {
            for position in self.sums.position(old_base)..self.sums.position(base) {
                self.complete(position, io);
            }
        }
    }

    pub fn on_received(&mut self, message: &Message, io: &mut Io<'_, '_>) {
        let ended = self.collectives.on_received(message, io);
        self.complete_on_hosts(ended, io);
    }

    pub fn on_due(&mut self, due: Due, io: &mut Io<'_, '_>) {
        let now = io.host.now();
        if let Due::Timeout = due {
            self.next_check.take_if(|time| *time <= now);
            self.means.seat().into_iter().for_each(|seat| seat.window.on_wake(now));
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
        while self.collectives.can_begin(&self.sums, io.group) {
            let ended = self.collectives.begin(&mut self.sums, io);
            self.complete_on_hosts(ended, io);
        }
        match self.means {
            Means::Tree(_) => self.carry_on_over_tree(io),
            Means::Offered(from) if from < self.sums.end => {
                io.tell_manager(ToManager::Ready { group: self.member.group, from });
                self.means = Means::Awaited(from);
            }
            _ => {}
        }
        if self.sums.entries.front().is_some_and(|first| first.packets.end <= self.settled) {
            self.sums.forget_before(self.settled.min(self.collectives.first_waiting()));
        }
    }

    fn carry_on_over_tree(&mut self, io: &mut Io<'_, '_>) {
        let Some(Seat { window, finisher, port, .. }) = self.means.seat() else { return };
        let (now, end) = (io.host.now(), self.sums.end);
        let has_results = finisher.as_ref().is_some_and(|finisher| !finisher.outbox.is_empty());
        if (window.prepare(end, now) || has_results) && self.in_line.is_none() {
            self.in_line = Some(*port);
            io.host.ask_for_turn(io.stream, io.nic(), *port, io.group.class);
        }
        self.stalled_since = (window.next() < end && !window.is_open()).then_some(now);
        if let Some(time) = window.wake_time(now)
            && self.next_check.is_none_or(|next| time < next)
        {
            self.next_check = Some(time);
            io.remind(time, Due::Timeout);
        }
    }

    /// `ended` is the first packet of a block, whose sum may be one that is already forgotten.
    fn complete_on_hosts(&mut self, ended: Option<u64>, io: &mut Io<'_, '_>) {
        ended.into_iter().for_each(|first| self.complete(self.sums.position(first), io));
    }

    /// Hands a rank the result of the sum at `position`, if it lacks no more of it. It may have it
    /// already: a sum is redone if another member lacked it.
    fn complete(&mut self, position: usize, io: &mut Io<'_, '_>) {
        let Some(entry) = self.sums.entries.get_mut(position) else { return };
        if entry.packets.end > self.means.reached() || self.collectives.has_any_of(&entry.packets) {
            return;
        }
        let Some(posted) = entry.posted.take() else { return };
        let (over_tree, own) = (entry.cut.bytes() - entry.bytes_on_hosts, self.member.index);
        self.findings.bytes += entry.cut.bytes();
        self.findings.bytes_in_switches += over_tree.saturating_sub(entry.bytes_finished);
        let delivered = match entry.sum.receivers {
            Receivers::Root(root) if root != io.rank() => 0,
            Receivers::Shards => {
                share(over_tree, &(0..io.group.ranks.len() as u32), &(own..own + 1))
            }
            _ => over_tree,
        };
        io.host.complete(posted, Bytes::new(delivered));
    }
}

impl Means {
    fn seat(&mut self) -> Option<&mut Seat> {
        match self {
            Self::Tree(seat) => Some(seat),
            _ => None,
        }
    }

    /// Each packet before this one has its result, or is left to the hosts.
    fn reached(&self) -> u64 {
        match self {
            Self::Awaited(number) | Self::Offered(number) => *number,
            Self::Tree(seat) => seat.window.base(),
            Self::Hosts => u64::MAX,
        }
    }
}

impl Io<'_, '_> {
    pub fn remind(&mut self, time: Time, due: Due) {
        self.agenda.add(time, self.stream, due, self.host);
    }

    pub fn nic(&self) -> NicId {
        self.group.nics[self.member.index as usize]
    }

    pub fn rank(&self) -> Rank {
        self.group.ranks[self.member.index as usize]
    }

    fn tell_manager(&mut self, report: ToManager) {
        self.host.signal(self.registry.manager().into(), &report);
    }
}
