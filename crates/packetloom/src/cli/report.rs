//! `packetloom report`.

use std::path::{Path, PathBuf};

use packetloom_report::{OutputFolder, html};

use super::options::unwritable;
use super::{Exit, terminal};
use crate::error::{Error, Result};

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

pub(super) fn execute(args: &Args) -> Result<Exit> {
    let path = match args.folder.parent() {
        Some(folder) if args.folder.ends_with(OutputFolder::SUMMARY) => Path::new(".").join(folder),
        _ => args.folder.clone(),
    };
    let page = html::render(&path).map_err(Error::input)?;
    let problem = |error| unwritable(&path, &error);
    let mut folder = OutputFolder::open(&path).map_err(problem).map_err(Error::input)?;
    let written = folder.write(OutputFolder::REPORT, |file| file.write_all(page.as_bytes()));
    written.map_err(problem).map_err(Error::failure)?;
    folder
        .check_additions()
        .map_err(|error| Error::input(problem(error)).help("move that file"))?;
    folder.add().map_err(problem).map_err(Error::failure)?;
    let path = path.join(OutputFolder::REPORT).display().to_string();
    if args.json {
        terminal::print_json(&serde_json::json!({ "report": path }))
    } else {
        terminal::print(path + "\n")
    }
}
