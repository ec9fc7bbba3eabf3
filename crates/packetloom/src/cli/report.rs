//! `packetloom report`.

use std::path::PathBuf;

use super::{Exit, terminal};
use crate::{Result, command};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  packetloom run example:neighbours --explain --out results
  packetloom report results")]
pub(super) struct Args {
    /// A folder that --out wrote, for a run, a comparison, link loads or a replay.
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
    /// Print the page's path as one JSON document.
    #[arg(long)]
    json: bool,
}

pub(super) fn execute(args: Args) -> Result<Exit> {
    let path = command::report(args.folder)?.display().to_string();
    if args.json {
        terminal::print_as(true, &serde_json::json!({ "report": path }))
    } else {
        terminal::print(path + "\n")
    }
}
