//! Times whole runs of `packetloom`, and prints Markdown tables.
//!
//! Timings drift on a shared machine, so each round runs every contestant once, and a figure is
//! the median over rounds of a ratio taken within the round.

mod contestant;
mod duration;
mod hybrid;
mod inputs;
mod large;
mod permutations;
mod processes;
mod rounds;
mod search;
mod table;
mod workloads;

use std::{error::Error, path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};

use inputs::Bench;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Times whole runs, and prints a Markdown table for each suite.
#[derive(Parser)]
struct Arguments {
    /// What to measure
    #[arg(value_enum, default_values = ["permutations", "workloads", "duration"])]
    suites: Vec<Suite>,
    /// The binary to time, from `cargo build --release`
    #[arg(long, default_value = "target/release/packetloom")]
    packetloom: PathBuf,
    /// A baseline that takes `window RADIX FLOW_BYTES GBPS THREADS` and prints JSON with `data_packet_hops`
    #[arg(long, conflicts_with = "htsim")]
    yardstick: Option<PathBuf>,
    /// A baseline: htsim's `htsim_roce`
    #[arg(long)]
    htsim: Option<PathBuf>,
    /// Also time this build of the command line with `--set switch.model=MODEL`
    #[arg(long, num_args = 2, value_names = ["BINARY", "MODEL"])]
    custom_switch: Vec<String>,
    /// A folder with a .cm file for each permutation, in place of generated ones
    #[arg(long, value_name = "DIR")]
    traces: Option<PathBuf>,
    /// A scenario of 128 jobs on 16,384 servers, in place of the built-in supercluster
    #[arg(long, value_name = "FILE")]
    supercluster: Option<PathBuf>,
    /// The command that starts MPI processes, with any options but -np
    #[arg(long, value_name = "COMMAND", default_value = "mpirun")]
    mpirun: String,
    /// The folder with aicb_gpt13b_sp.txt and fork_gpt175b_1024.txt
    #[arg(long, value_name = "DIR")]
    simai: Option<PathBuf>,
    /// The folder with llama-405b.toml, experts-2048.toml and contended/
    #[arg(long, value_name = "DIR")]
    scenarios: Option<PathBuf>,
    /// How many scenarios to generate
    #[arg(long, default_value_t = 30)]
    seeds: u64,
    /// The seed of the first
    #[arg(long, default_value_t = 1)]
    first_seed: u64,
    /// Work in this folder, and leave the scenarios there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Run only the permutations, workloads, scenarios, presets and MPI runs with these names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// How many times to run each contestant. What takes minutes is run once
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// Permutations on lossless fat trees, against a baseline and on two threads
    Permutations,
    /// Other kinds of traffic, against a permutation
    Workloads,
    /// Ten times the simulated time, against once
    Duration,
    /// 131,072 busy GPUs, against 8,192 (minutes)
    Supercluster,
    /// Two MPI processes against one (minutes; needs a build with --features mpi)
    Processes,
    /// A permutation on a million endpoints (a minute, and gigabytes)
    Zettafly,
    /// An iteration of GPT 13B on 128 GPUs (a minute; needs --simai)
    Gpt13b,
    /// An iteration of GPT 175B on 1,024 GPUs, scaled by an eighth (minutes; needs --simai)
    Gpt175b,
    /// The hybrid level against packets, on scenarios in which jobs contend (minutes; needs --scenarios)
    Contended,
    /// The same on generated ones (minutes)
    Generated,
    /// The hybrid level on whole clusters (minutes; needs --scenarios)
    Whole,
    /// Both levels on a training job of 2,048 GPUs, under each preset (minutes)
    Presets,
    /// A search against running all its candidates as packets (minutes)
    Search,
}

fn main() -> ExitCode {
    let Err(error) = measure(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn measure(arguments: Arguments) -> Result<()> {
    let bench = Bench::new(arguments)?;
    for suite in &bench.arguments.suites {
        match suite {
            Suite::Permutations => permutations::measure(&bench),
            Suite::Workloads => workloads::measure(&bench),
            Suite::Duration => duration::measure(&bench),
            Suite::Supercluster => large::supercluster(&bench),
            Suite::Processes => processes::measure(&bench),
            Suite::Zettafly => large::zettafly(&bench),
            Suite::Gpt13b => large::training(&bench, "aicb_gpt13b_sp.txt", 128, 1.0),
            Suite::Gpt175b => large::training(&bench, "fork_gpt175b_1024.txt", 1024, 0.125),
            Suite::Contended => hybrid::contended(&bench),
            Suite::Generated => hybrid::generated(&bench),
            Suite::Whole => hybrid::whole(&bench),
            Suite::Presets => hybrid::presets(&bench),
            Suite::Search => search::against_packets(&bench),
        }?;
        println!();
    }
    Ok(())
}
