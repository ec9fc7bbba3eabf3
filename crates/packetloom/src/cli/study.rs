//! `packetloom study`.

use super::options::OutputOptions;
use super::{Exit, terminal};
use crate::command::{self, StudyOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom study
  packetloom study torbinpack --log jobs.sacct --out torbinpack")]
pub(super) struct Args {
    /// The study. Without one, they are listed.
    name: Option<String>,
    #[command(flatten)]
    options: StudyOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let Some(name) = &args.name else {
        return terminal::print_as(args.output.json, &command::studies());
    };
    Ok(command::study(name, args.options, &args.output.environment(registry))?.status.exit_status())
}
