//! A queue pair's congestion control, turned into a window and a time for the next packet.

use packetloom_units::{Bytes, Rate, Time};

use crate::congestion::{Allowance, Controller, Sent};
use crate::run::Tally;

#[derive(Default)]
pub(super) struct Throttle {
    /// The next packet may not start before this.
    pub(super) ready_at: Time,
    pub(super) window: u64,
    control: Option<Control>,
}

struct Control {
    controller: Box<dyn Controller>,
    last_sent: Sent,
    line_rate: Rate,
    window_cap: Bytes,
    first: Allowance,
    has_acted: bool,
}

impl Throttle {
    pub(super) fn new(
        controller: Option<Box<dyn Controller>>,
        line_rate: Rate,
        window_cap: Bytes,
        now: Time,
    ) -> Self {
        let control = controller.map(|mut controller| {
            let (first, last_sent) = (controller.allowance(now), Sent::default());
            Control { controller, last_sent, line_rate, window_cap, first, has_acted: false }
        });
        let mut throttle = Self { ready_at: Time::ZERO, window: window_cap.get(), control };
        throttle.tell(now, |_| {});
        throttle
    }

    #[inline]
    pub(super) fn warm_up(&self) {
        if let Some(control) = &self.control {
            packetloom_kernel::prefetch_line(std::ptr::from_ref(&*control.controller).cast::<u8>());
        }
    }

    #[inline]
    pub(super) fn on_sent(&mut self, now: Time, size: u16) {
        if let Some(control) = &mut self.control {
            let sent = Sent { now, size: Bytes::new(size.into()) };
            control.last_sent = sent;
            self.tell(sent.now, |controller| controller.on_sent(&sent));
        }
    }

    /// Tells the controller something. A new rate applies to the gap after the last packet too.
    #[inline]
    pub(super) fn tell(&mut self, now: Time, news: impl FnOnce(&mut dyn Controller)) {
        let Some(control) = &mut self.control else { return };
        news(&mut *control.controller);
        let Allowance { rate, window } = control.controller.allowance(now);
        control.has_acted |= rate < control.first.rate || window < control.first.window;
        self.window = window.min(control.window_cap).get();
        self.ready_at = if rate >= control.line_rate {
            Time::ZERO
        } else {
            let gap = control.last_sent.size.get() * 8_000_000_000_000 / rate.as_bps().max(1);
            control.last_sent.now + Time::from_ps(gap)
        };
    }

    pub(super) fn retire(&mut self, tally: &mut Tally) {
        if let Some(control) = self.control.take() {
            control.controller.report(&mut tally.counters);
            tally.totals.throttled_connections +=
                u64::from(control.has_acted && control.controller.has_met_congestion());
        }
    }
}
