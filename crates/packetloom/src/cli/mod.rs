//! The command line. Each command has a file that parses its arguments, calls [`command`] and prints.

mod calibrate;
mod collective;
mod compare;
mod completions;
mod examples;
mod inspect;
mod launcher;
mod loads;
mod models;
#[cfg(feature = "mpi")]
mod mpi;
mod options;
mod out_of_memory;
mod place;
mod process_group;
mod replay;
mod report;
mod run;
mod search;
mod study;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{Registry, Result, command};
use process_group::{Failure, ProcessGroup};

/// Faster than the system's at making and freeing many small nodes, and it asks for huge pages.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the whole `packetloom` command line, with the models in `registry`.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     packetloom::main(packetloom::Registry::default())
/// }
/// ```
pub fn main(registry: Registry) -> ExitCode {
    ExitCode::from(main_with_arguments(registry, std::env::args_os().collect()))
}

/// The same with these `arguments`, of which the first names the program. Returns the exit status.
/// It takes over the process's signals, so it is for a program that does nothing else.
pub fn main_with_arguments(registry: Registry, arguments: Vec<OsString>) -> u8 {
    let mut group = ProcessGroup::join();
    out_of_memory::guard();
    let result = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command.execute(registry, &mut group).map_err(Failure::from),
        Err(usage) => answer(&usage, &mut group),
    };
    group.finish(result)
}

/// Answers `--help`, or a mistake in the command line.
fn answer(usage: &clap::Error, group: &mut ProcessGroup) -> Result<Exit, Failure> {
    let status = usage.exit_code() as Exit;
    if usage.use_stderr() && group.is_joined() {
        return Err(Failure { status, text: usage.to_string().trim_end().to_owned() });
    }
    if !group.takes_part(false)? {
        return Ok(SUCCESS);
    }
    // If the stream is closed, nobody is left to tell.
    let _ = usage.print();
    Ok(status)
}

/// A packet-level network simulator for AI superclusters.
#[derive(Parser)]
#[command(name = "packetloom", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  packetloom run example:placement
  packetloom compare example:placement --vary placement.policy=first-fit,random
  packetloom inspect fat-tree:radix=16

Exit status: 0 complete or stopped at a time limit, 1 failed, 2 bad input, 3 stuck, 130 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Simulate a scenario, packet by packet.
    Run(run::Args),
    /// Rank scenarios and settings over paired seeds.
    Compare(compare::Args),
    /// Find the best of many variations within limits, and the front of cost against speed.
    Search(search::Args),
    /// Work out link loads and job times in the flow-level model, with no packets.
    Loads(loads::Args),
    /// Schedule a job log on a cluster, with contention slowing its jobs.
    Replay(replay::Args),
    /// Say where one more job should go, and what that does to its neighbours.
    Place(place::Args),
    /// Measure one collective over a range of sizes, like nccl-tests.
    Collective(collective::Args),
    /// Fit a scenario to the output of nccl-tests.
    Calibrate(calibrate::Args),
    /// Rerun the evaluation of a published system.
    Study(study::Args),
    /// Print facts about a topology, a trace, a job log, nccl-tests' output or a scenario.
    Inspect(inspect::Args),
    /// Turn a folder of results into one HTML page.
    Report(report::Args),
    /// List every model and scenario key, with its default.
    Models(models::Args),
    /// List the built-in scenarios, or print one.
    Examples(examples::Args),
    /// Print the JSON Schema of scenarios, for an editor.
    Schema,
    /// Print a script that completes this command line in a shell.
    Completions(completions::Args),
}

/// A process's exit status.
type Exit = u8;
const SUCCESS: Exit = 0;

impl Command {
    fn execute(self, registry: Registry, group: &mut ProcessGroup) -> Result<Exit> {
        if !group.takes_part(matches!(self, Self::Run(_)))? {
            return Ok(SUCCESS);
        }
        match self {
            Self::Run(args) => run::execute(args, registry, group),
            Self::Compare(args) => compare::execute(args, registry),
            Self::Search(args) => search::execute(args, registry),
            Self::Loads(args) => loads::execute(args, registry),
            Self::Replay(args) => replay::execute(args, registry),
            Self::Place(args) => place::execute(args, registry),
            Self::Collective(args) => collective::execute(args, registry),
            Self::Calibrate(args) => calibrate::execute(args, registry),
            Self::Study(args) => study::execute(args, registry),
            Self::Inspect(args) => inspect::execute(args, registry),
            Self::Report(args) => report::execute(args),
            Self::Models(args) => models::execute(&args, &registry),
            Self::Examples(args) => examples::execute(&args),
            Self::Schema => terminal::print_as(true, &command::schema(&registry)),
            Self::Completions(args) => completions::execute(&args),
        }
    }
}
