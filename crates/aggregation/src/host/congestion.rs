//! ATP's congestion window: five packets more for each window of results, half after a mark or loss.

const INCREASE: f64 = 5.0;

pub(super) struct CongestionWindow {
    packets: f64,
    most: f64,
    /// Packets before this number were sent before the last cut, and cause no other.
    cut_at: u64,
}

impl CongestionWindow {
    /// Starts at half of the `most` packets that it may reach.
    pub fn new(most: u32) -> Self {
        Self { packets: f64::from(most.div_ceil(2)), most: most.into(), cut_at: 0 }
    }

    /// Out of line, or the conversion is made even where there is no such window.
    #[inline(never)]
    pub fn packets(&self) -> usize {
        self.packets as usize
    }

    pub fn on_result(&mut self) {
        self.packets = (self.packets + INCREASE / self.packets).min(self.most);
    }

    /// The packet numbered `number` was marked or lost, and `next` is the first not yet sent.
    pub fn on_congestion(&mut self, number: u64, next: u64) {
        if number >= self.cut_at {
            (self.packets, self.cut_at) = ((self.packets / 2.0).max(1.0), next);
        }
    }
}
