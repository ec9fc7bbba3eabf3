//! Whole runs of `packetloom`, interleaved with a baseline's, as ratios of their speeds.
//!
//! Timings drift on a shared machine, so each round runs every contestant once, and a figure is
//! the median over rounds of a ratio taken within the round.

mod case;
mod contestant;

use std::{error::Error, path::PathBuf, process::ExitCode};

use clap::Parser;

use case::Case;
use contestant::{Contestant, Measurement};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Times whole runs of permutations on lossless fat trees.
#[derive(Parser)]
struct Arguments {
    /// The binary to time, from `cargo build --release`
    #[arg(long, default_value = "target/release/packetloom")]
    packetloom: PathBuf,
    /// A baseline that takes `window RADIX FLOW_BYTES GBPS` and prints JSON with `data_packet_hops`
    #[arg(long, conflicts_with = "htsim")]
    yardstick: Option<PathBuf>,
    /// A baseline: htsim's `htsim_roce`
    #[arg(long)]
    htsim: Option<PathBuf>,
    /// Also time this build of the command line with `--set switch.model=MODEL`
    #[arg(long, num_args = 2, value_names = ["BINARY", "MODEL"])]
    custom_switch: Vec<String>,
    /// A folder with perm_1024.cm and perm_8192_200KB.cm, in place of generated permutations
    #[arg(long)]
    traces: Option<PathBuf>,
    /// How many times to run each contestant
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

fn main() -> ExitCode {
    let Err(error) = compare(&Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn compare(arguments: &Arguments) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    println!("| Case | Run | M hops/s | M events/s | MiB | × baseline | × one thread |");
    println!("|---|---|---|---|---|---|---|");
    for case in Case::all(scratch.path(), arguments.traces.as_deref())? {
        let ours = Contestant::ours(arguments, &case);
        let baseline = Contestant::baseline(arguments, &case);
        let mut results = vec![Vec::new(); ours.len() + baseline.iter().len()];
        for _ in 0..arguments.rounds {
            let mut hops = None;
            for (contestant, results) in ours.iter().chain(&baseline).zip(&mut results) {
                let measurement = contestant.run(scratch.path(), hops)?;
                hops.get_or_insert(measurement.hops);
                results.push(measurement);
            }
        }
        for (contestant, own) in ours.iter().chain(&baseline).zip(&results) {
            let cells = [
                median(own.iter().map(|run| Some(run.hops_per_s() / 1e6))),
                median(own.iter().map(|run| Some(run.events? / run.seconds / 1e6))),
                median(own.iter().map(|run| Some(run.memory? / f64::from(1 << 20)))),
                results.get(ours.len()).and_then(|baseline| ratio(own, baseline)),
                ratio(own, &results[0]),
            ];
            let cells = cells.map(|cell| cell.map_or(String::new(), |value| format!("{value:.2}")));
            println!("| {} | {} | {} |", case.name, contestant.name, cells.join(" | "));
        }
    }
    Ok(())
}

fn ratio(runs: &[Measurement], others: &[Measurement]) -> Option<f64> {
    median(runs.iter().zip(others).map(|(run, other)| Some(run.hops_per_s() / other.hops_per_s())))
}

fn median(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let mut values = values.collect::<Option<Vec<f64>>>()?;
    values.sort_by(f64::total_cmp);
    Some((values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0)
}
