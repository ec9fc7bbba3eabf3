//! Latency by tier, and fabrics at several sites.

use crate::sandbox::{SAMPLED, Sandbox, assert_mentions, assert_near, number};

const TWO_SITES: &str = "leaf-spine:leaves=2,spines=2,hosts_per_leaf=2,sites=2,site_latency=200us";

#[test]
fn each_tier_adds_its_own_latency() {
    let sandbox = Sandbox::with_flows([(0, 31, 1)]);
    let time = |keys: &str| {
        let run = format!("run --trace flows.csv --topology fat-tree:radix=4,sites=2,{keys}");
        number(&sandbox.json(&run)["makespan_ns"])
    };
    let usual = time("site_latency=1us");
    assert_near(&time("site_latency=1us,uplink_latency=2us").into(), usual + 4000.0, 1e-9);
    assert_near(&time("site_latency=1us,core_latency=4us").into(), usual + 6000.0, 1e-9);
    assert_near(&time("site_latency=1ms").into(), usual + 999_000.0, 1e-9);
    let printed = sandbox.exits(0, "inspect leaf-spine:core_latency=4us");
    assert_mentions(&printed.stderr, &["`topology.core_latency` has no effect"]);
}

#[test]
fn default_buffers_keep_a_long_link_lossless_and_its_bottleneck_busy() {
    const BYTES: u64 = 64 << 20;
    let sandbox = Sandbox::with_flows([(0, 4, BYTES), (2, 4, BYTES)]);
    for flow_control in ["pfc", "credit"] {
        let keys = format!("--set switch.flow_control={flow_control}");
        let run = format!("run --trace flows.csv --topology {TWO_SITES},site_rate=800Gbps {keys}");
        let result = sandbox.json(&run);
        assert_eq!((&result["network"]["drops"], &result["warnings"]), (&0.into(), &[0; 0].into()));
        let sending = 2.0 * BYTES as f64 * (4160.0 / 4096.0) / 50.0;
        assert_near(&result["makespan_ns"], sending + 200_000.0, 0.01);
    }
}

#[test]
fn a_job_spans_sites_only_if_it_must_and_then_gets_their_rate_at_every_level() {
    let sandbox = Sandbox::new();
    let jobs = "job = [{ gpus = 4, collective = 'alltoall', size = '32MiB' }]";
    sandbox.write(
        "job.toml",
        format!("placement = {{ policy = 'slurm-tree', occupied = [0] }}\n{jobs}"),
    );
    let fabric = format!("job.toml --topology {TWO_SITES},site_rate=10Gbps");
    let hosts = &sandbox.json(&format!("loads {fabric}"))["jobs"][0]["hosts"];
    assert_eq!(*hosts, serde_json::json!([4, 5, 6, 7]));

    sandbox.write("job.toml", jobs.replace("gpus = 4", "hosts = [0, 2, 4, 6]"));
    let sending = f64::from(4 * (8 << 20)) * (4160.0 / 4096.0) / 1.25;
    assert_near(&sandbox.json(&format!("loads {fabric}"))["jobs"][0]["time_ns"], sending, 0.05);
    for level in ["packet", "hybrid"] {
        let result = sandbox.json(&format!("run {fabric} {SAMPLED} --fidelity {level}"));
        assert_near(&result["makespan_ns"], sending, 0.05);
    }
}

#[test]
fn either_the_pipeline_or_the_replicas_can_span_sites() {
    let sandbox = Sandbox::new();
    let job = "job = [{ training = { layers = 4, pp = 2, dp = 2 } }]";
    sandbox.write("job.toml", format!("placement.policy = 'across-sites'\n{job}"));
    let hosts = |keys: &str| {
        sandbox.json(&format!("loads job.toml --topology {TWO_SITES} {keys}"))["jobs"][0]["hosts"]
            .take()
    };
    assert_eq!(hosts(""), serde_json::json!([0, 1, 4, 5]));
    assert_eq!(hosts("--set placement.across-sites.parts=2"), serde_json::json!([0, 4, 1, 5]));
    assert_eq!(hosts("--set placement.occupied=host[0-2]"), serde_json::json!([3, 4, 5, 6]));
}
