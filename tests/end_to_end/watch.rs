//! Time series, paths and Perfetto traces.

use serde_json::Value;

use crate::sandbox::{Sandbox, number};

/// The times and values of one series.
fn series(sandbox: &Sandbox, subject: &str, quantity: &str) -> Vec<(f64, f64)> {
    let rows = sandbox.rows("out/series.csv").into_iter();
    let own = rows.filter(|row| row["subject"] == subject && row["quantity"] == quantity);
    own.map(|row| (row["time_ns"].parse().unwrap(), row["value"].parse().unwrap())).collect()
}

#[test]
fn watching_changes_no_result_and_does_not_depend_on_the_threads() {
    let sandbox = Sandbox::new();
    let run = "run example:neighbours --set job.size=2MiB --set preset=roce --set job.flows=true";
    let watch =
        "--watch-link leaf0,spine0 --watch-flow host1,host4 --watch-ranks 4 --set watch.hottest=3";
    let plain = sandbox.json(&format!("{run} --set watch.hottest=0 --out plain"));
    for threads in [1, 3] {
        let watched = sandbox.json(&format!("{run} {watch} --threads {threads} --out {threads}"));
        assert_eq!(watched["engine"]["events"], plain["engine"]["events"]);
    }
    let (plain, watched) = (sandbox.results("plain"), sandbox.results("1"));
    for file in ["summary.json", "flows.csv", "links.csv"] {
        assert_eq!(plain[file], watched[file]);
    }
    assert_eq!(watched, sandbox.results("3"));
    assert_eq!(watched.len(), plain.len() + 3);
}

#[test]
fn two_senders_fill_a_queue_at_line_rate_and_then_it_drains() {
    let sandbox = Sandbox::with_flows([(1, 0, 1 << 20), (2, 0, 1 << 20)]);
    let watch = "--watch-link leaf0,host0 --watch-flow host1,host0 --set watch.interval=1us";
    sandbox.json(&format!("run ideal.toml --trace flows.csv {watch} --out out"));
    let queue = series(&sandbox, "leaf0 > host0", "queue_bytes");
    assert_eq!(queue.len(), 48);
    for (time, bytes) in queue {
        let expected = (50.0 * (time - 1000.0)).min(2_097_152.0 - 50.0 * (time - 1000.0)).max(0.0);
        assert!((bytes - expected).abs() <= 2.0 * 4096.0, "{bytes} B at {time} ns");
    }
    let load = series(&sandbox, "leaf0 > host0", "utilization");
    assert!(load[3..43].iter().all(|&(_, share)| share == 1.0), "{load:?}");
    let arrived = series(&sandbox, "host1 > host0", "delivered_bytes");
    assert_eq!((arrived[2].1, arrived[47].1), (0.0, 1_048_576.0));
}

#[test]
fn coarser_samples_are_among_the_finer_ones_and_the_hottest_queue_is_found() {
    let sandbox =
        Sandbox::with_flows([(1, 0, 4 << 20), (2, 0, 4 << 20), (4, 3, 8192), (5, 3, 8192)]);
    let run = "run ideal.toml --trace flows.csv --set job.start=1000s --out out";
    sandbox.json(run);
    assert_eq!(sandbox.rows("out/series.csv")[0]["subject"], "leaf0 > host0");
    let coarse = series(&sandbox, "leaf0 > host0", "queue_bytes");
    sandbox.json(&format!("{run} --watch-link leaf0,host0 --set watch.interval=100ns"));
    let fine = series(&sandbox, "leaf0 > host0", "queue_bytes");
    assert!((64..=257).contains(&coarse.len()) && fine.len() > 1000);
    assert!(coarse[..coarse.len() - 1].iter().all(|point| fine.contains(point)));
}

#[test]
fn a_packet_is_followed_hop_by_hop() {
    let sandbox = Sandbox::with_flows([(0, 1, 8192)]);
    let fabric = "--topology leaf-spine:leaves=2,spines=1,hosts_per_leaf=1";
    sandbox.json(&format!(
        "run ideal.toml --trace flows.csv {fabric} --watch-flow host0,host1 --out out"
    ));
    let hops = sandbox.rows("out/paths.csv");
    let hops: Vec<_> =
        hops.iter().map(|hop| format!("{} {}", hop["to"], hop["arrived_ns"])).collect();
    assert_eq!(hops, ["leaf0 1081.92", "spine0 2163.84", "leaf1 3245.76", "host1 4327.68"]);
    sandbox.refuses(
        "run ideal.toml --trace flows.csv --watch-link host0,host1 --out out",
        &["no cable"],
    );
    sandbox.refuses("run ideal.toml --trace flows.csv --watch-flow 0,1 --out out", &["`host0`"]);
}

#[test]
fn the_perfetto_trace_has_each_ranks_computes_and_collectives() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    let job = "[[job]]\ncollective = 'allreduce'\ngpus = 4\nsize = '1MiB'\ncompute = '50us'\niterations = 2";
    sandbox.write_ideal_with("s.toml", job);
    let result = sandbox.json("run s.toml --trace flows.csv --watch-ranks 2 --out out");
    let trace: Value = serde_json::from_str(&sandbox.read("out/perfetto.json")).unwrap();
    let slices: Vec<&Value> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "X")
        .collect();
    let names: Vec<_> = slices.iter().map(|slice| slice["name"].as_str().unwrap()).collect();
    assert_eq!(names[..8], ["calc 50us", "allreduce 1MiB"].repeat(4));
    assert_eq!(names[8..], ["send 4.000 KiB to rank 1"]);
    assert_eq!([&slices[0]["dur"], &slices[1]["ts"]], [50.0, 50.0]);
    assert!(
        number(&slices[3]["ts"]) + number(&slices[3]["dur"])
            <= number(&result["sim_time_ns"]) / 1e3
    );
}
