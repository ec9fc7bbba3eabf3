//! In-network jobs and `dps`, from the scenario to the results.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_mentions, number};

const TWO_JOBS: &str = "
    topology = { kind = 'leaf-spine', leaves = 4, spines = 1, hosts_per_leaf = 4 }
    aggregation.trees = 1
    [[job]]
    name = 'a'
    count = 2
    gpus = 6
    collective = 'allreduce'
    algorithm = 'in-network'
    size = '1MiB'
    step_latency = '0us'";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("two.toml", TWO_JOBS);
    sandbox
}

#[test]
fn a_fallback_shows_in_the_table_the_json_and_the_explanation() {
    let sandbox = sandbox();
    let table = sandbox.exits(0, "run two.toml --out out").stdout;
    assert_mentions(&table, &["a-1 fell back to its hosts: spine0 has no room for another tree."]);
    assert_eq!(sandbox.rows("out/slots.csv").len(), 3);
    let jobs = &sandbox.json("run two.toml --explain")["jobs"];
    assert_eq!([0, 1].map(|job| number(&jobs[job]["aggregation"]["aggregated_share"])), [1.0, 0.0]);
    assert_eq!(jobs[1]["limited_by"]["cause"], "aggregation-slots");
    assert_eq!(jobs[1]["limited_by"]["shared_with"], json!(["a-0"]));
}

#[test]
fn a_slow_unit_is_named_and_a_fast_one_is_not() {
    let cause = |rate| {
        let settings = format!("--set job.count=1 --set aggregation.rate={rate}");
        let result =
            sandbox().json(&format!("run two.toml --explain --set preset=infiniband {settings}"));
        result["jobs"][0]["limited_by"]["cause"].clone()
    };
    assert_eq!(cause("200Gbps"), "aggregation-rate");
    assert_ne!(cause("10Tbps"), "aggregation-rate");
}

#[test]
fn dps_keeps_off_the_switches_whose_memory_is_taken() {
    let fallbacks = |policy| {
        let run = format!("run two.toml --set topology.spines=2 --set placement.policy={policy}");
        sandbox().json(&run)["jobs"][1]["aggregation"]["fallbacks"].as_array().unwrap().len()
    };
    assert_eq!([fallbacks("first-fit"), fallbacks("dps")], [1, 0]);
}

#[test]
fn dps_keeps_off_the_links_that_running_jobs_load() {
    let sandbox = Sandbox::new();
    let scenario = "
        topology = { kind = 'leaf-spine', leaves = 4, spines = 1, hosts_per_leaf = 4 }
        placement = { policy = 'dps', occupied = [10, 11, 14, 15] }
        job = [
            { hosts = [0, 4], collective = 'allreduce', algorithm = 'ring', size = '4KiB' },
            { gpus = 4, collective = 'allreduce', algorithm = 'in-network', size = '4KiB' },
        ]";
    sandbox.write("busy.toml", scenario);
    assert_eq!(sandbox.json("run busy.toml")["jobs"][1]["hosts"], json!([8, 9, 12, 13]));
}

#[test]
fn a_training_job_sums_its_gradients_on_every_rail_at_any_thread_count() {
    let run = "run example:training --scale 0.0001 --set job.llama.algorithm=in-network \
        --set job.llama.training.zero=0 --set aggregation.check=true";
    let sandbox = Sandbox::new();
    let [one, two] = [1, 2].map(|threads| sandbox.json(&format!("{run} --threads {threads}")));
    assert_eq!((&one["jobs"], &one["aggregation"]), (&two["jobs"], &two["aggregation"]));
    let job = &one["jobs"][0]["aggregation"];
    assert!(number(&job["trees"]) >= 8.0 && number(&job["checked_packets"]) > 0.0, "{job}");
    assert_eq!(number(&job["aggregated_share"]), 1.0);
}

#[test]
fn bad_settings_are_refused_with_their_key() {
    for (setting, phrase) in [
        ("switches=['core*']", "\"core*\", which is no switch"),
        ("slot_size=8KiB", "from 1B to nic.mtu"),
        ("slots_per_job=0", "must be from 1"),
        ("style=sharpe", "sharp"),
    ] {
        sandbox().refuses(&format!("run two.toml --set \"aggregation.{setting}\""), &[phrase]);
    }
}
