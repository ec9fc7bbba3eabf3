//! Compares Packetloom with reference results and public input files, which are kept outside the
//! repository. Prints one table, and fails if a row is out of tolerance.

mod aggregation;
mod deepep;
mod fabrics;
mod htsim;
mod job_logs;
mod mccs;
mod mrc;
mod nccl;
mod ns3;
mod prices;
mod released;
mod replay;
mod replayed_sets;
mod runs;
mod samples;
mod simulate;
mod table;
mod training_steps;
mod training_traces;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

use crate::table::Table;

/// Why a case could not be measured, which fails it.
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Adds its rows to the table, given the folder of references.
type Suite = fn(&Path, &mut Table) -> Result;

/// The suites that run only when they are named, as each takes longer than all the others.
const ON_REQUEST: &[&str] = &[
    "replayed-sets",
    "nccl-defaults",
    "nccl-other-sizes",
    "nccl-larger-runs",
    "all-steps",
    "whole-steps",
];

#[rustfmt::skip]
const SUITES: &[(&str, Suite)] = &[
    ("samples", samples::check),
    ("fabrics", fabrics::check),
    ("prices", prices::check),
    ("job-logs", job_logs::check),
    ("runs", runs::check),
    ("released", released::check),
    ("replay", replay::check),
    ("replayed-sets", replayed_sets::check),
    ("aggregation", aggregation::check),
    ("htsim", htsim::check),
    ("ns3", ns3::check),
    ("nccl", nccl::check_sample),
    ("nccl-defaults", nccl::check_defaults),
    ("nccl-other-sizes", nccl::check_other_sizes),
    ("nccl-larger-runs", nccl::check_larger_runs),
    ("mrc", mrc::check),
    ("mccs", mccs::check),
    ("training", training_traces::check),
    ("deepep", deepep::check),
    ("steps", training_steps::check_sample),
    ("all-steps", training_steps::check_all),
    ("whole-steps", training_steps::check_examples),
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
    /// Runs only this suite. It may be given several times.
    #[arg(long, value_parser = SUITES.iter().map(|suite| suite.0).collect::<Vec<_>>())]
    suite: Vec<String>,
    /// Also puts the table into this page of the manual, between its two markers.
    #[arg(long, value_name = "PAGE")]
    update: Option<PathBuf>,
}

fn main() -> ExitCode {
    let Arguments { folder, only, suite: chosen, update } = Arguments::parse();
    if !folder.join("reference").is_dir() {
        println!("Skipped: there are no references in {}.", folder.display());
        return ExitCode::SUCCESS;
    }
    let mut table = Table::new(only);
    let is_wanted = |name| {
        chosen.iter().any(|one| one == name) || (chosen.is_empty() && !ON_REQUEST.contains(&name))
    };
    for &(name, suite) in SUITES.iter().filter(|(name, _)| is_wanted(*name)) {
        table.suite(name, |table| suite(&folder, table));
    }
    print!("{table}");
    if let Some(Err(error)) = update.map(|page| update_page(&page, &table)) {
        eprintln!("cannot update the page: {error}");
        return ExitCode::FAILURE;
    }
    if table.passes() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn update_page(page: &Path, table: &Table) -> Result {
    const MARKERS: [&str; 2] = ["<!-- table -->", "<!-- end of table -->"];
    let ([start, end], text) = (MARKERS, std::fs::read_to_string(page)?);
    let parts = text.split_once(start).zip(text.split_once(end));
    let ((before, _), (_, after)) =
        parts.ok_or_else(|| format!("expected {start} and {end} in it"))?;
    Ok(std::fs::write(page, format!("{before}{start}\n\n{table}\n{end}{after}"))?)
}
