//! The hybrid level against the packet level: its errors and its speed.

mod generator;

use std::fs;
use std::path::{Path, PathBuf, absolute};

use serde_json::Value;

use crate::contestant::Contestant;
use crate::table::{print_head, print_row};
use crate::{Result, inputs::Bench, large};

const PRESETS: [&str; 3] = ["infiniband", "roce", "ultra-ethernet"];

/// One job at both levels. Errors are in percent.
struct Comparison {
    name: String,
    exact_ms: f64,
    error: f64,
    /// Of the time that it did not spend computing, if it states that.
    error_without_compute: Option<f64>,
    estimate: f64,
}

/// The scenarios in `contended`, on one thread at both levels.
pub fn contended(bench: &Bench) -> Result<()> {
    let mut files = Vec::from_iter(
        fs::read_dir(scenarios(bench)?.join("contended"))?.flatten().map(|it| it.path()),
    );
    files.sort();
    let (mut all, mut speeds) = (Vec::new(), Vec::new());
    print_head(&[
        "Scenario",
        "Job",
        "Packet level, ms",
        "Error, %",
        "Without compute, %",
        "Estimate, %",
    ]);
    for file in &files {
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if !bench.wants(&name) {
            continue;
        }
        let (jobs, [exact, hybrid]) = compare(bench, file, "--threads 1")?;
        for job in &jobs {
            let figures = [
                Some(job.exact_ms),
                Some(job.error),
                job.error_without_compute,
                Some(job.estimate),
            ];
            print_row(&[&name, &job.name], &figures);
        }
        let longer = bench.folder().join("longer.toml");
        fs::write(&longer, with_ten_times_the_iterations(&fs::read_to_string(file)?))?;
        speeds.push((name, exact, hybrid, run(bench, &longer, "--threads 1 --fidelity hybrid")?.0));
        all.extend(jobs);
    }
    println!();
    print_head(&[
        "Scenario",
        "Packet level, s",
        "Hybrid level, s",
        "× as fast",
        "× the time, with 10× the iterations",
    ]);
    for (name, exact, hybrid, longer) in &speeds {
        print_row(&[name], &[*exact, *hybrid, exact / hybrid, longer / hybrid].map(Some));
    }
    let logs = speeds.iter().map(|(_, exact, hybrid, _)| (exact / hybrid).ln());
    print_row(
        &["geometric mean"],
        &[None, None, Some((logs.sum::<f64>() / speeds.len() as f64).exp()), None],
    );
    println!();
    print_distributions(&[("all", &all)]);
    Ok(())
}

/// So many generated scenarios, by preset.
pub fn generated(bench: &Bench) -> Result<()> {
    let seeds = bench.arguments.first_seed..bench.arguments.first_seed + bench.arguments.seeds;
    let file = |seed| bench.folder().join(format!("generated-{seed}.toml"));
    seeds.clone().try_for_each(|seed| fs::write(file(seed), generator::scenario(seed)))?;
    let mut by_preset = PRESETS.map(|_| Vec::new());
    for seed in seeds {
        by_preset[seed as usize % 3].extend(compare(bench, &file(seed), "")?.0);
    }
    let mut rows = Vec::from_iter(
        PRESETS.into_iter().zip(&by_preset).map(|(name, jobs)| (name, Vec::from_iter(jobs))),
    );
    rows.push(("all", by_preset.iter().flatten().collect()));
    print_distributions(&Vec::from_iter(rows.iter().map(|(name, jobs)| (*name, jobs))));
    Ok(())
}

/// Whole iterations on whole clusters, against the packet level's rate on the supercluster.
pub fn whole(bench: &Bench) -> Result<()> {
    print_head(&[
        "Run",
        "G hops",
        "M simulated",
        "Seconds",
        "M hops/s",
        "× the first's",
        "MiB",
        "Estimate, %",
    ]);
    let exact = large::with_jobs(
        bench,
        "supercluster, as packets",
        128,
        "--threads 2 --set job.size=8MiB",
    )?;
    let mut contestants = vec![exact];
    for name in ["llama-405b", "experts-2048"] {
        let file = scenarios(bench)?.join(format!("{name}.toml"));
        contestants.push(Contestant::run_of(
            name,
            &bench.arguments.packetloom,
            &file,
            "--threads 2 --fidelity hybrid",
        ));
    }
    let mut first = None;
    for contestant in contestants {
        let (seconds, summary) = contestant.summary(bench.folder())?;
        let number = |table: &str, key: &str, unit: f64| Some(summary[table][key].as_f64()? / unit);
        let rate =
            number("network", "data_packet_hops", 1e6 * seconds).ok_or("no hops were counted")?;
        let figures = [
            number("network", "data_packet_hops", 1e9),
            number("engine", "simulated_packet_hops", 1e6),
            Some(seconds),
            Some(rate),
            Some(rate / *first.get_or_insert(rate)),
            number("engine", "peak_rss_bytes", f64::from(1 << 20)),
            summary["jobs"][0]["error_estimate"].as_f64().map(|share| 100.0 * share),
        ];
        print_row(&[&contestant.name], &figures);
    }
    Ok(())
}

/// One training job of 2,048 GPUs under each preset.
pub fn presets(bench: &Bench) -> Result<()> {
    print_head(&[
        "Preset",
        "Packet level, ms",
        "Hybrid level, ms",
        "Error, %",
        "Estimate, %",
        "× as fast",
    ]);
    for preset in PRESETS.into_iter().filter(|preset| bench.wants(preset)) {
        let flags = format!("--threads 2 --set preset={preset}");
        let (jobs, [exact, hybrid]) = compare(bench, &bench.scenario("collisions-2048"), &flags)?;
        let Comparison { exact_ms, error, estimate, .. } = jobs[0];
        print_row(
            &[preset],
            &[exact_ms, exact_ms * (1.0 + error / 100.0), error, estimate, exact / hybrid]
                .map(Some),
        );
    }
    Ok(())
}

fn scenarios(bench: &Bench) -> Result<PathBuf> {
    Ok(absolute(bench.arguments.scenarios.as_ref().ok_or("--scenarios must say where they are")?)?)
}

fn run(bench: &Bench, file: &Path, flags: &str) -> Result<(f64, Value)> {
    Contestant::run_of("", &bench.arguments.packetloom, file, flags).summary(bench.folder())
}

/// Each job, and the seconds that the two levels took.
fn compare(bench: &Bench, file: &Path, flags: &str) -> Result<(Vec<Comparison>, [f64; 2])> {
    let (exact_s, exact) = run(bench, file, flags)?;
    let (hybrid_s, hybrid) = run(bench, file, &format!("{flags} --fidelity hybrid"))?;
    let duration = |job: &Value| Some(job["finish_ns"].as_f64()? - job["start_ns"].as_f64()?);
    let text = fs::read_to_string(file)?;
    let comparison = |(index, (exact, hybrid)): (usize, (&Value, &Value))| {
        let (right, found) = (duration(exact)?, duration(hybrid)?);
        let compute =
            exact["breakdown_ns"]["compute"].as_f64().or_else(|| stated_compute(&text, index));
        let compute = compute
            .zip(exact["iteration_ns"].as_array())
            .map(|(each, all)| each * all.len() as f64);
        Some(Comparison {
            name: exact["name"].as_str()?.to_owned(),
            exact_ms: right / 1e6,
            error: 100.0 * (found - right) / right,
            error_without_compute: compute
                .map(|compute| 100.0 * (found - right) / (right - compute)),
            estimate: 100.0 * hybrid["error_estimate"].as_f64()?,
        })
    };
    let [exact, hybrid] =
        [&exact, &hybrid].map(|summary| summary["jobs"].as_array().into_iter().flatten());
    let jobs = exact.zip(hybrid).enumerate().map(comparison).collect::<Option<_>>();
    Ok((jobs.ok_or(format!("a job of {} did not finish", file.display()))?, [exact_s, hybrid_s]))
}

/// The nanoseconds of `compute` in the job with this index.
fn stated_compute(scenario: &str, job: usize) -> Option<f64> {
    let value = scenario
        .split("[[job]]")
        .nth(job + 1)?
        .lines()
        .find_map(|line| line.strip_prefix("compute = "))?;
    Some(value.trim_matches(['"', '\'']).parse::<packetloom_units::Time>().ok()?.as_ns_f64())
}

fn with_ten_times_the_iterations(scenario: &str) -> String {
    let line = |line: &str| {
        format!("{line}{}\n", if line.starts_with("iterations = ") { "0" } else { "" })
    };
    scenario.lines().map(line).collect()
}

fn print_distributions<J: std::borrow::Borrow<Comparison>>(rows: &[(&str, &Vec<J>)]) {
    print_head(&[
        "Jobs",
        "Count",
        "Median error, %",
        "90th percentile",
        "Worst",
        "Worst without compute",
        "Median estimate, %",
        "Covered, %",
    ]);
    for (name, jobs) in rows.iter().filter(|(_, jobs)| !jobs.is_empty()) {
        let jobs = Vec::from_iter(jobs.iter().map(J::borrow));
        let quantile = |pick: fn(&Comparison) -> Option<f64>, share: f64| {
            let mut values = Vec::from_iter(jobs.iter().filter_map(|job| pick(job)).map(f64::abs));
            values.sort_by(f64::total_cmp);
            values.get(((values.len() as f64 * share).ceil() as usize).checked_sub(1)?).copied()
        };
        let covered = jobs.iter().filter(|job| job.error.abs() <= job.estimate).count();
        let figures = [
            quantile(|job| Some(job.error), 0.5),
            quantile(|job| Some(job.error), 0.9),
            quantile(|job| Some(job.error), 1.0),
            quantile(|job| job.error_without_compute, 1.0),
            quantile(|job| Some(job.estimate), 0.5),
            Some(100.0 * covered as f64 / jobs.len() as f64),
        ];
        print_row(&[name, &jobs.len().to_string()], &figures);
    }
}
