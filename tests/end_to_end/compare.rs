//! `packetloom compare`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

const SMALL: &str = "example:placement --set job.size=256KiB --set job.iterations=1";

fn sweep(options: &str) -> String {
    format!("compare {SMALL} --vary placement.policy=random,first-fit --seeds 3 {options}")
}

#[test]
fn estimates_are_those_of_the_runs_made_one_by_one() {
    let sandbox = Sandbox::new();
    let alone = |policy, seed| {
        number(
            &sandbox.json(&format!("run {SMALL} --set placement.policy={policy} --seed {seed}"))["makespan_ns"],
        )
    };
    let (random, packed) = ([5, 6, 7].map(|seed| alone("random", seed)), alone("first-fit", 5));
    let mean = random.iter().sum::<f64>() / 3.0;
    let half_width =
        4.302_653 * (random.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / 6.0).sqrt();

    let rows = sandbox.json(&sweep("--seed 5"))["rows"].take();
    let [first, second] = [0, 1].map(|row| &rows[row]["metrics"]["makespan_ns"]);
    assert_near(&first["mean"], mean, 1e-12);
    assert_near(&first["ci95"], half_width, 1e-6);
    assert_near(&(-number(&second["delta"])).into(), mean - packed, 1e-9);
    assert_near(&second["delta_ci95"], half_width, 1e-6);
    assert_eq!(
        [&first["n"], &rows[0]["incomplete"], &rows[0]["rank"], &rows[1]["rank"]],
        [3, 0, 2, 1]
    );
    assert_eq!(rows[1]["values"], json!({ "placement.policy": "first-fit" }));
}

#[test]
fn varied_keys_multiply_and_any_field_is_a_metric() {
    let sandbox = Sandbox::with_flows([(0, 1, 8192)]);
    let varied = "--vary nic.mtu=4KiB,1KiB --vary topology=star:hosts=2,leaf-spine:leaves=2,hosts_per_leaf=1";
    let command = format!(
        "compare ideal.toml --trace flows.csv {varied} --metric data_packet_hops --metric jobs.trace.gpus"
    );
    let rows = sandbox.json(&format!("{command} --out out"))["rows"].take();
    let hops = [0, 1, 2, 3].map(|row| number(&rows[row]["metrics"]["data_packet_hops"]["mean"]));
    assert_eq!(hops, [4.0, 8.0, 16.0, 32.0]);
    assert_eq!(rows[0]["metrics"]["jobs.trace.gpus"]["ci95"], Value::Null);
    let tidy = sandbox.rows("out/compare.csv");
    assert_eq!((tidy.len(), &*tidy[6]["nic.mtu"], &*tidy[6]["value"]), (8, "1KiB", "32"));
    sandbox.refuses(&format!("{command} --metric makespan"), &["did you mean `makespan_ns`?"]);
}

#[test]
fn the_table_says_when_a_difference_is_not_significant() {
    let table =
        Sandbox::new().exits(0, &format!("compare {SMALL} --vary seed=1,5 --seeds 3")).stdout;
    assert_mentions(&table, &["baseline", "not significant"]);
    assert!(!Sandbox::new().exits(0, &sweep("")).stdout.contains("not significant"));
}

#[test]
fn a_run_that_is_cut_short_does_not_win() {
    let rows =
        Sandbox::new().json(&format!("compare {SMALL} --vary stop_at=1us,1s"))["rows"].take();
    assert_eq!([&rows[0]["incomplete"], &rows[0]["rank"], &rows[1]["rank"]], [1, 2, 1]);
}

#[test]
fn shards_add_up_to_the_whole_and_only_the_last_writes_a_summary() {
    let sandbox = Sandbox::new();
    sandbox.json(&sweep("--shard 1/2 --out out"));
    assert!(!sandbox.path("out/summary.json").exists());
    assert_eq!(sandbox.results("out/runs").len(), 3);
    assert_eq!(sandbox.json(&sweep("--shard 2/2 --out out")), sandbox.json(&sweep("--threads 1")));
    assert!(sandbox.path("out/summary.json").exists());
}

#[test]
fn a_finished_run_is_made_again_only_if_an_input_changed() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    let compare = || {
        sandbox.json("compare ideal.toml --trace flows.csv --metric wall_s --metric payload_bytes_delivered --out out")
    };
    assert_eq!(compare(), compare());
    sandbox.write("flows.csv", "src,dst,bytes\n0,1,5\n");
    assert_eq!(compare()["rows"][0]["metrics"]["payload_bytes_delivered"]["mean"], 5.0);
}

#[test]
fn replays_that_ran_different_jobs_have_no_winner() {
    let sandbox = Sandbox::new();
    sandbox.write("j.csv", "name,arrival_s,gpus,duration_s\nsmall,0,2,10\nlarge,1,6,900\n");
    let replay = "compare ideal.toml --command replay --set replay={log=j.csv,fidelity=flow}";
    let table = |hosts| sandbox.exits(0, &format!("{replay} --vary topology.hosts={hosts}")).stdout;
    assert_mentions(&table("8,4"), &["No row wins", "topology.hosts=4 ran 1 job"]);
    assert_mentions(&table("8,16"), &["by mean_jct_s", " s (the lowest; --highest-first"]);
}
