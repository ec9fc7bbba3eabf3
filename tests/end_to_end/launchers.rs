//! What a build without MPI does when a launcher starts several of it.

use std::process::{Command, Stdio};

use crate::sandbox::{Printed, Sandbox, assert_mentions, interrupt_once_started};

fn launch(sandbox: &Sandbox, rank: &str, switch: &str, arguments: &str) -> Printed {
    let variables = [("PMI_RANK", rank), ("PMI_SIZE", "2"), ("PACKETLOOM_MPI", switch)];
    Printed::by(sandbox.command(arguments).envs(variables))
}

#[test]
fn a_run_is_refused_once_unless_separate_runs_are_asked_for() {
    let (sandbox, run) = (Sandbox::with_flows([(0, 1, 1)]), "run --trace flows.csv --out out");
    let [first, second] = ["0", "1"].map(|rank| launch(&sandbox, rank, "", run));
    assert_eq!((first.status, second.status, &*second.stderr), (2, 0, ""));
    assert_mentions(&first.stderr, &["2 processes", "--features mpi", "PACKETLOOM_MPI=off"]);
    assert!(!sandbox.path("out").exists());
    assert_eq!(launch(&sandbox, "1", "off", run).status, 0);
    assert!(sandbox.path("out/summary.json").exists());
}

#[test]
fn any_other_command_is_left_to_the_first_process() {
    let [first, second] = ["0", "1"].map(|rank| launch(&Sandbox::new(), rank, "", "inspect star"));
    assert_eq!((first.status, second.status), (0, 0));
    assert_mentions(&first.stderr, &["only `run`"]);
    assert!(!first.stdout.is_empty() && second.stdout.is_empty() && second.stderr.is_empty());
}

/// A limit on the size of a file stands for the launcher's kill: it ends the process in `links.csv`.
#[test]
fn an_interrupted_run_that_is_killed_as_it_writes_has_stored_its_summary() {
    let sandbox = Sandbox::with_flows([(0, 1023, 1 << 44)]);
    let (run, mut shell) = (sandbox.command("run --trace flows.csv --out out"), Command::new("sh"));
    shell.args(["-c", "ulimit -c 0; ulimit -f 100; exec \"$@\"", "sh"]).arg(run.get_program());
    shell.args(run.get_args()).current_dir(sandbox.path("")).env("OMPI_COMM_WORLD_SIZE", "1");
    let run = shell.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(interrupt_once_started(run, "-TERM"), None);
    assert_mentions(&sandbox.read("out/summary.json"), &["\"interrupted\""]);
    assert_eq!(sandbox.rows("out/flows.csv")[0]["delivered_ns"], "");
    assert!(!sandbox.path("out/links.csv").exists());
    sandbox.json("report out");
    sandbox.json("run out/scenario.toml --set stop_at=1us --out again");
}
