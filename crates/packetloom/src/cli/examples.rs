//! `packetloom examples`.

use packetloom_report::TextTable;

use super::{Exit, terminal};
use crate::command::{self, Example};
use crate::error::Result;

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
        return terminal::print(command::example(name.trim_start_matches(Example::PREFIX))?.text);
    }
    let mut table = TextTable::new(["scenario", "what it shows"]).with_text_columns([1]);
    for example in command::examples() {
        table.row([&format!("{}{}", Example::PREFIX, example.name), example.description]);
    }
    terminal::print(table)
}
