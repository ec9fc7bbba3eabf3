//! A queue pair's congestion control, turned into a window and a time for the next packet.

use packetloom_units::{Bytes, Rate, Time};

use crate::congestion::{Allowance, CongestionModel, Controller, Path, Sent};
use crate::stats::Stats;

#[derive(Default)]
pub(super) struct Pacer {
    /// The next packet may not start before this.
    pub(super) ready_at: Time,
    pub(super) window: u64,
    last_sent: Sent,
    control: Option<Control>,
}

struct Control {
    controller: Box<dyn Controller>,
    line_rate: Rate,
    window_cap: Bytes,
    first: Allowance,
    has_acted: bool,
}

impl Pacer {
    /// With no controller yet.
    pub(super) fn new(window: Bytes) -> Self {
        Self { window: window.get(), ..Self::default() }
    }

    pub(super) fn has_controller(&self) -> bool {
        self.control.is_some()
    }

    /// Puts it under a controller, if the model has one for `path`.
    pub(super) fn connect(&mut self, model: &dyn CongestionModel, path: &Path) {
        self.control = model.connect(path).map(|mut controller| {
            let (first, window_cap) = (controller.allowance(path.now), Bytes::new(self.window));
            Control { controller, line_rate: path.line_rate, window_cap, first, has_acted: false }
        });
        self.tell(path.now, |_| {});
    }

    /// Sets the most that may be unacknowledged, whatever the controller allows.
    #[inline]
    pub(super) fn cap(&mut self, window: Bytes, now: Time) {
        match &mut self.control {
            None => self.window = window.get(),
            Some(control) if control.window_cap == window => {}
            Some(control) => {
                control.window_cap = window;
                self.tell(now, |_| {});
            }
        }
    }

    #[inline]
    pub(super) fn warm_up(&self) {
        if let Some(control) = &self.control {
            packetloom_kernel::prefetch_lines::<1, _>(
                std::ptr::from_ref(&*control.controller).cast::<u8>(),
            );
        }
    }

    #[inline]
    pub(super) fn on_sent(&mut self, now: Time, size: u16) {
        let sent = Sent { now, size: Bytes::new(size.into()) };
        self.last_sent = sent;
        self.tell(now, |controller| controller.on_sent(&sent));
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
            let gap = self.last_sent.size.get() * 8_000_000_000_000 / rate.as_bps().max(1);
            self.last_sent.now + Time::from_ps(gap)
        };
    }

    pub(super) fn retire(&mut self, job: u32, stats: &mut Stats) {
        if let Some(control) = self.control.take() {
            control.controller.report(&mut stats.counters);
            if control.has_acted && control.controller.has_met_congestion() {
                stats.note_throttled(job);
            }
        }
    }
}
