//! One rank's sums in one group, over whatever the manager has given that group.

use packetloom_collectives::{Message, Rank, Receivers};
use packetloom_fabric::Packet;
use packetloom_fabric::offload::{OffloadContext, Posted};
use packetloom_topology::{NicId, PortId};
use packetloom_units::{Bytes, Time};

use super::events::{Event, EventQueue};
use super::{endpoint::Endpoint, fallback::HostFallback, sums::Sums};
use crate::JobUsage;
use crate::directory::{Directory, Group};
use crate::wire::{Command, Member, Segment, SegmentKind, ToManager, share};

pub(super) struct Stream {
    member: Member,
    sums: Sums,
    mode: Mode,
    fallback: HostFallback,
    /// No member will need the packets before this one over a tree.
    settled: u64,
    /// The first packet that it has not sent over a tree that broke.
    sent_before: u64,
    /// The port at which it waits for a turn.
    queued_at: Option<PortId>,
    /// When its window will next be woken.
    next_check: Option<Time>,
    /// Since when it has had data and no slot for it.
    stalled_since: Option<Time>,
    has_finished: bool,
    usage: JobUsage,
}

enum Mode {
    /// The manager has yet to assign the packets from this number on.
    Awaited(u64),
    /// The same, and the manager is to hear when it has one of them.
    Offered(u64),
    Tree(Box<Endpoint>),
    Hosts,
}

/// A stream's context during one call.
pub(super) struct Io<'a, 'b> {
    pub directory: &'a Directory,
    pub group: &'a Group,
    pub member: Member,
    /// The stream's number in its server.
    pub stream: u32,
    pub events: &'a mut EventQueue,
    pub host: &'a mut OffloadContext<'b>,
}

impl Stream {
    pub fn new(member: Member, job: u32) -> Self {
        let mut usage = JobUsage::new(job);
        usage.members = 1;
        Self {
            member,
            sums: Sums::default(),
            mode: Mode::Awaited(0),
            fallback: HostFallback::default(),
            settled: 0,
            sent_before: 0,
            queued_at: None,
            next_check: None,
            stalled_since: None,
            has_finished: false,
            usage,
        }
    }

    pub fn member(&self) -> Member {
        self.member
    }

    pub fn usage(&self) -> &JobUsage {
        &self.usage
    }

    pub fn on_posted(&mut self, posted: Posted, io: &mut Io<'_, '_>) {
        self.sums.post(posted, io.directory.payload, io.group.ranks.len() as u32);
    }

    pub fn on_command(&mut self, command: Command, io: &mut Io<'_, '_>) {
        let (group, reached) = (self.member.group, self.mode.reached());
        self.mode = match command {
            Command::UseTree { params, place, port, from } => {
                let mut endpoint = Box::new(Endpoint::new(params, place, port, from, io));
                (self.settled, endpoint.sent_before) = (from, self.sent_before);
                Mode::Tree(endpoint)
            }
            Command::UseHosts { from } => {
                self.fallback.assign(from..u64::MAX);
                self.settled = u64::MAX;
                Mode::Hosts
            }
            Command::Halt => {
                let sent = self.mode.endpoint().map_or(0, |endpoint| endpoint.window.next());
                self.sent_before = self.sent_before.max(sent);
                io.tell_manager(ToManager::Halted { group, reached });
                Mode::Awaited(reached)
            }
            Command::Recall => {
                self.settled = self.fallback.recall();
                io.tell_manager(ToManager::Recalled { group, reached: self.settled });
                Mode::Awaited(self.settled)
            }
            Command::Offer { until } => {
                self.fallback.assign(reached..until);
                Mode::Offered(until)
            }
            Command::Release => Mode::Awaited(reached),
        };
    }

    #[inline(always)]
    pub fn on_turn(&mut self, io: &mut Io<'_, '_>) -> Option<Packet> {
        let port = self.queued_at.take();
        self.mode
            .endpoint()
            .filter(|endpoint| Some(endpoint.port) == port)?
            .next_packet(&mut self.sums, io)
    }

    pub fn on_segment(&mut self, segment: &Segment, io: &mut Io<'_, '_>) {
        let Some(endpoint) =
            self.mode.endpoint().filter(|endpoint| endpoint.params.id == segment.tree)
        else {
            return;
        };
        if segment.kind != SegmentKind::Down {
            let (params, now) = (&endpoint.params, io.host.now());
            return endpoint.ps.iter_mut().for_each(|it| it.on_part(segment, params, now));
        }
        let old_base = endpoint.window.base();
        let Some(end_of_sum) = endpoint.on_result(segment, &mut self.sums, &mut self.usage, io)
        else {
            return;
        };
        // The base moves only for the first packet that was unanswered.
        let base = endpoint.window.base();
        self.settled = self.settled.max(base.saturating_sub(endpoint.params.window.into()));
        if base >= end_of_sum {
            for position in self.sums.position(old_base)..self.sums.position(base) {
                self.complete(position, io);
            }
        }
    }

    pub fn on_received(&mut self, message: &Message, io: &mut Io<'_, '_>) {
        let ended = self.fallback.on_received(message, io);
        self.complete_on_hosts(ended, io);
    }

    pub fn on_event(&mut self, event: Event, io: &mut Io<'_, '_>) {
        let now = io.host.now();
        if let Event::Timeout = event {
            self.next_check.take_if(|time| *time <= now);
            self.mode.endpoint().into_iter().for_each(|endpoint| endpoint.window.on_wake(now));
        }
        let ended = self.fallback.on_event(event, io);
        self.complete_on_hosts(ended, io);
    }

    pub fn on_finished(&mut self, io: &mut Io<'_, '_>) {
        if !std::mem::replace(&mut self.has_finished, true) {
            io.tell_manager(ToManager::Finished { group: self.member.group });
        }
    }

    /// Starts whatever can start. Call it after each of the methods above.
    pub fn progress(&mut self, io: &mut Io<'_, '_>) {
        if let Some(since) = self.stalled_since.take() {
            self.usage.waited += u128::from((io.host.now() - since).as_ps());
        }
        while self.fallback.can_begin(&self.sums, io.group) {
            let ended = self.fallback.begin(&mut self.sums, io);
            self.complete_on_hosts(ended, io);
        }
        match self.mode {
            Mode::Tree(_) => self.progress_over_tree(io),
            Mode::Offered(from) if from < self.sums.end => {
                io.tell_manager(ToManager::Ready { group: self.member.group, from });
                self.mode = Mode::Awaited(from);
            }
            _ => {}
        }
        if self.sums.entries.front().is_some_and(|first| first.packets.end <= self.settled) {
            self.sums.forget_before(self.settled.min(self.fallback.first_waiting()));
        }
    }

    fn progress_over_tree(&mut self, io: &mut Io<'_, '_>) {
        let Some(Endpoint { window, ps, port, .. }) = self.mode.endpoint() else { return };
        let (now, end) = (io.host.now(), self.sums.end);
        let has_results = ps.as_ref().is_some_and(|ps| !ps.outbox.is_empty());
        if (window.prepare(end, now) || has_results) && self.queued_at.is_none() {
            self.queued_at = Some(*port);
            io.host.ask_for_turn(io.stream, io.nic(), *port, io.group.class);
        }
        self.stalled_since = (window.next() < end && !window.is_open()).then_some(now);
        if let Some(time) = window.wake_time(now)
            && self.next_check.is_none_or(|next| time < next)
        {
            self.next_check = Some(time);
            io.schedule(time, Event::Timeout);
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
        if entry.packets.end > self.mode.reached() || self.fallback.has_any_of(&entry.packets) {
            return;
        }
        let Some(posted) = entry.posted.take() else { return };
        let (over_tree, own) =
            (entry.segmentation.bytes() - entry.bytes_on_hosts, self.member.index);
        self.usage.bytes += entry.segmentation.bytes();
        self.usage.bytes_in_switches += over_tree.saturating_sub(entry.bytes_finished);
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

impl Mode {
    fn endpoint(&mut self) -> Option<&mut Endpoint> {
        match self {
            Self::Tree(endpoint) => Some(endpoint),
            _ => None,
        }
    }

    /// Each packet before this one has its result, or is left to the hosts.
    fn reached(&self) -> u64 {
        match self {
            Self::Awaited(number) | Self::Offered(number) => *number,
            Self::Tree(endpoint) => endpoint.window.base(),
            Self::Hosts => u64::MAX,
        }
    }
}

impl Io<'_, '_> {
    pub fn schedule(&mut self, time: Time, event: Event) {
        self.events.add(time, self.stream, event, self.host);
    }

    pub fn nic(&self) -> NicId {
        self.group.nics[self.member.index as usize]
    }

    pub fn rank(&self) -> Rank {
        self.group.ranks[self.member.index as usize]
    }

    fn tell_manager(&mut self, report: ToManager) {
        self.host.signal(self.directory.manager().into(), &report);
    }
}
