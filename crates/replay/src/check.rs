//! How far the flow level is from packets, on sets of jobs drawn in proportion to their GPU time.
//!
//! The packets of real programs are many, so the check has a budget. It runs large sets at the
//! hybrid level, draws only among the sets that it can afford, and says for what share of the GPU time those stand.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_placement::JobId;
use packetloom_report::ReplaySummary;
use packetloom_units::{Purpose, Random};

use crate::contention::JobSet;
use crate::cost::Method;
use crate::measurer::Measurer;
use crate::{Cost, Fidelity, ReplaySettings, Result};

/// A set that needs more than this share of the budget as packets is run at the hybrid level.
const MOST_AS_PACKETS: f64 = 0.2;
/// From this mean error on, the user is warned.
const NOTABLE_ERROR: f64 = 0.1;

/// Independent weighted draws from the stream of sets, each kept in one slot.
pub(crate) struct Sampler<'a> {
    settings: &'a ReplaySettings,
    random: Random,
    current: BTreeMap<JobId, Membership>,
    drawn: Vec<Option<JobSet>>,
    /// The GPU time of the sets that could be drawn, and of all.
    affordable_s: f64,
    all_s: f64,
}

/// A job's present set.
struct Membership {
    set: JobSet,
    is_affordable: bool,
    gpus: usize,
    since_s: f64,
}

impl<'a> Sampler<'a> {
    pub fn new(settings: &'a ReplaySettings, seed: u64) -> Self {
        Self {
            settings,
            random: Random::new(seed, Purpose::Traffic, u64::MAX - 1),
            current: BTreeMap::new(),
            drawn: vec![None; settings.samples as usize],
            affordable_s: 0.0,
            all_s: 0.0,
        }
    }

    pub fn begin(&mut self, set: &JobSet, since_s: f64) {
        let is_affordable = self.method(set).is_some();
        for job in set.iter() {
            self.end(job.id, since_s);
            let (set, gpus) = (Arc::clone(set), job.gpus.len());
            self.current.insert(job.id, Membership { set, is_affordable, gpus, since_s });
        }
    }

    pub fn end(&mut self, id: JobId, now_s: f64) {
        let Some(ended) = self.current.remove(&id) else { return };
        let weight = ended.gpus as f64 * (now_s - ended.since_s);
        self.all_s += weight;
        if ended.is_affordable {
            self.affordable_s += weight;
            for slot in &mut self.drawn {
                if self.random.chance(weight / self.affordable_s) {
                    *slot = Some(Arc::clone(&ended.set));
                }
            }
        }
    }

    /// The sets of the jobs that are running.
    pub fn sets(&self) -> Vec<JobSet> {
        let firsts = self.current.iter().filter(|(id, member)| member.set[0].id == **id);
        firsts.map(|(_, member)| Arc::clone(&member.set)).collect()
    }

    /// How `set` would be checked, if it can be.
    fn method(&self, set: &JobSet) -> Option<Method> {
        let (iterations, budget) = (self.settings.iterations, self.settings.sample_hops as f64);
        let choices = [
            (Fidelity::Packet, iterations, MOST_AS_PACKETS),
            (
                Fidelity::Packet,
                (iterations / 2).max(ReplaySettings::FEWEST_ITERATIONS),
                MOST_AS_PACKETS,
            ),
            (Fidelity::Hybrid, iterations, 1.0),
        ];
        match self.settings.fidelity {
            Fidelity::Flow => None,
            Fidelity::Sampled => choices.into_iter().find_map(|(level, iterations, share)| {
                Some(Method { level, iterations })
                    .filter(|it| it.packet_hops(set) <= share * budget)
            }),
            level => Some(Method::at(level, iterations, set)),
        }
    }

    /// The sets to measure, each with how, and with the number of times that it was drawn.
    fn sample(&self) -> Vec<(&JobSet, Method, u32)> {
        let (mut sample, mut spent) = (Vec::<(&JobSet, Method, u32)>::new(), 0.0);
        for (set, method) in
            self.drawn.iter().flatten().filter_map(|set| Some((set, self.method(set)?)))
        {
            if self.settings.fidelity == Fidelity::Sampled
                && spent >= self.settings.sample_hops as f64
            {
                break;
            }
            match sample.iter_mut().find(|(known, ..)| Arc::ptr_eq(known, set)) {
                Some((.., draws)) => *draws += 1,
                None => {
                    spent += method.packet_hops(set);
                    sample.push((set, method, 1));
                }
            }
        }
        sample
    }

    pub fn cost(&self) -> Cost {
        let sample = self.sample();
        let packet_hops = sample.iter().map(|(set, method, _)| method.packet_hops(set)).sum();
        Cost { sets: sample.len() as u64, packet_hops }
    }

    /// Measures the sample, and records how far the flow level's slowdowns are from the packets'.
    pub fn check(&self, measurer: &mut Measurer, summary: &mut ReplaySummary) -> Result<()> {
        let sample = self.sample();
        let measured = sample.iter().map(|&(set, method, _)| (set, Some(method)));
        let measured = measurer.slowdowns_by(&Vec::from_iter(measured), None)?;
        let modelled = sample.iter().map(|&(set, ..)| (set, measurer.flow_method(set)));
        let modelled = measurer.slowdowns_by(&Vec::from_iter(modelled), None)?;
        let all_draws: u32 = sample.iter().map(|&(.., draws)| draws).sum();
        let (mut error, mut bias, mut worst) = (0.0, 0.0, 0.0f64);
        for ((&(set, _, draws), flow), packet) in sample.iter().zip(modelled).zip(measured) {
            let gpus: usize = set.iter().map(|job| job.gpus.len()).sum();
            for ((job, flow), packet) in set.iter().zip(flow).zip(packet) {
                let weight =
                    job.gpus.len() as f64 / gpus as f64 * f64::from(draws) / f64::from(all_draws);
                let off = flow / packet - 1.0;
                (error, bias, worst) =
                    (error + weight * off.abs(), bias + weight * off, worst.max(off.abs()));
            }
        }
        [summary.flow_vs_packet_error, summary.flow_vs_packet_bias, summary.flow_vs_packet_worst] =
            [error, bias, worst].map(|value| (!sample.is_empty()).then_some(value));
        summary.flow_vs_packet_samples = all_draws;
        let at_hybrid = sample.iter().filter(|(_, method, _)| method.level == Fidelity::Hybrid);
        summary.flow_vs_hybrid_samples = at_hybrid.map(|&(.., draws)| draws).sum();
        summary.flow_vs_packet_coverage =
            (self.all_s > 0.0).then(|| self.affordable_s / self.all_s);
        if self.settings.fidelity == Fidelity::Sampled && error > NOTABLE_ERROR {
            summary.warnings.push(format!(
                "the flow level is {:.0}% from its check here, so these figures are not to be \
                 trusted: use a higher `--fidelity`",
                100.0 * error
            ));
        }
        Ok(())
    }
}
