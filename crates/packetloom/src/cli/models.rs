//! `packetloom models`.

use super::{Exit, terminal};
use crate::{Registry, Result, command};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom models
  packetloom models dcqcn
  packetloom models topology")]
pub(super) struct Args {
    /// Show only this model, or this table of a scenario.
    name: Option<String>,
    /// Print one JSON document, with the schema of each parameter.
    #[arg(long)]
    json: bool,
}

pub(super) fn execute(args: &Args, registry: &Registry) -> Result<Exit> {
    terminal::print_as(args.json, &command::models(args.name.as_deref(), registry)?)
}
