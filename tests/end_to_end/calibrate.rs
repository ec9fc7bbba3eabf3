//! `calibrate`, on logs that a cluster with known costs has written.

use crate::sandbox::{Sandbox, assert_mentions};

const CLUSTER: &str = "\
preset = 'infiniband'
topology = { kind = 'rail', servers = 8, link_rate = '200Gbps' }
server = { gpus = 4 }
";
const COSTS: &str =
    "library = { host_latency = '12us', nic_share = 0.6, ll128 = false, nvls = false }\n";

/// Each size of an allreduce on the cluster of `scenario`, with its time.
fn times(sandbox: &Sandbox, scenario: &str, gpus: u32, sizes: &str) -> Vec<(u64, f64)> {
    let table =
        sandbox.json(&format!("collective allreduce {scenario} --gpus {gpus} {sizes} --threads 1"));
    let rows = table["rows"].as_array().unwrap().iter();
    rows.map(|row| (row["size_bytes"].as_u64().unwrap(), row["time_us"].as_f64().unwrap()))
        .collect()
}

fn log(gpus: u32, times: &[(u64, f64)]) -> String {
    let device =
        |rank| format!("# Rank {rank} Pid 1 on n{} device 0 [0x00] NVIDIA H200\n", rank / 4);
    let row = |&(size, time): &(u64, f64)| {
        let algorithm = size as f64 / time / 1e3;
        let bus = algorithm * 2.0 * f64::from(gpus - 1) / f64::from(gpus);
        format!("{size} {} float sum -1 {time:.2} {algorithm:.2} {bus:.2} 0\n", size / 4)
    };
    (0..gpus).map(device).chain(times.iter().map(row)).collect()
}

#[test]
fn it_finds_the_costs_of_a_cluster_and_predicts_its_larger_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("cluster.toml", CLUSTER);
    sandbox.write("truth.toml", format!("{CLUSTER}{COSTS}"));
    let mut logs = [8, 16].map(|gpus| times(&sandbox, "truth.toml", gpus, "-b 16 -e 64M -f 4"));
    logs[0][3].1 *= 5.0;
    sandbox.write("runs.log", log(8, &logs[0]) + "mpirun has exited\n" + &log(16, &logs[1]));
    let facts = sandbox.json("inspect runs.log");
    assert_eq!((&facts["runs"][1]["gpus"], &facts["runs"][1]["hosts"]), (&16.into(), &4.into()));

    let fitted =
        sandbox.json("calibrate runs.log --scenario cluster.toml --out fitted.toml --threads 1");
    let parameters = &fitted["parameters"];
    assert!(fitted["median_error"].as_f64().unwrap() < 0.02, "{fitted:#}");
    assert!((parameters["library.nic_share"].as_f64().unwrap() - 0.6).abs() < 0.03, "{parameters}");
    assert_eq!(parameters["library.ll128"], false);
    assert_eq!(fitted["undetermined"]["library.p2p_gap"], "no run uses it");
    assert!(fitted["undetermined"].get("library.host_latency").is_none(), "{fitted:#}");
    assert_mentions(
        &sandbox.read("fitted.html"),
        &["<svg", "allreduce on 16 GPUs in 4 servers", "runs.log", "200Gbps", "GB/s"],
    );

    // Its rows are what the scenario gives, and a run twice as large is near the truth.
    assert_eq!(fitted["rows"][0]["time_us"], times(&sandbox, "fitted.toml", 8, "-b 16 -e 16")[0].1);
    let [truth, found] =
        ["truth.toml", "fitted.toml"].map(|it| times(&sandbox, it, 32, "-b 32 -e 32M -f 32"));
    for ((size, truth), (_, found)) in truth.into_iter().zip(found) {
        assert!((found / truth - 1.0).abs() < 0.06, "{size}: {found} against {truth}");
    }
    assert_eq!(sandbox.json("run fitted.toml --set job.size=1MiB")["status"], "complete");
}

#[test]
fn one_server_says_nothing_of_the_network_and_needs_no_scenario() {
    let sandbox = Sandbox::new();
    sandbox.write("one.log", log(4, &[(1 << 10, 30.0), (1 << 15, 32.0), (1 << 30, 6_000.0)]));
    let printed = sandbox.exits(0, "calibrate one.log --out fitted.toml --json --threads 1");
    assert_mentions(&printed.stderr, &["no topology was given"]);
    let fitted = printed.json();
    assert!(fitted["median_error"].as_f64().unwrap() < 0.05, "{fitted:#}");
    for key in ["host_latency", "nic_share", "post_gap"] {
        assert_eq!(fitted["undetermined"][format!("library.{key}")], "no run uses it");
    }
    assert_mentions(&sandbox.read("fitted.toml"), &["gpu = \"h200\"", "gpus = 4"]);
}

#[test]
fn what_the_logs_contradict_or_do_not_show_gets_a_warning() {
    let sandbox = Sandbox::new();
    let small = log(8, &[(1 << 10, 30.0), (1 << 20, 90.0)]);
    sandbox.write("small.log", small.replace("H200", "A100-SXM4-40GB"));
    let printed = sandbox.exits(0, "calibrate small.log --out a.toml --threads 1");
    assert_mentions(&printed.stderr, &["do not show the NICs' rate"]);
    assert_mentions(&sandbox.read("a.toml"), &["gpu = \"a100\"", "gpu_memory = \"40GiB\""]);
    let other = sandbox.exits(0, "calibrate small.log --set server.gpu=h100 --out b.toml");
    assert_mentions(&other.stderr, &["small.log:", "is on \"a100\", but `server.gpu` is \"h100\""]);
}

#[test]
fn an_all_to_all_with_too_few_peers_to_show_their_cost_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("cluster.toml", CLUSTER);
    sandbox.write("truth.toml", format!("{CLUSTER}library.p2p_gap = '200ns'"));
    for (gpus, is_warned) in [(8, true), (32, false)] {
        let measure = format!("collective alltoall truth.toml --gpus {gpus} -b 1K -e 4M -f 4");
        sandbox.write("alltoall.log", sandbox.exits(0, &measure).stdout);
        let fit = format!(
            "calibrate alltoall.log --gpus {gpus} --scenario cluster.toml --out {gpus}.toml"
        );
        let printed = sandbox.exits(0, &fit);
        assert_eq!(printed.stderr.contains("each peer"), is_warned, "{}", printed.stdout);
    }
}

#[test]
fn it_refuses_what_it_cannot_fit_and_overwrites_no_input() {
    let sandbox = Sandbox::new();
    let one = log(4, &[(1 << 20, 30.0)]);
    sandbox.write("one.log", &one);
    sandbox.write("other.log", log(8, &[(1 << 20, 30.0)]).replace("H200", "A100"));
    sandbox.write("bare.log", "8 2 float sum -1 30.00 0.00 0.00 0");
    sandbox.write("mine.html", "mine");
    sandbox.refuses("calibrate ideal.toml", &["ideal.toml", "expected the rows of nccl-tests"]);
    sandbox
        .refuses("calibrate one.log other.log", &["other.log:9", "A100", "each cluster by itself"]);
    sandbox.refuses("calibrate bare.log", &["bare.log:1", "--gpus"]);
    sandbox.refuses("calibrate one.log --out one.log", &["one of the inputs"]);
    sandbox.refuses("calibrate one.log --out mine.toml", &["mine.html"]);
    sandbox.refuses("calibrate one.log --set library.nic_share=1.5", &["`nic_share` is from"]);
    assert_eq!((sandbox.read("one.log"), sandbox.read("mine.html")), (one, "mine".into()));
}
