//! Who used each link, and for how long.
//!
//! The fabric counts bytes by link, not by job. A job's run alone tells its own share: exactly
//! under ECMP, where it takes the same paths in both runs, and roughly otherwise. Jobs are taken
//! to send evenly while they run. Times here are nanoseconds.

use std::collections::BTreeMap;

use packetloom_aggregation::Usage;
use packetloom_collectives::Workload;
use packetloom_fabric::{JobOutcome, LinkRecord};
use packetloom_report::{JobAggregation, JobSummary, Summary};
use packetloom_topology::{GpuId, LinkId, Topology};
use packetloom_units::{Bytes, Rate, Time};

use super::links::UsualRates;
use super::reruns::JobProgress;
use crate::plan::PlacedJob;
use crate::run::aggregation;
use crate::{Plan, Results, Scenario};

/// A job with less than this share of a link's traffic has no part in filling it.
const NEGLIGIBLE: f64 = 0.03;
/// A job that takes less than this times its time alone has not been slowed by others.
pub(super) const SLOWED: f64 = 1.02;
/// Traffic that meets nothing still leaves so many packets waiting.
const FEW_PACKETS: u64 = 4;
/// Deep buffers share room for so many packets, which bounds the memory of their run.
const DEEP_PACKETS: u64 = 1 << 23;
const DEEP_LANE: [Bytes; 2] = [Bytes::from_mib(4), Bytes::from_mib(1024)];

/// What a job did alone.
pub(super) struct SoloRun {
    pub(super) duration: Option<Time>,
    attempt: JobProgress,
    /// The payload that it put on each link, in their order.
    payloads: Vec<(LinkId, u64)>,
}

impl SoloRun {
    pub(super) fn of(results: &Results) -> Self {
        let used = results.outcome.links.iter().filter(|record| record.payload.get() > 0);
        Self {
            duration: results.summary.jobs[0].duration(),
            attempt: JobProgress::of(results, 0),
            payloads: used.map(|record| (record.link, record.payload.get())).collect(),
        }
    }
}

/// The run of all jobs together, with each link's time divided among them.
pub(super) struct Evidence<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) topology: &'a Topology,
    pub(super) summary: &'a Summary,
    /// The links that were ever down, and the others that were ever lossy.
    pub(super) down: Vec<LinkId>,
    pub(super) lossy: Vec<LinkId>,
    /// The room for each lane in a run that is to have neither back-pressure nor drops.
    pub(super) deep_buffer: Bytes,
    /// What came of the in-network sums of each job that has any.
    pub(super) sums: BTreeMap<usize, JobAggregation>,
    /// The summary leaves out the counts that the hybrid level only estimates. The outcome has them.
    results: &'a Results,
    usual_rates: UsualRates,
    placed: &'a [PlacedJob],
    records: &'a [LinkRecord],
    solos: &'a [SoloRun],
    /// For each link, the jobs that use it and the time for which each does.
    users: BTreeMap<LinkId, Vec<(usize, f64)>>,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(plan: &'a Plan<'a>, results: &'a Results, solos: &'a [SoloRun]) -> Self {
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
        let broken = records.iter().filter(|record| record.had_loss).map(|record| record.link);
        let (down, lossy) =
            broken.partition(|link| records[link.index()].lowest_rate == Rate::ZERO);
        let sums = Usage::of(&results.outcome).jobs.into_iter();
        Self {
            sums: sums.map(|(job, usage)| (job as usize, aggregation::of_job(&usage))).collect(),
            results,
            down,
            lossy,
            deep_buffer: deep_buffer(scenario, records),
            usual_rates: UsualRates::of(&scenario.topology),
            scenario,
            topology: &scenario.topology,
            summary,
            placed: &plan.jobs,
            records,
            solos,
            users,
        }
    }

    pub(super) fn about(&self, job: usize) -> JobView<'_> {
        JobView { evidence: self, job }
    }

    pub(super) fn record(&self, link: LinkId) -> LinkRecord {
        self.records.get(link.index()).copied().unwrap_or_default()
    }

    pub(super) fn is_lossless(&self) -> bool {
        self.scenario.switch.flow_control.is_lossless()
    }

    /// Whether any packet was dropped or trimmed.
    pub(super) fn has_overflowed(&self) -> bool {
        self.results.outcome.totals.drops + self.results.outcome.totals.trims > 0
    }

    /// Whether what happened to packets was counted. A sentence quotes no estimate of that.
    pub(super) fn is_exact(&self) -> bool {
        self.scenario.fidelity().is_exact()
    }

    pub(super) fn has_queue(&self, link: LinkId) -> bool {
        self.record(link).longest_queue > self.scenario.nic.mtu * FEW_PACKETS
    }

    /// The least rate of `link`; its own if it was ever down.
    pub(super) fn least_rate(&self, link: LinkId) -> Rate {
        let lowest = Some(self.record(link).lowest_rate).filter(|&rate| rate > Rate::ZERO);
        lowest.unwrap_or(self.topology.link(link).rate)
    }

    /// The rate of `link` without faults, or that of its like if theirs is higher.
    pub(super) fn usual_rate(&self, link: LinkId) -> Rate {
        self.usual_rates.of_link(self.topology, link).max(self.topology.link(link).rate)
    }

    pub(super) fn is_slow(&self, link: LinkId) -> bool {
        self.least_rate(link) < self.usual_rate(link)
    }

    /// When a job started, and when it finished or the run ended.
    fn span(&self, job: usize) -> (f64, f64) {
        let job = &self.summary.jobs[job];
        (
            job.start_ns.0.as_ns_f64(),
            job.finish_ns.unwrap_or(self.summary.sim_time_ns).0.as_ns_f64(),
        )
    }
}

fn deep_buffer(scenario: &Scenario, records: &[LinkRecord]) -> Bytes {
    let mtu = scenario.nic.mtu;
    let may_grow = |record: &&LinkRecord| match scenario.switch.flow_control.is_lossless() {
        true => record.paused > Time::ZERO,
        false => record.longest_queue > mtu * FEW_PACKETS,
    };
    let lanes = records.iter().filter(may_grow).count().max(1);
    (mtu * DEEP_PACKETS / lanes as u64).clamp(DEEP_LANE[0], DEEP_LANE[1])
}

/// A job's time on a link while another job ran.
struct LinkShare {
    job: usize,
    /// If it sent evenly.
    likely: f64,
    /// If it did not, as when it stalled for a timeout.
    most: f64,
}

/// The evidence during one job's run.
pub(super) struct JobView<'a> {
    pub(super) evidence: &'a Evidence<'a>,
    pub(super) job: usize,
}

impl JobView<'_> {
    pub(super) fn summary(&self) -> &JobSummary {
        &self.evidence.summary.jobs[self.job]
    }

    pub(super) fn outcome(&self) -> &JobOutcome {
        &self.evidence.results.outcome.jobs[self.job]
    }

    pub(super) fn sums(&self) -> Option<&JobAggregation> {
        self.evidence.sums.get(&self.job)
    }

    pub(super) fn duration(&self) -> f64 {
        self.attempt().time
    }

    pub(super) fn attempt(&self) -> JobProgress {
        JobProgress::of(self.evidence.results, self.job)
    }

    /// What the other jobs cost it.
    pub(super) fn gain_alone(&self) -> f64 {
        self.attempt().gain_in(self.evidence.solos[self.job].attempt)
    }

    pub(super) fn is_slowed(&self) -> bool {
        self.duration() > SLOWED * (self.duration() - self.gain_alone())
    }

    pub(super) fn workload(&self) -> &dyn Workload {
        &*self.evidence.placed[self.job].workload
    }

    /// In rank order.
    pub(super) fn gpus(&self) -> &[GpuId] {
        &self.evidence.placed[self.job].gpus
    }

    /// What the job put on `link` when it ran alone.
    pub(super) fn payload(&self, link: LinkId) -> u64 {
        let payloads = &self.evidence.solos[self.job].payloads;
        payloads.binary_search_by_key(&link, |&(link, _)| link).map_or(0, |at| payloads[at].1)
    }

    /// The links that carry the job's data.
    pub(super) fn links(&self) -> impl Iterator<Item = LinkId> {
        self.evidence.solos[self.job].payloads.iter().map(|&(link, _)| link)
    }

    /// How long `link` was sending while the job ran.
    pub(super) fn busy(&self, link: LinkId) -> f64 {
        self.users(link).map(|user| user.likely).sum()
    }

    /// The part of that which was for the job itself.
    pub(super) fn own_time(&self, link: LinkId) -> f64 {
        self.users(link).find(|user| user.job == self.job).map_or(0.0, |user| user.likely)
    }

    /// How long `link` was paused or out of credit while the job ran.
    pub(super) fn blocked(&self, link: LinkId) -> f64 {
        let LinkRecord { paused, busy, .. } = self.evidence.record(link);
        paused.as_ns_f64() * self.busy(link) / busy.as_ns_f64().max(1.0)
    }

    /// The jobs with a real part of what `link` sent while the job ran, the largest first.
    pub(super) fn main_users(&self, link: LinkId) -> Vec<usize> {
        let mut users: Vec<_> = self.users(link).collect();
        users.sort_by(|a, b| b.likely.total_cmp(&a.likely));
        let threshold = NEGLIGIBLE * users.first().map_or(0.0, |largest| largest.likely);
        users.into_iter().filter(|user| user.most > threshold).map(|user| user.job).collect()
    }

    /// Those of them that are other jobs.
    pub(super) fn others(&self, link: LinkId) -> Vec<usize> {
        self.main_users(link).into_iter().filter(|&job| job != self.job).collect()
    }

    /// The same, if other jobs cost this one any time.
    pub(super) fn rivals(&self, link: LinkId) -> Vec<usize> {
        if self.is_slowed() { self.others(link) } else { Vec::new() }
    }

    fn users(&self, link: LinkId) -> impl Iterator<Item = LinkShare> {
        let (start, end) = self.evidence.span(self.job);
        self.evidence.users.get(&link).into_iter().flatten().map(move |&(job, time)| {
            let (other_start, other_end) = self.evidence.span(job);
            let overlap = end.min(other_end) - start.max(other_start);
            let likely =
                if overlap > 0.0 { time * overlap / (other_end - other_start) } else { 0.0 };
            LinkShare { job, likely, most: time.min(overlap) }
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
