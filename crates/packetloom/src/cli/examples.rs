//! `packetloom examples`.

use packetloom_report::TextTable;

use super::{Exit, terminal};
use crate::error::Result;
use crate::examples;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom examples
  packetloom examples placement > mine.toml
  packetloom run example:placement")]
pub(super) struct Args {
    /// The scenario to print.
    name: Option<String>,
}

pub(super) fn execute(args: &Args) -> Result<Exit> {
    if let Some(name) = &args.name {
        return terminal::print(examples::text(name.trim_start_matches(examples::PREFIX))?);
    }
    let mut table = TextTable::new(["scenario", "what it shows"]).with_text_columns([1]);
    for (name, text) in examples::ALL {
        let first_line = text.lines().next().unwrap_or_default().trim_start_matches("# ");
        table.row([&format!("{}{name}", examples::PREFIX), first_line]);
    }
    terminal::print(table)
}
