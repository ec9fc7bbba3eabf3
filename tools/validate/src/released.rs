//! What users stored with earlier releases opens whole: its page is drawn, and its scenario runs.

use std::fs;
use std::path::{Path, PathBuf};

use packetloom::command::{self, Environment};
use packetloom::report::Status;

use crate::{Result, Table};

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let releases = folder.join("released");
    for release in entries(&releases)?.into_iter().filter(|path| path.is_dir()) {
        for stored in entries(&release)? {
            table.case(stored.strip_prefix(&releases)?.display(), |table| open(&stored, table));
        }
    }
    Ok(())
}

fn open(stored: &Path, table: &mut Table) -> Result {
    // The page is written into the folder, so it is drawn from a copy.
    let copy = tempfile::tempdir()?;
    for file in entries(stored)?.into_iter().filter(|path| path.is_file()) {
        fs::copy(&file, copy.path().join(file.strip_prefix(stored)?))?;
    }
    let page = fs::read_to_string(command::report(copy.path().into())?)?;
    table.equal("its page has a plot", true, page.contains("<svg"));

    // A comparison stores no scenario.
    let (scenario, env) = (copy.path().join("scenario.toml"), Environment::default());
    if scenario.exists() {
        let document = command::open(&scenario)?;
        let status = if stored.join("timeline.csv").exists() {
            command::replay(document, Default::default(), &env)?.status
        } else {
            command::run(document, Default::default(), &env)?.status
        };
        table.equal("its scenario completes", true, status == Status::Complete);
    }
    Ok(())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
