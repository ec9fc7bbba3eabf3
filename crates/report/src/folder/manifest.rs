//! The list of the files that Packetloom wrote in a folder, which tells them from the user's own.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::io;
use std::path::{Component, Path};
use std::time::Duration;

use super::OutputFolder;
use crate::Digest;

const HEADER: &str = "# Files that Packetloom wrote. It replaces one only while its digest holds.";
/// Stands for the digest of a file that was listed without one.
const NO_DIGEST: &str = "-";
/// How far apart the times of files that were written or copied together may be.
const CLOCK_SLACK: Duration = Duration::from_secs(2);
/// How a report of version 0.1.0 starts. Its list, which has no digests, does not name it.
const REPORT_START: &[u8] = b"<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n";

/// Each file's path within the folder, and its digest as it was written.
#[derive(Default)]
pub(super) struct Manifest(pub BTreeMap<String, Option<Digest>>);

/// What is at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Absent,
    /// As Packetloom wrote it.
    Unchanged,
    /// Listed without a digest, and with no sign of a change.
    Unverified,
    /// Listed, but edited or replaced since.
    Changed,
    /// Not listed.
    Foreign,
}

impl Manifest {
    /// Reads the list `name` in `folder`. If there is none, nothing there is Packetloom's.
    pub fn read(folder: &Path, name: &str) -> Self {
        let Ok(text) = fs::read_to_string(folder.join(name)) else { return Self::default() };
        let mut manifest = match text.strip_prefix(HEADER) {
            Some(lines) => {
                let entries = lines.lines().filter_map(|line| line.split_once(' '));
                Self(entries.map(|(digest, name)| (name.into(), Digest::parse(digest))).collect())
            }
            None => Self::without_digests(folder, name, &text),
        };
        // The folder may have come from somebody else: a name must not lead out of it.
        let is_within = |part: Component<'_>| matches!(part, Component::Normal(_));
        manifest
            .0
            .retain(|name, _| !name.is_empty() && Path::new(name).components().all(is_within));
        manifest
    }

    /// The first format had names alone, and left out the summary and the report.
    fn without_digests(folder: &Path, list: &str, text: &str) -> Self {
        let modified = |name| fs::metadata(folder.join(name)).and_then(|it| it.modified()).ok();
        let latest = modified(list).map(|time| time + CLOCK_SLACK);
        // No content has the default digest, so a newer file counts as changed.
        let entry = |name| (String::from(name), (modified(name) > latest).then(Digest::default));
        let mut entries: BTreeMap<_, _> =
            text.lines().chain([OutputFolder::SUMMARY]).map(entry).collect();
        let report = fs::read(folder.join(OutputFolder::REPORT));
        if report.is_ok_and(|page| page.starts_with(REPORT_START)) {
            entries.insert(OutputFolder::REPORT.into(), None);
        }
        Self(entries)
    }

    pub fn state(&self, folder: &Path, name: &str) -> State {
        let metadata = |name: &Path| fs::symlink_metadata(folder.join(name)).ok();
        // Packetloom makes no links, so one on the way is the user's.
        let mut parents = Path::new(name).ancestors().skip(1).filter(|up| *up != Path::new(""));
        let is_diverted = parents.any(|up| metadata(up).is_some_and(|found| !found.is_dir()));
        match (metadata(name.as_ref()), self.0.get(name)) {
            _ if is_diverted => State::Foreign,
            (None, _) => State::Absent,
            (Some(_), None) => State::Foreign,
            (Some(found), Some(_)) if !found.is_file() => State::Changed,
            (Some(_), Some(None)) => State::Unverified,
            (Some(_), Some(listed)) if digest_of(folder, name).ok() == *listed => State::Unchanged,
            _ => State::Changed,
        }
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}")?;
        self.0.iter().try_for_each(|(name, digest)| match digest {
            Some(digest) => writeln!(f, "{digest} {name}"),
            None => writeln!(f, "{NO_DIGEST} {name}"),
        })
    }
}

/// A summary's `engine` is left out, so that it stays all that differs between two runs' folders.
pub(super) fn digest_of(folder: &Path, name: &str) -> io::Result<Digest> {
    if name != OutputFolder::SUMMARY {
        return Digest::default().and_file(&folder.join(name));
    }
    let text = fs::read_to_string(folder.join(name))?;
    let (before, rest) = text.split_once("\n  \"engine\": {").unwrap_or((&text, ""));
    let after = rest.split_once("\n  }").map_or(rest, |(_, after)| after);
    Ok(Digest::default().and(before.as_bytes()).and(after.as_bytes()))
}
