//! Mechanisms that keep working under stress in life do so here, and a run that crawls says why.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_mentions, number};

fn run(scenario: &str, options: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", scenario);
    sandbox.json(&format!("run s.toml {options}"))
}

fn times_bound(summary: &Value) -> f64 {
    number(&summary["makespan_ns"]) / number(&summary["jobs"][0]["bound_ns"])
}

const INCAST: &str = "job = [{ pattern = 'incast', size = '256KiB' }]";

#[test]
fn trimming_keeps_its_goodput_in_an_incast_of_any_size() {
    let trims = "--set switch.flow_control=trim";
    for options in [
        format!("--topology star:hosts=128 {trims} --set job.size=1MiB"),
        format!("--topology leaf-spine:leaves=16,spines=4,hosts_per_leaf=32 {trims} --set nic.congestion_control=none"),
        "--topology star:hosts=4096 --set preset=ultra-ethernet --set job.size=32KiB".into(),
        "--topology star:hosts=256 --set preset=ultra-ethernet --set nic.mtu=512B --set job.size=64KiB".into(),
    ] {
        let summary = run(INCAST, &options);
        assert!(number(&summary["network"]["trims"]) > 10_000.0, "{options}");
        // Headers get an eighth of the link, which alone costs 8/7.
        assert!(times_bound(&summary) < 1.5, "{options}: {}", times_bound(&summary));
    }
}

const SPRAYED: &str = "
preset = 'ultra-ethernet'
topology = { kind = 'leaf-spine', leaves = 2, spines = 8, hosts_per_leaf = 1 }
job = [{ collective = 'sendrecv', size = '64MiB' }]
";

#[test]
fn spraying_leaves_a_dead_path_however_seldom_it_asks_for_acks() {
    for (ack_every, from) in [(1, 0), (4, 0), (4, 300), (16, 0), (64, 0)] {
        let dead =
            format!("fault = [{{ link = ['leaf1', 'spine2'], loss = 1.0, at = '{from}us' }}]");
        let options = format!("--set nic.ack_every={ack_every}");
        let [sound, broken] = ["", &dead].map(|fault| run(&format!("{SPRAYED}{fault}"), &options));
        let case = format!("an ACK every {ack_every}, from {from} µs: {}", broken["network"]);
        // Blind, it would lose an eighth of its 32,768 packets.
        assert!((1.0..330.0).contains(&number(&broken["network"]["drops"])), "{case}");
        assert!(times_bound(&broken) < 1.15 * times_bound(&sound), "{case}");
    }
}

#[test]
fn spraying_stays_off_a_dead_path_from_one_burst_to_the_next() {
    let dead = format!("{SPRAYED}fault = [{{ link = ['leaf1', 'spine2'], loss = 1.0 }}]");
    let bursts = "--set job.collective=allreduce --set job.size=4MiB --set job.iterations=16";
    assert!(number(&run(&dead, bursts)["network"]["drops"]) < 330.0);
}

#[test]
fn spraying_leaves_a_dead_plane() {
    let planes = "--topology rail:servers=2,planes=4,link_rate=100Gbps";
    let dead = format!("{SPRAYED}fault = [{{ switch = 'leaf1', loss = 1.0 }}]");
    let slowdown = times_bound(&run(&dead, planes)) / times_bound(&run(SPRAYED, planes));
    assert!((1.3..1.45).contains(&slowdown), "three planes of four take {slowdown} times as long");
}

#[test]
fn a_run_that_crawls_says_why() {
    let warnings = |summary: Value| summary["warnings"].to_string();
    let flap = "preset = 'infiniband'
job = [{ name = 'flapped', collective = 'sendrecv', size = '1MiB' }]
fault = [{ link = ['host0', 'leaf0'], down = true, at = '12us', until = '1ms' }]";
    let stalled = warnings(run(flap, "--topology star:hosts=2"));
    assert_mentions(&stalled, &["flapped", "crawled", "nic.timeout", "4.294967296s"]);

    let dropping = "--topology star:hosts=64 --set switch.flow_control=lossy --set switch.lossy.queue=64KiB \
                    --set nic.congestion_control=none";
    assert_mentions(&warnings(run(INCAST, dropping)), &["crawled", "queues drop", "go-back-N"]);
    assert_eq!(warnings(run(INCAST, "--topology star:hosts=64")), "[]");
}

#[test]
fn spraying_leaves_a_dead_path_among_switches_that_drop() {
    let dead = format!("{SPRAYED}fault = [{{ link = ['leaf1', 'spine2'], loss = 1.0 }}]");
    let summary = run(&dead, "--set switch.flow_control=lossy");
    assert!(times_bound(&summary) < 1.15, "{}", summary["network"]);
}

#[test]
fn sums_that_are_sent_again_after_a_flap_are_no_crawl() {
    let flap = "preset = 'infiniband'
stop_at = '500us'
job = [{ collective = 'allreduce', algorithm = 'in-network', size = '4MiB', iterations = 20 }]
fault = [{ link = ['host3', 'leaf0'], down = true, at = '120us', until = '300us' }]";
    let summary = run(flap, "--topology star:hosts=8");
    assert!(number(&summary["network"]["retransmitted_packets"]) > 0.0);
    assert_eq!(summary["warnings"].to_string(), "[]");
}
