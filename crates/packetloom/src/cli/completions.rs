//! `packetloom completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit, terminal};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(packetloom completions bash)")]
pub(super) struct Args {
    /// The shell that will run the script.
    shell: Shell,
}

pub(super) fn execute(args: &Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "packetloom", &mut script);
    terminal::print(String::from_utf8_lossy(&script))
}
