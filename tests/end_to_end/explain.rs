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
fn a_neighbour_that_stalls_later_is_still_named() {
    let fault = "[[fault]]\nlink = ['host8', 'leaf2']\ndown = true\nat = '300us'\nuntil = '1s'\n";
    let tables = [fault.to_owned(), transfer("a", 0, 4, 4), transfer("b", 1, 8, 16)];
    let result = explained(&tables, RACKS);
    assert_limit(&result["jobs"][0], "shared-link", &["b"]);
    assert_eq!(result["jobs"][1]["limited_by"]["cause"], "fault");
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

/// The first job of an explained run of `scenario`.
fn first_job(scenario: &str, options: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", scenario);
    sandbox.json(&format!("run s.toml {options}"))["jobs"][0].take()
}

/// The cause is named, and its gain is the difference from a run that `removal` has freed of it.
#[track_caller]
fn assert_gain(scenario: &str, options: &str, cause: &str, removal: &str) {
    let job = first_job(scenario, &format!("{options} --explain"));
    let without = first_job(scenario, &format!("{options} {removal}"));
    assert_limit(&job, cause, &[]);
    let gain = number(&job["finish_ns"]) - number(&without["finish_ns"]);
    assert_near(&job["limited_by"]["gain_ns"], gain, 1e-6);
}

const TWO_RACKS: &str = "
    topology = { kind = 'leaf-spine', leaves = 2, spines = 2, hosts_per_leaf = 1 }
    job = [{ collective = 'allreduce', algorithm = 'ring', size = '16MiB', iterations = 3 }]
";

#[test]
fn a_slow_link_behind_congestion_control_or_compute() {
    let scenario = format!(
        "{TWO_RACKS}fault = [{{ link = ['host0', 'leaf0'], at = '250us', rate = '100Gbps' }}]"
    );
    for options in ["--set preset=roce", "--set preset=infiniband --set job.compute=2ms"] {
        assert_gain(&scenario, options, "slow-link", "--set fault=[]");
    }
    let hardly = first_job(&scenario, "--set job.compute=100ms --explain");
    assert_limit(&hardly, "compute", &[]);
    assert_near(&hardly["limited_by"]["gain_ns"], 300e6, 1e-6);
}

#[test]
fn a_window_and_the_larger_of_two_causes() {
    assert_gain(TWO_RACKS, "--set nic.window=32KiB", "window", "--set nic.window=1GiB");
    let slow =
        "--set 'fault=[{link=[host0,leaf0],rate=100Gbps,until=UNTIL}]' --set nic.window=256KiB";
    assert_gain(TWO_RACKS, &slow.replace("UNTIL", "100us"), "window", "--set nic.window=1GiB");
    assert_gain(TWO_RACKS, &slow.replace("UNTIL", "1s"), "slow-link", "--set fault=[]");
}

#[test]
fn two_causes_that_hide_each_other() {
    // Either fault alone costs the same timeout.
    let faults = "fault = [
        { link = ['host0', 'leaf0'], at = '100us', until = '2ms', down = true },
        { link = ['host1', 'leaf1'], at = '100us', until = '2ms', loss = 1.0 },
    ]";
    let scenario = format!("{TWO_RACKS}{faults}");
    assert_gain(&scenario, "--set preset=infiniband", "loss", "--set fault=[]");
}

#[test]
fn a_link_that_was_down() {
    let flap = "--set 'fault=[{link=[leaf1,host1],down=true,at=100us,until=2ms}]'";
    for preset in ["infiniband", "roce", "ultra-ethernet"] {
        assert_gain(TWO_RACKS, &format!("--set preset={preset} {flap}"), "fault", "--set fault=[]");
    }
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", TWO_RACKS);
    let for_good = "--set 'fault=[{link=[leaf1,host1],down=true,at=100us}]'";
    let stuck = sandbox.exits(3, &format!("run s.toml {for_good} --explain --json")).json();
    assert_limit(&stuck["jobs"][0], "fault", &[]);
    assert_mentions(&stuck["jobs"][0]["limited_by"]["link"].to_string(), &["leaf1", "host1"]);
}

#[test]
fn a_link_that_is_routed_around_and_one_that_nobody_misses() {
    let down = |leaf| format!("[[fault]]\nlink = ['leaf{leaf}', 'spine1']\ndown = true\n");
    let options = format!(
        "{RACKS} --set topology.spines=2 --set routing.balance=spray --set topology.uplink_rate=200Gbps"
    );
    let result = explained(&[down(2), down(0), transfer("a", 0, 4, 4)], &options);
    assert_limit(&result["jobs"][0], "fault", &[]);
    assert_eq!(result["jobs"][0]["limited_by"]["link"], json!(["leaf0", "spine1"]));
    assert_limit(&explained(&[down(2), transfer("a", 0, 4, 4)], &options)["jobs"][0], "link", &[]);
}

#[test]
fn a_slow_or_lossy_cable_in_a_topology_file() {
    let sandbox = Sandbox::with_flows([(0, 1, 4 << 20)]);
    for (cable, cause) in [("100Gbps 1us 0", "slow-link"), ("400Gbps 1us 0.02", "loss")] {
        let cables = format!("0 3 400Gbps 1us 0\n1 3 {cable}\n2 3 400Gbps 1us 0\n");
        sandbox.write("fabric.txt", format!("4 1 3\n3\n{cables}"));
        let result = sandbox.json("run --topology fabric.txt --trace flows.csv --explain");
        assert_limit(&result["jobs"][0], cause, &[]);
    }
}

#[test]
fn a_run_that_is_stopped_early() {
    let scenario = format!("{TWO_RACKS}stop_at = '300us'\n");
    let limit = |options| first_job(&scenario, &format!("{options} --explain"));
    assert_limit(&limit(""), "link", &[]);
    assert_limit(&limit("--set nic.window=32KiB"), "window", &[]);
    assert_limit(&limit("--set job.compute=280us"), "compute", &[]);
}

#[test]
fn a_pipeline_idles_for_all_but_one_of_its_stages() {
    let scenario =
        "job = [{ training = { pp = 8, microbatches = 8, sequence = 32, forward = '1ms' } }]";
    let job = first_job(scenario, "--explain");
    assert_limit(&job, "pipeline-bubble", &[]);
    assert_near(&job["limited_by"]["gain_ns"], 7.0 * 3e6, 1e-6);
    let long = "--set job.training.pp=2 --set job.training.microbatches=40 --explain";
    assert_limit(&first_job(scenario, long), "compute", &[]);
}

#[test]
fn streams_that_follow_their_tree_up_one_link_are_no_collision() {
    let scenario = "
        preset = 'infiniband'
        topology = { kind = 'leaf-spine', leaves = 2, spines = 4, hosts_per_leaf = 4 }
        aggregation.switches = ['spine*']
        job = [{ collective = 'allreduce', algorithm = 'in-network', size = '2MiB' }]";
    assert_limit(&first_job(scenario, "--explain"), "link", &[]);
}

#[test]
fn a_far_site_is_latency_and_so_are_late_starts() {
    let far = "--set topology.link_latency=100us --set switch.buffer=1GiB --set job.compute=20ms";
    assert_limit(&first_job(TWO_RACKS, &format!("{far} --explain")), "latency", &[]);
    let idle = "job = [{ gpus = 4, pattern = 'poisson', size = '64KiB', load = 0.6 }]";
    assert_limit(&first_job(idle, "--explain"), "latency", &[]);
    let sandbox = Sandbox::new();
    sandbox.write("late.csv", "src,dst,bytes,start_us\n0,1,4096,0\n1,2,4096,0\n2,0,4096,900\n");
    assert_limit(&sandbox.json("run --trace late.csv --explain")["jobs"][0], "latency", &[]);
}

#[test]
fn resends_and_slowed_senders_are_counted_by_job() {
    let sandbox = Sandbox::with_flows([(1, 0, 4 << 20), (2, 0, 4 << 20)]);
    let incast = "[[job]]\ntrace = 'flows.csv'\nhosts = [4, 5, 6]\n";
    let fault = "[[fault]]\nlink = ['host1', 'leaf0']\nloss = 0.05\n";
    let jobs = transfer("lossy", 0, 1, 4) + incast + &transfer("bystander", 10, 11, 4);
    sandbox.write_ideal_with("s.toml", &(jobs + fault));
    let result = sandbox.json(&format!("run s.toml {RACKS} --set nic.congestion_control=dcqcn"));
    for (field, job) in
        [("retransmitted_packets", 0), ("timeouts", 0), ("throttled_connections", 1)]
    {
        let mut expected = [0.0; 3];
        expected[job] = number(&result["network"][field]);
        assert_eq!([0, 1, 2].map(|job| number(&result["jobs"][job][field])), expected, "{field}");
        assert!(expected[job] > 0.0, "{field}");
    }
}

#[test]
fn a_comparison_can_rank_by_the_gain() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", TWO_RACKS);
    let (window, metric) = ("nic.window=32KiB", "jobs.limited_by.gain_ns");
    let rows = &sandbox.json(&format!("compare s.toml --vary {window} --metric {metric}"))["rows"];
    let job = first_job(TWO_RACKS, &format!("--set {window} --explain"));
    assert_near(&rows[0]["metrics"][metric]["mean"], number(&job["limited_by"]["gain_ns"]), 1e-9);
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
