//! Trimmed headers, which share a port with data by weight, as in NDP.
//!
//! Each header makes its sender try again. If they all went first, those of a large incast would
//! fill the link and no data would ever get through.

use std::collections::VecDeque;

use packetloom_units::Time;

use super::Links;
use crate::context::Context;
use crate::packet::Packet;
use crate::timer::Timer;

/// While data waits, headers get one part in so many of the link.
const PARTS_OF_LINK: u64 = 8;

/// The headers of one port.
#[derive(Default)]
pub(super) struct HeaderQueue {
    waiting: VecDeque<Packet>,
    /// Until when those that have left have used up their share.
    spent_until: Time,
}

impl Links {
    #[inline(never)]
    pub(super) fn send_trimmed(&mut self, port: usize, header: Packet, context: &mut Context) {
        self.trimmed.resize_with(self.ports.len(), HeaderQueue::default);
        let waiting = &mut self.trimmed[port].waiting;
        waiting.push_back(header);
        if waiting.len() == 1 {
            self.on_header_turn(port, context);
        }
    }

    /// Sends up to a full packet's worth of headers, and sets [`Timer::Headers`] if more wait.
    pub(crate) fn on_header_turn(&mut self, index: usize, context: &mut Context) {
        let (port, now) = (&self.ports[index], context.now());
        let weight = if port.backlog == 0 { 1 } else { PARTS_OF_LINK };
        let each = port.rough_time_for(weight * u64::from(self.header));
        let turn_end = now + port.rough_time_for(weight * u64::from(self.largest_packet));
        while self.trimmed[index].spent_until <= turn_end {
            let queue = &mut self.trimmed[index];
            let Some(header) = queue.waiting.pop_front() else { return };
            queue.spent_until = queue.spent_until.max(now) + each;
            self.send_first(self.shape, index, header, context);
        }
        if !self.trimmed[index].waiting.is_empty() {
            Timer::Headers(index).set(self.trimmed[index].spent_until, context);
        }
    }
}
