//! The commands as functions, and models of the families that have no example.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use packetloom::command::{self, Environment, Monitor, Output, RunOptions};
use packetloom::fabric::Setup;
use packetloom::fabric::supervisor::SupervisorModel;
use packetloom::report::Status;
use packetloom::{Document, Error, Plan, Registry, Result, SupervisorFactory, aggregation};

use crate::sandbox::Sandbox;

fn allreduce() -> Document {
    Document::parse("test", "[[job]]\ncollective = 'allreduce'\ngpus = 4\nsize = '1MiB'").unwrap()
}

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Monitor for Warnings {
    fn warning(&self, text: &str) {
        self.0.lock().unwrap().push(text.to_owned());
    }
}

#[test]
fn a_run_on_another_thread_warns_its_monitor_and_stores_what_it_returns() {
    let (sandbox, warnings) = (Sandbox::new(), Arc::new(Warnings::default()));
    let mut env = Environment::default();
    env.out = Some(sandbox.path("out"));
    env.monitor = Some(warnings.clone());
    let run = move || command::run(allreduce(), RunOptions::default(), &env);
    let summary = std::thread::spawn(run).join().unwrap().unwrap();
    assert_eq!(summary.status, Status::Complete);
    assert_eq!(summary.to_json().unwrap(), sandbox.read("out/summary.json"));
    assert!(warnings.0.lock().unwrap().iter().any(|text| text.contains("no topology was given")));
}

#[test]
fn a_cancelled_run_returns_partial_results() {
    let (env, mut scenario) = (Environment::default(), allreduce());
    scenario.set("job.size=64GiB").unwrap();
    env.cancel.store(true, Relaxed);
    let summary = command::run(scenario, RunOptions::default(), &env).unwrap();
    assert_eq!((summary.status, summary.jobs[0].finish_ns), (Status::Interrupted, None));
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Refuses {
    reason: String,
}

impl SupervisorFactory for Refuses {
    fn for_run(&self, _: &Plan<'_>, setup: &Setup) -> Result<Option<Arc<dyn SupervisorModel>>> {
        Err(Error::input(format!("{}: {}", self.reason, setup.jobs[0].name)))
    }
}

#[test]
fn a_scenario_chooses_a_registered_aggregation_style_and_supervisor() {
    let registry = Registry::default().with_aggregation::<aggregation::Atp>("mine");
    let mut env = Environment::default();
    env.registry = Arc::new(registry.with_supervisor::<Refuses>("refuses"));
    let run = |settings: [&str; 2]| {
        let mut scenario = allreduce();
        settings.iter().try_for_each(|setting| scenario.set(setting))?;
        command::run(scenario, RunOptions::default(), &env)
    };
    let summed = run(["job.algorithm=in-network", "aggregation.style=mine"]).unwrap();
    assert_eq!(summed.aggregation[0].slots, 20_000, "only ATP has so many by default");
    let refused = run(["supervisor.service=refuses", "supervisor.refuses.reason=no"]);
    assert_eq!(refused.unwrap_err().message(), "no: job0");
}
