//! Runs that take minutes, on two threads.

use std::path::absolute;

use crate::contestant::{Contestant, Measurement};
use crate::rounds::{self, Series};
use crate::table::{print_head, print_row};
use crate::{Result, inputs::Bench};

const COLUMNS: [&str; 6] = ["Run", "M hops", "M events", "Seconds", "M hops/s", "MiB"];

/// The small run is made before the large one and after it, so that drift shows.
pub fn supercluster(bench: &Bench) -> Result<()> {
    let of = |name, jobs| with_jobs(bench, name, jobs, "--threads 2");
    let contestants = [of("8,192 GPUs", 8)?, of("131,072 GPUs", 128)?, of("8,192 GPUs again", 8)?];
    let all = rounds::run(bench, &contestants, 1)?;
    print_head(&[&COLUMNS[..], &["× the first's hops/s"]].concat());
    for (contestant, own) in contestants.iter().zip(&all) {
        let ratio = own.ratio(&all[0], Measurement::hops_per_s);
        print_row(&[&contestant.name], &[&figures(own)[..], &[ratio]].concat());
    }
    Ok(())
}

/// As much of the supercluster as so many of its `jobs` fill.
pub fn with_jobs(bench: &Bench, name: &str, jobs: u32, flags: &str) -> Result<Contestant> {
    let (scenario, job) = match &bench.arguments.supercluster {
        Some(file) => (absolute(file)?, ""),
        None => (bench.scenario("hierarchical"), "--set job.gpus=1024"),
    };
    let flags =
        format!("{flags} {job} --set topology.servers={} --set job.count={jobs}", 128 * jobs);
    Ok(Contestant::run_of(name, &bench.arguments.packetloom, &scenario, &flags))
}

pub fn zettafly(bench: &Bench) -> Result<()> {
    alone(bench, "1,052,672 endpoints", bench.run_of("zettafly", "--threads 2"))
}

/// One iteration of a SimAI workload.
pub fn training(bench: &Bench, file: &str, gpus: u32, scale: f64) -> Result<()> {
    let folder =
        bench.arguments.simai.as_ref().ok_or(format!("--simai must say where {file} is"))?;
    let flags = format!("--threads 2 --set topology.servers={} --scale {scale}", gpus / 8);
    let run = bench.run_of("training", &flags).with("--trace", &absolute(folder.join(file))?);
    alone(bench, file, run)
}

fn alone(bench: &Bench, name: &str, contestant: Contestant) -> Result<()> {
    let all = rounds::run(bench, &[contestant], 1)?;
    print_head(&COLUMNS);
    print_row(&[name], &figures(&all[0]));
    Ok(())
}

fn figures(series: &Series) -> [Option<f64>; 5] {
    [
        series.median(|run| Some(run.hops / 1e6)),
        series.median(|run| Some(run.events? / 1e6)),
        series.median(|run| Some(run.seconds)),
        series.median(Measurement::hops_per_s),
        series.median(|run| run.mebibytes),
    ]
}
