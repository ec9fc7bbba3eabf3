//! `packetloom search`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

/// A ring that shares only a roomy uplink with a gather. The flow level does not see PFC's pauses.
const VICTIM: &str = "
topology = { kind = 'leaf-spine', leaves = 2, spines = 1, hosts_per_leaf = 8, link_rate = '100Gbps', uplink_rate = '400Gbps' }
switch = { flow_control = 'pfc', buffer = '2MiB' }
[[job]]
name = 'gather'
hosts = [8, 0, 1, 2, 3, 9, 10, 11, 12]
collective = 'gather'
size = '32MiB'
[[job]]
name = 'victim'
hosts = [4, 13]
collective = 'allreduce'
algorithm = 'ring'
size = '8MiB'
";
const SPACE: &str = "victim.toml --vary nic.congestion_control=none,hpcc \
    --vary topology.uplink_rate=25Gbps,50Gbps,400Gbps --vary topology.link_rate=25Gbps,100Gbps";
const FINISH: &str = "jobs.victim.finish_ns";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("victim.toml", VICTIM);
    sandbox
}

fn mean(row: &Value, field: &str) -> f64 {
    number(&row["metrics"][field]["mean"])
}

fn rows(result: &Value, list: &str) -> Vec<Value> {
    result[list].as_array().unwrap().clone()
}

#[test]
fn the_winner_and_the_front_are_those_of_running_everything_as_packets() {
    let sandbox = sandbox();
    let all =
        rows(&sandbox.json(&format!("compare {SPACE} --metric {FINISH} --metric cost")), "rows");
    let fastest_within = |cost: f64| {
        let affordable = all.iter().filter(|row| mean(row, "cost") <= cost);
        affordable.map(|row| mean(row, FINISH)).fold(f64::MAX, f64::min)
    };
    let truth = |found: &Value| all.iter().find(|row| row["values"] == found["values"]).unwrap();
    let search = sandbox.json(&format!("search {SPACE} --minimize {FINISH}"));
    assert!(mean(truth(&search["best"]), FINISH) <= 1.02 * fastest_within(f64::MAX));
    for point in rows(&search, "front") {
        assert_eq!(mean(&point, FINISH), mean(truth(&point), FINISH));
        assert!(mean(&point, FINISH) <= 1.02 * fastest_within(mean(&point, "cost")));
    }
    assert_eq!([&search["candidates"], &search["evaluated"]["flow"]], [12, 12]);
    assert!(number(&search["evaluated"]["packet"]) < 12.0);

    let is_far_out = |row: &Value| mean(truth(row), FINISH) > 1.5 * number(&row["screened"]);
    assert!(rows(&search, "rows").iter().any(is_far_out), "the flow level is right everywhere");
}

#[test]
fn long_runs_are_confirmed_at_the_hybrid_level() {
    let options =
        "--set scale=30 --set job.*.iterations=40 --vary nic.congestion_control=none,hpcc";
    let search = sandbox().json(&format!("search victim.toml {options} --minimize {FINISH}"));
    assert_eq!(search["evaluated"], json!({ "flow": 2, "hybrid": 2 }));
    assert_eq!(search["best"]["values"], json!({ "nic.congestion_control": "hpcc" }));
    assert!(number(&search["margin"]) > number(&search["margin_error"]), "{search}");
}

#[test]
fn limits_hold_and_impossible_combinations_are_counted_by_reason() {
    let sandbox = sandbox();
    let base =
        "search victim.toml --vary topology.spines=1,2,4 --vary topology.hosts_per_leaf=2,4,8";
    let cost = number(&sandbox.json("loads victim.toml --set topology.spines=2")["cost"]);
    let printed = sandbox
        .exits(0, &format!("{base} --minimize makespan_ns --subject-to cost<={cost} --json"));
    let search = printed.json();
    let counts = Vec::from_iter(rows(&search, "dropped").iter().map(|it| number(&it["count"])));
    assert_eq!((counts, &search["evaluated"]["flow"]), (vec![6.0, 1.0], &json!(2)));
    assert!(mean(&search["best"], "cost") <= cost);
    assert_mentions(
        &printed.stderr,
        &["no combination with topology.hosts_per_leaf=2 is possible"],
    );

    let cheapest = |limit| {
        let options = format!("--minimize cost --subject-to {FINISH}<={limit}");
        sandbox.json(&format!("search {SPACE} {options}"))["best"].take()
    };
    assert!(mean(&cheapest("1s"), "cost") < mean(&cheapest("1.5ms"), "cost"));
    assert!(mean(&cheapest("1.5ms"), FINISH) <= 1.5e6);
    assert_eq!(cheapest("1us"), Value::Null);
}

#[test]
fn shards_and_threads_change_nothing_and_the_winner_runs_again() {
    let (sandbox, search) =
        (sandbox(), format!("search {SPACE} --set scale=0.1 --minimize {FINISH}"));
    let first = sandbox.json(&format!("{search} --shard 1/2 --out out"));
    assert_eq!((&first["best"], &first["missing_runs"]), (&Value::Null, &json!(6)));
    assert!(!sandbox.path("out/summary.json").exists());
    let whole = sandbox.json(&format!("{search} --threads 1"));
    assert_eq!(sandbox.json(&format!("{search} --shard 2/2 --out out --threads 3")), whole);
    assert_eq!(sandbox.rows("out/search.csv").len(), 12);
    let run = sandbox.json("run out/scenario.toml");
    assert_near(&run["jobs"][1]["finish_ns"], mean(&whole["best"], FINISH), 1e-12);
    sandbox.exits(0, "report out");
    assert_mentions(
        &sandbox.read("out/report.html"),
        &["The front of cost against", "<svg", "scaled by 0.1"],
    );
}

#[test]
fn a_question_that_cannot_be_answered_is_refused() {
    let refuses = |options: &str, phrases: &[&str]| {
        sandbox().refuses(&format!("search victim.toml {options}"), phrases)
    };
    refuses("--vary seed=1,2", &["--minimize"]);
    refuses("--vary nic.mut=1KiB,2KiB --minimize cost", &["mtu"]);
    refuses("--vary preset=roce,mcr --minimize cost", &["unknown preset", "did you mean `mrc`?"]);
    refuses("--vary topology=star:hosts=16,none.topo --minimize cost", &["none.topo"]);
    refuses("--minimize finish_ns", &["did you mean `jobs.finish_ns`?"]);
    refuses("--minimize makespan", &["did you mean `makespan_ns`?"]);
    refuses("--minimize drops", &["flow level", "compare"]);
    refuses("--minimize cost --subject-to drops<=0", &["--fidelity packet"]);
    refuses("--minimize cost --subject-to cost=5", &["FIELD<=X"]);
}

#[test]
fn a_layout_that_does_not_fit_in_memory_cannot_win() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.toml",
        "scale = 0.01\ntopology = { kind = 'star', hosts = 1 }\nserver.gpus = 8\n[[job]]\ngpus = 8
        training = { model = 'llama3-8b', global_batch = 8, zero = 0 }",
    );
    let search = "search job.toml --vary job.training.tp=1,8 --maximize jobs.tokens_per_s";
    let found = sandbox.json(search);
    assert_eq!(found["best"]["values"]["job.training.tp"], "8");
    assert_mentions(found["dropped"][0]["reason"].as_str().unwrap(), &["does not fit"]);
    let regardless = sandbox.json(&format!("{search} --subject-to jobs.fits_memory>=0"));
    assert_eq!(regardless["evaluated"]["flow"], 2);
}

#[test]
fn a_large_job_is_ruled_out_by_a_bound_that_its_programs_do_not_beat() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.toml",
        "topology = { kind = 'star', hosts = 2 }\nserver.gpus = 8\n[[job]]\ngpus = 16
        training = { model = 'llama3-8b', tp = 8, pp = 2, sequence = 128, microbatches = 400 }",
    );
    let options =
        "--vary job.training.gpu_flops=50TFLOPS,100TFLOPS,400TFLOPS --minimize makespan_ns";
    let search = sandbox.json(&format!("search job.toml {options}"));
    let slowest = &search["rows"][2];
    assert_eq!((&slowest["is_bound"], &search["best"]["is_bound"]), (&json!(true), &json!(false)));
    let loads = sandbox.json("loads job.toml --set job.training.gpu_flops=50TFLOPS");
    let ratio = number(&loads["jobs"][0]["time_ns"]) / mean(slowest, "makespan_ns");
    assert!((1.0..1.05).contains(&ratio), "{ratio}");
}
