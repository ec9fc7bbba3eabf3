//! Warnings about what a scenario asks for in vain: settings that no call can use, and jobs that could not run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;
use packetloom_aggregation::Aggregation;
use packetloom_collectives::{PlannedSchedule, Workload};

use crate::plan::PlacedJob;
use crate::scenario::DEFAULT_STYLE;
use crate::{Plan, Scenario};

/// What `[aggregation]` has in a stored scenario, whether or not its author wrote that table.
const STORED_KEYS: [&str; 3] = ["style", "latency", "check"];

impl Plan<'_> {
    pub(crate) fn unused_settings(&self) -> Vec<String> {
        let jobs = self.jobs.iter().map(|placed| (placed.job.name.as_str(), &*placed.workload));
        let name = |name| format!("job \"{name}\"");
        let problems = self.jobs.iter().flat_map(|PlacedJob { job, .. }| {
            job.traffic.problems(job.gpus).into_iter().map(|problem| (job.name.as_str(), problem))
        });
        [sentences(problems, name), warnings(self.scenario, &Vec::from_iter(jobs), name)].concat()
    }
}

/// For each class of a replay, by its `min_gpus`: the workload that makes the most of its algorithm.
#[derive(Clone, Default)]
pub(crate) struct Samples(Arc<Mutex<BTreeMap<u32, Arc<dyn Workload>>>>);

impl Samples {
    pub(crate) fn add(&self, min_gpus: u32, workload: &Arc<dyn Workload>) {
        let merit = |workload: &Arc<dyn Workload>| {
            let is_used = workload.as_planned().is_some_and(|it| it.unused_algorithm().is_none());
            (is_used, workload.has_sums(), workload.ranks())
        };
        let mut samples = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if samples.get(&min_gpus).is_none_or(|known| merit(known) < merit(workload)) {
            samples.insert(min_gpus, Arc::clone(workload));
        }
    }

    pub(crate) fn unused_settings(&self, scenario: &Scenario) -> Vec<String> {
        let samples = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let classes = Vec::from_iter(samples.iter().map(|(&gpus, workload)| (gpus, &**workload)));
        warnings(scenario, &classes, |gpus| format!("the traffic of jobs from {gpus} GPUs"))
    }
}

/// `workloads` are all that the scenario runs, each with what `name` needs to name it.
fn warnings<K: Copy>(
    scenario: &Scenario,
    workloads: &[(K, &dyn Workload)],
    name: impl Fn(K) -> String,
) -> Vec<String> {
    let problems = workloads.iter().filter_map(|&(key, workload)| {
        Some((key, workload.as_planned().and_then(algorithm_problem)?))
    });
    let mut warnings = sentences(problems, name);
    if states_aggregation(scenario) && !workloads.iter().any(|(_, it)| it.has_sums()) {
        let reason = "no job sums in the network, which takes `algorithm = \"in-network\"`";
        warnings.push(format!("[aggregation] has no effect: {reason}"));
    }
    warnings
}

/// One for each distinct problem.
fn sentences<K: Copy>(
    problems: impl Iterator<Item = (K, String)>,
    name: impl Fn(K) -> String,
) -> Vec<String> {
    let mut alike: IndexMap<String, Vec<K>> = IndexMap::new();
    problems.for_each(|(key, problem)| alike.entry(problem).or_default().push(key));
    let sentence = |(problem, keys): (String, Vec<K>)| match keys.len() - 1 {
        0 => format!("{} {problem}", name(keys[0])),
        more => format!("{}, like {more} more, {problem}", name(keys[0])),
    };
    alike.into_iter().map(sentence).collect()
}

fn algorithm_problem(planned: &PlannedSchedule) -> Option<String> {
    let (name, operations) = (planned.unused_algorithm()?, planned.operations());
    let list = |is_wanted| {
        let wanted = operations.iter().filter(|&&(_, is_supported)| is_supported == is_wanted);
        Vec::from_iter(wanted.map(|(operation, _)| operation.to_string())).join(" or ")
    };
    let reason = match (list(true), list(false)) {
        _ if operations.is_empty() => "no two of its ranks call a collective".to_owned(),
        (supported, lacking) if supported.is_empty() => {
            format!("that has no {lacking}, so `auto` chooses")
        }
        (supported, _) => {
            format!("no {supported} of its ranks leaves a scale-up domain, so `auto` chooses")
        }
    };
    Some(format!("never uses its algorithm, `{name}`: {reason}"))
}

fn states_aggregation(scenario: &Scenario) -> bool {
    let has = |key: &str| scenario.document.has(key);
    let is_as_stored = scenario.aggregation == Aggregation::default()
        && scenario.resolved["aggregation"]["style"] == DEFAULT_STYLE
        && STORED_KEYS.iter().all(|key| has(&format!("aggregation.{key}")));
    has("aggregation") && !is_as_stored
}
