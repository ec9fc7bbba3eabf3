//! A default follows what it is a default of, and nothing else.

use std::fmt::Write;

use packetloom::units::{Purpose, Random};
use serde_json::Value;

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

const LEAVES: u64 = 3;
const HOSTS_PER_LEAF: u64 = 3;
const HOSTS: u64 = LEAVES * HOSTS_PER_LEAF;

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.below(choices.len() as u64) as usize]
}

/// An edge list of three leaves and two spines, whose cable number `long` takes `latency`.
fn fabric(cables: &[(u64, u64)], long: usize, latency: &str) -> String {
    let switches = Vec::from_iter((HOSTS..HOSTS + LEAVES + 2).map(|id| id.to_string()));
    let nodes = HOSTS + LEAVES + 2;
    let mut text = format!("{nodes} {} {}\n{}\n", switches.len(), cables.len(), switches.join(" "));
    for (index, (a, b)) in cables.iter().enumerate() {
        let latency = if index == long { latency } else { "1us" };
        writeln!(text, "{a} {b} 400Gbps {latency} 0").unwrap();
    }
    text
}

#[test]
fn a_fault_or_more_latency_on_a_link_that_no_route_uses_changes_no_job() {
    let to_hosts = (0..HOSTS).map(|host| (host, HOSTS + host / HOSTS_PER_LEAF));
    let uplinks = (0..2 * LEAVES).map(|up| (HOSTS + up / 2, HOSTS + LEAVES + up % 2));
    let cables = Vec::from_iter(to_hosts.chain(uplinks));
    // The jobs keep to the first two leaves, and leave out host 0.
    let unused = [0, 6, 8, 13, 14];
    let (sandbox, mut congested) = (Sandbox::new(), 0);
    sandbox.write("plain.txt", fabric(&cables, 0, "1us"));
    for seed in 0..60 {
        let random = &mut Random::new(seed, Purpose::Traffic, 0);
        let transport = pick(
            random,
            &[
                "preset = 'infiniband'",
                "preset = 'infiniband'\nrouting.balance = 'adaptive'",
                "preset = 'roce'",
                "preset = 'ultra-ethernet'",
                "preset = 'ultra-ethernet'\nnic.congestion_control = 'swift'",
                "nic.congestion_control = 'hpcc'",
                "nic.congestion_control = 'dctcp'",
                "nic.congestion_control = 'timely'\nrouting.balance = 'spray'",
                "switch = { flow_control = 'lossy', lossy.queue = '100KB' }",
                "switch = { flow_control = 'trim', trim.round_trips = 0.5 }",
            ],
        );
        let traffic = pick(
            random,
            &[
                "collective = 'gather'\nsize = '8MiB'",
                "collective = 'alltoall'\nsize = '2MiB'",
                "collective = 'allreduce'\nalgorithm = 'in-network'\nsize = '2MiB'",
                "pattern = 'incast'\nsize = '1MiB'",
            ],
        );
        // A long link's headroom comes out of the shared buffer, so that is taken out of play.
        let is_pfc = !["infiniband", "ultra", "switch"].iter().any(|word| transport.contains(word));
        let pfc = "switch = { buffer = '1GiB', pfc.pause_above = '500KB' }\n";
        let base = format!(
            "seed = {seed}\n{transport}\n{}[[job]]\nhosts = [1, 2, 3, 4, 5]\n{traffic}\n",
            if is_pfc { pfc } else { "" }
        );
        let run = |scenario: &str, fabric: &str, options: &str| -> Value {
            sandbox.write("s.toml", scenario);
            sandbox.json(&format!("run s.toml --topology {fabric} {options}"))
        };
        let plain = run(&base, "plain.txt", "--out out");
        let reactions = ["ecn_marks", "drops", "trims", "pfc_pauses", "credit_stalls"];
        congested += u32::from(reactions.iter().any(|count| plain["network"][count] != 0));

        let link = pick(random, &unused);
        sandbox.write("long.txt", fabric(&cables, link, pick(random, &["3us", "200us"])));
        assert_eq!(run(&base, "long.txt", "")["jobs"], plain["jobs"], "cable {link} of\n{base}");

        let rows = sandbox.rows("out/links.csv");
        let name = |node: u64| {
            let mut names = rows.iter().map(|row| &row["from"]);
            names
                .find(|name| name.trim_start_matches(char::is_alphabetic) == node.to_string())
                .unwrap()
        };
        let effect = pick(random, &["down = true", "loss = 0.5", "rate = '1Gbps'"]);
        let span = pick(random, &["", "at = '10us'", "at = '10us'\nuntil = '30us'"]);
        let (a, b) = (name(cables[link].0), name(cables[link].1));
        let faulty = format!("{base}[[fault]]\nlink = ['{a}', '{b}']\n{effect}\n{span}\n");
        assert_eq!(run(&faulty, "plain.txt", "")["jobs"], plain["jobs"], "{faulty}");
    }
    assert!(congested >= 30, "only {congested} runs met congestion");
}

const NCCL_TIMEOUT_NS: f64 = 4096.0 * (1 << 20) as f64;

#[test]
fn a_flap_costs_what_nccls_timeout_and_retries_make_it() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    for preset in ["infiniband", "roce"] {
        let outage = |until: &str| {
            let fault =
                format!("fault = [{{ link = ['host1', 'leaf0'], loss = 1.0, until = '{until}' }}]");
            sandbox.write("s.toml", format!("preset = '{preset}'\n{fault}"));
            "run s.toml --topology star:hosts=2 --trace flows.csv"
        };
        assert_near(&sandbox.json(outage("10us"))["makespan_ns"], NCCL_TIMEOUT_NS, 1e-5);
        assert_near(&sandbox.json(outage("10s"))["makespan_ns"], 3.0 * NCCL_TIMEOUT_NS, 0.005);
        assert_near(&sandbox.json(outage("30s"))["makespan_ns"], 7.0 * NCCL_TIMEOUT_NS, 0.005);
        assert_mentions(&sandbox.exits(3, outage("31s")).stderr, &["7 retries were exhausted"]);
    }
}

#[test]
fn infiniband_marks_nothing_unless_it_is_given_a_congestion_control() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", "preset = 'infiniband'\njob = [{ pattern = 'incast', size = '1MiB' }]");
    let marks = |options: &str| {
        let summary = sandbox.json(&format!("run s.toml --topology star:hosts=16 {options}"));
        number(&summary["network"]["ecn_marks"])
    };
    assert_eq!(marks(""), 0.0);
    assert!(marks("--set nic.congestion_control=dcqcn") > 0.0);
    assert!(marks("--set switch.ecn.enabled=true") > 0.0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_small_job_takes_little_memory() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "job = [{ count = 1, gpus = 2, collective = 'allreduce', size = '4KiB' }]",
    );
    let peak = |jobs: u32| {
        let fabric = "--topology leaf-spine:leaves=200,spines=4,hosts_per_leaf=20";
        let summary =
            sandbox.json(&format!("run s.toml {fabric} --threads 1 --set job.count={jobs}"));
        number(&summary["engine"]["peak_rss_bytes"])
    };
    let each = (peak(2000) - peak(1)) / 2000.0;
    assert!(each < 22.0 * 1024.0, "{each} B for each job");
}

#[test]
fn a_lone_flow_reaches_line_rate_on_a_slow_link_under_ultra_ethernet() {
    let sandbox = Sandbox::with_flows([(0, 1, 4 << 20)]);
    for rate in ["1Gbps", "10Gbps", "25Gbps"] {
        let fabric = format!("--topology star:hosts=2,link_rate={rate}");
        let summary =
            sandbox.json(&format!("run --trace flows.csv --set preset=ultra-ethernet {fabric}"));
        assert_near(&summary["makespan_ns"], number(&summary["jobs"][0]["bound_ns"]), 0.01);
    }
}

#[test]
fn a_setting_that_can_have_no_effect_is_named() {
    let sandbox = Sandbox::new();
    sandbox
        .write("s.toml", "preset = 'infiniband'\njob = [{ collective = 'allreduce', gpus = 2 }]");
    for (command, named) in [
        ("run s.toml --dry-run --set switch.ecn.min=10KB", "[switch.ecn] has no effect"),
        ("loads s.toml --set nic.window=16KiB", "leaves out `nic.window`"),
        ("loads s.toml --set 'fault.0={link=[host0,leaf0],loss=0.5}'", "faults with a `loss`"),
    ] {
        assert_mentions(&sandbox.exits(0, command).stderr, &[named]);
    }
}
