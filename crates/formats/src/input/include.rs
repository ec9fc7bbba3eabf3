//! Slurm's `Include`, which stands for the lines of another file.

use std::path::Path;

use super::{Result, Source};

impl Source {
    /// The text with each `Include` replaced by that file's, so that it needs no other file.
    /// It is for a file that has been read as a Slurm topology, which rules out a loop.
    pub fn with_includes(&self) -> Result<String> {
        self.including_from(Path::new(self.name()).parent().unwrap_or(Path::new("")))
    }

    fn including_from(&self, folder: &Path) -> Result<String> {
        let expand = |line: &str| match included_name(line.split('#').next().unwrap_or(line)) {
            Some(name) => Self::open(folder.join(name))?.including_from(folder),
            None => Ok(format!("{line}\n")),
        };
        self.text().lines().map(expand).collect()
    }
}

/// The file that a line without its comment includes, if it does.
pub(crate) fn included_name(line: &str) -> Option<&str> {
    let (word, name) = line.trim().split_once([' ', '\t'])?;
    word.eq_ignore_ascii_case("include").then(|| name.trim().trim_matches('"'))
}
