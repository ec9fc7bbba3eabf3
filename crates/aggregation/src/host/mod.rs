//! The host side: one stream for each group that one of a server's ranks is in.

mod congestion;
mod endpoint;
mod events;
mod fallback;
mod parameter_server;
mod recovery;
mod segmentation;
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

use self::events::EventQueue;
use self::stream::{Io, Stream};
use crate::wire::{Command, Member, Segment, SegmentKind, ToMember, TreeParams};
use crate::{directory::Directory, manager::Manager, sorted_map::SortedMap};

pub(crate) struct Host {
    directory: Arc<Directory>,
    manager: Option<Box<Manager>>,
    streams: Vec<Stream>,
    by_member: FxHashMap<Member, u32>,
    /// By tree and place.
    by_place: SortedMap<(u32, u32), u32>,
    trees: FxHashMap<u32, TreeParams>,
    events: EventQueue,
}

impl Host {
    pub fn new(directory: Arc<Directory>, has_manager: bool) -> Self {
        Self {
            manager: has_manager.then(|| Box::new(Manager::new(directory.clone()))),
            directory,
            streams: Vec::new(),
            by_member: FxHashMap::default(),
            by_place: SortedMap::default(),
            trees: FxHashMap::default(),
            events: EventQueue::default(),
        }
    }

    fn stream_of(&mut self, member: Member) -> u32 {
        *self.by_member.entry(member).or_insert_with(|| {
            self.streams.push(Stream::new(member, self.directory.group(member).job));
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
        let (directory, member) = (&*self.directory, stream.member());
        let (group, events) = (directory.group(member), &mut self.events);
        let io = &mut Io { directory, group, member, stream: number, events, host };
        let answer = callback(stream, io);
        stream.progress(io);
        answer
    }
}

impl Offload for Host {
    fn on_posted(&mut self, posted: Posted, host: &mut OffloadContext<'_>) {
        let Some(member) = self.directory.sender(posted.job(), posted.message()) else {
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
        let place = match segment.kind {
            SegmentKind::Down => Some(segment.places.start),
            _ => self.trees.get(&segment.tree).map(|params| params.ps(segment.number)),
        };
        if let Some(&stream) = place.and_then(|place| self.by_place.get(&(segment.tree, place))) {
            self.call(stream, host, |stream, io| stream.on_segment(segment, io));
        }
    }

    fn on_received(&mut self, job: u32, message: &Message, host: &mut OffloadContext<'_>) {
        let group = fallback::group_of(message);
        let mut memberships = self.directory.memberships(job, message.dst).iter();
        if let Some(&member) = memberships.find(|member| member.group == group) {
            let stream = self.stream_of(member);
            self.call(stream, host, |stream, io| stream.on_received(message, io));
        }
    }

    fn on_acked(&mut self, token: u64, host: &mut OffloadContext<'_>) {
        if let Some((stream, event)) = self.events.on_acked(token) {
            self.call(stream, host, |stream, io| stream.on_event(event, io));
        }
    }

    fn on_finished(&mut self, job: u32, rank: Rank, host: &mut OffloadContext<'_>) {
        for &member in self.directory.clone().memberships(job, rank) {
            let stream = self.stream_of(member);
            self.call(stream, host, Stream::on_finished);
        }
    }

    fn on_wake(&mut self, host: &mut OffloadContext<'_>) {
        self.manager.iter_mut().for_each(|manager| manager.on_wake(host));
        while let Some((stream, event)) = self.events.pop_due(host) {
            self.call(stream, host, |stream, io| stream.on_event(event, io));
        }
    }

    fn on_note(&mut self, note: &Note, host: &mut OffloadContext<'_>) {
        if let Some(ToMember(member, command)) = note.read() {
            let stream = self.stream_of(member);
            if let Command::UseTree { params, place, .. } = command {
                self.by_place.insert((params.id, place), stream);
                self.trees.insert(params.id, params);
            }
            self.call(stream, host, |stream, io| stream.on_command(command, io));
        } else if let Some((manager, report)) = self.manager.as_mut().zip(note.read()) {
            manager.on_report(report, host);
        }
    }

    fn report(&self, counters: &mut Counters) {
        self.manager.iter().for_each(|manager| manager.report(counters));
        self.streams.iter().for_each(|stream| counters.record(stream.usage()));
    }
}
