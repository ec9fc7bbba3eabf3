//! Kinds of traffic that people simulate, each against a permutation, on one thread.

use crate::contestant::Measurement;
use crate::permutations::{CASES, Permutation};
use crate::table::{print_head, print_row};
use crate::{Result, inputs::Bench, rounds};

const WORKLOADS: [&str; 7] =
    ["ring", "hierarchical", "alltoall", "incast", "datacenter", "in-network", "idle"];

pub fn measure(bench: &Bench) -> Result<()> {
    let permutation = Permutation::new(bench, CASES[0])?;
    let mut contestants =
        vec![permutation.run_by(CASES[0].0, &bench.arguments.packetloom, "--threads 1")];
    let wanted = WORKLOADS.into_iter().filter(|name| bench.wants(name));
    contestants.extend(wanted.map(|name| bench.run_of(name, "--threads 1")));
    let all = rounds::run(bench, &contestants, bench.arguments.rounds)?;
    print_head(&["Workload", "M hops/s", "M events/s", "MiB", "× the permutation's events/s"]);
    for (contestant, own) in contestants.iter().zip(&all) {
        let figures = [
            own.median(Measurement::hops_per_s),
            own.median(Measurement::events_per_s),
            own.median(|run| run.mebibytes),
            own.ratio(&all[0], Measurement::events_per_s),
        ];
        print_row(&[&contestant.name], &figures);
    }
    Ok(())
}
