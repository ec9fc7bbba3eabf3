//! What `--out` stores, and what it leaves alone.

use std::process::Stdio;

use crate::sandbox::{Sandbox, assert_mentions, interrupt_once_started, number};

const RUN: &str = "run ideal.toml --trace flows.csv";

#[test]
fn the_summary_has_every_promised_field() {
    let sandbox = Sandbox::with_flows([(0, 1, 1 << 20)]);
    let result = sandbox.json(&format!("{RUN} --out out"));
    let fields = [
        ("", "version schema_version status sim_time_ns makespan_ns counters"),
        ("/network", "payload_bytes_delivered data_packet_hops drops trims ecn_marks pfc_pauses"),
        ("/network", "credit_stalls retransmitted_packets out_of_order_packets flows_unfinished"),
        ("/jobs/0", "name gpus hosts start_ns finish_ns bound_ns iteration_ns"),
        ("/engine", "events wall_s events_per_s threads processes peak_rss_bytes"),
        ("/engine", "work_s exchange_s waiting_s projected_speedup"),
    ];
    for (table, names) in fields {
        for name in names.split(' ') {
            assert!(result.pointer(&format!("{table}/{name}")).is_some(), "{table}/{name}");
        }
    }
    assert!(number(&result["jobs"][0]["bound_ns"]) <= number(&result["makespan_ns"]));
    let flow = &sandbox.rows("out/flows.csv")[0];
    let cells = ["job", "src", "dst", "bytes", "start_ns", "delivered_ns", "acked_ns", "ideal_ns"];
    let expected = ["trace", "0", "1", "1048576", "0", "23053.44", "25053.44", "23053.44"];
    assert_eq!(cells.map(|column| &flow[column]), expected);
    let links = sandbox.rows("out/links.csv");
    let used = links.iter().filter(|link| link["payload_bytes"] == "1048576");
    let used: Vec<_> =
        used.map(|link| format!("{} {} {}", link["from"], link["to"], link["cable"])).collect();
    assert_eq!(
        (links.len(), used),
        (32, vec!["host0 leaf0 0".to_owned(), "leaf0 host1 0".to_owned()])
    );
}

#[test]
fn the_stored_scenario_gives_the_same_result_from_anywhere() {
    let sandbox = Sandbox::with_flows([(0, 5, 100_000), (1, 5, 100_000)]);
    sandbox.json("run example:placement --set job.train.size=64KiB --set job.train.count=4 --trace flows.csv --seed 7 --out first");
    let elsewhere = Sandbox::new();
    sandbox
        .results("first")
        .iter()
        .for_each(|(name, text)| elsewhere.write(&format!("deep/{name}"), text));
    elsewhere.json("run deep/scenario.toml --out second");
    assert_eq!(sandbox.results("first"), elsewhere.results("second"));
    assert_mentions(&sandbox.read("first/scenario.toml"), &["format_version = 1", "mtu = "]);
    sandbox.json("run first/scenario.toml --out first");
}

#[test]
fn a_trace_alone_gets_a_topology_that_holds_it() {
    let sandbox = Sandbox::with_flows([(0, 16, 4096)]);
    let printed = sandbox.exits(0, "run --trace flows.csv --out out");
    assert_mentions(&printed.stderr, &["fat-tree:radix=6"]);
    assert_mentions(&sandbox.read("out/scenario.toml"), &["radix = 6"]);
}

#[test]
fn bad_input_leaves_earlier_results_alone() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    sandbox.json(&format!("{RUN} --out out"));
    let before = sandbox.results("out");
    for mistake in ["nic.mtu=4096", "topology.hosts=1", "nic.mtu=0B", "job.trace.trace=missing.csv"]
    {
        sandbox.refuses(&format!("{RUN} --set {mistake} --out out"), &["error"]);
        assert_eq!(sandbox.results("out"), before);
    }
}

#[test]
fn a_folder_that_cannot_be_used_is_refused_before_the_run() {
    // The run would take many minutes.
    let sandbox = Sandbox::with_flows([(0, 1, 1 << 44)]);
    sandbox.refuses(&format!("{RUN} --out ideal.toml"), &["cannot write results to ideal.toml"]);
    sandbox.refuses(&format!("{RUN} --out ideal.toml/out"), &["cannot write"]);
    sandbox.refuses(&format!("{RUN} --out ."), &["would replace", "flows.csv"]);
}

#[test]
fn a_failed_write_keeps_the_earlier_results_whole() {
    let sandbox = Sandbox::with_flows((0..400).map(|flow| (flow % 8, 8 + flow % 8, 4096)));
    sandbox.json(&format!("{RUN} --out out"));
    let before = sandbox.results("out");
    let printed =
        sandbox.limited("trap '' XFSZ; ulimit -f 8", &format!("{RUN} --seed 2 --out out"));
    assert_eq!(printed.status, 1);
    assert_mentions(&printed.stderr, &["cannot write results"]);
    assert_eq!(sandbox.results("out"), before);
}

#[test]
fn an_interrupt_stores_results_that_say_so() {
    for signal in ["-INT", "-TERM"] {
        let sandbox = Sandbox::with_flows([(0, 1, 1 << 44)]);
        let mut command = sandbox.command("run --trace flows.csv --out out");
        let run = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        assert_eq!(interrupt_once_started(run, signal), Some(130));
        assert_mentions(
            &sandbox.read("out/summary.json"),
            &["\"interrupted\"", "\"finish_ns\": null"],
        );
        assert_eq!(sandbox.rows("out/flows.csv")[0]["delivered_ns"], "");
    }
}

#[test]
fn stored_flows_run_again_on_the_gpus_that_they_ran_on() {
    let sandbox = Sandbox::new();
    let jobs = "--set job.0={name=a,count=4,gpus=2,pattern=permutation,size=64KiB}";
    let spread = "--set placement.policy=spread";
    for (fabric, jobs) in [
        ("--topology star:hosts=8", jobs.to_owned()),
        (
            "--topology leaf-spine:leaves=2,spines=1,hosts_per_leaf=3 --set server.gpus=2",
            format!("{jobs} {spread}"),
        ),
        (
            "--topology fat-tree:radix=4",
            "--set job.0={hosts=[15,0],pattern=incast,start=3us}".into(),
        ),
    ] {
        let first = sandbox.json(&format!("run {fabric} {jobs} --out first"));
        let again = sandbox.json(&format!("run {fabric} --trace first/flows.csv --out again"));
        let flows = |folder: &str| {
            let rows = sandbox.rows(&format!("{folder}/flows.csv")).into_iter();
            let columns = ["src_gpu", "dst_gpu", "start_ns", "ideal_ns"];
            Vec::from_iter(rows.map(|row| columns.map(|column| row[column].clone())))
        };
        assert_eq!(flows("first"), flows("again"));
        assert_eq!(first["network"]["data_packet_hops"], again["network"]["data_packet_hops"]);
        assert!(!again["warnings"].to_string().contains("flows.csv"));
    }
}
