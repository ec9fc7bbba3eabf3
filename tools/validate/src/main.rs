//! Compares Packetloom with reference results and public input files, which are kept outside the
//! repository. Prints one table, and fails if a row is out of tolerance.

mod aggregation;
mod fabrics;
mod htsim;
mod job_logs;
mod mccs;
mod nccl;
mod ns3;
mod runs;
mod samples;
mod simulate;
mod table;
mod training_traces;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

use crate::table::Table;

/// Why a case could not be measured, which fails it.
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Adds its rows to the table, given the folder of references.
type Suite = fn(&Path, &mut Table) -> Result;

#[rustfmt::skip]
const SUITES: &[(&str, Suite)] = &[
    ("samples", samples::check),
    ("fabrics", fabrics::check),
    ("job-logs", job_logs::check),
    ("runs", runs::check),
    ("aggregation", aggregation::check),
    ("htsim", htsim::check),
    ("ns3", ns3::check),
    ("nccl", nccl::check),
    ("mccs", mccs::check),
    ("training", training_traces::check),
];

/// Compares Packetloom with reference results and public input files.
#[derive(Parser)]
struct Arguments {
    /// The folder that holds data/, reference/ and scenarios/.
    #[arg(default_value = "../shared")]
    folder: PathBuf,
    /// Runs only the cases whose "suite/case" contains this text.
    #[arg(long, default_value = "")]
    only: String,
}

fn main() -> ExitCode {
    let Arguments { folder, only } = Arguments::parse();
    if !folder.join("reference").is_dir() {
        println!("Skipped: there are no references in {}.", folder.display());
        return ExitCode::SUCCESS;
    }
    let mut table = Table::new(only);
    for &(name, suite) in SUITES {
        table.suite(name, |table| suite(&folder, table));
    }
    print!("{table}");
    if table.passes() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
