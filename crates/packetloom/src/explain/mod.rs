//! `--explain`: runs each job alone, and works out from both runs what held it back.

mod aggregation;
mod diagnosis;
mod evidence;
mod links;
mod sentences;

use packetloom_report::{Nanos, Status};

use crate::error::Result;
use crate::{Control, Plan, Results};
use diagnosis::Diagnosis;
use evidence::{Evidence, Solo};

impl Plan<'_> {
    /// Adds to the `results` of this plan each job's time alone, what limited it, and findings in
    /// plain sentences. The run must have recorded its links. With several jobs, each is run again.
    pub fn explain(&self, results: &mut Results, control: &Control<'_>) -> Result<()> {
        if results.summary.status == Status::Interrupted {
            return Ok(());
        }
        let control =
            &Control { records_links: true, records_flows: false, watches: false, ..*control };
        let mut solos = Vec::new();
        for job in &self.jobs {
            if self.jobs.len() == 1 {
                solos.push(Solo::of(results));
                break;
            }
            let alone = Plan { jobs: vec![job.clone()], ..self.clone() }.run(control)?;
            if alone.summary.status == Status::Interrupted {
                results.summary.status = Status::Interrupted;
                return Ok(());
            }
            solos.push(Solo::of(&alone));
        }
        for (job, solo) in results.summary.jobs.iter_mut().zip(&solos) {
            job.solo_ns = solo.duration.map(Nanos);
            job.slowdown = job.duration().zip(solo.duration).map(|(together, alone)| {
                if together == alone {
                    1.0
                } else {
                    together.as_ns_f64() / alone.as_ns_f64().max(1e-3)
                }
            });
        }
        if control.processes.is_some_and(|processes| processes.rank() > 0) {
            return Ok(());
        }
        let evidence = Evidence::new(self, results, &solos);
        let diagnoses: Vec<Diagnosis> =
            (0..solos.len()).map(|job| diagnosis::of(&evidence.about(job))).collect();
        let limits: Vec<_> =
            diagnoses.iter().map(|diagnosis| diagnosis.to_limit(&evidence)).collect();
        let findings = sentences::findings(&evidence, &diagnoses);
        results
            .summary
            .jobs
            .iter_mut()
            .zip(limits)
            .for_each(|(job, limit)| job.limited_by = Some(limit));
        results.summary.findings = findings;
        Ok(())
    }
}
