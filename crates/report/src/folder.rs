//! A folder of results that is either whole or plainly not.
//!
//! Files are written to a hidden folder inside it and moved out together. The summary is the first
//! to go and the last to arrive, so the files beside a summary always belong to it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Lists the files of the results that a folder holds, so that the next results replace them all
/// and touch nothing else.
const MANIFEST: &str = ".packetloom-files";

/// Where a command's results go. Nothing in it changes until [`OutputFolder::commit`].
#[derive(Debug)]
pub struct OutputFolder {
    path: PathBuf,
    staging: Option<TempDir>,
    names: Vec<String>,
}

impl OutputFolder {
    /// The file whose presence means that the results are whole.
    pub const SUMMARY: &str = "summary.json";
    /// The page made from the other files.
    pub const REPORT: &str = "report.html";

    /// Makes the folder if need be, and fails now if it cannot be written.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(io::Error::new(io::ErrorKind::NotADirectory, "it is not a folder"));
        }
        fs::create_dir_all(path)?;
        staging_folder(path)?.close()?;
        Ok(Self { path: path.to_owned(), staging: None, names: Vec::new() })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the file `name` is part of earlier results, and so not the user's own.
    pub fn holds_result(&self, name: &str) -> bool {
        self.earlier_names().iter().any(|earlier| earlier == name)
    }

    /// Prepares the file `name`, whose content `fill` writes.
    pub fn write(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let staging = match &self.staging {
            Some(staging) => staging,
            None => self.staging.insert(staging_folder(&self.path)?),
        };
        let mut file = BufWriter::new(File::create(staging.path().join(name))?);
        fill(&mut file)?;
        file.into_inner()?.sync_all()?;
        self.names.push(name.to_owned());
        Ok(())
    }

    /// Replaces the earlier results with the files prepared and this `summary`.
    pub fn commit(mut self, summary: &str) -> io::Result<()> {
        let manifest: String = self.names.iter().map(|name| format!("{name}\n")).collect();
        self.write(MANIFEST, |file| file.write_all(manifest.as_bytes()))?;
        self.write(Self::SUMMARY, |file| file.write_all(summary.as_bytes()))?;
        if let Some(name) = self.names.iter().find(|name| self.path.join(name).is_dir()) {
            return Err(io::Error::other(format!("{name} is a folder")));
        }
        let earlier = self.earlier_names();
        let stale = earlier.iter().map(String::as_str);
        for name in [Self::SUMMARY, Self::REPORT].into_iter().chain(stale) {
            match fs::remove_file(self.path.join(name)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        self.add()
    }

    /// Puts the files prepared beside what the folder holds, each whole or not at all.
    pub fn add(self) -> io::Result<()> {
        let Some(staging) = &self.staging else { return Ok(()) };
        let publish = |name| fs::rename(staging.path().join(name), self.path.join(name));
        self.names.iter().try_for_each(publish)
    }

    fn earlier_names(&self) -> Vec<String> {
        let manifest = fs::read_to_string(self.path.join(MANIFEST)).unwrap_or_default();
        // The folder may have come from somebody else: a name must not lead out of it.
        let is_plain = |name: &&str| Path::new(name).file_name().is_some_and(|last| last == *name);
        manifest.lines().filter(is_plain).map(str::to_owned).collect()
    }
}

fn staging_folder(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(".partial-").tempdir_in(parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visible_files(path: &Path) -> Vec<(String, String)> {
        let names = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap()).filter(|name| name != MANIFEST);
        let mut files: Vec<_> = names
            .map(|name| (name.clone(), fs::read_to_string(path.join(name)).unwrap()))
            .collect();
        files.sort();
        files
    }

    fn store(path: &Path, name: &str, text: &str) {
        let mut folder = OutputFolder::open(path).unwrap();
        folder.write(name, |file| file.write_all(text.as_bytes())).unwrap();
        folder.commit(text).unwrap();
    }

    #[test]
    fn a_failed_write_leaves_the_earlier_results_whole() {
        let directory = tempfile::tempdir().unwrap();
        store(directory.path(), "flows.csv", "old");
        let before = visible_files(directory.path());
        let mut folder = OutputFolder::open(directory.path()).unwrap();
        let full_disk = |file: &mut dyn Write| {
            file.write_all(b"half")?;
            Err(io::ErrorKind::StorageFull.into())
        };
        assert!(folder.write("flows.csv", full_disk).is_err());
        drop(folder);
        assert_eq!(visible_files(directory.path()), before);
    }

    #[test]
    fn new_results_replace_all_the_old_ones_and_nothing_else() {
        let directory = tempfile::tempdir().unwrap();
        store(directory.path(), "flows.csv", "old");
        fs::write(directory.path().join("notes.txt"), "mine").unwrap();
        store(directory.path(), "links.csv", "new");
        let expected = [("links.csv", "new"), ("notes.txt", "mine"), ("summary.json", "new")];
        assert_eq!(visible_files(directory.path()), expected.map(|(a, b)| (a.into(), b.into())));
    }
}
