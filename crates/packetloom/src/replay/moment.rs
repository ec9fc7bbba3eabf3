//! One moment of a replay, as a scenario for `run` and `loads`.

use std::fmt::Write;

use packetloom_fabric::config::Fault;
use packetloom_placement::JobId;
use packetloom_replay::{MomentJob, TrialJob};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ReplayPlan, ReplayResults};
use crate::error::{Error, Result};

impl ReplayPlan<'_> {
    /// A scenario with the jobs that span servers at `time_s`, the moment of `results`.
    pub(crate) fn stored_moment(&self, results: &ReplayResults, time_s: f64) -> Result<String> {
        if results.moment.is_empty() {
            return Err(Error::input(format!("no job spans servers at {time_s} s of the replay"))
                .help(format!(
                    "it ends at {:.0} s, and jobs.csv has the start and the finish of each job",
                    results.summary.makespan_s
                )));
        }
        let name = |id: JobId| results.summary.jobs[id.0 as usize].name.as_str();
        let title = format!("The jobs that span servers at {time_s} s of a replay.");
        self.scenario_of(&results.moment, name, &title)
    }

    /// The jobs of `moment`, pinned to their hosts and with the programs by which they are timed.
    /// It is for a folder of results, and names the copies of its files there.
    pub(super) fn scenario_of<'n>(
        &self,
        moment: &[MomentJob],
        name: impl Fn(JobId) -> &'n str,
        title: &str,
    ) -> Result<String> {
        let mut running = Vec::from_iter(moment);
        running.sort_by_key(|it| it.job.id);
        let (mut jobs, mut slowdowns) = (Vec::<Value>::new(), String::new());
        for MomentJob { job, slowdown, .. } in running {
            let name = name(job.id).replace(char::is_control, " ");
            let is_taken = jobs.iter().any(|other| other["name"] == name);
            let name = if is_taken { format!("{name}#{}", job.id.0) } else { name };
            writeln!(slowdowns, "#   {slowdown:.3}  {name}").map_err(Error::failure)?;
            jobs.push(self.job_table(job, name));
        }
        let mut tables = self.scenario.resolved.clone();
        tables.retain(|key, _| !["replay", "job", "stop_at"].contains(&key.as_str()));
        tables.insert("job".to_owned(), jobs.into());
        // Every job is pinned, and some policies are only for a replay.
        if let Some(Value::Object(placement)) = tables.get_mut("placement") {
            placement.retain(|key, _| {
                !["policy", "occupied", self.scenario.placement.name()].contains(&key.as_str())
            });
        }
        if let Some(Value::Array(faults)) = tables.get_mut("fault") {
            // The times of a replay mean nothing in a run.
            faults.retain(|fault| Fault::deserialize(fault).is_ok_and(|fault| fault.is_lasting()));
        }
        let keys =
            toml::to_string(&self.scenario.inputs.relative(&tables)).map_err(Error::failure)?;
        Ok(format!(
            "# {title}\n# Their slowdowns, against each alone in its ideal place:\n{slowdowns}\n{keys}"
        ))
    }

    fn job_table(&self, job: &TrialJob, name: String) -> Value {
        let gpus = &job.gpus;
        let mut hosts: Vec<u32> =
            gpus.iter().map(|&gpu| self.scenario.topology.host_of_gpu(gpu).0).collect();
        let shares: Vec<usize> = hosts.chunk_by(u32::eq).map(<[u32]>::len).collect();
        // Pinned GPUs are dealt evenly, so uneven shares need each rank's host.
        if shares.iter().all(|&share| share == shares[0]) {
            hosts.dedup();
        }
        let mut table =
            json!({ "name": name, "gpus": gpus.len(), "hosts": hosts, "start": job.start });
        self.programs.keys(job).into_iter().for_each(|(key, value)| table[key] = value);
        table
    }
}
