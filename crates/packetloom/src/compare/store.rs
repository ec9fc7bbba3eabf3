//! Finished runs, kept so that a comparison can resume, or be shared out between machines.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use packetloom_report::OutputFolder;
use packetloom_units::mix;
use serde_json::Value;

/// A folder with one JSON file for each finished run.
pub(crate) struct Store(PathBuf);

impl Store {
    pub(crate) fn within(folder: &Path) -> Self {
        Self(folder.join("runs"))
    }

    /// Makes `folder` if need be, and fails now if it cannot be written.
    pub(crate) fn at(folder: &Path) -> io::Result<Self> {
        OutputFolder::open(folder).map(|_| Self(folder.to_owned()))
    }

    /// A file that is missing or damaged only means that the run is made again.
    pub(crate) fn get(&self, key: Key) -> Option<Value> {
        let result: Value =
            serde_json::from_slice(&fs::read(self.0.join(key.file_name())).ok()?).ok()?;
        result.is_object().then_some(result)
    }

    pub(crate) fn put(&self, key: Key, result: &Value) -> io::Result<()> {
        let mut folder = OutputFolder::open(&self.0)?;
        folder.write(&key.file_name(), |file| Ok(serde_json::to_writer(file, result)?))?;
        folder.add()
    }
}

/// A digest of everything that a run's result depends on. It guards against accident, not malice.
#[derive(Clone, Copy)]
pub(crate) struct Key(u64);

impl Key {
    pub(crate) fn of_this_version() -> Self {
        Self(0).and(env!("CARGO_PKG_VERSION").as_bytes())
    }

    pub(crate) fn and(self, bytes: &[u8]) -> Self {
        let word = |chunk: &[u8]| chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Self(
            bytes
                .chunks(8)
                .map(word)
                .fold(mix(self.0 ^ bytes.len() as u64), |sum, word| mix(sum ^ word)),
        )
    }

    /// Adds the content of a file, or of the files in a folder.
    pub(crate) fn and_input(self, path: &Path) -> io::Result<Self> {
        if !path.is_dir() {
            return self.and_file(path);
        }
        let mut files: Vec<_> =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        files.sort();
        files.iter().filter(|file| file.is_file()).try_fold(self, |key, file| key.and_file(file))
    }

    fn and_file(mut self, path: &Path) -> io::Result<Self> {
        let (file, mut block) = (File::open(path)?, Vec::new());
        while (&file).take(1 << 20).read_to_end(&mut block)? > 0 {
            self = self.and(&block);
            block.clear();
        }
        Ok(self)
    }

    fn file_name(self) -> String {
        format!("{:016x}.json", self.0)
    }
}
