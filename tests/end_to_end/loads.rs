//! The flow-level model against the packet engine.

use std::collections::BTreeMap;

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
    assert_near(&flows["jobs"][0]["slowdown"], 2.0, 1e-6);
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
