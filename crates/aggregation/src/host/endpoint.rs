//! A member's end of a tree: the packets that it sends there, and the results that it takes.

use packetloom_collectives::Receivers;
use packetloom_fabric::Packet;
use packetloom_topology::PortId;
use packetloom_units::Bytes;

use super::sums::{Entry, Sums};
use super::{parameter_server::ParameterServer, stream::Io, values, window::Window};
use crate::wire::{Segment, SegmentKind, TreeParams, counted_from};
use crate::{JobUsage, Style};

pub(super) struct Endpoint {
    pub params: TreeParams,
    pub port: PortId,
    pub window: Window,
    /// Under `atp`.
    pub ps: Option<Box<ParameterServer>>,
    place: u32,
    /// The packets before this one were sent over an earlier tree.
    pub sent_before: u64,
    /// If sums are checked.
    total_weight: Option<u32>,
    /// Where among the sums the last packet that was sent belonged, and the last result.
    sent_sum: usize,
    answered_sum: usize,
}

impl Endpoint {
    pub fn new(params: TreeParams, place: u32, port: PortId, from: u64, io: &Io<'_, '_>) -> Self {
        let config = &io.directory.config;
        let is_atp = config.style == Style::Atp;
        Self {
            window: Window::new(&params, place, from, is_atp),
            ps: is_atp.then(Box::default),
            total_weight: config.check.then(|| values::total_weight(params.members)),
            params,
            place,
            port,
            sent_before: 0,
            sent_sum: 0,
            answered_sum: 0,
        }
    }

    #[inline(always)]
    pub fn next_packet(&mut self, sums: &mut Sums, io: &mut Io<'_, '_>) -> Option<Packet> {
        let result = self.ps.as_mut().and_then(|ps| ps.outbox.pop_front());
        let segment = result.or_else(|| self.next_part(sums, io))?;
        Some(segment.packed(io.host.datagram(io.nic(), Bytes::new(segment.bytes.into()))))
    }

    #[inline(always)]
    fn next_part(&mut self, sums: &mut Sums, io: &mut Io<'_, '_>) -> Option<Segment> {
        let (number, kind) = self.window.send(sums.end, io.host.now())?;
        if kind == SegmentKind::Resent || number < self.sent_before {
            io.host.count_retransmission(io.group.job);
        }
        let (entry, params) = (sums.holding(number, &mut self.sent_sum), &self.params);
        let bytes = entry.bytes_in(number..number + 1) as u16;
        let elements = || values::elements(values::weight(io.member.index), number, bytes);
        let first = self.ps.as_ref().map_or(0, |_| params.ps(number));
        let place = counted_from(first, self.place, params.members);
        Some(Segment {
            tree: params.id,
            kind,
            number,
            bytes,
            places: place..place + 1,
            wanted: self.place..self.place + u32::from(self.wants(number, entry, io)),
            is_scattered: entry.sum.receivers == Receivers::Shards,
            needed_host: false,
            is_marked: false,
            values: self.total_weight.map_or_else(Vec::new, |_| elements().collect()),
        })
    }

    /// Takes a result. Unless it is a duplicate, returns the end of the sum that it belongs to.
    #[inline(always)]
    pub fn on_result(
        &mut self,
        result: &Segment,
        sums: &mut Sums,
        usage: &mut JobUsage,
        io: &mut Io<'_, '_>,
    ) -> Option<u64> {
        if !self.window.on_result(result, io.host.now()) {
            return None;
        }
        let entry = sums.holding(result.number, &mut self.answered_sum);
        entry.bytes_finished += if result.needed_host { result.bytes.into() } else { 0 };
        if let Some(weight) = self.total_weight.filter(|_| self.wants(result.number, entry, io)) {
            let right = values::elements(weight, result.number, result.bytes);
            if right.eq(result.values.iter().copied()) && result.wanted.contains(&self.place) {
                usage.checked_packets += 1;
            } else if let Some(posted) = entry.posted.take() {
                io.host.fail(posted, &format!("the sum of packet {} is wrong", result.number));
            }
        }
        Some(entry.packets.end)
    }

    /// Shards go by place, so that a packet of several is for neighbours.
    #[inline(always)]
    fn wants(&self, number: u64, entry: &Entry, io: &Io<'_, '_>) -> bool {
        match entry.sum.receivers {
            Receivers::Root(root) => root == io.rank(),
            Receivers::Shards => {
                entry.segmentation.shards_in(number - entry.packets.start).contains(&self.place)
            }
            _ => true,
        }
    }
}
