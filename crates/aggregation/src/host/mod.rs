//! A server's part: one stream for each group that one of its ranks is in.

mod agenda;
mod congestion;
mod cut;
mod fallback;
mod finisher;
mod recovery;
mod seat;
mod stagger;
mod stream;
mod sums;
mod values;
mod window;

use std::sync::Arc;

use packetloom_collectives::{Message, Rank};
use packetloom_fabric::offload::{Offload, OffloadContext, Posted};
use packetloom_fabric::{Counters, Note, Packet};
use rustc_hash::FxHashMap;

use self::agenda::Agenda;
use self::stream::{Io, Stream};
use crate::wire::{Charter, Leg, Member, Order, Segment, ToMember};
use crate::{manager::Manager, registry::Registry, sorted_map::SortedMap};

pub(crate) struct Host {
    registry: Arc<Registry>,
    manager: Option<Box<Manager>>,
    streams: Vec<Stream>,
    by_member: FxHashMap<Member, u32>,
    /// By tree and place.
    by_place: SortedMap<(u32, u32), u32>,
    charters: FxHashMap<u32, Charter>,
    agenda: Agenda,
}

impl Host {
    pub fn new(registry: Arc<Registry>, has_manager: bool) -> Self {
        Self {
            manager: has_manager.then(|| Box::new(Manager::new(registry.clone()))),
            registry,
            streams: Vec::new(),
            by_member: FxHashMap::default(),
            by_place: SortedMap::default(),
            charters: FxHashMap::default(),
            agenda: Agenda::default(),
        }
    }

    fn stream_of(&mut self, member: Member) -> u32 {
        *self.by_member.entry(member).or_insert_with(|| {
            self.streams.push(Stream::new(member, self.registry.group(member).job));
            self.streams.len() as u32 - 1
        })
    }

    /// Calls a stream, and then has it ask for the turn and the timer that it needs.
    #[inline(always)]
    fn call<T>(
        &mut self,
        number: u32,
        host: &mut OffloadContext<'_>,
        callback: impl FnOnce(&mut Stream, &mut Io<'_, '_>) -> T,
    ) -> T {
        let stream = &mut self.streams[number as usize];
        let (registry, member) = (&*self.registry, stream.member());
        let (group, agenda) = (registry.group(member), &mut self.agenda);
        let io = &mut Io { registry, group, member, stream: number, agenda, host };
        let answer = callback(stream, io);
        stream.carry_on(io);
        answer
    }
}

impl Offload for Host {
    fn on_posted(&mut self, posted: Posted, host: &mut OffloadContext<'_>) {
        let Some(member) = self.registry.sender(posted.job(), posted.message()) else {
            return host.fail(posted, "it is part of a sum that the job's demands do not show");
        };
        let stream = self.stream_of(member);
        self.call(stream, host, |stream, io| stream.on_posted(posted, io));
    }

    fn on_turn(&mut self, stream: u32, host: &mut OffloadContext<'_>) -> Option<Packet> {
        self.call(stream, host, Stream::on_turn)
    }

    fn on_datagram(&mut self, packet: Packet, host: &mut OffloadContext<'_>) {
        let Some(segment) = &Segment::of(&packet) else { return };
        let place = match segment.leg {
            Leg::Down => Some(segment.places.start),
            _ => self.charters.get(&segment.tree).map(|charter| charter.finisher(segment.number)),
        };
        if let Some(&stream) = place.and_then(|place| self.by_place.get(&(segment.tree, place))) {
            self.call(stream, host, |stream, io| stream.on_segment(segment, io));
        }
    }

    fn on_received(&mut self, job: u32, message: &Message, host: &mut OffloadContext<'_>) {
        let group = fallback::group_of(message);
        let mut memberships = self.registry.memberships(job, message.dst).iter();
        if let Some(&member) = memberships.find(|member| member.group == group) {
            let stream = self.stream_of(member);
            self.call(stream, host, |stream, io| stream.on_received(message, io));
        }
    }

    fn on_acked(&mut self, token: u64, host: &mut OffloadContext<'_>) {
        if let Some((stream, due)) = self.agenda.on_acked(token) {
            self.call(stream, host, |stream, io| stream.on_due(due, io));
        }
    }

    fn on_finished(&mut self, job: u32, rank: Rank, host: &mut OffloadContext<'_>) {
        for &member in self.registry.clone().memberships(job, rank) {
            let stream = self.stream_of(member);
            self.call(stream, host, Stream::on_finished);
        }
    }

    fn on_wake(&mut self, host: &mut OffloadContext<'_>) {
        self.manager.iter_mut().for_each(|manager| manager.on_wake(host));
        while let Some((stream, due)) = self.agenda.pop_due(host) {
            self.call(stream, host, |stream, io| stream.on_due(due, io));
        }
    }

    fn on_note(&mut self, note: &Note, host: &mut OffloadContext<'_>) {
        if let Some(ToMember(member, order)) = note.read() {
            let stream = self.stream_of(member);
            if let Order::UseTree { charter, place, .. } = order {
                self.by_place.insert((charter.id, place), stream);
                self.charters.insert(charter.id, charter);
            }
            self.call(stream, host, |stream, io| stream.on_order(order, io));
        } else if let Some((manager, report)) = self.manager.as_mut().zip(note.read()) {
            manager.on_report(report, host);
        }
    }

    fn report(&self, counters: &mut Counters) {
        self.manager.iter().for_each(|manager| manager.report(counters));
        self.streams.iter().for_each(|stream| counters.record(stream.findings()));
    }
}
