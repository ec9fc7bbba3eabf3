//! A provider that steers running jobs.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_near, number};

const BACKGROUND: &str = "run example:mccs-reconfiguration --set job.background.size=32MiB --set job.ring.size=1MiB --set job.background.start=500us";

/// The ring's first iteration, and one that comes well after the disturbance has begun.
fn before_and_after(result: &Value) -> [f64; 2] {
    let iterations = result["jobs"][0]["iteration_ns"].as_array().unwrap();
    [&iterations[0], &iterations[iterations.len() / 2]].map(number)
}

#[test]
fn a_ring_gets_its_bandwidth_back_from_background_traffic_and_loses_no_byte() {
    let (sandbox, mut collisions) = (Sandbox::new(), 0);
    for seed in 1..=4 {
        let run = |reconfigure| {
            sandbox
                .json(&format!("{BACKGROUND} --seed {seed} --set mccs.reconfigure={reconfigure}"))
        };
        let (fixed, moved) = (run(false), run(true));
        assert_eq!(moved["network"]["payload_bytes_delivered"], (2 * 20 + 2 * 32) << 20);
        assert_eq!(moved["network"]["retransmitted_packets"], 0);
        let ([alone, hindered], [_, restored]) =
            (before_and_after(&fixed), before_and_after(&moved));
        assert!(restored < 1.02 * alone, "{restored} after {alone}");
        collisions += u32::from(hindered > 1.5 * alone);
    }
    assert!(collisions > 0);
}

#[test]
fn a_ring_leaves_a_link_that_degrades_or_fails() {
    let sandbox = Sandbox::new();
    let scenario = sandbox.exits(0, "examples mccs-testbed").stdout;
    for (effect, spine) in [("rate = '5Gbps'", 0), ("rate = '5Gbps'", 1), ("down = true", 0)] {
        let fault = format!("[[fault]]\nat = '300us'\nlink = ['leaf0', 'spine{spine}']\n{effect}");
        sandbox.write("s.toml", format!("{scenario}{fault}"));
        let job = "--set job.gpus=4 --set job.size=1MiB --set job.iterations=12";
        let result = sandbox.json(&format!(
            "run s.toml {job} --set mccs.rings=locality --set mccs.flow_assignment=fair"
        ));
        assert_eq!(result["network"]["payload_bytes_delivered"], (12 * 6) << 20);
        let [before, after] = before_and_after(&result);
        assert!(after < 1.05 * before, "{effect}: {before}, then {after}");
    }
}

#[test]
fn a_ring_turns_round_when_the_other_direction_is_free() {
    let sandbox = Sandbox::new();
    let cables = (0..4).map(|at| format!("{} {} 100Gbps 1us 0\n", 5 + at, 5 + (at + 1) % 4));
    let hosts = (0..5).map(|host| format!("{host} {} 200Gbps 1us 0\n", 5 + host % 4));
    sandbox
        .write("square.txt", format!("9 4 9\n5 6 7 8\n{}", String::from_iter(hosts.chain(cables))));
    sandbox.write("flow.csv", "src,dst,bytes\n0,1,40000000\n");
    let jobs = "
        topology.file = 'square.txt'
        server = { gpus = 2, nics = 1 }
        nic.congestion_control = 'none'
        mccs = { rings = 'locality', flow_assignment = 'fair' }
        [[job]]
        hosts = ['0', '1', '2', '3']
        gpus = 4
        collective = 'allreduce'
        algorithm = 'ring'
        size = '1MiB'
        iterations = 12
        [[job]]
        hosts = ['4', '1']
        trace = 'flow.csv'
        start = '300us'";
    sandbox.write("s.toml", jobs);
    let slowdown = |reconfigure| {
        let [before, after] = before_and_after(
            &sandbox.json(&format!("run s.toml --set mccs.reconfigure={reconfigure}")),
        );
        after / before
    };
    assert!(
        slowdown(false) > 1.3 && slowdown(true) < 1.1,
        "{}, {}",
        slowdown(false),
        slowdown(true)
    );
}

#[test]
fn locality_and_fair_paths_reach_the_hosts_rate_on_the_testbed() {
    let settings = "--set mccs.rings=locality --set mccs.flow_assignment=fair";
    let result = Sandbox::new()
        .json(&format!("collective allreduce example:mccs-testbed -b 128M -e 128M {settings}"));
    assert_near(&result["rows"][0]["busbw_GBps"], 83.9 / 8.0, 0.03);
}

#[test]
fn steered_tenants_give_the_same_results_on_any_threads() {
    let sandbox = Sandbox::new();
    let settings =
        "--scale 0.002 --set mccs.flow_assignment=priority --set mccs.traffic_scheduling=true";
    for threads in [1, 3] {
        let result = sandbox.json(&format!(
            "run example:mccs-tenants {settings} --threads {threads} --out {threads}"
        ));
        assert!(number(&result["counters"]["mccs"]["reconfigurations"]) > 0.0);
    }
    assert_eq!(sandbox.results("1"), sandbox.results("3"));
}

#[test]
fn pinning_paths_under_another_balancer_is_refused() {
    Sandbox::new().refuses(
        "run example:mccs-tenants --set routing.balance=spray",
        &["flow_assignment", "ecmp"],
    );
}
