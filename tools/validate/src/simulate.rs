//! Running a scenario as the command would.

use packetloom::fabric::{Outcome, Status};
use packetloom::{Control, Document, Plan, Registry, Scenario};

use crate::Result;

/// Runs `document` with `seed`. It must complete.
pub fn complete(document: &Document, seed: u64) -> Result<Outcome> {
    let mut document = document.clone();
    document.set(&format!("seed={seed}"))?;
    let mut control = Control::default();
    (control.threads, control.records_flows, control.records_links) = (Some(1), true, true);
    let scenario = Scenario::resolve(&document, &Registry::default())?;
    let outcome = Plan::new(&scenario)?.run(&control)?.outcome;
    match outcome.status {
        Status::Complete => Ok(outcome),
        status => Err(format!("the run ended as {status:?}").into()),
    }
}

/// Microseconds from each flow's start to its last ACK, which is where htsim and ns-3 stop the clock.
pub fn completion_times(outcome: &Outcome) -> Vec<f64> {
    let flows = outcome.flows.to_vec().expect("records that are in memory to be read");
    flows.iter().filter_map(|flow| Some((flow.acked? - flow.start?).as_us_f64())).collect()
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// One of the repository's scenarios, changed as `--set` would.
pub fn scenario(name: &str, settings: &[String]) -> Result<Document> {
    let mut document =
        Document::open(format!("{}/../../scenarios/{name}", env!("CARGO_MANIFEST_DIR")))?;
    settings.iter().try_for_each(|setting| document.set(setting))?;
    Ok(document)
}

/// When each job of a complete run finished, in seconds.
pub fn finishes(document: &Document, seed: u64) -> Result<Vec<f64>> {
    let jobs = complete(document, seed)?.jobs;
    Ok(jobs.iter().filter_map(|job| Some(job.finish?.as_secs_f64())).collect())
}
