//! The time that summing takes: one packet after another at the unit's rate, and then its latency.

use std::collections::VecDeque;

use packetloom_fabric::Packet;
use packetloom_fabric::switch::{Held, StageContext};
use packetloom_units::{Bytes, Rate, Time};

use crate::{Aggregation, wire::Segment};

const INPUT_TIMER: u32 = 0;
const OUTPUT_TIMER: u32 = 1;

pub(super) struct Unit {
    rate: Option<Rate>,
    latency: Time,
    free_at: Time,
    /// Packets that wait for the unit keep their buffer, which holds their senders back.
    inputs: TimedQueue<Held>,
    outputs: TimedQueue<Segment>,
}

impl Unit {
    pub fn new(config: &Aggregation) -> Self {
        Self {
            rate: config.rate,
            latency: config.latency,
            free_at: Time::ZERO,
            inputs: TimedQueue { token: INPUT_TIMER, entries: VecDeque::new() },
            outputs: TimedQueue { token: OUTPUT_TIMER, entries: VecDeque::new() },
        }
    }

    /// Ends a packet here. Any `output` that it gives rise to is due when the unit is done with it.
    #[inline(always)]
    pub fn take(
        &mut self,
        packet: &Packet,
        output: Option<Segment>,
        switch: &mut StageContext<'_>,
    ) {
        let start = self.free_at.max(switch.now());
        if start == switch.now() {
            switch.consume(packet);
        } else if let Some(held) = switch.hold(packet) {
            self.inputs.push(start, held, switch);
        }
        let size = Bytes::new(packet.size().into());
        self.free_at = start + self.rate.map_or(Time::ZERO, |rate| rate.time_to_send(size));
        if let Some(output) = output {
            self.outputs.push(self.free_at + self.latency, output, switch);
        }
    }

    /// After a timer, call this until it returns `None`.
    pub fn next_output(&mut self, token: u32, switch: &mut StageContext<'_>) -> Option<Segment> {
        if token == OUTPUT_TIMER {
            return self.outputs.pop_due(switch);
        }
        while let Some(held) = self.inputs.pop_due(switch) {
            switch.release(held);
        }
        None
    }
}

/// Things in order of time, with a timer set for the first.
struct TimedQueue<T> {
    token: u32,
    entries: VecDeque<(Time, T)>,
}

impl<T> TimedQueue<T> {
    fn push(&mut self, time: Time, entry: T, switch: &mut StageContext<'_>) {
        if self.entries.is_empty() {
            switch.set_timer(time, self.token);
        }
        self.entries.push_back((time, entry));
    }

    fn pop_due(&mut self, switch: &mut StageContext<'_>) -> Option<T> {
        let &(time, _) = self.entries.front()?;
        if time > switch.now() {
            switch.set_timer(time, self.token);
            return None;
        }
        self.entries.pop_front().map(|(_, entry)| entry)
    }
}
