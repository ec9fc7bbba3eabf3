//! One moment of a replay, as a scenario for `run` and `loads`.

use packetloom_report::ReplayJob;
use packetloom_topology::GpuId;
use serde_json::{Value, json};

use super::{ReplayPlan, ReplayResults};
use crate::error::{Error, Result};

impl ReplayPlan<'_> {
    /// A scenario with the jobs that span servers at `time_s` of `results`, pinned to their hosts.
    /// Each sends its class's traffic, and all start together.
    /// It is for a folder of results, and names the copies of its files there.
    pub(crate) fn stored_moment(&self, results: &ReplayResults, time_s: f64) -> Result<String> {
        let is_running = |job: &&ReplayJob| {
            job.start_s.is_some_and(|start| start <= time_s)
                && job.finish_s.is_none_or(|end| end > time_s)
        };
        let mut jobs: Vec<Value> = Vec::new();
        for (index, job) in
            results.summary.jobs.iter().enumerate().filter(|(_, job)| is_running(job))
        {
            let name = job.name.replace(char::is_control, " ");
            let is_taken = jobs.iter().any(|other| other["name"] == name);
            let name = if is_taken { format!("{name}#{index}") } else { name };
            jobs.extend(self.job_table(&results.gpus[index], name));
        }
        if jobs.is_empty() {
            return Err(Error::input(format!("no job spans servers at {time_s} s of the replay"))
                .help(format!(
                    "it ends at {:.0} s, and jobs.csv has the start and the finish of each job",
                    results.summary.makespan_s
                )));
        }
        let mut tables = self.scenario.resolved.clone();
        tables.retain(|key, _| !["replay", "job"].contains(&key.as_str()));
        tables.insert("job".to_owned(), jobs.into());
        // Every job is pinned, and some policies are only for a replay.
        if let Some(Value::Object(placement)) = tables.get_mut("placement") {
            placement.retain(|key, _| key != "policy" && key != self.scenario.placement.name());
        }
        let keys =
            toml::to_string(&self.scenario.inputs.relative(&tables)).map_err(Error::failure)?;
        Ok(format!("# The jobs that span servers at {time_s} s of a replay.\n\n{keys}"))
    }

    fn job_table(&self, gpus: &[GpuId], name: String) -> Option<Value> {
        let classes = self.table.classes.iter().map(|class| &class.keys).zip(self.class_keys());
        let reached = classes.filter(|(class, _)| class.min_gpus as usize <= gpus.len());
        let (class, keys) = reached.max_by_key(|(class, _)| class.min_gpus)?;
        let mut hosts: Vec<u32> =
            gpus.iter().map(|&gpu| self.scenario.topology.host_of_gpu(gpu).0).collect();
        let shares: Vec<usize> = hosts.chunk_by(u32::eq).map(<[u32]>::len).collect();
        // Pinned GPUs are dealt evenly, so uneven shares need each rank's host.
        if shares.iter().all(|&share| share == shares[0]) {
            hosts.dedup();
        }
        let mut table = json!({ "name": name, "gpus": gpus.len(), "hosts": hosts });
        for (key, value) in keys.as_object()? {
            if !["min_gpus", "comm_fraction"].contains(&key.as_str()) {
                table[key] = value.clone();
            }
        }
        let has_scale_up = self.scenario.topology.scale_up().enabled;
        let uses_fabric = if has_scale_up { shares.len() } else { gpus.len() } > 1;
        (uses_fabric && class.comm_fraction > 0.0).then_some(table)
    }
}
