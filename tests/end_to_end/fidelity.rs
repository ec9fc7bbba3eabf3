//! What results, files and refusals say of the level at which a run is simulated.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

const HYBRID: &str = "run job.toml --fidelity hybrid --set sampled_above=0";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let job = "[[job]]\nname = 'drops'\ngpus = 4\ncollective = 'allreduce'\nsize = '1MiB'\n";
    sandbox.write_ideal_with("job.toml", job);
    sandbox
}

#[test]
fn what_the_hybrid_level_cannot_know_is_null_and_is_not_shown() {
    let sandbox = sandbox();
    let sums = "--set job.algorithm=in-network";
    let exact = sandbox.json(&format!("run job.toml {sums} --out out"));
    assert!(exact["fidelity"] == "packet" && exact["approximate"] == false);
    assert!(exact["jobs"][0].get("error_estimate").is_none() && exact["network"]["drops"] == 0);
    assert!(sandbox.path("out/slots.csv").exists());

    let table = sandbox.exits(0, &format!("{HYBRID} {sums} --out out")).stdout;
    assert_mentions(&table, &["Approximate", "hybrid"]);
    assert!(!table.contains("0 drops") && !table.contains("p99") && !table.contains("never"));
    let result: Value = serde_json::from_str(&sandbox.read("out/summary.json")).unwrap();
    assert!(result["fidelity"] == "hybrid" && result["approximate"] == true);
    let network = "drops trims ecn_marks pfc_pauses credit_stalls retransmitted_packets \
                   out_of_order_packets acks naks cnps timeouts throttled_connections";
    let job = "retransmitted_packets timeouts throttled_connections completion_ns acked_ns \
               latency_ns aggregation";
    for (part, fields) in [(&result["network"], network), (&result["jobs"][0], job)] {
        fields
            .split(' ')
            .for_each(|field| assert_eq!(part.get(field), Some(&Value::Null), "{field}"));
    }
    assert!(!sandbox.path("out/slots.csv").exists());
    for link in sandbox.rows("out/links.csv") {
        let unknown = ["max_queue_bytes", "paused_ns", "credit_stalled_ns"];
        assert!(
            unknown.iter().all(|&column| link[column].is_empty())
                && !link["utilization"].is_empty()
        );
    }
    sandbox.exits(0, "report out");
    let page = sandbox.read("out/report.html");
    assert!(page.contains("Approximate") && !page.contains("Queues"));
    assert_eq!(sandbox.json("run out/scenario.toml")["jobs"], result["jobs"]);
}

#[test]
fn measurements_outlast_the_results_beside_them() {
    let sandbox = sandbox();
    sandbox.write("out/measurements/earlier", "kept");
    for command in [HYBRID, "run job.toml", "collective allreduce job.toml -e 1M --fidelity hybrid"]
    {
        sandbox.exits(0, &format!("{command} --out out"));
        assert_eq!(sandbox.read("out/measurements/earlier"), "kept");
    }
    assert_mentions(&sandbox.read("out/summary.json"), &["\"hybrid\"", "\"approximate\": true"]);
    assert_mentions(&sandbox.exits(0, "run job.toml --cache c").stderr, &["--cache has no effect"]);
}

#[test]
fn the_hybrid_level_refuses_to_watch_packets() {
    let sandbox = sandbox();
    for (option, key) in [
        ("--watch-link host0,leaf0", "watch.links"),
        ("--watch-flow host0,host1", "watch.flows"),
        ("--set watch.hottest=2", "watch.hottest"),
    ] {
        sandbox.refuses(&format!("{HYBRID} --out out {option}"), &[key, "hybrid"]);
    }
    sandbox.refuses("run job.toml --set fidelity=hybird", &["hybrid"]);
}

#[test]
fn a_comparison_says_which_metrics_a_level_does_not_know() {
    let sandbox = sandbox();
    let compare = "compare job.toml --fidelity hybrid --metric";
    for metric in ["drops", "jobs.latency_ns.p99", "jobs.drops.timeouts", "counters.pfc.pauses"] {
        sandbox.refuses(&format!("{compare} {metric}"), &[metric, "not known at the hybrid level"]);
    }
    let named = sandbox.json(&format!("{compare} jobs.drops.finish_ns"));
    assert_eq!(named["rows"][0]["metrics"]["jobs.drops.finish_ns"]["n"], 1);
    // The second time it reads its stored runs.
    for _ in 0..2 {
        let both = "compare job.toml --vary fidelity=packet,hybrid --metric acks --out out --json";
        let printed = sandbox.exits(0, both);
        assert_mentions(&printed.stderr, &["`acks` is not known at the hybrid level"]);
        let rows = &printed.json()["rows"];
        assert!(
            rows[0]["metrics"]["acks"]["n"] == 1 && rows[1]["metrics"]["acks"]["mean"].is_null()
        );
        assert!(rows[0]["approximate"] == false && rows[1]["approximate"] == true);
    }
    sandbox.refuses("compare job.toml --command loads --fidelity hybrid", &["--command run"]);
}

#[test]
fn a_dry_run_suggests_the_hybrid_level_for_long_schedules_only() {
    let sandbox = sandbox();
    assert!(sandbox.json("run job.toml --dry-run").get("suggestion").is_none());
    let long = "run job.toml --dry-run --set job.size=1GiB --set job.iterations=1000";
    assert_mentions(&sandbox.exits(0, long).stdout, &["--fidelity hybrid"]);
    let (exact, hybrid) = (sandbox.json(long), sandbox.json(&format!("{long} --fidelity hybrid")));
    assert!(exact["suggestion"].is_string() && hybrid.get("suggestion").is_none());
    assert_eq!(hybrid["data_packet_hops"], exact["data_packet_hops"]);
    let once = number(&exact["data_packet_hops"]) / 1000.0;
    assert_near(&hybrid["simulated_packet_hops"], (8e6 * once).sqrt().max(8e6), 1e-3);
    assert!(number(&hybrid["wall_s"]) < number(&exact["wall_s"]) / 100.0);
    assert!(hybrid["memory_bytes"].is_null());

    sandbox.write_ideal_with("flows.toml", "[[job]]\npattern = 'permutation'\nsize = '1TiB'");
    let flows = sandbox.json("run flows.toml --dry-run");
    assert!(number(&flows["wall_s"]) > 120.0 && flows.get("suggestion").is_none());
}
