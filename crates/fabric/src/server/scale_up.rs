//! The interconnect inside a scale-up domain, such as NVLink.
//!
//! It moves whole chunks, not packets, through a non-blocking switch. Each GPU has one port in
//! each direction. A sender serves its destinations in turn, and a receiver takes chunks in the
//! order sent. Nothing holds a sender back when its receiver is busy.

use std::collections::VecDeque;

use packetloom_topology::GpuId;
use packetloom_units::{Bytes, Time};

use super::{Agenda, Task};
use crate::{node::Context, world::World};

/// The most that one destination is sent in its turn.
const CHUNK: Bytes = Bytes::from_mib(1);

#[derive(Default)]
pub(super) struct ScaleUp {
    first_gpu: u32,
    /// Empty until something is sent.
    ports: Vec<GpuPort>,
}

#[derive(Default)]
struct GpuPort {
    /// When it will have finished sending, and receiving, the chunks that it has begun.
    sent_at: Time,
    received_at: Time,
    streams: VecDeque<Stream>,
}

/// What one GPU has for another: the bytes left of each message, and what to do when it is there.
struct Stream {
    to: GpuId,
    messages: VecDeque<(Bytes, Task)>,
}

impl ScaleUp {
    /// Returns true if `from` had nothing to send, and so needs a [`Task::NextChunk`].
    pub(super) fn enqueue(
        &mut self,
        from: GpuId,
        to: GpuId,
        bytes: Bytes,
        next: Task,
        world: &World,
    ) -> bool {
        if self.ports.is_empty() {
            let gpus = world.gpus_in(world.domain_of(from));
            (self.first_gpu, self.ports) = (gpus.start, gpus.map(|_| GpuPort::default()).collect());
        }
        let streams = &mut self.port(from).streams;
        let was_idle = streams.is_empty();
        match streams.iter_mut().find(|stream| stream.to == to) {
            Some(stream) => stream.messages.push_back((bytes, next)),
            None => streams.push_back(Stream { to, messages: [(bytes, next)].into() }),
        }
        was_idle
    }

    pub(super) fn send_chunk(
        &mut self,
        from: GpuId,
        world: &World,
        agenda: &mut Agenda,
        context: &mut Context,
    ) {
        let (now, link) = (context.now(), world.topology.scale_up());
        if self.port(from).sent_at > now {
            return agenda.add(self.port(from).sent_at, Task::NextChunk(from), context);
        }
        let mut stream = self.port(from).streams.pop_front().expect("a chunk for each task");
        let left = &mut stream.messages[0].0;
        let chunk = CHUNK.min(*left);
        *left -= chunk;
        context.tally().totals.scale_up_bytes += chunk.get();
        let duration = link.rate.time_to_send(chunk);
        let received_at = &mut self.port(stream.to).received_at;
        *received_at = (now + link.latency).max(*received_at).saturating_add(duration);
        if let Some((_, next)) = stream.messages.pop_front_if(|(left, _)| *left == Bytes::ZERO) {
            agenda.add(*received_at, next, context);
        }
        let port = self.port(from);
        port.sent_at = now.saturating_add(duration);
        if !stream.messages.is_empty() {
            port.streams.push_back(stream);
        }
        if !port.streams.is_empty() {
            agenda.add(port.sent_at, Task::NextChunk(from), context);
        }
    }

    fn port(&mut self, gpu: GpuId) -> &mut GpuPort {
        &mut self.ports[(gpu.0 - self.first_gpu) as usize]
    }
}
