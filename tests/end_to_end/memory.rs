//! What cannot fit in memory ends with status 2.

use crate::sandbox::{Sandbox, assert_mentions};

#[track_caller]
fn assert_refused(sandbox: &Sandbox, limit: &str, command: &str, phrases: &[&str]) {
    let printed = sandbox.limited(&format!("ulimit {limit}"), command);
    assert_eq!(printed.status, 2, "{command}\n{}", printed.stderr);
    assert_mentions(&printed.stderr, phrases);
}

#[test]
fn every_kind_of_topology_is_refused_before_it_is_built() {
    let (sandbox, early) = (Sandbox::new(), ["this topology need at least", "of memory"]);
    assert_refused(&sandbox, "-v 4194304", "inspect fat-tree:radix=400", &early);
    for kind in [
        "leaf-spine:leaves=8000,spines=4000,hosts_per_leaf=1",
        "rail:servers=1000000,radix=512 --set server.gpus=8",
        "zettafly:radix=256",
        "dragonfly:hosts_per_router=32,routers_per_group=64,global_ports=32",
        "slimfly:q=64,hosts_per_router=1000",
        "hyperx:shape=100x100x10",
        "torus:shape=200x200x100",
    ] {
        assert_refused(&sandbox, "-v 500000", &format!("inspect {kind}"), &early);
    }
    assert_refused(
        &sandbox,
        "-d 500000",
        "loads example:incast --topology fat-tree:radix=256",
        &early,
    );
}

#[test]
fn a_file_is_refused_before_its_records_are_read() {
    let sandbox = Sandbox::new();
    sandbox.write("flows.csv", format!("src,dst,bytes\n{}", "0,1,1\n".repeat(2_000_000)));
    assert_refused(&sandbox, "-v 200000", "inspect flows.csv", &["flows.csv", "records need"]);
    sandbox.write(
        "log.csv",
        format!("name,arrival_s,gpus,duration_s\n{}", ",0,1,1\n".repeat(2_000_000)),
    );
    assert_refused(&sandbox, "-v 200000", "replay log.csv", &["log.csv", "records need"]);
    std::fs::File::create(sandbox.path("huge.csv")).unwrap().set_len(1 << 30).unwrap();
    assert_refused(&sandbox, "-v 500000", "run --trace huge.csv", &["huge.csv", "of memory"]);
    assert_refused(&sandbox, "-v 500000", "replay acme:jobs=10000000", &["jobs need at least"]);
}

/// Nothing tells ahead how many of these flows will be under way at once.
#[test]
fn a_run_that_outgrows_its_memory_ends_with_a_message() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    sandbox.json("run ideal.toml --trace flows.csv --out out");
    let before = sandbox.results("out");
    let flood = "job.0={pattern=poisson,size=1B,load=1,duration=10us}";
    let run = format!("run --topology star:hosts=64 --set {flood} --threads 1 --out out");
    assert_refused(&sandbox, "-v 200000", &run, &["memory"]);
    assert_refused(&sandbox, "-m 100000", &run, &["out of memory"]);
    let mut after = sandbox.results("out");
    after.retain(|name, _| !name.starts_with(".partial-"));
    assert_eq!(after, before);
}
