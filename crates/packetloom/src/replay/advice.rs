//! Where one more job should go on a scenario's cluster, among the jobs that a file says are running.

use std::path::Path;

use packetloom_formats::job_log::read_running;
use packetloom_formats::{Source, hostlist, record_inputs};
use packetloom_placement::{Cluster, JobId, Placer, Request, policies::FirstFit};
use packetloom_replay::log::{JobLog, LoggedJob, Resource};
use packetloom_replay::{Candidates, ReplayError};
use packetloom_report::{Advice, SCHEMA_VERSION, human};
use packetloom_topology::{GpuId, HostId};

use super::backend::Engines;
use super::{ReplayControl, ReplayPlan, summary};
use crate::Scenario;
use crate::error::{Error, Result};
use crate::scenario::{HostList, short_name};
use crate::unused::Samples;

/// The policy under which the choices are ranked by their cost, and not by its own order.
pub(crate) const DEFAULT_POLICY: &str = "least-slowdown";
const CHOICES_SHOWN: usize = 4;
const NEW_JOB: &str = "new";

/// A scenario with the jobs that are running, and one that is not yet.
pub(crate) struct Question<'a> {
    /// Its log has the running jobs, and then the new one.
    plan: ReplayPlan<'a>,
    /// The GPUs of each running job.
    places: Vec<Vec<GpuId>>,
    /// The most GPUs that the new job may have of each host.
    allowed: Vec<u32>,
}

impl<'a> Question<'a> {
    /// Asks for `gpus` GPUs, among the jobs in the file `running`.
    pub fn new(scenario: &'a Scenario, running: Option<&Path>, gpus: u32) -> Result<Self> {
        let (mut log, mut places, mut warnings) =
            (JobLog::new(Vec::new(), Resource::Gpu), Vec::new(), Vec::new());
        let cluster = Cluster::new(scenario.topology.clone());
        let mut allowed = cluster.sizes().to_vec();
        if let Some(path) = running {
            let (source, read) = record_inputs(|| Source::open(path));
            scenario.inputs.add(read);
            let parsed = source.and_then(|source| read_running(&source)).map_err(Error::input)?;
            warnings
                .extend(parsed.warnings.iter().map(|it| scenario.inputs.shorten(&it.to_string())));
            log = parsed.value.log;
            if log.jobs.is_empty() {
                warnings.push(format!(
                    "{} has no running job, so the cluster is taken to be empty",
                    short_name(path)
                ));
            }
            places = find_gpus(&mut log, cluster, &mut allowed).map_err(|(job, problem)| {
                Error::input(format!("{}:{}: {problem}", path.display(), parsed.value.lines[job]))
            })?;
        }
        let down =
            scenario.outages.iter().filter(|outage| outage.at_s == 0.0).map(|outage| outage.host);
        scenario
            .placement
            .occupied
            .iter()
            .copied()
            .chain(down)
            .for_each(|host| allowed[host.index()] = 0);
        log.jobs.push(LoggedJob::new(NEW_JOB, 0.0, gpus, 0.0));
        if !scenario.jobs.is_empty() {
            warnings
                .push("`place` takes the running jobs from --running, and ignores [[job]]".into());
        }
        Ok(Self { plan: ReplayPlan::with_log(scenario, log, running, warnings)?, places, allowed })
    }

    /// The advice, and the scenario of its best choice, if that uses the fabric.
    pub fn answer(&self, control: &ReplayControl<'_>) -> Result<(Advice, Option<String>)> {
        let (plan, scenario, samples) = (&self.plan, self.plan.scenario, Samples::default());
        // A drained host may still have a job on it.
        let replay = plan.replay(scenario.whole_cluster()?, control, &samples);
        let running = Vec::from_iter(plan.log.jobs.iter().zip(self.places.iter().cloned()));
        let wanted = &plan.log.jobs[running.len()];
        let found = replay.advise(&running, wanted, &self.allowed, &Engines::new(plan, control)?);
        let Candidates { places: mut found, warning, .. } = found.map_err(|error| match error {
            ReplayError::Placement(_) => Error::input(error).help(self.what_is_taken()),
            ReplayError::Input(_) => Error::input(error),
            _ => Error::failure(error),
        })?;
        let fixed = usize::from(scenario.placement.name() != DEFAULT_POLICY);
        found[fixed..].sort_by(|a, b| a.choice.gpus_lost.total_cmp(&b.choice.gpus_lost));
        found.truncate(CHOICES_SHOWN);
        let name = |id: JobId| plan.log.jobs[id.0 as usize].name.as_str();
        let moment = Some(&found[0].moment).filter(|jobs| !jobs.is_empty());
        let moment = moment.map(|jobs| {
            plan.scenario_of(jobs, name, "The new job, and those that it shares links with.")
        });

        let mut advice = Advice::default();
        (advice.version, advice.schema_version) =
            (env!("CARGO_PKG_VERSION").to_owned(), SCHEMA_VERSION);
        (advice.policy, advice.gpus) = (scenario.placement.name().to_owned(), wanted.size);
        advice.fidelity =
            serde_json::json!(replay.settings.fidelity).as_str().unwrap_or_default().to_owned();
        advice.traffic = summary::assumed_traffic(scenario);
        advice.warnings =
            [&plan.warnings[..], &samples.unused_settings(scenario), warning.as_slice()].concat();
        advice.alternatives = found.into_iter().map(|candidate| candidate.choice).collect();
        advice
            .alternatives
            .iter_mut()
            .for_each(|choice| choice.hostlist = hostlist::compress(&choice.hosts));
        advice.best = advice.alternatives.remove(0);
        Ok((advice, moment.transpose()?))
    }

    fn what_is_taken(&self) -> String {
        let (held, scenario) =
            (self.places.iter().map(Vec::len).sum::<usize>(), self.plan.scenario);
        let drained = human::counted(scenario.placement.occupied.len() as u64, "host");
        format!("running jobs hold {held} GPUs, with {drained} drained")
    }
}

/// The GPUs of each job of `log`, or the job that has none and why. Jobs that do not say how many
/// they have get even shares of their hosts, and those hosts are then not `allowed`.
fn find_gpus(
    log: &mut JobLog,
    cluster: Cluster,
    allowed: &mut [u32],
) -> Result<Vec<Vec<GpuId>>, (usize, String)> {
    let (mut hosts, mut sharers) = (Vec::<Vec<HostId>>::new(), vec![0; allowed.len()]);
    for (index, job) in log.jobs.iter().enumerate() {
        let found = HostList::named(&job.hosts).find_in(cluster.topology());
        hosts.push(found.map_err(|problem| (index, format!("job \"{}\": {problem}", job.name)))?);
        hosts[index].iter().for_each(|host| sharers[host.index()] += u32::from(job.size == 0));
    }
    let (mut placer, mut places) =
        (Placer::new(cluster, &FirstFit::default(), 0), vec![Vec::new(); hosts.len()]);
    let mut order = Vec::from_iter(0..hosts.len());
    order.sort_by_key(|&job| (log.jobs[job].size == 0, std::cmp::Reverse(hosts[job].len())));
    for index in order {
        let job = &mut log.jobs[index];
        let request = |gpus| Request::new(JobId(index as u32), job.name.clone(), gpus);
        let started = if job.size > 0 {
            placer.pin(request(job.size), &hosts[index])
        } else {
            let mut gpus = indexmap::IndexSet::new();
            for &host in &hosts[index] {
                let share = placer.cluster().free_on(host).div_ceil(sharers[host.index()]);
                gpus.extend(placer.cluster().free_gpus_of(host).take(share as usize));
                (sharers[host.index()], allowed[host.index()]) = (sharers[host.index()] - 1, 0);
            }
            placer.start(request(gpus.len() as u32), Vec::from_iter(gpus))
        };
        places[index].clone_from(&started.map_err(|error| (index, error.to_string()))?.gpus);
        job.size = places[index].len() as u32;
    }
    Ok(places)
}
