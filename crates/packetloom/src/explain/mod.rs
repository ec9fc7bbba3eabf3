//! `--explain`: finds for each job the cause whose removal would gain the most.
//!
//! Link totals admit some [`suspects`]. The scenario is run again without each of them, and each
//! job alone. What no run can remove, such as compute, is estimated in [`estimates`].

mod diagnosis;
mod estimates;
mod evidence;
mod links;
mod remedy;
mod reruns;
mod sentences;
mod slow_compute;
mod suspects;

use packetloom_report::Status;

use crate::error::Result;
use crate::{Control, Plan, Results};
use evidence::{Evidence, SoloRun};
use reruns::Reruns;

impl Plan<'_> {
    /// Adds to the `results` of this plan each job's time alone, what limited it, and findings in
    /// plain sentences. The run must have recorded its links. With several jobs, each is run again
    /// alone, and all are run again without each cause that could have cost one of them much.
    pub fn explain(&self, results: &mut Results, control: &Control<'_>) -> Result<()> {
        let Some(solos) = self.run_alone(results, control)? else { return Ok(()) };
        let mut reruns = Reruns::new(self, results, control);
        let explained = reruns.decide_on_first_process(|reruns| {
            let evidence = Evidence::new(self, results, &solos);
            let diagnose = |job| diagnosis::of(&evidence.about(job), reruns);
            let diagnoses = Vec::from_iter((0..solos.len()).map(diagnose));
            let limits = diagnoses.iter().map(|(largest, _)| largest.to_limit(&evidence));
            (Vec::from_iter(limits), sentences::findings(&evidence, &diagnoses))
        });
        if reruns.was_interrupted() {
            results.summary.status = Status::Interrupted;
        } else if let Some((limits, findings)) = explained {
            let jobs = results.summary.jobs.iter_mut();
            jobs.zip(limits).for_each(|(job, limit)| job.limited_by = Some(limit));
            results.summary.findings = findings;
        }
        Ok(())
    }

    /// Adds only each job's time alone, and its slowdown.
    pub(crate) fn time_alone(&self, results: &mut Results, control: &Control<'_>) -> Result<()> {
        self.run_alone(results, control).map(drop)
    }

    /// `None` if a run was interrupted.
    fn run_alone(
        &self,
        results: &mut Results,
        control: &Control<'_>,
    ) -> Result<Option<Vec<SoloRun>>> {
        if results.summary.status == Status::Interrupted {
            return Ok(None);
        }
        let control =
            &Control { records_links: true, records_flows: false, watches: false, ..*control };
        let mut solos = Vec::new();
        for job in &self.jobs {
            if self.jobs.len() == 1 {
                solos.push(SoloRun::of(results));
                break;
            }
            let alone = Plan::of(self.scenario, vec![job.clone()]).run(control)?;
            if alone.summary.status == Status::Interrupted {
                results.summary.status = Status::Interrupted;
                return Ok(None);
            }
            solos.push(SoloRun::of(&alone));
        }
        for (job, solo) in results.summary.jobs.iter_mut().zip(&solos) {
            job.set_time_alone(solo.duration);
        }
        Ok(Some(solos))
    }
}
