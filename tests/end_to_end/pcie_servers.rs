//! Servers with no NVLink, whose GPUs meet through the fabric.

use crate::sandbox::{Sandbox, assert_near, number};

const PCIE: &str = "--set server.gpus=4 --set scale_up.enabled=false";
/// 1 MiB through one switch.
const THROUGH_A_SWITCH: f64 = 23_053.44;

#[test]
fn two_gpus_of_a_server_meet_at_the_switch_even_if_they_share_a_nic() {
    for nics in [1, 4, 8] {
        let sandbox = Sandbox::with_flows([(0, 1, 1 << 20)]);
        let keys = format!("{PCIE} --set server.nics={nics}");
        let result = sandbox.json(&format!("run ideal.toml --trace flows.csv {keys} --out out"));
        assert_eq!(number(&result["makespan_ns"]), THROUGH_A_SWITCH, "{nics}");
        assert_eq!(result["network"]["data_packet_hops"], 2 * 256);
        assert_eq!(sandbox.rows("out/flows.csv")[0]["ideal_ns"].parse(), Ok(THROUGH_A_SWITCH));
        assert_eq!(sandbox.json("run out/scenario.toml")["makespan_ns"], result["makespan_ns"]);
    }
}

#[test]
fn a_simai_file_without_nvlink_has_none() {
    let sandbox = Sandbox::with_flows([(0, 1, 1 << 20)]);
    sandbox.write("t.txt", "3 2 0 1 2 H100\n2\n0 2 400Gbps 1us 0\n1 2 400Gbps 1us 0\n");
    let result = sandbox.json("run ideal.toml --trace flows.csv --topology t.txt");
    assert_eq!(number(&result["makespan_ns"]), THROUGH_A_SWITCH);
    assert_eq!(sandbox.json("inspect t.txt")["scale_up"]["enabled"], false);
}

#[test]
fn no_algorithm_takes_a_short_cut_and_loads_counts_the_same_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write_ideal_with(
        "s.toml",
        "[[job]]\ngpus = 8\ncollective = 'allreduce'\nsize = '1MiB'\nprotocol = 'simple'",
    );
    for algorithm in ["ring", "tree", "halving-doubling", "direct", "hierarchical"] {
        for nics in [2, 4] {
            let keys = format!("{PCIE} --set server.nics={nics} --set job.algorithm={algorithm}");
            let network = &sandbox.json(&format!("run s.toml {keys} --out out"))["network"];
            assert_eq!(network["scale_up_bytes"], 0, "{algorithm}");
            let bytes = Vec::from_iter(
                sandbox
                    .rows("out/links.csv")
                    .iter()
                    .map(|link| link["payload_bytes"].parse().unwrap()),
            );
            assert_eq!(bytes.iter().sum::<u64>(), 2 * (14 << 20), "{algorithm}");
            let loads = sandbox.json(&format!("loads s.toml {keys}"));
            assert_eq!(
                loads["hottest_links"][0]["payload_bytes"].as_u64(),
                bytes.into_iter().max()
            );
        }
    }
}

#[test]
fn a_collective_within_a_server_runs_at_the_rate_of_its_nics() {
    for (nics, gigabytes) in [(4, 50.0), (2, 25.0)] {
        let result = Sandbox::new().json(&format!(
            "collective allreduce ideal.toml --gpus 4 --algorithm ring -b 32M -e 32M {PCIE} \
             --set server.nics={nics} --set job.step_latency=0us"
        ));
        assert_near(&result["rows"][0]["busbw_GBps"], gigabytes, 0.05);
    }
}

#[test]
fn replayed_jobs_that_share_a_nic_slow_each_other() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.csv", "name,arrival_s,gpus,duration_s\na,0,2,100\nb,0,2,100\n");
    let slowdown = |keys: &str| {
        let replay = "replay jobs.csv --topology star:hosts=1 --set server.nics=1";
        number(&sandbox.json(&format!("{replay} {keys}"))["mean_network_slowdown"])
    };
    assert_eq!(slowdown("--set server.gpus=4"), 1.0);
    assert!(slowdown(&format!("{PCIE} --fidelity flow")) > 1.05);
    assert!(slowdown(&format!("{PCIE} --fidelity packet")) > 1.0);
    slowdown(&format!("{PCIE} --fidelity flow --moment 1 --out out"));
    assert_eq!(sandbox.read("out/moment.toml").matches("[[job]]").count(), 2);
}

#[test]
fn what_needs_nvlink_is_refused() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    let run = format!("run ideal.toml --trace flows.csv {PCIE}");
    sandbox
        .refuses(&format!("{run} --topology rail:servers=4,radix=8,rail_only=true"), &["no route"]);
    sandbox.refuses(&format!("{run} --set scale_up.hosts=2"), &["`enabled` is false"]);
    sandbox.refuses(&format!("{run} --set scale_up.rate=0Gbps"), &["scale_up.enabled = false"]);
}
