//! The flow-level model against the packet engine.

use std::collections::BTreeMap;

use packetloom::units::{Purpose, Random};
use serde_json::Value;

use crate::sandbox::{Sandbox, assert_near, number, repository};

const MIXED: &str = "
    placement.policy = 'random'
    server.gpus = 2
    job = [
        { gpus = 12, collective = 'allreduce', algorithm = 'ring', size = '96KiB' },
        { gpus = 10, collective = 'alltoall', size = '100KiB' },
        { gpus = 8, collective = 'allreduce', algorithm = 'hierarchical', size = '64KiB' },
    ]";

fn bytes_on_links(sandbox: &Sandbox, arguments: &str) -> BTreeMap<[String; 3], String> {
    sandbox.exits(0, &format!("{arguments} --out out"));
    let used = sandbox.rows("out/links.csv").into_iter().filter(|row| row["payload_bytes"] != "0");
    used.map(|row| {
        (["from", "to", "cable"].map(|key| row[key].clone()), row["payload_bytes"].clone())
    })
    .collect()
}

fn duration(job: &Value) -> f64 {
    number(&job["finish_ns"]) - number(&job["start_ns"])
}

#[test]
fn every_link_carries_the_same_bytes_in_both_models() {
    let sandbox = Sandbox::new();
    sandbox.write("mixed.toml", MIXED);
    for options in [
        "--topology fat-tree:radix=8,oversubscription=2",
        "--topology fat-tree:radix=8 --seed 5 --set routing.ecmp.queue_pairs=2",
        "--topology rail:servers=16,radix=8",
        "--topology dragonfly --set routing.paths=valiant",
        "--topology slimfly:q=5 --set routing.paths=valiant",
        "--topology zettafly:radix=8,regions=3 --set routing.paths=valiant",
        "--topology leaf-spine:leaves=4,spines=3,hosts_per_leaf=4 \
         --set fault.link=[leaf0,spine1] --set fault.down=true",
    ] {
        let [flows, packets] = ["loads", "run"]
            .map(|command| bytes_on_links(&sandbox, &format!("{command} mixed.toml {options}")));
        assert!(flows.len() > 40, "{options}");
        assert_eq!(flows, packets, "{options}");
    }
}

#[test]
fn links_carry_the_same_bytes_on_the_paths_that_mccs_pins() {
    let sandbox = Sandbox::new();
    // Otherwise a run moves the other jobs whenever one ends.
    sandbox.write("mixed.toml", format!("mccs.reconfigure = false\n{MIXED}"));
    for options in [
        "--topology fat-tree:radix=8,oversubscription=2",
        "--topology fat-tree:radix=8 --seed 5 --set mccs.rings=locality",
        "--topology rail:servers=16,radix=8,planes=2",
    ] {
        let bytes = |command, assignment| {
            let pins = format!("--set mccs.flow_assignment={assignment}");
            bytes_on_links(&sandbox, &format!("{command} mixed.toml {options} {pins}"))
        };
        let pinned = bytes("loads", "fair");
        assert_eq!(pinned, bytes("run", "fair"), "{options}");
        assert_ne!(pinned, bytes("loads", "none"), "{options}");
    }
}

#[test]
fn job_times_agree_where_no_queue_spreads_congestion() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "shared.toml",
        "topology = { kind = 'leaf-spine', leaves = 4, spines = 1, hosts_per_leaf = 4, link_rate = '100Gbps' }
        job = [
            { hosts = [0, 4], collective = 'allreduce', size = '4MiB' },
            { hosts = [1, 5], collective = 'allreduce', size = '4MiB', iterations = 2 },
            { hosts = [8, 9, 12, 13], collective = 'alltoall', size = '4MiB' },
            { hosts = [2, 3], collective = 'allreduce', size = '4MiB', compute = '200us' },
        ]",
    );
    let (flows, packets) = (sandbox.json("loads shared.toml"), sandbox.json("run shared.toml"));
    for job in 0..4 {
        assert_near(&flows["jobs"][job]["time_ns"], duration(&packets["jobs"][job]), 0.1);
    }
    let explained = sandbox.json("run shared.toml --explain");
    assert_near(&flows["jobs"][0]["slowdown"], number(&explained["jobs"][0]["slowdown"]), 0.03);
}

#[test]
fn only_packets_show_the_victim_of_pauses() {
    let (sandbox, scenario) = (Sandbox::new(), repository().join("scenarios/victim.toml"));
    let [flows, packets] = ["loads", "run"]
        .map(|command| sandbox.json(&format!("{command} '{}'", scenario.display())));
    assert_eq!(flows["jobs"][1]["slowdown"], 1.0);
    assert!(number(&packets["network"]["pfc_pauses"]) > 0.0);
    assert!(duration(&packets["jobs"][1]) > 1.5 * number(&flows["jobs"][1]["time_ns"]));
}

#[test]
fn optimal_placement_and_routing_come_with_their_bounds() {
    let sandbox = Sandbox::new();
    let jobs = "loads example:placement --topology leaf-spine:leaves=3,spines=1,hosts_per_leaf=3 \
        --set job.count=1 --set job.gpus=6 --set job.collective=alltoall --set job.algorithm=direct";
    // A rack's uplink carries 9/5 with three of the ranks there, and 8/5 with two.
    let best = sandbox
        .json(&format!("{jobs} --set placement.policy=optimal --set routing.balance=optimal"));
    assert_near(&best["max_load"], 1.6, 1e-6);
    assert_eq!(best["proven_optimal"], true);
    let neighbours = sandbox.json("loads example:neighbours --set routing.balance=optimal");
    let jobs = neighbours["jobs"].as_array().unwrap();
    assert_eq!(jobs.iter().find(|job| job["name"] == "bystander").unwrap()["slowdown"], 1.0);
    let scattered = sandbox.json("loads example:placement --set placement.policy=random");
    assert!(number(&scattered["max_load"]) > number(&scattered["lower_bound"]));
    assert_eq!(scattered["proven_optimal"], false);
    sandbox.refuses(
        "run example:placement --set routing.balance=optimal",
        &["only `packetloom loads`"],
    );
}

#[test]
fn a_pipeline_has_its_bubble() {
    let sandbox = Sandbox::new();
    let training = "layers = 4, hidden = 64, ffn = 64, heads = 1, kv_heads = 1, vocabulary = 1, sequence = 8, \
                    pp = 4, microbatches = 6, forward = '10ms', backward = '20ms'";
    sandbox.write("pipeline.toml", format!("[[job]]\ntraining = {{ {training} }}"));
    // One forward and one backward pass for each microbatch, and for each further stage.
    assert_near(&sandbox.json("loads pipeline.toml")["jobs"][0]["time_ns"], 9.0 * 30e6, 1e-3);
}

#[test]
fn jobs_that_take_turns_on_a_link_do_not_slow_each_other() {
    let sandbox = Sandbox::new();
    let job = "collective = 'sendrecv', size = '10MB', compute = '3ms', iterations = 20";
    sandbox.write(
        "turns.toml",
        format!(
            "topology = {{ kind = 'leaf-spine', leaves = 2, spines = 1, hosts_per_leaf = 2, link_rate = '80Gbps' }}
            nic.header = '0B'
            job = [{{ name = 'a', hosts = [0, 2], {job} }}, {{ name = 'b', hosts = [1, 3], {job} }}]"
        ),
    );
    // Each sends for 1 ms in every 4. In step, each of those takes 2.
    for (start, slowdown) in [("0ms", 1.25), ("2ms", 1.0)] {
        let loads = sandbox.json(&format!("loads turns.toml --set job.b.start={start}"));
        assert_near(&loads["jobs"][0]["slowdown"], slowdown, 0.01);
    }
    let endless = sandbox.json("loads turns.toml --set job.*.iterations=10000000");
    assert_near(&endless["jobs"][0]["time_ns"], 5e6 * 1e7, 0.01);
}

/// Each pair's milliseconds on a leaf-spine of one spine, in small steps of progressive filling.
fn by_brute_force(pairs: &[([u64; 2], f64, f64)]) -> Vec<f64> {
    const STEP: f64 = 0.002;
    let mut left = Vec::from_iter(pairs.iter().map(|pair| pair.2));
    let (mut ends, mut now) = (vec![0.0; pairs.len()], 0.0);
    while left.iter().any(|&left| left > 0.0) {
        let mut rising =
            Vec::from_iter((0..pairs.len()).filter(|&it| left[it] > 0.0 && pairs[it].1 <= now));
        let mut spare = [1.0; 4];
        now += STEP;
        while !rising.is_empty() {
            let uses = |pair: usize, leaf: usize| pairs[pair].0.contains(&(leaf as u64));
            let users = |leaf| rising.iter().filter(|&&pair| uses(pair, leaf)).count() as f64;
            let shares = (0..4)
                .filter(|&leaf| users(leaf) > 0.0)
                .map(|leaf| (spare[leaf] / users(leaf), leaf));
            let (rate, full) = shares.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            for pair in Vec::from_iter(rising.extract_if(.., |pair| uses(*pair, full))) {
                pairs[pair].0.iter().for_each(|&leaf| spare[leaf as usize] -= rate);
                (left[pair], ends[pair]) = (left[pair] - rate * STEP, now - pairs[pair].1);
            }
        }
    }
    ends
}

#[test]
fn rates_are_max_min_fair_as_jobs_begin_and_end() {
    let sandbox = Sandbox::new();
    for seed in 0..12 {
        let mut random = Random::new(seed, Purpose::Traffic, 0);
        let mut text =
            "topology = { kind = 'leaf-spine', leaves = 4, spines = 1, hosts_per_leaf = 8, \
                        link_rate = '8Gbps', link_latency = '1ns' }\nnic.header = '0B'\n"
                .to_owned();
        let pairs = Vec::from_iter((0..8).map(|place| {
            let (from, start, megabytes) =
                (random.below(4), random.below(20), 4 + random.below(12));
            let to = (from + 1 + random.below(3)) % 4;
            text += &format!(
                "[[job]]\nhosts = [{}, {}]\nstart = '{start}ms'\nsize = '{megabytes}MB'\n\
                 pattern = 'permutation'\n",
                8 * from + place,
                8 * to + place
            );
            ([from, to], start as f64, megabytes as f64)
        }));
        sandbox.write("pairs.toml", text);
        let loads = sandbox.json("loads pairs.toml");
        for (job, milliseconds) in by_brute_force(&pairs).into_iter().enumerate() {
            assert_near(&loads["jobs"][job]["time_ns"], milliseconds * 1e6, 0.01);
        }
    }
}

#[test]
fn links_that_stand_for_others_under_spraying_give_each_its_own_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write("mixed.toml", format!("routing.balance = 'spray'\n{MIXED}"));
    for topology in ["fat-tree:radix=8,oversubscription=2", "rail:servers=32,radix=8"] {
        let [routed, bundled] =
            ["loads", "run --fidelity hybrid --set sampled_above=0"].map(|command| {
                bytes_on_links(&sandbox, &format!("{command} mixed.toml --topology {topology}"))
            });
        assert!(routed.keys().eq(bundled.keys()), "{topology}");
        for (routed, bundled) in routed.values().zip(bundled.values()) {
            let [routed, bundled] = [routed, bundled].map(|bytes| bytes.parse::<u64>().unwrap());
            assert!(routed.abs_diff(bundled) <= 1, "{topology}: {routed} and {bundled}");
        }
    }
}

/// A pipeline's time is linear in its microbatches, so two short runs give that of a long one.
#[test]
fn a_job_that_is_folded_takes_as_long_as_shorter_ones_imply() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.toml",
        "topology = { kind = 'star', hosts = 4 }\nserver.gpus = 4\n[[job]]\ngpus = 16
        training = { model = 'llama3-8b', tp = 4, pp = 2, sequence = 1024 }",
    );
    let time = |microbatches: u32| {
        let loads = format!("loads job.toml --set job.training.microbatches={microbatches}");
        sandbox.json(&loads)["jobs"][0]["time_ns"].take()
    };
    let [few, more] = [8, 16].map(|microbatches| number(&time(microbatches)));
    assert_near(&time(808), few + 100.0 * (more - few), 0.002);
}
