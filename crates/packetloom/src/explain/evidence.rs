//! Who used each link, and for how long.
//!
//! The fabric counts bytes by link, not by job. A job's run alone tells its own share: exactly
//! under ECMP, where it takes the same paths in both runs, and roughly otherwise. Jobs are taken
//! to send evenly while they run. Times here are nanoseconds.

use std::collections::BTreeMap;

use packetloom_fabric::LinkRecord;
use packetloom_report::{JobSummary, Summary};
use packetloom_topology::{LinkId, Topology};
use packetloom_units::Time;

use crate::plan::PlacedJob;
use crate::{Plan, Results, Scenario};

/// A job with less than this share of a link's traffic has no part in filling it.
const NEGLIGIBLE: f64 = 0.03;

/// What a job did alone.
pub(super) struct Solo {
    pub(super) duration: Option<Time>,
    /// The payload that it put on each link.
    payloads: Vec<(LinkId, u64)>,
}

impl Solo {
    pub(super) fn of(results: &Results) -> Self {
        let used = results.outcome.links.iter().filter(|record| record.payload.get() > 0);
        Self {
            duration: results.summary.jobs[0].duration(),
            payloads: used.map(|record| (record.link, record.payload.get())).collect(),
        }
    }
}

/// The run of all jobs together, with each link's time divided among them.
pub(super) struct Evidence<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) topology: &'a Topology,
    pub(super) summary: &'a Summary,
    pub(super) placed: &'a [PlacedJob],
    records: &'a [LinkRecord],
    solos: &'a [Solo],
    /// For each link, the jobs that use it and the time for which each does.
    users: BTreeMap<LinkId, Vec<(usize, f64)>>,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(plan: &'a Plan<'a>, results: &'a Results, solos: &'a [Solo]) -> Self {
        let records = &results.outcome.links;
        let mut users: BTreeMap<LinkId, Vec<(usize, f64)>> = BTreeMap::new();
        for (job, solo) in solos.iter().enumerate() {
            for &(link, payload) in &solo.payloads {
                users.entry(link).or_default().push((job, payload as f64));
            }
        }
        for (link, users) in &mut users {
            let busy = records.get(link.index()).map_or(0.0, |record| record.busy.as_ns_f64());
            let payload: f64 = users.iter().map(|user| user.1).sum();
            users.iter_mut().for_each(|user| user.1 *= busy / payload);
        }
        let (scenario, summary) = (plan.scenario, &results.summary);
        Self {
            scenario,
            topology: &scenario.topology,
            summary,
            placed: &plan.jobs,
            records,
            solos,
            users,
        }
    }

    pub(super) fn about(&self, job: usize) -> View<'_> {
        View { evidence: self, job }
    }

    pub(super) fn record(&self, link: LinkId) -> LinkRecord {
        self.records.get(link.index()).copied().unwrap_or_default()
    }

    /// When a job started, and when it finished or the run ended.
    fn span(&self, job: usize) -> (f64, f64) {
        let job = &self.summary.jobs[job];
        (
            job.start_ns.0.as_ns_f64(),
            job.finish_ns.unwrap_or(self.summary.sim_time_ns).0.as_ns_f64(),
        )
    }

    /// The names of a link's sender and receiver.
    pub(super) fn ends(&self, link: LinkId) -> [String; 2] {
        [self.topology.link_source(link).0, self.topology.link(link).peer]
            .map(|end| self.topology.name(end))
    }
}

/// The evidence during one job's run.
pub(super) struct View<'a> {
    pub(super) evidence: &'a Evidence<'a>,
    pub(super) job: usize,
}

impl View<'_> {
    pub(super) fn summary(&self) -> &JobSummary {
        &self.evidence.summary.jobs[self.job]
    }

    pub(super) fn duration(&self) -> f64 {
        let (start, end) = self.evidence.span(self.job);
        (end - start).max(0.0)
    }

    /// The links that carry the job's data.
    pub(super) fn links(&self) -> impl Iterator<Item = LinkId> {
        self.evidence.solos[self.job].payloads.iter().map(|&(link, _)| link)
    }

    /// How long `link` was sending while the job ran.
    pub(super) fn busy(&self, link: LinkId) -> f64 {
        self.users(link).map(|(_, time)| time).sum()
    }

    /// The part of that which was for the job itself.
    pub(super) fn own_time(&self, link: LinkId) -> f64 {
        self.users(link).find(|&(job, _)| job == self.job).map_or(0.0, |(_, time)| time)
    }

    /// How long `link` was paused or out of credit while the job ran.
    pub(super) fn blocked(&self, link: LinkId) -> f64 {
        let LinkRecord { paused, busy, .. } = self.evidence.record(link);
        paused.as_ns_f64() * self.busy(link) / busy.as_ns_f64().max(1.0)
    }

    /// The jobs with a real part of what `link` sent while the job ran, the largest first.
    pub(super) fn main_users(&self, link: LinkId) -> Vec<usize> {
        let mut users: Vec<_> = self.users(link).collect();
        users.sort_by(|a, b| b.1.total_cmp(&a.1));
        let threshold = NEGLIGIBLE * users.first().map_or(0.0, |largest| largest.1);
        users.into_iter().filter(|&(_, time)| time > threshold).map(|(job, _)| job).collect()
    }

    /// Those of them that are other jobs.
    pub(super) fn others(&self, link: LinkId) -> Vec<usize> {
        self.main_users(link).into_iter().filter(|&job| job != self.job).collect()
    }

    fn users(&self, link: LinkId) -> impl Iterator<Item = (usize, f64)> {
        let (start, end) = self.evidence.span(self.job);
        self.evidence.users.get(&link).into_iter().flatten().map(move |&(job, time)| {
            let (other_start, other_end) = self.evidence.span(job);
            let overlap = end.min(other_end) - start.max(other_start);
            (job, if overlap > 0.0 { time * overlap / (other_end - other_start) } else { 0.0 })
        })
    }
}

/// The first of `links` with the highest `score`.
pub(super) fn highest(
    links: impl Iterator<Item = LinkId>,
    score: impl Fn(LinkId) -> f64,
) -> Option<LinkId> {
    links.map(|link| (link, score(link))).min_by(|a, b| b.1.total_cmp(&a.1)).map(|(link, _)| link)
}
