//! A folder of results that is moved to another machine.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::sandbox::Sandbox;

/// Runs `command`, in which `@` is the absolute path of `sandbox`, and moves its results to `moved`
/// in a new sandbox. Nothing is left of the old one.
fn moved(sandbox: Sandbox, command: &str) -> Sandbox {
    let root = sandbox.path("").display().to_string();
    sandbox.json(&format!("{} --out {root}out", command.replace('@', &root)));
    for (name, text) in sandbox.results("out") {
        assert!(!text.contains(root.trim_matches('/')), "{name} holds an absolute path:\n{text}");
    }
    let elsewhere = Sandbox::new();
    fs::rename(sandbox.path("out"), elsewhere.path("moved")).unwrap();
    elsewhere
}

/// With a file for each key that takes one. Two share a name, and one raises a warning.
fn with_every_input() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("site/racks.csv", "host,rack\nn0,a\nn1,a\nn2,a\nn3,b\nn4,b\nn5,b\n");
    sandbox.write("site/tree.conf", "SwitchName=s Nodes=n[0-5]\n");
    sandbox.write("a/flows.csv", "src,dst,bytes,weight\n0,1,5000,1\n");
    sandbox.write("b/flows.csv", "src,dst,bytes\n1,0,7000\n");
    sandbox.write("sizes.txt", "100 0\n2000 1\n");
    sandbox.write("log.csv", "name,arrival_s,gpus,duration_s,weight\nj,0,2,10,1\n");
    sandbox.write(
        "site/all.toml",
        r#"
        topology = { file = "racks.csv" }
        placement = { domains = "tree.conf" }
        job = [
            { trace = "../a/flows.csv" },
            { trace = "../b/flows.csv" },
            { pattern = "permutation", gpus = 2, sizes = "../sizes.txt" },
        ]"#,
    );
    sandbox
}

#[test]
fn a_run_and_its_loads_give_the_same_folder_again() {
    for command in ["run", "loads"] {
        let sandbox = moved(with_every_input(), &format!("{command} @site/all.toml"));
        sandbox.json(&format!("{command} moved/scenario.toml --out again"));
        assert_eq!(sandbox.results("moved"), sandbox.results("again"));
        sandbox.json("report moved");
        assert!(sandbox.read("moved/report.html").contains("n0 → "), "{command}");
    }
}

#[test]
fn a_replay_finds_its_log_its_cache_and_its_moment() {
    let traffic = "--set replay.traffic.0={trace=@b/flows.csv} --fidelity packet";
    let command = format!("replay @log.csv --scenario @site/all.toml {traffic} --moment 1");
    let sandbox = moved(with_every_input(), &command);
    let before = sandbox.results("moved");
    let again = sandbox.json("replay --scenario moved/scenario.toml --moment 1 --out moved");
    assert_eq!(again["engine"]["simulated"], 0);
    assert_eq!(sandbox.results("moved"), before);
    assert_eq!(sandbox.json("run moved/moment.toml")["network"]["payload_bytes_delivered"], 7000);
}

#[test]
fn a_comparison_reuses_its_runs() {
    let compare = "compare @ideal.toml --vary trace=@a/flows.csv,@b/flows.csv --metric wall_s";
    let sandbox = moved(with_every_input(), compare);
    let (before, twin) = (sandbox.results("moved"), with_every_input());
    fs::rename(sandbox.path("moved"), twin.path("moved")).unwrap();
    twin.json(&format!("{} --out moved", compare.replace('@', "")));
    assert_eq!(twin.results("moved"), before);
}

#[test]
fn the_files_of_an_ns3_config_travel() {
    let sandbox = Sandbox::new();
    sandbox
        .write("mix/config.txt", "TOPOLOGY_FILE mix/edges.txt\nFLOW_FILE mix/flows.txt\nODD 1\n");
    sandbox.write("mix/edges.txt", "3 1 2\n0\n0 1 100Gbps 1us 0\n0 2 100Gbps 1us 0\n");
    sandbox.write("mix/flows.txt", "1\n1 2 3 100 9000 2\n");
    let sandbox = moved(sandbox, "run @mix/config.txt");
    sandbox.json("run moved/scenario.toml --out again");
    assert_eq!(sandbox.read("moved/fct.txt"), sandbox.read("again/fct.txt"));
}

#[test]
fn of_a_chakra_folder_only_the_trace_travels() {
    let sandbox = Sandbox::new();
    // Empty metadata, then one node: id 1, of type compute, for 5 µs.
    let rank = b"\x00\x06\x08\x01\x18\x04\x38\x05";
    for name in ["t.0.et", "t.1.et", "profile.bin"] {
        sandbox.write(&format!("capture/{name}"), rank);
    }
    sandbox.write("capture/comm_group.json", r#"{"1": [0, 1]}"#);
    let sandbox = moved(sandbox, "run ideal.toml --trace @capture/");
    let copies = sandbox.results("moved/inputs/capture");
    assert_eq!(Vec::from_iter(copies.keys()), ["comm_group.json", "t.0.et", "t.1.et"]);
    assert_eq!(sandbox.json("run moved/scenario.toml")["makespan_ns"], 5000);
}

#[test]
fn what_came_through_a_pipe_is_kept() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("run ideal.toml --trace /dev/stdin --out out");
    let mut run = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    run.stdin.take().unwrap().write_all(b"src,dst,bytes\n0,1,77\n").unwrap();
    assert!(run.wait().unwrap().success());
    assert_eq!(sandbox.json("run out/scenario.toml")["network"]["payload_bytes_delivered"], 77);
}
