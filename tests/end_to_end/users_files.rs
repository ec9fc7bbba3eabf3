//! No command costs the user a file.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use crate::sandbox::{Sandbox, assert_mentions};

const RUN: &str = "run ideal.toml --trace flows.csv";
const REPLAY: &str = "replay log.csv --scenario ideal.toml --fidelity flow";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    sandbox.write("log.csv", "name,arrival_s,gpus,duration_s\na,0,2,10\n");
    sandbox
}

/// The command is refused, and `out` stays as it was.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, command: &str, phrases: &[&str]) {
    let before = sandbox.results("out");
    sandbox.refuses(command, phrases);
    assert_eq!(sandbox.results("out"), before, "{command}");
}

#[test]
fn a_file_that_packetloom_did_not_write_is_never_replaced() {
    let moment = format!("{REPLAY} --moment 1");
    for (command, names) in [
        (RUN, "scenario.toml hosts.csv summary.json inputs inputs/flows.csv"),
        ("loads ideal.toml --trace flows.csv", "scenario.toml links.csv"),
        (&moment, "jobs.csv timeline.csv moment.toml"),
        ("compare ideal.toml --trace flows.csv", "compare.csv runs"),
        ("collective allreduce --gpus 2 -e 1K", "summary.json"),
    ] {
        for name in names.split(' ') {
            let sandbox = sandbox();
            sandbox.write(&format!("out/{name}"), "mine");
            assert_refused(&sandbox, &format!("{command} --out out"), &[name]);
        }
    }
}

#[test]
fn the_users_report_outlasts_a_run_and_a_report() {
    let sandbox = sandbox();
    sandbox.write("out/report.html", "mine");
    sandbox.json(&format!("{RUN} --out out"));
    assert_refused(&sandbox, "report out", &["report.html", "no record"]);
    assert_eq!(sandbox.read("out/report.html"), "mine");
}

#[test]
fn results_are_replaced_only_while_they_are_unchanged() {
    let sandbox = sandbox();
    sandbox.json(&format!("{RUN} --out out"));
    sandbox.json("report out");
    for name in ["scenario.toml", "summary.json", "flows.csv", "inputs/flows.csv", "report.html"] {
        let (path, original) = (format!("out/{name}"), sandbox.read(&format!("out/{name}")));
        sandbox.write(&path, original.replacen('e', "E", 1));
        assert_refused(&sandbox, &format!("{REPLAY} --out out"), &[name, "has changed"]);
        sandbox.write(&path, original);
    }
    sandbox.json("report out");
    sandbox.json("collective allreduce --gpus 2 -e 1K --out out");
    assert_eq!(
        Vec::from_iter(sandbox.results("out").keys()),
        [".packetloom-files", "scenario.toml", "summary.json"]
    );
    assert!(!sandbox.path("out/inputs").exists());
}

#[test]
fn a_link_in_place_of_a_result_is_the_users() {
    let sandbox = sandbox();
    sandbox.json(&format!("{RUN} --out out"));
    fs::rename(sandbox.path("out/hosts.csv"), sandbox.path("kept.csv")).unwrap();
    symlink("../kept.csv", sandbox.path("out/hosts.csv")).unwrap();
    assert_refused(&sandbox, &format!("{RUN} --out out"), &["hosts.csv"]);
}

#[test]
fn an_input_stays_by_whichever_path_it_is_named() {
    let sandbox = sandbox();
    sandbox.json(&format!("{RUN} --out out"));
    symlink("out", sandbox.path("alias")).unwrap();
    symlink("out/flows.csv", sandbox.path("link.csv")).unwrap();
    for trace in ["out/flows.csv", "alias/flows.csv", "link.csv", "out/../out/./flows.csv"] {
        let command = format!("run ideal.toml --trace {trace} --out alias");
        assert_refused(&sandbox, &command, &["flows.csv, an input"]);
    }
    assert_refused(&sandbox, "run out/scenario.toml --seed 2 --out out", &["an input"]);

    let scenario = sandbox.read("out/scenario.toml");
    sandbox.json("run out/scenario.toml --out out");
    sandbox.json("compare alias/scenario.toml --seeds 2 --out out");
    assert_eq!(sandbox.read("out/scenario.toml"), scenario);
    sandbox.json("run out/scenario.toml");
}

#[test]
fn a_moment_outlasts_its_own_run() {
    let sandbox = sandbox();
    sandbox.json(&format!("{REPLAY} --set replay.traffic.size=4KiB --moment 1 --out out"));
    let moment = sandbox.read("out/moment.toml");
    sandbox.json("run out/moment.toml --out out");
    assert_eq!(sandbox.read("out/moment.toml"), moment);
    assert!(!sandbox.path("out/jobs.csv").exists());
}

#[test]
fn results_whose_list_has_no_digests_open_and_are_never_lost() {
    let sandbox = sandbox();
    sandbox.json(&format!("{RUN} --out out"));
    // The list and the page as version 0.1.0 wrote them.
    sandbox.write(
        "out/report.html",
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n</html>\n",
    );
    let names = "scenario.toml\nflows.csv\nlinks.csv\nhosts.csv\nseries.csv\n";
    sandbox.write("out/.packetloom-files", names);
    let touch = |seconds| {
        let time = SystemTime::now() + Duration::from_secs(seconds);
        File::open(sandbox.path("out/hosts.csv")).unwrap().set_modified(time).unwrap();
    };
    touch(60);
    assert_refused(&sandbox, &format!("{RUN} --out out"), &["hosts.csv", "has changed"]);
    sandbox.write("out/hosts.csv", sandbox.read("out/hosts.csv") + "16,mine,0\n");
    sandbox.write("out/.packetloom-files", names);
    sandbox.json("report out");
    assert_mentions(&sandbox.exits(0, &format!("{RUN} --out out")).stderr, &["earlier-"]);
    let files = sandbox.results("out");
    assert!(files.iter().any(|(name, text)| name.starts_with("earlier-") && text.contains("mine")));
    assert_eq!(sandbox.exits(0, &format!("{RUN} --out out")).stderr, "");
}

#[test]
fn an_export_replaces_only_an_unchanged_export() {
    let sandbox = sandbox();
    sandbox.write("out/topology.conf", "mine");
    let both = "inspect star --dot out/a.dot --slurm out/topology.conf";
    assert_refused(&sandbox, both, &["topology.conf", "no record"]);
    assert_refused(&sandbox, "inspect star --dot out/a --svg out/../out/a", &["two exports"]);
    sandbox.json("inspect star:hosts=2 --dot out/a.dot --ns3 out/a.txt");
    sandbox.json("inspect star:hosts=3 --dot out/a.dot --ns3 out/a.txt");
    sandbox.json(&format!("{RUN} --out out"));
    assert_mentions(&sandbox.read("out/a.dot"), &["host2"]);
    sandbox.write("out/a.dot", "graph mine {}");
    assert_refused(&sandbox, "inspect star --dot out/a.dot", &["has changed"]);
    assert_mentions(&sandbox.exits(0, "inspect star --dot /dev/stdout").stdout, &["graph fabric"]);
}
