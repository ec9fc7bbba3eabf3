//! A folder of results that is either whole or plainly not, and in which nothing of the user's is lost.
//!
//! Files are written to a hidden folder inside it and moved out together. The summary is the first
//! to go and the last to arrive, so the files beside a summary always belong to it.

mod manifest;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Digest;
use manifest::{Manifest, State, digest_of};

/// The list of a folder's results, which the next results replace all together.
const RESULTS: &str = ".packetloom-files";
/// The list of the files that were written one by one, under names that the user chose.
const EXPORTS: &str = ".packetloom-exports";

/// Where a command's results go. Nothing in it changes until [`OutputFolder::commit`].
///
/// It replaces or removes only files that it wrote, that are still as it wrote them, and that are
/// not [inputs](OutputFolder::protect).
#[derive(Debug)]
pub struct OutputFolder {
    path: PathBuf,
    manifest: &'static str,
    staging: Option<TempDir>,
    prepared: BTreeMap<String, Digest>,
    inputs: BTreeSet<FileId>,
}

/// What putting some files in place does to those that are there.
struct Changes {
    /// The earlier files that stay.
    manifest: Manifest,
    /// The earlier files that go.
    outdated: Vec<(String, State)>,
    /// The files prepared that are there already, byte for byte.
    in_place: BTreeSet<String>,
}

impl OutputFolder {
    /// The file whose presence means that the results are whole.
    pub const SUMMARY: &str = "summary.json";
    /// The page made from the other files.
    pub const REPORT: &str = "report.html";
    /// The folder for copies of the files that a stored scenario names.
    pub const INPUTS: &str = "inputs";

    /// Makes the folder if need be, and fails now if it cannot be written.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(io::Error::new(io::ErrorKind::NotADirectory, "it is not a folder"));
        }
        fs::create_dir_all(path)?;
        Self::existing(path, RESULTS)
    }

    /// A folder to [`add`](Self::add) files to that are not part of any results in it.
    pub fn for_exports(path: &Path) -> io::Result<Self> {
        Self::existing(path, EXPORTS)
    }

    fn existing(path: &Path, manifest: &'static str) -> io::Result<Self> {
        staging_folder(path)?.close()?;
        let (prepared, inputs) = Default::default();
        Ok(Self { path: path.to_owned(), manifest, staging: None, prepared, inputs })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Names files that the command reads. They stay as they are, by whichever path they are reached.
    pub fn protect(&mut self, inputs: &[PathBuf]) {
        self.inputs.extend(inputs.iter().filter_map(|path| file_id(path)));
    }

    /// Prepares the file `name`, whose content `fill` writes.
    pub fn write(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let staging = self.staging()?;
        write_file(&staging.join(name), fill)?;
        self.prepared.insert(name.to_owned(), digest_of(&staging, name)?);
        Ok(())
    }

    /// Fails now if a [`commit`](Self::commit) of the files prepared and those `to_come` would.
    /// Returns whether it would set earlier files aside, because their list has no digests.
    pub fn check(&self, to_come: &[&str]) -> io::Result<bool> {
        let changes = self.changes(&[to_come, &[Self::SUMMARY]].concat(), true)?;
        Ok(changes.outdated.iter().any(|(_, state)| *state == State::Unverified))
    }

    /// Fails now if [`add`](Self::add) would.
    pub fn check_additions(&self) -> io::Result<()> {
        self.changes(&[], false).map(drop)
    }

    /// Replaces the earlier results with the files prepared and this `summary`. If a file of the
    /// user's is in the way, the new results are left in a folder that the error names.
    pub fn commit(mut self, summary: &str) -> io::Result<()> {
        self.write(Self::SUMMARY, |file| file.write_all(summary.as_bytes()))?;
        let _lock = self.lock();
        match self.changes(&[], true) {
            Ok(changes) => self.apply(changes),
            Err(error) => {
                let saved = self.new_folder("results-")?;
                fs::rename(self.staging()?, &saved)?;
                Err(io::Error::other(format!(
                    "{error}; the new results are in {}",
                    saved.display()
                )))
            }
        }
    }

    /// Puts the files prepared beside what the folder holds, each whole or not at all.
    pub fn add(mut self) -> io::Result<()> {
        let _lock = self.lock();
        let changes = self.changes(&[], false)?;
        self.apply(changes)
    }

    fn changes(&self, to_come: &[&str], replaces_all: bool) -> io::Result<Changes> {
        let mut manifest = Manifest::read(&self.path, self.manifest);
        let (mut outdated, mut in_place) = (Vec::new(), BTreeSet::new());
        let new: BTreeSet<&str> =
            self.prepared.keys().map(String::as_str).chain(to_come.iter().copied()).collect();
        let stale = if replaces_all { self.stale(&manifest, &new) } else { Vec::new() };
        for name in new.into_iter().chain(stale.iter().map(String::as_str)) {
            let refuse = |why| {
                let path = self.path.join(name);
                Err(io::Error::other(format!("it would replace {}, {why}", path.display())))
            };
            match manifest.state(&self.path, name) {
                State::Absent => drop(manifest.0.remove(name)),
                _ if !replaces_all && self.is_input(name) => return refuse("an input"),
                state if self.is_in_place(name) => {
                    in_place.insert(name.to_owned());
                    if state == State::Unverified {
                        manifest.0.insert(name.to_owned(), Some(self.prepared[name]));
                    }
                }
                _ if self.is_input(name) => return refuse("an input"),
                State::Changed => return refuse("which has changed since Packetloom wrote it"),
                State::Foreign => return refuse("which Packetloom has no record of writing"),
                state => {
                    manifest.0.remove(name);
                    outdated.push((name.to_owned(), state));
                }
            }
        }
        outdated.sort_by_key(|(name, _)| name != Self::SUMMARY);
        Ok(Changes { manifest, outdated, in_place })
    }

    /// The earlier results that no `new` file replaces. Inputs stay, with the files that they name.
    fn stale(&self, manifest: &Manifest, new: &BTreeSet<&str>) -> Vec<String> {
        let unreplaced = manifest.0.keys().filter(|name| !new.contains(name.as_str()));
        let (kept, mut stale): (Vec<_>, Vec<_>) =
            unreplaced.cloned().partition(|name| self.is_input(name));
        if kept.iter().any(|name| name.ends_with(".toml")) {
            stale.retain(|name| !Path::new(name).starts_with(Self::INPUTS));
        }
        stale
    }

    /// A summary is always written again, for its `engine` and to be the last to arrive.
    fn is_in_place(&self, name: &str) -> bool {
        let is_same = |&new| digest_of(&self.path, name).is_ok_and(|found| found == new);
        name != Self::SUMMARY
            && self.path.join(name).is_file()
            && self.prepared.get(name).is_some_and(is_same)
    }

    fn is_input(&self, name: &str) -> bool {
        file_id(&self.path.join(name)).is_some_and(|id| self.inputs.contains(&id))
    }

    /// Whenever this is cut short, the list still tells which files are Packetloom's.
    fn apply(&mut self, Changes { mut manifest, outdated, in_place }: Changes) -> io::Result<()> {
        let staging = self.staging()?;
        self.prepared.retain(|name, _| !in_place.contains(name));
        manifest.0.extend(self.prepared.iter().map(|(name, &digest)| (name.clone(), Some(digest))));
        write_file(&staging.join(self.manifest), |file| write!(file, "{manifest}"))?;
        self.remove(&outdated)?;
        let mut names: Vec<&str> = self.prepared.keys().map(String::as_str).collect();
        names.sort_by_key(|&name| name == Self::SUMMARY);
        [self.manifest].into_iter().chain(names).try_for_each(|name| {
            make_parent(&self.path.join(name))?;
            fs::rename(staging.join(name), self.path.join(name))
        })
    }

    /// A file that cannot be shown to be unchanged is set aside, not removed.
    fn remove(&self, outdated: &[(String, State)]) -> io::Result<()> {
        let is_unverified = outdated.iter().any(|(_, state)| *state == State::Unverified);
        let aside = is_unverified.then(|| self.new_folder("earlier-")).transpose()?;
        for (name, state) in outdated {
            match aside.as_ref().filter(|_| *state == State::Unverified) {
                Some(aside) => fs::rename(self.path.join(name), aside.join(name))?,
                None => fs::remove_file(self.path.join(name))?,
            }
            for parent in Path::new(name).ancestors().skip(1).filter(|up| *up != Path::new("")) {
                // Only an empty folder goes.
                let _ = fs::remove_dir(self.path.join(parent));
            }
        }
        Ok(())
    }

    /// Keeps two commands from changing the folder at once, where the file system has locks.
    fn lock(&self) -> Option<File> {
        File::open(&self.path).ok().filter(|folder| folder.lock().is_ok())
    }

    fn staging(&mut self) -> io::Result<PathBuf> {
        let staging = match &self.staging {
            Some(staging) => staging,
            None => self.staging.insert(staging_folder(&self.path)?),
        };
        Ok(staging.path().to_owned())
    }

    fn new_folder(&self, prefix: &str) -> io::Result<PathBuf> {
        Ok(tempfile::Builder::new().prefix(prefix).tempdir_in(&self.path)?.keep())
    }
}

/// Writes the file `name` in `folder`, whole or not at all, and in place of any that is there.
pub fn replace_file(
    folder: &Path,
    name: &str,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let staging = staging_folder(folder)?;
    write_file(&staging.path().join(name), fill)?;
    fs::rename(staging.path().join(name), folder.join(name))
}

fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    make_parent(path)?;
    let mut file = BufWriter::new(File::create(path)?);
    fill(&mut file)?;
    file.into_inner()?.sync_all()
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn staging_folder(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(".partial-").tempdir_in(parent)
}

/// The same for every path that leads to one file.
#[cfg(unix)]
type FileId = (u64, u64);
#[cfg(not(unix))]
type FileId = PathBuf;

#[cfg(unix)]
fn file_id(path: &Path) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

#[cfg(not(unix))]
fn file_id(path: &Path) -> Option<FileId> {
    path.canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visible_files(path: &Path) -> Vec<(String, String)> {
        let names = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap()).filter(|name| name != RESULTS);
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

    #[test]
    fn a_file_that_appears_during_the_work_costs_neither_it_nor_the_results() {
        let directory = tempfile::tempdir().unwrap();
        let mut folder = OutputFolder::open(directory.path()).unwrap();
        folder.check(&["links.csv"]).unwrap();
        fs::write(directory.path().join("links.csv"), "mine").unwrap();
        folder.write("links.csv", |file| file.write_all(b"new")).unwrap();
        let message = folder.commit("summary").unwrap_err().to_string();
        assert_eq!(fs::read(directory.path().join("links.csv")).unwrap(), b"mine");
        let saved = Path::new(message.rsplit_once(" are in ").unwrap().1);
        let expected = [("links.csv", "new"), ("summary.json", "summary")];
        assert_eq!(visible_files(saved), expected.map(|(a, b)| (a.into(), b.into())));
    }

    #[test]
    fn a_list_from_elsewhere_reaches_nothing_outside_its_folder() {
        let directory = tempfile::tempdir().unwrap();
        let (out, outside) = (directory.path().join("out"), directory.path().join("notes.txt"));
        fs::create_dir(&out).unwrap();
        fs::write(&outside, "mine").unwrap();
        fs::write(out.join(RESULTS), format!("../notes.txt\n{}\n\n", outside.display())).unwrap();
        store(&out, "links.csv", "new");
        assert!(outside.exists());
    }
}
