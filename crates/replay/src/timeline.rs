//! Means of the cluster's state over equal intervals, in fixed memory, for a span not yet known.

use packetloom_report::{ReplayInterval, ReplaySummary};

/// The fields of a [`ReplayInterval`] after its start, in their order.
pub(crate) type Snapshot = [f64; 6];

const INTERVALS: usize = 512;

pub(crate) struct Timeline {
    /// Each field times the seconds that it held, summed over an interval.
    integrals: Vec<Snapshot>,
    width_s: f64,
    end_s: f64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { integrals: Vec::new(), width_s: 1.0, end_s: 0.0 }
    }
}

impl Timeline {
    /// `state` has held from the last call until `now_s`.
    pub fn extend_to(&mut self, now_s: f64, state: &Snapshot) {
        while now_s > self.width_s * INTERVALS as f64 {
            self.integrals = self.integrals.chunks(2).map(total).collect();
            self.width_s *= 2.0;
        }
        while self.end_s < now_s {
            let index = (self.end_s / self.width_s) as usize;
            let until_s = now_s.min((index + 1) as f64 * self.width_s);
            self.integrals.resize(index + 1, Snapshot::default());
            self.integrals[index] = plus(self.integrals[index], state, until_s - self.end_s);
            self.end_s = until_s;
        }
    }

    /// Fills in the makespan, the means over it, and those over each interval.
    pub fn report(&self, summary: &mut ReplaySummary) {
        let interval = |(index, integral): (usize, &Snapshot)| {
            let mut row = ReplayInterval::default();
            row.start_s = index as f64 * self.width_s;
            [
                row.gpu_utilization,
                row.waiting_jobs,
                row.fragmentation,
                row.shared_racks,
                row.mean_uplink_load,
                row.peak_uplink_load,
            ] = mean(integral, self.width_s.min(self.end_s - row.start_s));
            row
        };
        summary.timeline = self.integrals.iter().enumerate().map(interval).collect();
        summary.makespan_s = self.end_s;
        [
            summary.gpu_utilization,
            _,
            summary.fragmentation,
            summary.mean_shared_racks,
            summary.mean_uplink_load,
            summary.mean_peak_uplink_load,
        ] = mean(&total(&self.integrals), self.end_s.max(f64::MIN_POSITIVE));
    }
}

fn mean(integral: &Snapshot, seconds: f64) -> Snapshot {
    plus(Snapshot::default(), integral, 1.0 / seconds)
}

fn total(integrals: &[Snapshot]) -> Snapshot {
    integrals.iter().fold(Snapshot::default(), |sum, integral| plus(sum, integral, 1.0))
}

fn plus(sum: Snapshot, other: &Snapshot, factor: f64) -> Snapshot {
    std::array::from_fn(|field| sum[field] + factor * other[field])
}
