//! Means of the cluster's state over equal intervals, in fixed memory, for a span not yet known.

use crate::Snapshot;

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
    pub fn end_s(&self) -> f64 {
        self.end_s
    }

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

    pub fn means(&self) -> Vec<Snapshot> {
        let mean = |(index, integral): (usize, &Snapshot)| {
            let start_s = index as f64 * self.width_s;
            let seconds = self.width_s.min(self.end_s - start_s);
            plus(Snapshot { start_s, ..Snapshot::default() }, integral, 1.0 / seconds)
        };
        self.integrals.iter().enumerate().map(mean).collect()
    }

    pub fn mean(&self) -> Snapshot {
        plus(Snapshot::default(), &total(&self.integrals), 1.0 / self.end_s.max(f64::MIN_POSITIVE))
    }
}

fn total(integrals: &[Snapshot]) -> Snapshot {
    integrals.iter().fold(Snapshot::default(), |sum, integral| plus(sum, integral, 1.0))
}

fn plus(sum: Snapshot, other: &Snapshot, factor: f64) -> Snapshot {
    Snapshot {
        start_s: sum.start_s,
        gpu_utilization: sum.gpu_utilization + factor * other.gpu_utilization,
        waiting_jobs: sum.waiting_jobs + factor * other.waiting_jobs,
        fragmentation: sum.fragmentation + factor * other.fragmentation,
        shared_racks: sum.shared_racks + factor * other.shared_racks,
        mean_uplink_load: sum.mean_uplink_load + factor * other.mean_uplink_load,
        peak_uplink_load: sum.peak_uplink_load + factor * other.peak_uplink_load,
    }
}
