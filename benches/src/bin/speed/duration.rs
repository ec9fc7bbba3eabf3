//! What ten times the simulated time costs, on one thread.

use crate::table::{print_head, print_row};
use crate::{Result, inputs::Bench, rounds};

/// A scenario, what it is called here, and its flags, in which `{}` is 1 and then 10.
const CASES: [(&str, &str, &str); 5] = [
    ("ring", "ring, iterations", "--set job.gpus=64 --set job.iterations={}"),
    ("incast", "incast, flow size", "--set job.count=4 --set job.size={}0MiB"),
    ("incast", "incast, stop_at", "--set job.count=4 --set job.size=1GiB --set stop_at={}0ms"),
    ("datacenter", "datacenter, duration", "--set topology.radix=8 --set job.duration={}ms"),
    (
        "datacenter",
        "datacenter, duration, with flows.csv",
        "--set topology.radix=8 --set job.duration={}ms --out results-{}",
    ),
];

pub fn measure(bench: &Bench) -> Result<()> {
    print_head(&["Workload", "Seconds", "MiB", "× simulated time", "× seconds", "× MiB"]);
    for (scenario, name, flags) in CASES.into_iter().filter(|case| bench.wants(case.0)) {
        let flags = format!("--threads 1 {flags}");
        let pair = ["1", "10"].map(|times| bench.run_of(scenario, &flags.replace("{}", times)));
        let all = rounds::run(bench, &pair, bench.arguments.rounds)?;
        let (short, long) = (&all[0], &all[1]);
        let figures = [
            short.median(|run| Some(run.seconds)),
            short.median(|run| run.mebibytes),
            long.ratio(short, |run| run.simulated_ms),
            long.ratio(short, |run| Some(run.seconds)),
            long.ratio(short, |run| run.mebibytes),
        ];
        print_row(&[name], &figures);
    }
    Ok(())
}
