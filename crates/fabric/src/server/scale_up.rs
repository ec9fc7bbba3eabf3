//! The interconnect inside a scale-up domain, such as NVLink.
//!
//! It moves whole chunks, not packets, through a non-blocking switch. Each GPU has one port in
//! each direction. A sender serves its destinations in turn, and a receiver takes chunks in the
//! order sent. Nothing holds a sender back when its receiver is busy.

use std::{collections::VecDeque, ops::Range};

use packetloom_topology::GpuId;
use packetloom_units::{Bytes, Time};

use crate::collections::ShortQueue;
use crate::context::Context;
use crate::network::Network;
use crate::tasks::{Task, TaskQueue};

/// The most that one destination is sent in its turn.
const CHUNK: Bytes = Bytes::from_mib(1);

pub(super) struct ScaleUp {
    gpus: Range<u32>,
    /// Empty until something is sent.
    ports: Vec<GpuPort>,
}

#[derive(Default)]
struct GpuPort {
    /// When it will have finished sending, and receiving, the chunks that it has begun.
    sent_at: Time,
    received_at: Time,
    /// In turn. The last to end is kept, with no messages, for the next to use.
    streams: VecDeque<Stream>,
}

/// What one GPU has for another: the bytes left of each message, and what to do when it is there.
struct Stream {
    to: GpuId,
    messages: ShortQueue<(Bytes, Task)>,
}

impl ScaleUp {
    pub(super) fn new(gpus: Range<u32>) -> Self {
        Self { gpus, ports: Vec::new() }
    }

    pub(super) fn holds(&self, gpu: GpuId) -> bool {
        self.gpus.contains(&gpu.0)
    }

    /// Returns true if `from` had nothing to send, and so needs a [`Task::NextChunk`].
    #[inline(always)]
    pub(super) fn enqueue(&mut self, from: GpuId, to: GpuId, bytes: Bytes, next: Task) -> bool {
        let (messages, was_idle) = self.messages_between(from, to);
        messages.push_back((bytes, next));
        was_idle
    }

    #[inline(always)]
    fn messages_between(
        &mut self,
        from: GpuId,
        to: GpuId,
    ) -> (&mut ShortQueue<(Bytes, Task)>, bool) {
        if self.ports.is_empty() {
            std::hint::cold_path();
            self.ports.resize_with(self.gpus.len(), GpuPort::default);
        }
        let streams = &mut self.port(from).streams;
        if streams.front().is_some_and(|stream| stream.messages.is_empty()) {
            let kept = &mut streams[0];
            kept.to = to;
            return (&mut kept.messages, true);
        }
        let was_idle = streams.is_empty();
        let stream = match streams.iter().position(|stream| stream.to == to) {
            Some(index) => &mut streams[index],
            None => streams.push_back_mut(Stream { to, messages: ShortQueue::default() }),
        };
        (&mut stream.messages, was_idle)
    }

    pub(super) fn send_chunk(
        &mut self,
        from: GpuId,
        network: &Network,
        tasks: &mut TaskQueue,
        context: &mut Context,
    ) {
        let (now, link) = (context.now(), network.topology.scale_up());
        if self.port(from).sent_at > now {
            return tasks.add(self.port(from).sent_at, Task::NextChunk(from), context);
        }
        let stream = self.port(from).streams.front_mut().expect("a chunk for each task");
        let (left, _) = stream.messages.front_mut().expect("a message in each stream");
        let chunk = CHUNK.min(*left);
        *left -= chunk;
        let ended = (*left == Bytes::ZERO).then(|| stream.messages.pop_front()).flatten();
        let (to, is_spent) = (stream.to, stream.messages.is_empty());
        context.stats().totals.scale_up_bytes += chunk.get();
        let duration = link.rate.time_to_send(chunk);
        let received_at = &mut self.port(to).received_at;
        *received_at = (now + link.latency).max(*received_at).saturating_add(duration);
        if let Some((_, next)) = ended {
            tasks.add(*received_at, next, context);
        }
        let port = self.port(from);
        port.sent_at = now.saturating_add(duration);
        if !is_spent {
            port.streams.rotate_left(1);
        } else if port.streams.len() > 1 {
            port.streams.pop_front();
        } else {
            return;
        }
        tasks.add(port.sent_at, Task::NextChunk(from), context);
    }

    fn port(&mut self, gpu: GpuId) -> &mut GpuPort {
        &mut self.ports[(gpu.0 - self.gpus.start) as usize]
    }
}
