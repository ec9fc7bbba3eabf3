//! Finished runs, kept so that a comparison can resume, or be shared out between machines.

use std::path::{Path, PathBuf};
use std::{fs, io};

use packetloom_report::{Digest, OutputFolder, replace_file};
use serde_json::Value;

/// A folder with one JSON file for each finished run, named by a digest of all that it depends on.
pub(crate) struct Store(PathBuf);

impl Store {
    /// Makes `folder` if need be, and fails now if it cannot be written.
    pub(crate) fn at(folder: &Path) -> io::Result<Self> {
        OutputFolder::open(folder).map(|_| Self(folder.to_owned()))
    }

    /// What every key starts from.
    pub(crate) fn first_key() -> Digest {
        Digest::default().and(env!("CARGO_PKG_VERSION").as_bytes())
    }

    /// A file that is missing or damaged only means that the run is made again.
    pub(crate) fn get(&self, key: Digest) -> Option<Value> {
        let result: Value =
            serde_json::from_slice(&fs::read(self.0.join(file_name(key))).ok()?).ok()?;
        result.is_object().then_some(result)
    }

    pub(crate) fn put(&self, key: Digest, result: &Value) -> io::Result<()> {
        replace_file(&self.0, &file_name(key), |file| Ok(serde_json::to_writer(file, result)?))
    }
}

fn file_name(key: Digest) -> String {
    format!("{key}.json")
}
