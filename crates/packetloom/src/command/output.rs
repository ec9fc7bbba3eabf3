//! Hands a command's result to its monitor, and stores it.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use packetloom_report::OutputFolder;
use serde::Serialize;

use super::Environment;
use crate::{Error, Result, Scenario};

/// Any command's result. `Display` gives its table.
pub trait Output: Display {
    /// What the command prints with `--json`, and stores as `summary.json`.
    fn to_json(&self) -> Result<String>;
}

impl<T: Serialize + Display> Output for T {
    fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self).map_err(Error::failure)? + "\n")
    }
}

impl Environment {
    /// The `--out` folder, for a command that has checked its `inputs` and is about to work. It is
    /// refused if it cannot be written, or if the files `names` would cost the user one.
    pub(super) fn folder(
        &self,
        names: &[&str],
        inputs: &[PathBuf],
    ) -> Result<Option<OutputFolder>> {
        self.open(names, |folder| {
            folder.protect(inputs);
            Ok(())
        })
    }

    /// The same, with `scenario` prepared in it. Its files are copied now, as they were read.
    pub(super) fn folder_with(
        &self,
        scenario: &Scenario,
        names: &[&str],
    ) -> Result<Option<OutputFolder>> {
        self.open(names, |folder| scenario.store(folder))
    }

    fn open(
        &self,
        names: &[&str],
        prepare: impl FnOnce(&mut OutputFolder) -> io::Result<()>,
    ) -> Result<Option<OutputFolder>> {
        let Some(path) = &self.out else { return Ok(None) };
        let refuse = |error| Error::input(unwritable(path, &error));
        let mut folder = OutputFolder::open(path).map_err(refuse)?;
        prepare(&mut folder).map_err(|error| Error::failure(unwritable(path, &error)))?;
        let advise = |error| refuse(error).help("give --out another folder, or move that file");
        if folder.check(names).map_err(advise)? {
            self.warn([format!(
                "the earlier results in {} have no digests to show that they are unchanged, so \
                 they go to a folder earlier-… there",
                path.display()
            )]);
        }
        Ok(Some(folder))
    }

    /// Reports `result`, and stores it in `folder` with the files that `write_files` prepares.
    pub(super) fn deliver(
        &self,
        result: &dyn Output,
        folder: Option<OutputFolder>,
        write_files: impl FnOnce(&mut OutputFolder) -> io::Result<()>,
    ) -> Result<()> {
        let reported = self.monitor().result(result);
        if let Some(mut folder) = folder {
            let (path, summary) = (folder.path().to_owned(), result.to_json()?);
            let stored = write_files(&mut folder).and_then(|()| folder.commit(&summary));
            stored.map_err(|error| Error::failure(unwritable(&path, &error)))?;
        }
        reported
    }
}

pub(super) fn unwritable(folder: &Path, error: &io::Error) -> String {
    format!("cannot write results to {}: {error}", folder.display())
}
