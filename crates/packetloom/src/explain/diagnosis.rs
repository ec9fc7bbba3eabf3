//! Picks the cause whose removal would gain a job the most.

use std::cmp::Ordering;

use packetloom_report::{Cause, Limit, Nanos};
use packetloom_topology::{HostId, LinkId};

use super::estimates::{Estimates, LARGE};
use super::evidence::{Evidence, JobView};
use super::remedy::Remedy;
use super::reruns::Reruns;
use super::suspects::{self, CauseLevel, Suspect};
use super::{sentences, slow_compute};

/// A cause that costs less than this share of a job's time is not what limits it.
pub(super) const MATERIAL: f64 = 0.05;
/// Removing a cause removes its symptoms, so the two gain about the same. The cause is named if it
/// gains at least this share of what the symptom does.
const NEARLY: f64 = 0.8;
/// What other jobs cost is in part the slots or the paths that they take, and in part the links'
/// time. The first part is named if it is this share of the whole.
const MOST: f64 = 0.5;

type Measured = (CauseLevel, Diagnosis);

#[derive(Clone)]
pub(super) struct Diagnosis {
    pub(super) cause: Cause,
    /// The nanoseconds that its removal would gain.
    pub(super) gain: f64,
    pub(super) link: Option<LinkId>,
    pub(super) began_at: Option<LinkId>,
    pub(super) host: Option<HostId>,
    pub(super) others: Vec<usize>,
    /// What follows "limited by", with the figures that show it.
    pub(super) reason: String,
}

impl Diagnosis {
    pub(super) fn new(cause: Cause, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self {
            cause,
            gain: 0.0,
            link: None,
            began_at: None,
            host: None,
            others: Vec::new(),
            reason,
        }
    }

    pub(super) fn gaining(self, gain: f64) -> Self {
        Self { gain, ..self }
    }

    /// Puts the blame on `link`, and on the other jobs there if they cost this one any time.
    pub(super) fn at(self, link: LinkId, view: &JobView<'_>) -> Self {
        Self { link: Some(link), others: view.rivals(link), ..self }
    }

    pub(super) fn to_limit(&self, evidence: &Evidence<'_>) -> Limit {
        let mut limit = Limit::new(self.cause);
        limit.gain_ns = Some(Nanos(sentences::to_time(self.gain)));
        limit.link = self.link.map(|link| evidence.topology.link_names(link));
        limit.began_at = self.began_at.map(|link| evidence.topology.link_names(link));
        limit.host = self.host.map(|host| evidence.topology.host_name(host));
        limit.shared_with =
            self.others.iter().map(|&job| evidence.summary.jobs[job].name.clone()).collect();
        limit
    }
}

/// The job's largest cause, and a slow GPU if that is a lesser one: it is the easiest to mend.
pub(super) fn of(view: &JobView<'_>, reruns: &mut Reruns<'_>) -> (Diagnosis, Option<Diagnosis>) {
    let found = largest(view, reruns);
    let slow = slow_compute::slow_gpu(view).filter(|slow| slow.reason != found.reason);
    let slow = slow.and_then(|slow| {
        let gain = view.attempt().gain_in(reruns.attempt(&[Remedy::NoSlowGpus], view.job)?);
        (gain > 0.0).then(|| slow.gaining(gain))
    });
    (found, slow)
}

fn largest(view: &JobView<'_>, reruns: &mut Reruns<'_>) -> Diagnosis {
    let mut estimates = Estimates::new(view);
    let (imbalance, material) = (estimates.imbalance(), MATERIAL * view.duration());
    let least = imbalance.gain.max(material);
    let mut suspects = suspects::admitted(view, &estimates);
    suspects.retain(|suspect| suspect.most_gain >= least);
    let mut gain_under = |remedies: &[Remedy]| {
        reruns.attempt(remedies, view.job).map_or(0.0, |other| view.attempt().gain_in(other))
    };

    let mut measured = Vec::from_iter(suspects::other_jobs(view));
    for suspect in &suspects {
        let at_best = (suspect.depth, suspect.diagnosis.clone().gaining(suspect.most_gain));
        if measured.iter().all(|rival| beats(&at_best, rival)) {
            let side_effect = suspect.side_effect.map_or(0.0, |remedy| gain_under(&[remedy]));
            let remedies = [&suspect.remedies[..], suspect.side_effect.as_slice()].concat();
            let gain = gain_under(&remedies) - side_effect;
            measured.push((suspect.depth, at_best.1.gaining(gain)));
        }
    }
    measured.retain(|(_, found)| found.gain > least);
    if let Some(found) = winner(measured) {
        return found;
    }
    if imbalance.gain > material {
        return imbalance;
    }
    let large = LARGE * view.duration();
    let hidden =
        (estimates.unexplained() > large).then(|| hidden(&suspects, large, &mut gain_under));
    hidden.flatten().unwrap_or_else(|| {
        if estimates.may_be_scale_up() {
            estimates.learn_of_scale_up(gain_under(&[Remedy::FastScaleUp]));
        }
        estimates.remainder()
    })
}

/// Whether `cause` is named before `rival`.
fn beats(cause: &Measured, rival: &Measured) -> bool {
    let share_needed = |deeper: &Measured, symptom: &Measured| match (deeper.0, symptom.0) {
        (CauseLevel::Shortage, CauseLevel::OtherJobs | CauseLevel::Trigger)
            if !deeper.1.others.is_empty() =>
        {
            MOST
        }
        _ => NEARLY,
    };
    match cause.0.cmp(&rival.0) {
        Ordering::Less => cause.1.gain >= share_needed(cause, rival) * rival.1.gain,
        Ordering::Equal => cause.1.gain > rival.1.gain,
        Ordering::Greater => share_needed(rival, cause) * cause.1.gain > rival.1.gain,
    }
}

/// The deepest cause that neither a symptom nor one as deep beats.
fn winner(mut measured: Vec<Measured>) -> Option<Diagnosis> {
    measured.sort_by_key(|&(depth, _)| depth);
    let is_unbeaten =
        |it: &&Measured| !measured.iter().any(|rival| rival.0 >= it.0 && beats(rival, it));
    measured.iter().find(is_unbeaten).map(|(_, found)| found.clone())
}

/// Two causes can hide each other, so that neither gains anything alone. Removes one more at a
/// time, and names the one with which the gain becomes `large`.
fn hidden(
    suspects: &[Suspect],
    large: f64,
    mut gain_under: impl FnMut(&[Remedy]) -> f64,
) -> Option<Diagnosis> {
    let mut gain_of_first = |count: usize| {
        gain_under(&Vec::from_iter(suspects[..count].iter().flat_map(|it| it.remedies.clone())))
    };
    if suspects.len() < 2 || gain_of_first(suspects.len()) <= large {
        return None;
    }
    let gains = (2..=suspects.len()).map(|count| (count, gain_of_first(count)));
    let (count, gain) = gains.into_iter().find(|&(_, gain)| gain > large)?;
    let mut found = suspects[count - 1].diagnosis.clone().gaining(gain);
    found.reason += ", together with another cause that costs as much";
    Some(found)
}
