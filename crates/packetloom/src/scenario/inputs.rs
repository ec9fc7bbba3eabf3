//! The files that a scenario reads, and the copies that let its results move to another machine.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::{IndexMap, IndexSet};
use packetloom_formats::{InputFile, Source};
use packetloom_report::{Digest, OutputFolder};
use serde_json::Value;

use crate::document::Resolved;

pub(crate) struct Inputs {
    /// The absolute path of each file or folder that a key names, and that of its copy in a
    /// folder of results.
    named: IndexMap<PathBuf, String>,
    /// What the readers opened, which includes the files that those name or hold.
    read: Mutex<Vec<InputFile>>,
}

impl Inputs {
    pub(super) fn new(paths: Vec<PathBuf>) -> Self {
        let mut named = IndexMap::new();
        // Some file systems ignore case.
        let mut taken = IndexSet::new();
        for path in IndexSet::<PathBuf>::from_iter(paths) {
            let name = short_name(&path);
            let mut places = (1..).map(|copy| match copy {
                1 => format!("{}/{name}", OutputFolder::INPUTS),
                _ => format!("{}/{copy}-{name}", OutputFolder::INPUTS),
            });
            let place = places.find(|place| taken.insert(place.to_lowercase()));
            named.insert(path, place.expect("there is no end to the places"));
        }
        Self { named, read: Mutex::default() }
    }

    /// Notes what a reader opened.
    pub(crate) fn add(&self, read: Vec<InputFile>) {
        self.read().extend(read);
    }

    fn read(&self) -> MutexGuard<'_, Vec<InputFile>> {
        self.read.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Every one of them.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let read = self.read();
        self.named.keys().chain(read.iter().map(|file| &file.path)).cloned().collect()
    }

    /// `keys`, naming the copies in place of the files themselves.
    pub(crate) fn relative(&self, keys: &Resolved) -> Resolved {
        let mut keys = keys.clone();
        keys.values_mut().for_each(|value| self.make_relative(value));
        keys
    }

    fn make_relative(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                self.named.get(Path::new(text)).into_iter().for_each(|copy| text.clone_from(copy))
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.make_relative(item)),
            Value::Object(keys) => keys.values_mut().for_each(|key| self.make_relative(key)),
            _ => {}
        }
    }

    /// A `warning` with these files called by their names alone, as results hold no absolute path.
    pub(crate) fn shorten(&self, warning: &str) -> String {
        let shorten = |text: String, path: &PathBuf| match path.to_string_lossy() {
            long if path.is_absolute() && text.contains(&*long) => {
                text.replace(&*long, &short_name(path))
            }
            _ => text,
        };
        let mut named = Vec::from_iter(self.named.keys());
        named.sort_by_key(|path| std::cmp::Reverse(path.as_os_str().len()));
        let text = named.into_iter().fold(warning.to_owned(), shorten);
        self.read().iter().map(|file| &file.path).fold(text, shorten)
    }

    /// Adds the content of those that are `wanted` to `digest`.
    pub(crate) fn digest(
        &self,
        digest: Digest,
        wanted: impl Fn(&Path) -> bool,
    ) -> io::Result<Digest> {
        self.copies(wanted)?.into_iter().try_fold(digest, |digest, (_, content)| match content {
            Content::File(path) => digest.and_file(&path).map_err(|error| naming(&path, &error)),
            Content::Bytes(bytes) => Ok(digest.and(&bytes)),
        })
    }

    /// Prepares the copies in `folder`.
    pub(crate) fn store(&self, folder: &mut OutputFolder) -> io::Result<()> {
        self.copies(|_| true)?.into_iter().try_for_each(|(name, content)| {
            folder.write(&name, |copy| match &content {
                Content::File(path) => {
                    let mut file = File::open(path).map_err(|error| naming(path, &error))?;
                    io::copy(&mut file, copy).map(drop)
                }
                Content::Bytes(bytes) => copy.write_all(bytes),
            })
        })
    }

    /// Each file's place in a folder of results, and what goes there.
    fn copies(&self, wanted: impl Fn(&Path) -> bool) -> io::Result<IndexMap<String, Content>> {
        let read = self.read();
        let mut copies = IndexMap::new();
        for (path, place) in self.named.iter().filter(|(path, _)| wanted(path)) {
            if path.is_dir() {
                // Only what was read: a trace's folder may hold much else, even these results.
                for file in read.iter().filter(|file| file.path.parent() == Some(path)) {
                    let place = format!("{place}/{}", short_name(&file.path));
                    copies.insert(place, Content::File(file.path.clone()));
                }
                continue;
            }
            let at = read.iter().position(|file| file.path == *path);
            let mut content = match at.and_then(|at| read[at].content.clone()) {
                Some(piped) => Content::Bytes(piped),
                None if path.is_file() => Content::File(path.clone()),
                None => return Err(naming(path, &io::Error::other("it cannot be read twice"))),
            };
            // An included file may be anywhere, so its lines go into the copy.
            if at.and_then(|at| read.get(at + 1)).is_some_and(|next| self.is_included(&next.path)) {
                let source = match content {
                    Content::File(path) => Source::open(path),
                    Content::Bytes(bytes) => {
                        Source::from_bytes(path.to_string_lossy(), bytes.to_vec())
                    }
                };
                let text = source.and_then(|source| source.with_includes());
                content = Content::Bytes(text.map_err(io::Error::other)?.into_bytes().into());
            }
            copies.insert(place.clone(), content);
        }
        Ok(copies)
    }

    /// Whether a file was read only because another names it.
    fn is_included(&self, file: &Path) -> bool {
        !file.ancestors().take(2).any(|path| self.named.contains_key(path))
    }
}

enum Content {
    File(PathBuf),
    Bytes(Arc<[u8]>),
}

/// The last part of `path`, on one line.
pub(crate) fn short_name(path: &Path) -> String {
    let name = path.file_name().map_or(Cow::Borrowed("input"), |name| name.to_string_lossy());
    name.replace(char::is_control, "_")
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot read {}: {error}", path.display()))
}
