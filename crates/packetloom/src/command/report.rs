//! `packetloom report`.

use std::path::{Path, PathBuf};

use packetloom_report::{OutputFolder, html};

use super::output::unwritable;
use crate::{Error, Result};

/// Turns a folder of results, or its `summary.json`, into one HTML page there. Returns its path.
pub fn report(results: PathBuf) -> Result<PathBuf> {
    let path = match results.parent() {
        Some(folder) if results.ends_with(OutputFolder::SUMMARY) => Path::new(".").join(folder),
        _ => results,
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
    Ok(path.join(OutputFolder::REPORT))
}
