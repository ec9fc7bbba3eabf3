//! The explanation in plain words.

use packetloom_report::{Cause, JobSummary, human};
use packetloom_topology::LinkId;
use packetloom_units::Time;

use super::diagnosis::Diagnosis;
use super::evidence::{Evidence, SLOWED};

/// Of more jobs than this, only those that lost most are described.
const JOBS_DESCRIBED: usize = 8;

pub(super) fn findings(
    evidence: &Evidence<'_>,
    diagnoses: &[(Diagnosis, Option<Diagnosis>)],
) -> Vec<String> {
    let mut jobs: Vec<_> = evidence.summary.jobs.iter().zip(diagnoses).collect();
    let loss = |job: &JobSummary| job.over_bound().unwrap_or(f64::INFINITY);
    jobs.sort_by(|a, b| loss(b.0).total_cmp(&loss(a.0)));
    let (described, rest) = jobs.split_at(jobs.len().min(JOBS_DESCRIBED));
    let describe =
        |&(job, (diagnosis, lesser)): &(&JobSummary, &(Diagnosis, Option<Diagnosis>))| {
            let lesser = lesser.as_ref().map(|lesser| {
                format!(" It also had {}.{}", lesser.reason, gain(job, lesser).unwrap_or_default())
            });
            format!(
                "{} {}. It was limited by {}.{}{}",
                job.name,
                outcome(job, jobs.len()),
                diagnosis.reason,
                gain(job, diagnosis).unwrap_or_default(),
                lesser.unwrap_or_default()
            )
        };
    let mut findings: Vec<String> = described.iter().map(describe).collect();
    if let Some((next, _)) = rest.first() {
        let distance = next.over_bound().map(|ratio| format!(", none over {ratio:.2}× its bound"));
        findings.push(format!(
            "--json explains {} more{}.",
            human::counted(rest.len() as u64, "job"),
            distance.unwrap_or_default()
        ));
    }
    findings
}

fn outcome(job: &JobSummary, job_count: usize) -> String {
    let Some(duration) = job.duration() else { return "did not finish".to_owned() };
    let bound =
        job.over_bound().map(|ratio| format!(", {ratio:.2}× its bound")).unwrap_or_default();
    let alone = match job.slowdown {
        Some(slowdown) if slowdown >= SLOWED => format!(" and {slowdown:.2}× its time alone"),
        Some(_) if job_count > 1 => " and no longer than alone".to_owned(),
        _ => String::new(),
    };
    format!("took {}{bound}{alone}", human::time(duration))
}

/// For a cause that can be removed.
fn gain(job: &JobSummary, diagnosis: &Diagnosis) -> Option<String> {
    use Cause::{Compute, Latency, Link, ScaleUp};

    let share = percent(diagnosis.gain / job.duration()?.as_ns_f64());
    (!matches!(diagnosis.cause, Compute | Latency | Link | ScaleUp))
        .then(|| format!(" That cost it {}, or {share} of its time.", time(diagnosis.gain)))
}

pub(super) fn link(evidence: &Evidence<'_>, link: LinkId) -> String {
    evidence.topology.link_names(link).join(" → ")
}

pub(super) fn jobs(evidence: &Evidence<'_>, jobs: &[usize]) -> String {
    human::list(&jobs.iter().map(|&job| &evidence.summary.jobs[job].name).collect::<Vec<_>>())
}

/// What follows a link's name if `others` used it too.
pub(super) fn company(evidence: &Evidence<'_>, others: &[usize]) -> String {
    if others.is_empty() {
        String::new()
    } else {
        format!(", shared with {}", jobs(evidence, others))
    }
}

/// Shares of time are estimates, which can come out a little over the whole.
pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share.min(1.0))
}

pub(super) fn time(nanoseconds: f64) -> String {
    human::time(to_time(nanoseconds))
}

pub(super) fn to_time(nanoseconds: f64) -> Time {
    Time::from_ns(1).scaled(nanoseconds)
}
