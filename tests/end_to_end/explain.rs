//! `--explain` on scenarios with a planted cause: it names that cause, and no bystander.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

/// Hosts 0–3, 4–7 and 8–11 are on leaves 0, 1 and 2.
const RACKS: &str = "--topology leaf-spine:leaves=3,spines=1,hosts_per_leaf=4";

/// A job in which the first host sends `mib` to the second.
fn transfer(name: &str, src: u32, dst: u32, mib: u32) -> String {
    format!(
        "[[job]]\nname = '{name}'\nhosts = [{src}, {dst}]\ncollective = 'broadcast'\n\
         algorithm = 'ring'\nsize = '{mib}MiB'\nstep_latency = '0us'\n"
    )
}

/// The explained run of `tables`, after which comes a bystander in the last rack.
fn explained(tables: &[String], options: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write_ideal_with("s.toml", &(tables.concat() + &transfer("bystander", 10, 11, 4)));
    let result = sandbox.json(&format!("run s.toml --explain {options}"));
    let jobs = result["jobs"].as_array().unwrap();
    let bystander = jobs.last().unwrap();
    assert_eq!(
        [&bystander["slowdown"], &bystander["limited_by"]["shared_with"]],
        [&json!(1.0), &json!([])]
    );
    assert!(jobs.iter().all(|job| !job["limited_by"].to_string().contains("bystander")));
    result
}

#[track_caller]
fn assert_limit(job: &Value, cause: &str, shared_with: &[&str]) {
    let limit = &job["limited_by"];
    assert_eq!(
        [&limit["cause"], &limit["shared_with"]],
        [&json!(cause), &json!(shared_with)],
        "{limit}"
    );
}

#[test]
fn a_shared_uplink() {
    let result = explained(&[transfer("a", 0, 4, 8), transfer("b", 1, 8, 8)], RACKS);
    assert_limit(&result["jobs"][0], "shared-link", &["b"]);
    assert_limit(&result["jobs"][1], "shared-link", &["a"]);
    assert_limit(&result["jobs"][2], "link", &[]);
    assert_eq!(result["jobs"][0]["limited_by"]["link"], json!(["leaf0", "spine0"]));
    assert_near(&result["jobs"][0]["slowdown"], 2.0, 0.08);
    assert_mentions(&result["findings"].to_string(), &["leaf0 → spine0, shared with b"]);
}

#[test]
fn a_job_on_the_same_link_at_another_time_is_not_blamed() {
    let later = transfer("later", 2, 5, 8) + "start = '1ms'\n";
    let result = explained(&[transfer("a", 0, 4, 8), transfer("b", 1, 8, 8), later], RACKS);
    assert_limit(&result["jobs"][0], "shared-link", &["b"]);
    assert_limit(&result["jobs"][2], "link", &[]);
}

#[test]
fn an_ecmp_collision() {
    let mut collisions = 0;
    for seed in 1..=8 {
        let options = format!("{RACKS} --set topology.spines=2 --seed {seed}");
        let result = explained(&[transfer("a", 0, 4, 4), transfer("b", 1, 5, 4)], &options);
        if number(&result["jobs"][0]["slowdown"]) > 1.5 {
            assert_limit(&result["jobs"][0], "hash-collision", &["b"]);
            collisions += 1;
        } else {
            assert_limit(&result["jobs"][0], "link", &[]);
        }
    }
    assert!((1..8).contains(&collisions), "{collisions}");
}

#[test]
fn one_flow_on_thin_uplinks_is_no_collision() {
    let options = format!("{RACKS} --set topology.spines=4 --set topology.uplink_rate=100Gbps");
    assert_limit(&explained(&[transfer("a", 0, 4, 4)], &options)["jobs"][0], "link", &[]);
}

#[test]
fn a_slow_link() {
    let fault = "[[fault]]\nlink = ['spine0', 'leaf1']\nrate = '100Gbps'\n".to_owned();
    let result = explained(&[fault, transfer("a", 0, 4, 4)], RACKS);
    assert_limit(&result["jobs"][0], "slow-link", &[]);
    assert_eq!(result["jobs"][0]["limited_by"]["link"], json!(["spine0", "leaf1"]));
}

#[test]
fn a_victim_of_back_pressure() {
    let sandbox = Sandbox::with_flows([(0, 1, 8 << 20), (2, 1, 8 << 20), (3, 1, 8 << 20)]);
    let incast = "[[job]]\nname = 'incast'\ntrace = 'flows.csv'\nhosts = [0, 4, 6, 7]\n";
    sandbox.write_ideal_with(
        "s.toml",
        &(transfer("victim", 1, 5, 4) + incast + &transfer("bystander", 10, 11, 4)),
    );
    for (flow_control, cause) in [("pfc", "pauses"), ("credit", "credits")] {
        let thresholds = "--set switch.pfc.pause_above=200KB";
        let result = sandbox.json(&format!(
            "run s.toml --explain {RACKS} {thresholds} --set switch.flow_control={flow_control}"
        ));
        assert_limit(&result["jobs"][0], cause, &["incast"]);
        assert_eq!(result["jobs"][0]["limited_by"]["began_at"], json!(["leaf1", "host4"]));
        assert_limit(&result["jobs"][1], "link", &[]);
        assert_limit(&result["jobs"][2], "link", &[]);
    }
}

#[test]
fn too_few_credits() {
    // The second is enough for about four fifths of the line rate.
    for buffer in ["32KiB", "96KiB"] {
        let credits =
            format!("--set switch={{flow_control=credit,latency=0ns,credit.buffer={buffer}}}");
        let result = explained(&[transfer("a", 0, 4, 8)], &format!("{RACKS} {credits}"));
        assert_limit(&result["jobs"][0], "credits", &[]);
        assert_mentions(&result["findings"].to_string(), &["too small for the round trip"]);
    }
}

#[test]
fn a_short_job_that_costs_a_long_one_a_little() {
    let result = explained(&[transfer("long", 0, 4, 16), transfer("short", 1, 8, 1)], RACKS);
    assert_limit(&result["jobs"][0], "shared-link", &["short"]);
    assert_limit(&result["jobs"][1], "shared-link", &["long"]);
}

#[test]
fn a_slow_scale_up_domain() {
    let sandbox = Sandbox::with_flows([(0, 1, 4 << 20), (0, 2, 4096)]);
    let servers = "--set server.gpus=2 --set scale_up.rate=100Gbps";
    let result = sandbox.json(&format!("run ideal.toml --trace flows.csv --explain {servers}"));
    assert_limit(&result["jobs"][0], "scale-up", &[]);
}

#[test]
fn a_lossy_link() {
    let fault = "[[fault]]\nlink = ['leaf0', 'spine0']\nloss = 0.02\n".to_owned();
    let result = explained(&[fault, transfer("a", 0, 4, 4)], RACKS);
    assert_limit(&result["jobs"][0], "loss", &[]);
    assert_eq!(result["jobs"][0]["limited_by"]["link"], json!(["leaf0", "spine0"]));
}

#[test]
fn congestion_control_that_cuts_too_deep() {
    let sandbox = Sandbox::with_flows((1..=4).map(|src| (src, 0, 8_000_000)));
    let result = sandbox
        .json("run --trace flows.csv --topology star --explain --set nic.congestion_control=dcqcn");
    assert_limit(&result["jobs"][0], "congestion-control", &[]);
}

#[test]
fn congestion_control_that_barely_acts_does_not_hide_a_shared_uplink() {
    let run = "run example:neighbours --set job.size=1MiB --set preset=roce --explain";
    assert_limit(&Sandbox::new().json(run)["jobs"][0], "shared-link", &["speech"]);
    let stopped = Sandbox::new().json(&format!("{run} --set stop_at=1us"));
    assert_mentions(&stopped["findings"].to_string(), &["before it sent any data"]);
}

#[test]
fn a_straggler_and_plain_compute() {
    let sandbox = Sandbox::new();
    let explain = |other: u32| {
        let ranks = "rank 0 {\nwork: calc 900000\nout: send 8b to 1\nout requires work\n}\nrank 1 {\nrecv 8b from 0\n";
        sandbox.write("two.goal", format!("num_ranks 2\n{ranks}calc {other}\n}}\n"));
        sandbox.json("run ideal.toml --trace two.goal --explain")
    };
    assert_limit(&explain(1000)["jobs"][0], "straggler", &[]);
    assert_mentions(&explain(1000)["findings"].to_string(), &["rank 0 on host0"]);
    assert_limit(&explain(900_000)["jobs"][0], "compute", &[]);
}

#[test]
fn mechanisms_that_never_acted_are_listed() {
    let result = Sandbox::with_flows([(0, 1, 1 << 20)])
        .json("run ideal.toml --trace flows.csv --explain --set nic.congestion_control=dcqcn");
    assert_eq!(
        result["never_acted"],
        json!(["PFC", "ECN marking", "congestion control (dcqcn)", "retransmission"])
    );
}
