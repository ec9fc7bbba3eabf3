//! Slurm's topology for the tree and the block plug-in, from any of the three ways to write it.

mod conf;
mod yaml;

use std::path::Path;

use rustc_hash::FxHashMap;
pub(crate) use yaml::is_yaml;

use super::Hierarchy;
use crate::input::quoted;
use crate::{Error, Result, Source, hostlist, limits};

/// The base blocks in a block of each level, where `BlockSizes` is not given.
const USUAL_MULTIPLES: [u32; 5] = [1, 2, 4, 8, 16];

pub(super) fn read(source: &Source) -> Result<Hierarchy> {
    let mut warnings = Vec::new();
    let records = if source.lines_without_comments('#').any(|line| is_yaml(line.text)) {
        yaml::records(source, &mut warnings)?
    } else {
        let path = Path::new(source.name());
        if path.ends_with("topology.conf") && path.with_extension("yaml").is_file() {
            warnings.push(
                source.warning("Slurm ignores this file, and reads the topology.yaml beside it"),
            );
        }
        conf::records(source)?
    };
    let is_block = |record: &&Record| {
        ["BlockName", "BlockSizes", "AggregatedBlock"].iter().any(|key| record.get(key).is_some())
    };
    let mut hierarchy =
        match (records.iter().find(is_block), records.iter().find(|record| !is_block(record))) {
            (Some(_), Some(other)) => {
                Err(other.error("expected BlockName or BlockSizes in a file of blocks"))
            }
            (Some(_), None) => blocks(&records),
            (None, _) => tree(&records),
        }?;
    hierarchy.warnings.extend(warnings);
    Ok(hierarchy)
}

/// One switch or block, or the sizes of blocks, under the keys of `topology.conf`.
struct Record {
    file: String,
    line: usize,
    pairs: Vec<(&'static str, String)>,
}

impl Record {
    fn new(source: &Source, line: usize) -> Self {
        Self { file: source.name().to_owned(), line, pairs: Vec::new() }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.pairs.iter().find(|(other, _)| *other == key).map(|(_, value)| value.as_str())
    }

    fn error(&self, message: impl Into<String>) -> Error {
        Error::at_line(&self.file, self.line, message)
    }

    fn size(&self, word: &str) -> Result<u32> {
        let size = word.trim().parse().ok().filter(|&size| size > 0);
        size.ok_or_else(|| self.error(format!("expected a block size, found {}", quoted(word))))
    }
}

fn tree(records: &[Record]) -> Result<Hierarchy> {
    let mut hierarchy = Hierarchy::default();
    let mut names = Names::default();
    for record in records {
        names.add(&mut hierarchy, record, "SwitchName")?;
        if record.get("Nodes").or(record.get("Switches")).is_none() {
            hierarchy
                .warnings
                .push(record.error("this switch has nothing below it").into_warning());
        }
    }
    for (parent, record) in (0..).zip(records) {
        for child in names.expand(record, record.get("Switches"))? {
            let undefined =
                || record.error(format!("expected a line that defines switch {}", quoted(&child)));
            let &child = names.numbers.get(child.as_str()).ok_or_else(undefined)?;
            let parents = &mut hierarchy.switches[child as usize].parents;
            if parents.last() != Some(&parent) {
                parents.push(parent);
            }
        }
    }
    hierarchy.find_levels().map_err(|switch| {
        records[switch].error("expected a tree, but the switches below this one form a loop")
    })?;
    Ok(hierarchy)
}

/// Each block becomes a leaf, under one root. The larger sizes only give placement domains.
fn blocks(records: &[Record]) -> Result<Hierarchy> {
    let mut hierarchy = Hierarchy::default();
    let mut names = Names::default();
    for record in records.iter().filter(|record| record.get("BlockName").is_some()) {
        names.add(&mut hierarchy, record, "BlockName")?;
    }
    let mut filled = hierarchy.switches.iter().map(|block| block.hosts.len() as u32);
    let first = filled.find(|&hosts| hosts > 0).unwrap_or(1);
    let sizes = block_sizes(records)?.unwrap_or(USUAL_MULTIPLES.map(|it| it * first).to_vec());
    hierarchy.add_root();
    hierarchy.find_levels().expect("blocks have no switch below them");
    let blocks = hierarchy.levels.first().map(|(_, labels)| labels.clone()).unwrap_or_default();
    let larger = sizes[1..].iter().map(|size| size / sizes[0]).map(|multiple| {
        (format!("{multiple}-block"), blocks.iter().map(|block| block / multiple).collect())
    });
    hierarchy.levels = [("block".to_owned(), blocks.clone())].into_iter().chain(larger).collect();
    hierarchy.block_sizes = sizes;
    Ok(hierarchy)
}

/// From `BlockSizes`, or from the size that `scontrol` prints with each block.
fn block_sizes(records: &[Record]) -> Result<Option<Vec<u32>>> {
    let with = |key| records.iter().filter_map(move |record| Some((record, record.get(key)?)));
    let mut sizes = Vec::new();
    let words = match with("BlockSizes").next_back() {
        Some((record, list)) => list.split(',').map(|word| (record, word)).collect(),
        None => Vec::from_iter(with("BlockSize")),
    };
    for (record, word) in words {
        let size = record.size(word)?;
        let base = sizes.first().copied().unwrap_or(size);
        if !size.is_multiple_of(base) || !(size / base).is_power_of_two() {
            return Err(record.error(format!(
                "expected sizes that each are a power of two times the first, {base}, found {size}"
            )));
        }
        sizes.push(size);
    }
    sizes.sort_unstable();
    sizes.dedup();
    Ok(Some(sizes).filter(|sizes| !sizes.is_empty()))
}

/// The switches or blocks so far, and how many names their lists have expanded to.
#[derive(Default)]
struct Names<'a> {
    numbers: FxHashMap<&'a str, u32>,
    expanded: u64,
}

impl<'a> Names<'a> {
    fn add(&mut self, hierarchy: &mut Hierarchy, record: &'a Record, key: &str) -> Result<()> {
        let name =
            record.get(key).ok_or_else(|| record.error(format!("expected {key}= on this line")))?;
        // With an upper switch `scontrol` lists every node below it. Those have no cable to it.
        let is_upper = record.get("Level").is_some_and(|level| level != "0");
        if is_upper && record.get("Switches").is_none() {
            return Err(record
                .error("expected Switches= on a switch above level 0; is the line cut short?"));
        }
        let nodes = self.expand(record, record.get("Nodes").filter(|_| !is_upper))?;
        match self.numbers.insert(name, hierarchy.add_switch(name.to_owned(), nodes)) {
            Some(_) => Err(record.error(format!("{} is defined twice", quoted(name)))),
            None => Ok(()),
        }
    }

    fn expand(&mut self, record: &Record, list: Option<&str>) -> Result<Vec<String>> {
        let names = hostlist::expand(list.unwrap_or_default());
        let names = names.map_err(|message| record.error(message))?;
        self.expanded += names.len() as u64;
        if self.expanded > limits::NODES {
            return Err(record.error(format!("the file lists more than {} names", limits::NODES)));
        }
        Ok(names)
    }
}
