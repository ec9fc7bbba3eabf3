//! How much jobs that share links slow each other, when each computes and sends by turns.
//!
//! Jobs meet only while both send. So their iterations are followed phase by phase, and whenever
//! one begins or stops sending, those that send share the links max-min fairly.

mod shared_links;
mod tenant;

use packetloom_collectives::Workload;
use packetloom_flow::{FlowModel, Footprint};
use packetloom_units::{Purpose, Random, mix};

use self::shared_links::SharedLinks;
pub use self::tenant::Tenant;

/// The iterations that are followed in all, where the jobs are too many for each to have its own.
const ITERATIONS_OF_A_SET: usize = 192;
const FEWEST_ITERATIONS: usize = 3;
/// How much shorter than the longest a period that is ours to choose may be.
const CHOSEN_RATIO: f64 = 3.0;
/// A period that is shorter still is followed as if it were this much shorter. It meets all phases
/// of the longest either way.
const FOLLOWED_RATIO: f64 = 32.0;

/// A job that sends across the fabric.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Sender<'a> {
    /// What one iteration puts on the links.
    pub footprint: &'a Footprint,
    /// What it does in between.
    pub pace: Pace,
    /// When it started. Jobs of stated periods that started together begin in step.
    pub since_s: f64,
    /// For a job of a stated period: the share of that after which it begins, whenever it started.
    pub phase: Option<f64>,
}

/// The compute of one iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pace {
    /// The part during which the job sends nothing.
    pub silent_s: f64,
    /// All of it. The rest runs while the job sends.
    pub compute_s: f64,
    /// The iteration of the job alone and ideally placed.
    pub ideal_s: f64,
    /// Whether that is the job's real period, and not only in proportion to its traffic.
    pub is_stated: bool,
}

/// How one job of a set iterates.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cycle {
    /// What its traffic and its compute are multiplied by, so that its period is its own.
    pub stretch: f64,
    /// When its first iteration begins.
    pub start_s: f64,
    /// Its mean iteration among the others, before it is stretched.
    pub period_s: f64,
}

/// The cycles of `jobs`, over so many `iterations` of the slowest.
pub fn cycles(model: &FlowModel, jobs: &[Sender], iterations: u32) -> Vec<Cycle> {
    let mut cycles = out_of_step(jobs, model.conditions().seed);
    if let Some(mut links) = SharedLinks::of(model, jobs) {
        let periods = follow(jobs, &cycles, &mut links, iterations.max(1) as usize);
        cycles.iter_mut().zip(periods).for_each(|(cycle, period_s)| cycle.period_s = period_s);
    }
    cycles
}

/// `iterations`, or fewer where the `jobs` are so many that following them would take long.
pub fn affordable(iterations: u32, jobs: usize) -> u32 {
    iterations.min((ITERATIONS_OF_A_SET / jobs.max(1)).max(FEWEST_ITERATIONS) as u32)
}

impl<'a> Sender<'a> {
    /// From its parts.
    pub fn new(footprint: &'a Footprint, pace: Pace, since_s: f64) -> Self {
        Self { footprint, pace, since_s, phase: None }
    }

    /// Its iteration with the fabric to itself.
    pub fn alone_s(&self) -> f64 {
        (self.pace.silent_s + self.footprint.alone_s).max(self.pace.compute_s)
    }
}

impl Pace {
    /// Of a job that ideally sends for `sending_s`, which is `comm_fraction` of its iteration.
    pub fn of_fraction(comm_fraction: f64, sending_s: f64) -> Self {
        // A smaller share changes no result, and its compute would outlast the clock.
        let ideal_s = sending_s / comm_fraction.max(1e-4);
        let compute_s = ideal_s - sending_s;
        Self { silent_s: compute_s, compute_s, ideal_s, is_stated: false }
    }

    /// Of a `workload` that has its own compute, and ideally sends for `sending_s`.
    pub fn of_program(workload: &dyn Workload, sending_s: f64) -> Self {
        let (mut silent_s, mut compute_s) = (0.0f64, 0.0f64);
        for bound in (0..workload.ranks()).map(|rank| workload.compute_bound(rank)) {
            silent_s = silent_s.max(bound.silent.as_secs_f64());
            compute_s = compute_s.max(bound.critical_path.as_secs_f64());
        }
        Self { silent_s, compute_s, ideal_s: compute_s.max(silent_s + sending_s), is_stated: true }
    }
}

/// How many times as long as `ideal_s` an iteration of `period_s` is. A lucky hash can beat the
/// ideal place's, but no job is credited with more than ideal.
pub fn slowdown(period_s: f64, ideal_s: f64) -> f64 {
    let ratio = period_s / ideal_s;
    if ratio.is_finite() && ratio > 1.0 + 1e-9 { ratio } else { 1.0 }
}

/// Seeded starts, and periods so far apart that a few iterations bring each pair of jobs through
/// all phases. Drawn one by one, two periods could be close enough to stay in step.
fn out_of_step(jobs: &[Sender], seed: u64) -> Vec<Cycle> {
    let alone = |job: &Sender| Cycle { stretch: 1.0, start_s: 0.0, period_s: job.alone_s() };
    let mut cycles = Vec::from_iter(jobs.iter().map(alone));
    if jobs.len() < 2 {
        return cycles;
    }
    let first_links = jobs.iter().filter_map(|job| job.footprint.links.first());
    let index = first_links.fold(0, |index, (link, _)| mix(index ^ u64::from(link.0)));
    let mut random = Random::new(seed, Purpose::Traffic, index);
    let longest_s = cycles.iter().map(|cycle| cycle.period_s).fold(0.0, f64::max);

    let unstated = (0..jobs.len()).filter(|&job| !jobs[job].pace.is_stated);
    let mut drawn = Vec::from_iter(unstated.map(|job| {
        (cycles[job].period_s.max(longest_s / CHOSEN_RATIO) * (1.0 + 0.1 * random.unit()), job)
    }));
    drawn.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (ratio, mut last_s) = (libm::exp2(1.0 / jobs.len() as f64), 0.0);
    for (period_s, job) in drawn {
        last_s = period_s.max(last_s * ratio);
        cycles[job].stretch = last_s / cycles[job].period_s;
        cycles[job].start_s = last_s * random.unit();
    }

    let mut starts: Vec<(f64, f64)> = Vec::new();
    for (job, cycle) in jobs.iter().zip(&mut cycles).filter(|(job, _)| job.pace.is_stated) {
        let known = starts.iter().find(|start| start.0 == job.since_s).map(|start| start.1);
        let known = job.phase.map(|phase| phase * cycle.period_s).or(known);
        cycle.start_s = known.unwrap_or_else(|| {
            let start_s = if starts.is_empty() { 0.0 } else { cycle.period_s * random.unit() };
            starts.push((job.since_s, start_s));
            start_s
        });
    }
    cycles
}

/// A job on its way through its iterations.
struct Progress {
    stretch: f64,
    /// When its present iteration began.
    began_s: f64,
    /// When it next begins to send, unless it is sending.
    sends_at_s: f64,
    /// The time that the rest of its traffic would take alone.
    left_s: f64,
    /// How many iterations it has ended since all started.
    ended: usize,
    first_end_s: f64,
}

/// Each job's mean iteration, from the first that it begins once all have started.
fn follow(
    jobs: &[Sender],
    cycles: &[Cycle],
    links: &mut SharedLinks,
    iterations: usize,
) -> Vec<f64> {
    let longest_s = cycles.iter().map(|cycle| cycle.period_s * cycle.stretch).fold(0.0, f64::max);
    let mut all = Vec::from_iter(jobs.iter().zip(cycles).map(|(job, cycle)| {
        let stretch = cycle.stretch.max(longest_s / FOLLOWED_RATIO / cycle.period_s);
        let (began_s, sends_at_s) = (cycle.start_s, cycle.start_s + stretch * job.pace.silent_s);
        Progress { stretch, began_s, sends_at_s, left_s: 0.0, ended: 0, first_end_s: 0.0 }
    }));
    let (mut is_sending, mut speeds) = (vec![false; jobs.len()], vec![0.0; jobs.len()]);
    let (mut now_s, mut unfinished) = (0.0, jobs.len());
    let last_start_s = cycles.iter().map(|cycle| cycle.start_s).fold(0.0, f64::max);
    // Events this close are one, so that jobs in step stay so.
    let instant_s = longest_s * 1e-9;
    while unfinished > 0 {
        let wait_s = |job: usize| match is_sending[job] {
            true => all[job].left_s / speeds[job],
            false => all[job].sends_at_s - now_s,
        };
        let step_s = (0..jobs.len()).map(wait_s).fold(f64::INFINITY, f64::min).max(0.0);
        now_s += step_s;
        for (index, (job, own)) in jobs.iter().zip(&mut all).enumerate() {
            if is_sending[index] {
                own.left_s -= step_s * speeds[index];
                if own.left_s <= instant_s {
                    is_sending[index] = false;
                    own.began_s = now_s.max(own.began_s + own.stretch * job.pace.compute_s);
                    own.sends_at_s = own.began_s + own.stretch * job.pace.silent_s;
                    own.first_end_s = if own.ended == 0 { own.began_s } else { own.first_end_s };
                    unfinished -= usize::from(own.ended == iterations);
                    own.ended += usize::from(own.began_s > last_start_s);
                }
            }
            if !is_sending[index] && own.sends_at_s <= now_s + instant_s {
                (is_sending[index], own.left_s) = (true, own.stretch * job.footprint.alone_s);
            }
        }
        links.share(&is_sending, &mut speeds);
    }
    let period_s = |own: &Progress| (own.began_s - own.first_end_s) / (own.ended - 1) as f64;
    all.iter().map(|own| period_s(own) / own.stretch).collect()
}
