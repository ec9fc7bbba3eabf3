//! Cases whose answer is known in closed form.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

const MIB: u64 = 1 << 20;
const RUN: &str = "run ideal.toml --trace flows.csv";

fn one_flow(bytes: u64, options: &str) -> Value {
    Sandbox::with_flows([(0, 1, bytes)]).json(&format!("{RUN} {options}"))
}

/// Hosts 0 and 1 on switch 2, by links of these latencies.
fn two_links(sandbox: &Sandbox, first: &str, second: &str) -> String {
    sandbox
        .write("fabric.txt", format!("3 1 2\n2\n0 2 400Gbps {first} 0\n1 2 400Gbps {second} 0\n"));
    format!("{RUN} --topology fabric.txt")
}

#[test]
fn one_mib_crosses_one_switch_alike_under_each_flow_control() {
    for flow_control in ["pfc", "credit", "lossy", "trim"] {
        let result = one_flow(MIB, &format!("--set switch.flow_control={flow_control}"));
        assert_eq!(result["jobs"][0]["finish_ns"], 23_053.44, "{flow_control}");
        assert_eq!(result["network"]["data_packet_hops"], 512);
    }
}

#[test]
fn a_late_start_changes_neither_the_duration_nor_the_work() {
    let sandbox = Sandbox::with_flows([(0, 1, MIB)]);
    let early = sandbox.json(RUN);
    for (start, finish) in [("1000s", "1000000023053.44"), ("100days", "8640000000023053.44")] {
        let late = sandbox.exits(0, &format!("{RUN} --set job.start={start} --json --out out"));
        assert_mentions(&late.stdout, &[&format!("\"finish_ns\": {finish},")]);
        assert_eq!(sandbox.rows("out/flows.csv")[0]["delivered_ns"], finish);
        assert_eq!(late.json()["engine"]["events"], early["engine"]["events"]);
    }
}

#[test]
fn five_gib_do_not_wrap() {
    let result = one_flow(5 << 30, "");
    assert_eq!(result["makespan_ns"], 107_376_264.32);
    assert_eq!(result["network"]["payload_bytes_delivered"], 5u64 << 30);
}

#[test]
fn odd_sizes_arrive_exactly() {
    for bytes in [1, 4095, 4096, 4097] {
        let network = &one_flow(bytes, "")["network"];
        assert_eq!(network["payload_bytes_delivered"], bytes);
        assert_eq!(network["data_packet_hops"], 2 * bytes.div_ceil(4096));
    }
}

#[test]
fn rounding_does_not_build_up_over_a_million_packets() {
    for gbps in [800.0, 54.5] {
        let options = format!("--set nic.mtu=1048B --set topology.link_rate={gbps}Gbps");
        let expected = 1_000_001.0 * 1048.0 * 8.0 / gbps + 2000.0;
        let found = number(&one_flow(1_048_000_000, &options)["makespan_ns"]);
        assert!((found - expected).abs() < 0.01, "{found} ns at {gbps} Gb/s, not {expected}");
    }
}

#[test]
fn unequal_links_take_as_long_in_either_direction() {
    for (src, dst) in [(0, 1), (1, 0)] {
        let sandbox = Sandbox::with_flows([(src, dst, 4096)]);
        assert_eq!(sandbox.json(&two_links(&sandbox, "1us", "5us"))["makespan_ns"], 6163.84);
    }
}

#[test]
fn two_hosts_need_no_switch() {
    let sandbox = Sandbox::with_flows([(0, 1, MIB)]);
    sandbox.write("cable.txt", "2 0 1\n\n0 1 400Gbps 1us 0\n");
    assert_eq!(sandbox.json(&format!("{RUN} --topology cable.txt"))["makespan_ns"], 21_971.52);
}

#[test]
fn a_very_long_link_completes_with_a_warning_only_if_the_buffer_given_is_too_small() {
    let sandbox = Sandbox::with_flows([(0, 1, MIB)]);
    let run = two_links(&sandbox, "1us", "10ms");
    assert_eq!(sandbox.json(&run)["warnings"], serde_json::json!([]));
    let printed = sandbox.exits(0, &(run + " --set switch.buffer=32MiB --json"));
    assert_mentions(&printed.stderr, &["warning", "bandwidth-delay product"]);
    assert_eq!(printed.json()["makespan_ns"], 10_022_053.44);
    assert!(number(&printed.json()["engine"]["events"]) < 10_000.0);
}

#[test]
fn a_thousand_senders_lose_nothing() {
    let sandbox = Sandbox::with_flows((1..=1000).map(|src| (src, 0, 32 << 10)));
    let run = format!("{RUN} --set topology.hosts=1001");
    for flow_control in ["pfc", "credit"] {
        let result = sandbox.json(&format!("{run} --set switch.flow_control={flow_control}"));
        assert_eq!(result["network"]["drops"], 0);
        assert_eq!(result["makespan_ns"], 657_441.92, "{flow_control}");
    }
    let starved = sandbox.exits(0, &format!("{run} --set switch.buffer=8MB --set stop_at=1us"));
    assert_mentions(&starved.stderr, &["warning", "headroom"]);
}

#[test]
fn credits_limit_a_long_link_to_their_size_per_round_trip() {
    let options = "--set switch.flow_control=credit --set switch.credit.buffer=64KiB --set topology.link_latency=5us";
    let result = one_flow(32 * MIB, options);
    assert_near(&result["makespan_ns"], (32 * MIB) as f64 / 6.5, 0.03);
    assert!(number(&result["network"]["credit_stalls"]) > 0.0);
}

#[test]
fn equal_senders_get_equal_shares() {
    let sandbox = Sandbox::with_flows((1..=8).map(|src| (src, 0, 4 * MIB)));
    for flow_control in ["pfc", "credit"] {
        let result =
            sandbox.json(&format!("{RUN} --set switch.flow_control={flow_control} --out out"));
        for flow in sandbox.rows("out/flows.csv") {
            assert_near(&result["makespan_ns"], flow["delivered_ns"].parse().unwrap(), 0.02);
        }
    }
}

#[test]
fn acks_come_every_twenty_packets_and_at_the_end() {
    for (packets, acks) in [(1000, 50), (1001, 51)] {
        let result = one_flow(packets * 4096, "--set nic.ack_every=20");
        assert_eq!(result["network"]["acks"], acks);
    }
}

#[test]
fn result_files_do_not_depend_on_the_threads() {
    let sandbox = Sandbox::with_flows((1..=64).map(|src| (src, 0, 256 << 10)));
    let options =
        "--topology fat-tree:radix=8 --set nic.congestion_control=dcqcn --set nic.header=64B";
    let results = [1, 2, 3, 8].map(|threads| {
        let result = sandbox.json(&format!("{RUN} {options} --threads {threads} --out out"));
        assert_eq!(result["engine"]["threads"], threads);
        assert!(number(&result["network"]["ecn_marks"]) > 0.0);
        sandbox.results("out")
    });
    assert!(results.iter().all(|files| *files == results[0]));
}

/// Large enough that threads share the cables, the ranks, the links and the rows of each file.
#[test]
fn neither_does_the_work_before_and_after_a_large_run() {
    let sandbox = Sandbox::new();
    sandbox.write_ideal_with("large.toml", "[[job]]\npattern = \"incast\"\nsize = \"4KiB\"\n");
    let options = "--topology leaf-spine:leaves=100,spines=40,hosts_per_leaf=50";
    let [one, two] = [1, 2].map(|threads| {
        let result =
            sandbox.json(&format!("run large.toml {options} --threads {threads} --out out"));
        // All 4,999 packets go through the last link.
        assert_near(&result["jobs"][0]["bound_ns"], 4999.0 * 81.92 + 1000.0, 1e-9);
        sandbox.results("out")
    });
    let rows = ["flows.csv", "hosts.csv", "links.csv"].map(|name| two[name].lines().count() - 1);
    assert_eq!(rows, [4999, 5000, 2 * (5000 + 100 * 40)]);
    assert!(one == two);
}

#[test]
fn the_run_ends_when_the_work_does() {
    let result = one_flow(4096, "--set stop_at=1day");
    assert_eq!(result["status"], "complete");
    assert!(number(&result["sim_time_ns"]) < 10_000.0);
}

#[test]
fn a_time_limit_keeps_the_rows_of_unfinished_flows() {
    let sandbox = Sandbox::with_flows([(0, 1, MIB), (2, 3, 4096)]);
    let result = sandbox.json(&format!("{RUN} --set stop_at=10us --out out"));
    assert_eq!(
        [&result["status"], &result["sim_time_ns"]],
        [&Value::from("time-limit"), &10_000.into()]
    );
    assert_eq!(result["jobs"][0]["finish_ns"], Value::Null);
    assert_eq!(result["network"]["flows_unfinished"], 1);
    let delivered: Vec<_> =
        sandbox.rows("out/flows.csv").iter().map(|row| row["delivered_ns"].clone()).collect();
    assert_eq!(delivered, ["", "2163.84"]);
}

#[test]
fn a_receive_with_no_send_is_stuck_and_says_who_waits() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "lonely.goal",
        "num_ranks 2\nrank 0 {\n}\nrank 1 {\nlate: recv 8b from 0 tag 7\n}\n",
    );
    let printed = sandbox.exits(3, "run ideal.toml --trace lonely.goal --json --out out");
    assert_mentions(&printed.stderr, &["rank 1", "late", "rank 0"]);
    assert_eq!(printed.json()["status"], "stuck");
    assert_eq!(sandbox.read("out/summary.json"), printed.stdout);
}

#[test]
fn compute_beyond_the_end_of_the_clock_is_out_of_time_and_not_stuck() {
    let sandbox = Sandbox::new();
    let job = "[[job]]\ncollective = 'allreduce'\ngpus = 2\nsize = '1KiB'\niterations = 2";
    sandbox.write_ideal_with("s.toml", job);
    for compute in ["9000000s", "17000000s"] {
        let result = sandbox.json(&format!("run s.toml --set job.compute={compute}"));
        assert_eq!(result["status"], "time-limit");
    }
}

#[test]
fn a_key_that_could_be_a_jobs_name_is_refused_with_the_way_to_set_it() {
    let sandbox = Sandbox::new();
    let job = "[[job]]\ncollective = 'alltoall'\nalgorithm = 'direct'\ngpus = 4\nsize = '1KiB'";
    sandbox.write_ideal_with("s.toml", job);
    sandbox.refuses("run s.toml --set job.direct.window=1", &["`job.*.direct.window`"]);
    let end = |set: &str| number(&sandbox.json(&format!("run s.toml {set}"))["makespan_ns"]);
    assert!(end("--set job.*.direct.window=1") > end(""));
}

#[test]
fn a_pair_with_no_route_is_refused() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    sandbox.write("islands.txt", "4 2 2\n2 3\n0 2 400Gbps 1us 0\n1 3 400Gbps 1us 0\n");
    sandbox
        .refuses(&format!("{RUN} --topology islands.txt --out out"), &["flows.csv:2", "no route"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_flow_to_a_host_that_is_not_there_is_refused_at_its_line() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096), (0, 16, 4096)]);
    sandbox.refuses(RUN, &["flows.csv:3", "expected a rank below 16"]);
}
