//! The parts of a job's time that no run can remove, each with what its removal would gain.
//!
//! Parts may overlap, so none gains more than the job's duration less the longest other part.
//! Times here are nanoseconds.

use packetloom_collectives::{CriticalPath, Message};
use packetloom_report::Cause;
use packetloom_topology::{GpuId, LinkId};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use super::diagnosis::{Diagnosis, MATERIAL};
use super::evidence::{JobView, highest};
use super::links;
use super::sentences::{self, percent};

/// Every job has some latency, and many use a scale-up domain. Where nothing about those is
/// unusual, they are named before compute only if they cost this share of the time.
pub(super) const LARGE: f64 = 0.25;
/// Two kilometres of fibre, which is more than any hall has.
const LONG_CABLE: Time = Time::from_us(10);

pub(super) struct Estimates<'a> {
    view: &'a JobView<'a>,
    /// Of the rank that computes longest, and of the median rank.
    compute: f64,
    median_compute: f64,
    longest_rank: usize,
    /// The compute during which no rank can be sending.
    silent: f64,
    bubble: f64,
    busiest: Option<LinkId>,
    /// For how long that link was sending, and the busiest scale-up port.
    link: f64,
    scale_up: f64,
}

impl<'a> Estimates<'a> {
    pub(super) fn new(view: &'a JobView<'a>) -> Self {
        let workload = view.workload();
        let bounds = Vec::from_iter((0..workload.ranks()).map(|rank| workload.compute_bound(rank)));
        let mut times = Vec::from_iter(bounds.iter().map(|bound| bound.critical_path));
        let longest = times.iter().copied().max().unwrap_or_default();
        let longest_rank = times.iter().position(|&time| time == longest).unwrap_or(0);
        times.sort_unstable();
        let median = times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or_default();
        let median = if is_timed(view) { longest } else { median };
        let silent = bounds.iter().map(|bound| bound.silent).min().unwrap_or_default();

        let busiest = links::busiest(view);
        let link = busiest.map_or(0.0, |link| view.busy(link));
        let (done, demands) = (share_done(view, longest, link), MessageProfile::of(view));
        let [compute, median_compute, silent] =
            [longest, median, silent].map(|time| done * time.as_ns_f64());
        let waiting = view.duration() - compute;
        let is_pipeline = demands.has_stages && compute > 0.0 && !is_timed(view);
        let may_have_bubble = is_pipeline && waiting >= MATERIAL * view.duration();
        let bubble = if may_have_bubble { done * bubble(view) } else { 0.0 };
        let has_sent = match view.evidence.is_exact() {
            true => view.outcome().completion.count() > 0,
            false => demands.scale_up > Time::ZERO,
        };
        let scale_up = match busiest {
            Some(_) => done * demands.scale_up.as_ns_f64(),
            None if has_sent => waiting - bubble,
            None => 0.0,
        };
        let [bubble, scale_up] = [bubble.min(waiting), scale_up].map(|time| time.max(0.0));
        Self {
            view,
            compute,
            median_compute,
            longest_rank,
            silent,
            bubble,
            busiest,
            link,
            scale_up,
        }
    }

    /// The most that any change to the network could gain.
    pub(super) fn in_network(&self) -> f64 {
        self.view.duration() - self.compute - self.bubble
    }

    /// The same for a change to the GPUs. They may do their compute while links are busy.
    pub(super) fn beyond_compute(&self) -> f64 {
        self.view.duration() - self.compute
    }

    /// The same as `in_network`, if its NICs stay as fast as they are.
    pub(super) fn above_bound(&self) -> f64 {
        let bound = self.view.summary().finish_ns.map(|_| self.view.summary().bound_ns.0);
        self.in_network().min(self.view.duration() - bound.unwrap_or_default().as_ns_f64())
    }

    /// The same, if every link still has to send the job's data.
    pub(super) fn idle(&self) -> f64 {
        let own = self.view.links().map(|link| self.view.own_time(link)).fold(0.0, f64::max);
        self.above_bound().min(self.view.duration() - self.silent - own)
    }

    /// The time that neither compute nor any port accounts for.
    pub(super) fn unexplained(&self) -> f64 {
        (self.in_network() - self.link - self.scale_up).max(0.0)
    }

    /// Whether the scale-up domain would be named if it accounted for the unexplained time too. It
    /// may, as GPUs also copy at its pace and relay through it.
    pub(super) fn may_be_scale_up(&self) -> bool {
        let (most, unexplained) = (self.scale_up + self.unexplained(), self.unexplained());
        let enough = self.compute.min(LARGE * self.view.duration()).max(self.link);
        let topology = self.view.evidence.topology;
        let has_domains =
            topology.scale_up().enabled && topology.scale_up_count() < topology.gpu_count();
        has_domains && self.scale_up < unexplained.max(enough) && most > enough
    }

    /// Takes what a run with a faster scale-up domain gained.
    pub(super) fn learn_of_scale_up(&mut self, gain: f64) {
        self.scale_up = self.scale_up.max(gain);
    }

    /// The larger of the two ways in which ranks wait for each other's compute.
    pub(super) fn imbalance(&self) -> Diagnosis {
        let (view, excess) = (self.view, self.compute - self.median_compute);
        let found = if self.bubble > excess {
            let share = percent(self.bubble / view.duration());
            let reason = format!(
                "its pipeline's bubble: even its busiest stage waits for the others for {share} of the time"
            );
            Diagnosis::new(Cause::PipelineBubble, reason).gaining(self.bubble)
        } else {
            // It is the program that differs, so the host is not to blame.
            let (topology, rank) = (view.evidence.topology, self.longest_rank);
            let host = view.gpus().get(rank).map(|&gpu| topology.host_of_gpu(gpu));
            let name = host.map(|host| topology.host_name(host)).unwrap_or_default();
            let [longest, median] = [self.compute, self.median_compute].map(sentences::time);
            let reason = format!(
                "uneven work: rank {rank} on {name} is given {longest} of compute, the median rank {median}"
            );
            Diagnosis::new(Cause::Straggler, reason).gaining(excess)
        };
        let gain = self.beside(found.gain, [self.link, self.scale_up]);
        found.gaining(gain)
    }

    /// What limits a job from which nothing can be removed.
    pub(super) fn remainder(&self) -> Diagnosis {
        let view = self.view;
        let share = percent(self.compute / view.duration());
        let (cause, reason) = match is_timed(view) {
            true => (Cause::Latency, format!("the times at which it sends: {}", self.load())),
            false => (Cause::Compute, format!("its compute, which takes {share} of the time")),
        };
        let compute = Diagnosis::new(cause, reason)
            .gaining(self.beside(self.compute, [self.link, self.scale_up]));
        let link = self.busiest.map(|link| {
            let gain = self.beside(self.link, [self.compute, self.scale_up]);
            (links::full(view, link).gaining(gain), f64::INFINITY)
        });
        let parts =
            [Some(self.latency()), Some((self.scale_up(), LARGE)), link].into_iter().flatten();
        match parts.max_by(|a, b| a.0.gain.total_cmp(&b.0.gain)) {
            Some((network, enough))
                if network.gain > compute.gain.min(enough * view.duration()).max(0.0) =>
            {
                network
            }
            _ if self.compute > 0.0 => compute,
            _ => self.latency().0,
        }
    }

    fn scale_up(&self) -> Diagnosis {
        let reason = match self.busiest {
            Some(_) => format!("the rate of its scale-up domain: {}", self.load()),
            None => "its scale-up domain: nothing crossed the fabric".to_owned(),
        };
        let gain = self.beside(self.scale_up, [self.compute, self.link]);
        Diagnosis::new(Cause::ScaleUp, reason).gaining(gain)
    }

    /// With the share of the time from which it is named before compute.
    fn latency(&self) -> (Diagnosis, f64) {
        let (view, gain) = (self.view, self.unexplained());
        let latency = |link| view.evidence.topology.link(link).latency;
        let longest = highest(view.links(), |link| latency(link).as_ns_f64());
        let plain = |reason: &str| Diagnosis::new(Cause::Latency, reason).gaining(gain);
        let Some(longest) = longest else {
            let found = match view.summary().finish_ns {
                Some(_) => plain("nothing in the network: it sent no data"),
                None => plain("the end of the run, which came before it sent any data"),
            };
            return (found, f64::INFINITY);
        };
        let load = self.load();
        // What deeper buffers do not cure, such as a crossbar's head-of-line blocking.
        let blocked = links::back_pressure(view).filter(|found| found.gain >= gain / 2.0);
        if let Some(blocked) = blocked {
            return (blocked.gaining(gain), LARGE);
        }
        if latency(longest) < LONG_CABLE {
            return (plain(&format!("latency: {load}")), LARGE);
        }
        let (name, takes) = (sentences::link(view.evidence, longest), latency(longest));
        let found = plain(&format!("latency: {name} takes {takes}, and {load}"));
        (Diagnosis { link: Some(longest), ..found }, MATERIAL)
    }

    fn load(&self) -> String {
        let share = percent(self.link / self.view.duration());
        format!("its busiest link sent for only {share} of the time")
    }

    fn beside(&self, part: f64, others: [f64; 2]) -> f64 {
        part.min(self.view.duration() - others[0].max(others[1])).max(0.0)
    }
}

/// A list or a pattern computes nothing. In its place it waits until its last flow is due.
fn is_timed(view: &JobView<'_>) -> bool {
    view.workload().as_planned().is_none()
}

/// How much of its work a job had done. One that is unfinished is credited with the iteration
/// under way, as far as its time beside that on its busiest `link` allows.
fn share_done(view: &JobView<'_>, compute: Time, link: f64) -> f64 {
    if view.summary().finish_ns.is_some() {
        return 1.0;
    }
    let begun = (view.summary().iteration_ns.len() + 1) as f64 / iterations(view);
    let spare = (view.duration() - link).max(0.0);
    begun.min(spare / compute.as_ns_f64().max(1e-3)).min(1.0)
}

fn iterations(view: &JobView<'_>) -> f64 {
    view.workload().as_planned().map_or(1, |planned| planned.iterations()).into()
}

/// For how long the busiest rank would wait for other stages, if the fabric took no time.
fn bubble(view: &JobView<'_>) -> f64 {
    let (topology, Some(planned)) = (view.evidence.topology, view.workload().as_planned()) else {
        return 0.0;
    };
    let port_time = |message: &Message| {
        let time = || (0, topology.scale_up().rate.time_to_send(message.bytes));
        scale_up_ends(view, message).map(|_| time())
    };
    let path = CriticalPath::new(planned, &port_time);
    path.duration().saturating_sub(path.busiest_rank()).as_ns_f64()
}

/// The two GPUs, if `message` goes between them over their scale-up domain.
fn scale_up_ends(view: &JobView<'_>, message: &Message) -> Option<[GpuId; 2]> {
    let [src, dst] = [message.src, message.dst].map(|rank| view.gpus()[rank as usize]);
    (src != dst && view.evidence.topology.share_scale_up(src, dst)).then_some([src, dst])
}

/// What a job's messages say of it.
struct MessageProfile {
    /// Whether it sends outside collectives, as one stage of a pipeline does to the next.
    has_stages: bool,
    /// The time that its busiest scale-up port needs.
    scale_up: Time,
}

impl MessageProfile {
    fn of(view: &JobView<'_>) -> Self {
        let (topology, workload) = (view.evidence.topology, view.workload());
        let (mut has_stages, mut ports) = (false, FxHashMap::<(GpuId, bool), Bytes>::default());
        for rank in 0..workload.ranks() {
            workload.demands(rank, &mut |message| {
                has_stages |= message.slot.is_none();
                if let Some([src, dst]) = scale_up_ends(view, message) {
                    for port in [(src, true), (dst, false)] {
                        let bytes = ports.entry(port).or_default();
                        *bytes = bytes.saturating_add(message.bytes);
                    }
                }
            });
        }
        let time = ports.into_values().max().map(|it| topology.scale_up().rate.time_to_send(it));
        Self { has_stages, scale_up: time.unwrap_or_default() }
    }
}
