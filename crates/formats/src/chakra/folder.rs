//! Finds a trace's files: `<prefix>.<rank>.et` for each rank, and a JSON file of groups.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

pub(super) struct Folder {
    /// In rank order.
    pub ranks: Vec<PathBuf>,
    pub groups: Option<PathBuf>,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Ok(Self { ranks: vec![path.into()], groups: None });
        }
        let fail = |message: String| Error::in_file(path.display(), message);
        let names = file_names(path).map_err(|error| fail(format!("cannot read it: {error}")))?;
        let ranks = rank_files(&names).map_err(fail)?;
        let groups = groups_file(&names).map_err(fail)?;
        Ok(Self {
            ranks: ranks.into_iter().map(|name| path.join(name)).collect(),
            groups: groups.map(|name| path.join(name)),
        })
    }
}

/// Sorted, and without hidden files, such as those that macOS adds to an archive.
fn file_names(folder: &Path) -> std::io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        names.extend(entry?.file_name().into_string().ok().filter(|name| !name.starts_with('.')));
    }
    names.sort();
    Ok(names)
}

fn uncompressed(name: &str) -> &str {
    [".gz", ".zst"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

fn rank_files(names: &[String]) -> Result<Vec<&str>, String> {
    let stem_of = |name| uncompressed(name).strip_suffix(".et").map(|stem| (name, stem));
    let traces: Vec<_> = names.iter().map(String::as_str).filter_map(stem_of).collect();
    match traces[..] {
        [] => return Err("expected a Chakra trace, with files named <prefix>.<rank>.et".into()),
        [(lone, _)] => return Ok(vec![lone]),
        _ => {}
    }
    let prefix_of = |stem: &'_ str| stem.trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let (first, prefix) = (traces[0].0, &traces[0].1[..prefix_of(traces[0].1)]);
    let mut by_rank = BTreeMap::new();
    for &(name, stem) in &traces {
        let (start, number) = stem.split_at(prefix_of(stem));
        let rank: u32 =
            number.parse().map_err(|_| format!("expected a rank in the name {name}"))?;
        if start != prefix {
            return Err(format!(
                "{first} and {name} belong to different traces; keep one in a folder"
            ));
        } else if let Some(other) = by_rank.insert(rank, name) {
            return Err(format!("{other} and {name} are both for rank {rank}"));
        }
    }
    match (0..).zip(by_rank.keys()).find(|(expected, rank)| expected != *rank) {
        Some((missing, _)) => {
            Err(format!("the file of rank {missing}, {prefix}{missing}.et, is missing"))
        }
        None => Ok(by_rank.into_values().collect()),
    }
}

fn groups_file(names: &[String]) -> Result<Option<&String>, String> {
    let mut candidates = names.iter().filter(|name| {
        let name = uncompressed(name).to_ascii_lowercase();
        name.ends_with(".json") && ["comm", "group"].iter().any(|word| name.contains(word))
    });
    match (candidates.next(), candidates.next()) {
        (Some(one), Some(other)) => {
            Err(format!("both {one} and {other} could list the groups; keep one"))
        }
        (file, _) => Ok(file),
    }
}
