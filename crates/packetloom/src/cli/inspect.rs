//! `packetloom inspect`.

use super::{Exit, terminal};
use crate::command::{self, InspectOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom inspect fat-tree:radix=16,oversubscription=2
  packetloom inspect traces/pipeline.goal --json")]
pub(super) struct Args {
    /// A file of any format that Packetloom reads, or a topology as KIND:key=value,…
    #[arg(value_name = "FILE|T", value_hint = clap::ValueHint::AnyPath)]
    input: String,
    #[command(flatten)]
    options: InspectOptions,
    /// Print one JSON document in place of the list.
    #[arg(long)]
    json: bool,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = terminal::environment(registry, args.json);
    terminal::print_as(args.json, &command::inspect(args.input, args.options, &env)?)
}
