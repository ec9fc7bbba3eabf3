//! Reads back the files that `--out` stored.

use std::fmt::Display;
use std::path::Path;
use std::{fs, io};

use serde::de::DeserializeOwned;

use super::{ReadError, Result};
use crate::OutputFolder;
use crate::csv_file::unguarded;

pub(super) struct Stored<'a> {
    folder: &'a Path,
    summary: String,
}

impl<'a> Stored<'a> {
    pub(super) fn open(folder: &'a Path) -> Result<Self> {
        let mut stored = Self { folder, summary: String::new() };
        stored.summary =
            fs::read_to_string(folder.join(OutputFolder::SUMMARY)).map_err(|error| {
                stored.error(
                    OutputFolder::SUMMARY,
                    format!("{error}; expected a folder that --out wrote"),
                )
            })?;
        Ok(stored)
    }

    pub(super) fn summary<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.summary)
            .map_err(|error| self.error(OutputFolder::SUMMARY, error))
    }

    /// The file `name`, which is empty if the folder does not have it.
    pub(super) fn text(&self, name: &str) -> Result<String> {
        match fs::read_to_string(self.folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            text => text.map_err(|error| self.error(name, error)),
        }
    }

    /// Every row of the table `name`, if the folder has it.
    pub(super) fn all_rows<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.rows(name, |row| rows.push(row)).map(|()| rows)
    }

    /// Visits each row of the table `name`, if the folder has it.
    pub(super) fn rows<T: DeserializeOwned>(
        &self,
        name: &str,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let path = self.folder.join(name);
        if !path.exists() {
            return Ok(());
        }
        let mut reader = csv::Reader::from_path(path).map_err(|error| self.error(name, error))?;
        let visited = reader.deserialize().try_for_each(|row| row.map(&mut visit));
        visited.map_err(|error| self.error(name, error))
    }

    pub(super) fn error(&self, name: &str, problem: impl Display) -> ReadError {
        ReadError(format!("{}: {problem}", self.folder.join(name).display()))
    }
}

/// A field of text, as it was before it was made safe for spreadsheets.
#[derive(Clone, Default, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(from = "String")]
pub(super) struct Name(pub(super) String);

impl From<String> for Name {
    fn from(field: String) -> Self {
        Self(unguarded(&field).to_owned())
    }
}
