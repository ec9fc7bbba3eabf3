//! What a build without MPI does when a launcher starts several of it.

use crate::sandbox::{Printed, Sandbox, assert_mentions};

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
