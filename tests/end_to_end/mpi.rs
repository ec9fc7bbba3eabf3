//! Runs under Open MPI's `mpirun`, on this machine's shared memory and loopback alone.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::sandbox::{Printed, Sandbox, assert_mentions, interrupt_once_started, number};

const PROGRAM: &str = env!("CARGO_BIN_EXE_packetloom-with-faulty-switch");

/// Faults, aggregation and the MCCS service all act in it.
const EVERYTHING: &str = r#"
topology = { kind = "leaf-spine", leaves = 4, spines = 3, hosts_per_leaf = 6 }
switch = { flow_control = "pfc" }
nic = { congestion_control = "hpcc", timeout = "50us" }
aggregation = { style = "sharp" }
mccs = { rings = "locality", flow_assignment = "fair" }
watch = { links = [["leaf3", "spine0"]], flows = [["host2", "host20"]], ranks = 2 }

[[job]]
name = "sums"
hosts = [0, 6, 7, 12, 18, 19]
collective = "allreduce"
algorithm = "in-network"
size = "256KiB"
iterations = 3

[[job]]
name = "ring"
hosts = [1, 13, 8, 21, 3, 14]
collective = "allreduce"
algorithm = "ring"
size = "512KiB"
iterations = 4

[[job]]
name = "flows"
hosts = [20, 2, 9, 15, 22]
start = "20us"
pattern = "incast"
size = "512KiB"

[[fault]]
at = "30us"
until = "90us"
link = ["leaf2", "spine1"]
down = true

[[fault]]
at = "5us"
link = ["leaf3", "host20"]
loss = 0.02
"#;

/// `mpirun` with `words`, in which `@` stands for the program. A hang ends it with status 110.
fn mpirun(sandbox: &Sandbox, transport: &str, words: &str) -> Command {
    let mut command = Command::new("mpirun");
    command.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
    command.args(["--timeout", "100"]).current_dir(sandbox.path("")).stdin(Stdio::null());
    for (parameter, value) in [
        ("plm", "isolated"),
        ("pml", "ob1"),
        ("btl", transport),
        ("btl_tcp_if_include", "lo"),
        ("oob_tcp_if_include", "lo"),
        // Containers forbid one process to read another's memory.
        ("btl_vader_single_copy_mechanism", "none"),
        // Runs that start together must not share a session folder.
        ("orte_tmpdir_base", sandbox.path("").to_str().unwrap()),
    ] {
        command.env(format!("OMPI_MCA_{parameter}"), value);
    }
    let words = shlex::split(words).unwrap();
    command.args(words.iter().map(|word| if word == "@" { PROGRAM } else { word }));
    command
}

#[track_caller]
fn exits(sandbox: &Sandbox, status: i32, words: &str) -> Printed {
    let printed = Printed::by(&mut mpirun(sandbox, "self,vader", words));
    assert_eq!(printed.status, status, "{words}\n{}{}", printed.stdout, printed.stderr);
    printed
}

#[track_caller]
fn assert_once(text: &str, phrase: &str) {
    assert_eq!(text.matches(phrase).count(), 1, "`{phrase}` in:\n{text}");
}

#[test]
fn one_two_and_four_ranks_store_what_one_process_does() {
    let sandbox = Sandbox::new();
    sandbox.write("all.toml", EVERYTHING);
    let alone = sandbox.json("run all.toml --explain --out alone");
    assert!(number(&alone["network"]["drops"]) > 0.0);
    assert!(number(&alone["jobs"][0]["aggregation"]["aggregated_share"]) > 0.0);
    assert!(number(&alone["counters"]["mccs"]["reconfigurations"]) > 0.0);
    let expected = sandbox.results("alone");
    let names = Vec::from_iter(expected.keys().cloned()).join(" ");
    assert_mentions(&names, &["flows", "links", "slots", "series", "paths", "perfetto"]);
    for (ranks, threads, transport) in
        [(1, 1, "self"), (2, 2, "self,vader"), (4, 1, "self,vader"), (2, 1, "self,tcp")]
    {
        let out = format!("{ranks}x{threads}");
        let words = format!("-np {ranks} @ run all.toml --explain --json --out {out}");
        let mut command = mpirun(&sandbox, transport, &format!("{words} --threads {threads}"));
        let printed = Printed::by(&mut command);
        assert_eq!(printed.status, 0, "{}", printed.stderr);
        let engine = &printed.json()["engine"];
        assert_eq!([&engine["processes"], &engine["threads"]], [ranks, threads]);
        assert_eq!(engine["events"], alone["engine"]["events"]);
        assert!(sandbox.results(&out) == expected, "{out} differs");
    }
}

#[test]
fn stopped_and_stuck_runs_are_those_of_one_process() {
    let sandbox = Sandbox::new();
    sandbox.write("all.toml", EVERYTHING);
    sandbox.write("lonely.goal", "num_ranks 2\nrank 0 {\n}\nrank 1 {\nrecv 8b from 0 tag 7\n}\n");
    for (status, run) in [(0, "all.toml --set stop_at=41us"), (3, "ideal.toml --trace lonely.goal")]
    {
        sandbox.exits(status, &format!("run {run} --out alone{status}"));
        let printed = exits(&sandbox, status, &format!("-np 3 @ run {run} --out shared{status}"));
        assert_once(&printed.stdout, "3 processes");
        assert!(
            sandbox.results(&format!("shared{status}"))
                == sandbox.results(&format!("alone{status}"))
        );
    }
}

#[test]
fn bad_input_in_any_process_ends_all_with_one_message() {
    let sandbox = Sandbox::with_flows([(0, 1, 4096)]);
    sandbox.write("empty/nothing", "");
    sandbox.write("stale/flows.csv", "src,dst,bytes,start_ns\n0,1,4097,0\n");
    sandbox.write("copy/flows.csv", sandbox.read("flows.csv"));
    let run = "@ run --trace flows.csv";
    let beside = |other: &str| format!("-np 1 {run} : -np 1 {other}");
    for (words, phrase) in [
        (format!("-np 2 {run} --set nic.mtu=0B"), "nic.mtu must be"),
        (format!("-np 2 {run} --out flows.csv/out"), "cannot write results"),
        (beside(&format!("-wdir empty {run}")), "in process 1 of 2"),
        (beside(&format!("-wdir stale {run}")), "different inputs"),
        (beside(&format!("{run} --seed 2")), "different inputs"),
        (beside(&format!("{run} --bogus")), "unexpected argument"),
        (beside("@ --help"), "different inputs"),
    ] {
        let printed = exits(&sandbox, 2, &words);
        assert_once(&printed.stderr, phrase);
        assert_eq!(printed.stdout, "");
    }
    exits(&sandbox, 0, &beside(&format!("-wdir copy {run}")));
}

#[test]
fn a_faulty_model_ends_all_with_its_message() {
    let sandbox = Sandbox::with_flows([(0, 15, 4096)]);
    let run = "-np 3 @ run ideal.toml --trace flows.csv --set switch.model=faulty";
    assert_once(&exits(&sandbox, 1, run).stderr, "not conserved");
    let printed = exits(&sandbox, 1, &format!("{run} --set switch.faulty.panics=true"));
    assert_once(&printed.stderr, "the switch has broken down");
}

#[test]
fn an_interrupt_of_one_process_stores_the_results_of_all() {
    let sandbox = Sandbox::with_flows([(0, 1, 1 << 44)]);
    let run = "@ run --trace flows.csv --out out";
    let words = format!("-np 1 {run} : -np 1 sh -c 'echo $$ >pid; exec \"$@\"' sh {run}");
    let mut command = mpirun(&sandbox, "self,vader", &words);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    // The warning about the missing topology is the last thing before the run.
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().starts_with("warning")).unwrap().unwrap();
    let kill = format!("kill -INT {}", sandbox.read("pid"));
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    lines.for_each(drop);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_mentions(&sandbox.read("out/summary.json"), &["\"interrupted\"", "\"processes\": 2"]);
}

#[test]
fn ctrl_c_at_mpirun_keeps_the_partial_results() {
    let sandbox = Sandbox::with_flows([(0, 1, 1 << 44)]);
    let mut command = mpirun(&sandbox, "self,vader", "-np 2 @ run --trace flows.csv --out out");
    command.env("OMPI_MCA_odls_base_sigkill_timeout", "2");
    let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    interrupt_once_started(child, "-INT");
    assert_mentions(&sandbox.read("out/summary.json"), &["\"interrupted\"", "\"processes\": 2"]);
    sandbox.json("run out/scenario.toml --dry-run");
}

#[test]
fn other_commands_and_dry_runs_print_once() {
    let sandbox = Sandbox::new();
    let printed = exits(&sandbox, 0, "-np 2 @ inspect star --json");
    assert_eq!(printed.json(), sandbox.json("inspect star"));
    assert_once(&printed.stderr, "only `run`");
    assert_once(&exits(&sandbox, 0, "-np 2 @ run example:incast --dry-run").stdout, "valid");
}
