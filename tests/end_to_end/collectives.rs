//! Collectives, training jobs and training traces, packet by packet.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number, repository};

fn with_jobs(jobs: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_ideal_with("s.toml", jobs);
    sandbox
}

const RING: &str = "
[[job]]
gpus = 8
collective = 'allreduce'
algorithm = 'ring'
size = '96MiB'
step_latency = '0us'
";

const PIPELINE: &str = "
[[job]]
training = { pp = 4, microbatches = 8, forward = '1ms', backward = '2ms', sequence = 1, hidden = 32 }
";

#[test]
fn a_ring_puts_the_closed_form_on_every_link() {
    let sandbox = with_jobs(RING);
    let result = sandbox.json("run s.toml --out out");
    let links = sandbox.rows("out/links.csv");
    assert_eq!(links.iter().filter(|link| link["payload_bytes"] == "176160768").count(), 16);
    assert!((3_523_215.0..3_526_000.0).contains(&number(&result["makespan_ns"])));
}

#[test]
fn a_pipeline_takes_33_ms_and_its_time_is_split_by_kind() {
    let job =
        with_jobs(PIPELINE).json("run s.toml --set topology.link_latency=1ns")["jobs"][0].take();
    assert_near(&job["finish_ns"], 33e6, 1e-5);
    assert_eq!(job["completion_ns"]["count"], 48);
    assert_eq!(job["breakdown_ns"]["compute"], 24e6);
    assert_near(&job["breakdown_ns"]["pipeline"], 9e6, 1e-4);
}

#[test]
fn the_parts_of_an_iteration_add_up_to_it_though_ranks_end_apart() {
    for shape in ["job.gpus=8", "job.training.pp=1"] {
        let options = "--set job.iterations=2 --set server.compute_jitter=0.2 --scale 0.01";
        let job = with_jobs(PIPELINE).json(&format!("run s.toml --set {shape} {options}"))["jobs"]
            [0]
        .take();
        let parts: f64 = job["breakdown_ns"].as_object().unwrap().values().map(number).sum();
        assert_near(&job["finish_ns"], 2.0 * parts, 1e-6);
    }
}

#[test]
fn a_training_job_takes_its_replicas_from_its_gpus() {
    let sandbox = with_jobs(PIPELINE);
    let result = sandbox.json("run s.toml --set job.gpus=8 --set job.iterations=2 --scale 0.01");
    assert_eq!(result["jobs"][0]["iteration_ns"].as_array().unwrap().len(), 2);
    assert!(number(&result["jobs"][0]["breakdown_ns"]["data"]) > 0.0);
    sandbox.refuses("run s.toml --set job.gpus=6", &["s.toml:7", "the job has 6 GPUs"]);
    sandbox.refuses("run s.toml --set job.training.gpu_flops=400", &["400TFLOPS"]);
}

#[test]
fn a_job_that_never_leaves_its_server_gets_a_warning() {
    let printed = with_jobs(RING).exits(0, "run s.toml --set server.gpus=8");
    assert_mentions(&printed.stderr, &["crosses the fabric"]);
}

#[test]
fn two_transfers_over_one_uplink_take_twice_as_long_as_one() {
    let job =
        |hosts| format!("[[job]]\nhosts = {hosts}\ncollective = 'broadcast'\nsize = '64MiB'\n");
    let sandbox = with_jobs(&(job("[0, 2]") + &job("[1, 3]")));
    let fabric = "--topology leaf-spine:leaves=2,spines=1,hosts_per_leaf=2";
    let result = sandbox.json(&format!("run s.toml {fabric} --set job.step_latency=0us --explain"));
    assert_near(&result["jobs"][0]["solo_ns"], 1_342_177.0, 0.005);
    assert_near(&result["makespan_ns"], 2_684_355.0, 0.005);
}

#[test]
fn a_long_compute_costs_no_events() {
    let sandbox = with_jobs(RING);
    let run = |compute| {
        sandbox.json(&format!(
            "run s.toml --set job.size=1MiB --set job.iterations=3 --set job.compute={compute}"
        ))
    };
    let (short, long) = (run("1s"), run("1h"));
    assert_near(&long["engine"]["events"], number(&short["engine"]["events"]), 0.01);
    assert_near(&long["makespan_ns"], 3.0 * 3600e9, 1e-6);
}

#[test]
fn a_dry_run_counts_the_packets_of_the_real_one() {
    let sandbox = with_jobs(RING);
    let [forecast, real] = ["--dry-run --out out", ""]
        .map(|flags| sandbox.json(&format!("run s.toml --scale 0.125 {flags}")));
    assert_eq!(forecast["data_packet_hops"], real["network"]["data_packet_hops"]);
    assert_eq!(forecast["messages"], real["jobs"][0]["completion_ns"]["count"]);
    assert_eq!(forecast["payload_bytes"], 176_160_768);
    assert_eq!(forecast["sim_time_ns"], real["jobs"][0]["bound_ns"]);
    assert!(!sandbox.path("out").exists());
    sandbox.refuses("run s.toml --dry-run --set job.gpus=17", &["17 GPUs"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_dry_run_charges_no_memory_for_idle_links() {
    let run = "run --topology fat-tree:radix=48 --set job.pattern=shift --set job.gpus=16";
    let [forecast, real] =
        ["--dry-run", "--threads 1"].map(|flags| Sandbox::new().json(&format!("{run} {flags}")));
    assert_near(&forecast["memory_bytes"], real["engine"]["peak_rss_bytes"].as_f64().unwrap(), 0.5);
}

#[test]
fn the_collective_command_has_the_sizes_and_columns_of_nccl_tests() {
    let sandbox = Sandbox::new();
    let command =
        "collective all_reduce ideal.toml --gpus 4 --algorithm ring --set job.step_latency=0us";
    let rows = sandbox.json(&format!("{command} -b 1M -e 20M -f 4"))["rows"].take();
    let sizes =
        Value::from_iter(rows.as_array().unwrap().iter().map(|row| row["size_bytes"].clone()));
    assert_eq!(sizes, Value::from_iter([1 << 20, 1 << 22, 1 << 24]));
    assert_near(&rows[2]["busbw_GBps"], 50.0, 0.01);
    assert_near(&rows[2]["algbw_GBps"], 50.0 / 1.5, 0.01);
    assert_mentions(&sandbox.exits(0, &format!("{command} -e 8")).stdout, &["busbw", "float"]);
    sandbox.refuses(&format!("{command} -b 2M -e 1M"), &["above"]);
    sandbox.refuses("collective alltoall --gpus 4 --algorithm tree", &["has no alltoall"]);
}

#[test]
fn channels_use_every_rail_even_where_the_rails_are_not_joined() {
    let bandwidth = |options| {
        let command =
            "collective allreduce example:h100-infiniband --gpus 16 --algorithm ring -b 32M -e 32M";
        let fixed = "--set job.step_latency=0us --set topology.rail_only=true";
        Sandbox::new().json(&format!("{command} {fixed} {options}"))["rows"][0]["busbw_GBps"].take()
    };
    assert_near(&bandwidth("--set job.channels=1"), 49.2, 0.05);
    assert_near(&bandwidth("--set job.channels=4"), 4.0 * 49.2, 0.05);
    assert!(number(&bandwidth("")) > 7.0 * 49.2);
}

#[test]
fn a_simai_pipeline_has_the_bubble_of_the_formula() {
    let sandbox = Sandbox::new();
    sandbox
        .write("w.txt", std::fs::read(repository().join("traces/two-stages.simai.txt")).unwrap());
    let free =
        "--topology star:hosts=8,link_rate=1000Tbps,link_latency=1ns --set job.step_latency=0us";
    let result = sandbox.json(&format!("run ideal.toml --trace w.txt {free}"));
    let (stage, bubble) = (8.0 * 150e3, 1.0 / (4.0 * 2.0));
    assert_near(&result["makespan_ns"], stage * (1.0 + bubble), 0.002);
}

#[test]
fn a_collective_fills_every_nic_port_and_scale_up_link_that_its_gpus_have() {
    let cases = [
        ("--gpus 16 --set topology.planes=2 --set topology.link_rate=100Gbps", 197.0),
        ("--gpus 16 --set topology.dual_tor=true --set topology.link_rate=100Gbps", 197.0),
        ("--gpus 16 --set server.nics=16 --set topology.link_rate=100Gbps", 197.0),
        ("--gpus 8 --set scale_up.rate=7200Gbps --scale 16", 0.8 * 900.0),
    ];
    for (options, peak) in cases {
        let command = "collective allreduce example:h100-infiniband --algorithm ring -b 64M -e 64M";
        assert_near(
            &Sandbox::new().json(&format!("{command} {options}"))["rows"][0]["busbw_GBps"],
            peak,
            0.15,
        );
    }
}

#[test]
fn an_all_to_all_keeps_to_the_shares_however_few_its_peers() {
    let rails = "--topology rail:servers=4 --set preset=infiniband -b 256M -e 256M";
    for (options, usable) in [
        ("--set server.gpus=4 --set library.nvlink_share=0.5", 0.5 * 450.0),
        ("--set server.gpus=1 --set library.p2p_share=0.4", 0.4 * 50.0),
    ] {
        for gpus in [2, 4] {
            let options = format!("{rails} {options} --gpus {gpus}");
            let exact = Sandbox::new().json(&format!("collective alltoall {options}"));
            assert_near(&exact["rows"][0]["busbw_GBps"], usable, 0.04);
            let sampled = "--fidelity hybrid --set sampled_above=0";
            let hybrid = Sandbox::new().json(&format!("collective alltoall {options} {sampled}"));
            assert_near(&hybrid["rows"][0]["busbw_GBps"], usable, 0.04);
        }
    }
}

/// At the end, all four GPUs of a server send to the same peer.
#[test]
fn an_all_to_all_on_two_servers_has_all_of_its_share() {
    let options = "--set server.gpus=4 --set server.nics=2 --set library.p2p_share=0.3 -b 256M";
    let result = Sandbox::new().json(&format!(
        "collective alltoall --topology rail:servers=2 --set preset=infiniband {options}"
    ));
    assert_near(&result["rows"][0]["algbw_GBps"], 2.0 * 0.3 * 25.0, 0.03);
}

#[test]
fn sendrecv_passes_the_whole_buffer_to_the_next_rank() {
    let result = Sandbox::new().json("collective sendrecv_perf ideal.toml --gpus 4 -b 64M");
    assert_near(&result["rows"][0]["busbw_GBps"], 50.0, 0.03);
}
