//! Slurm's `topology.conf`, for the tree and the block plug-in.

use rustc_hash::FxHashMap;

use super::Hierarchy;
use crate::input::{Line, quoted};
use crate::{Result, Source, hostlist, limits};

pub(super) fn read(source: &Source) -> Result<Hierarchy> {
    let records = records(source)?;
    let is_block =
        |record: &&Record| record.get("blockname").or(record.get("blocksizes")).is_some();
    match (records.iter().find(is_block), records.iter().find(|record| !is_block(record))) {
        (Some(_), Some(other)) => {
            Err(other.line.error("expected BlockName or BlockSizes in a file of blocks"))
        }
        (Some(_), None) => blocks(&records),
        (None, _) => tree(&records),
    }
}

fn tree(records: &[Record]) -> Result<Hierarchy> {
    let mut hierarchy = Hierarchy::default();
    let mut names = Names::default();
    for record in records {
        names.add(&mut hierarchy, record, "SwitchName")?;
        if record.get("nodes").or(record.get("switches")).is_none() {
            return Err(record.line.error("expected Nodes= or Switches= on this switch"));
        }
    }
    for (parent, record) in (0..).zip(records) {
        for child in names.expand(record, "switches")? {
            let undefined = || {
                record.line.error(format!("expected a line that defines switch {}", quoted(&child)))
            };
            let &child = names.numbers.get(child.as_str()).ok_or_else(undefined)?;
            let parents = &mut hierarchy.switches[child as usize].parents;
            if parents.last() != Some(&parent) {
                parents.push(parent);
            }
        }
    }
    hierarchy.find_levels().map_err(|switch| {
        records[switch].line.error("expected a tree, but the switches below this one form a loop")
    })?;
    Ok(hierarchy)
}

/// Each block becomes a leaf, under one root. The larger sizes only give placement domains.
fn blocks(records: &[Record]) -> Result<Hierarchy> {
    let mut hierarchy = Hierarchy::default();
    let mut names = Names::default();
    for record in records.iter().filter(|record| record.get("blockname").is_some()) {
        names.add(&mut hierarchy, record, "BlockName")?;
    }
    let sizes =
        records.iter().rev().find_map(|record| Some((record.line, record.get("blocksizes")?)));
    let multiples = match sizes {
        Some((line, sizes)) => multiples(line, sizes)?,
        None => (1..=hierarchy.switches.len().max(1).ilog2()).map(|power| 1 << power).collect(),
    };
    hierarchy.add_root();
    hierarchy.find_levels().expect("blocks have no switch below them");
    let blocks = hierarchy.levels.first().map(|(_, labels)| labels.clone()).unwrap_or_default();
    let larger = multiples.into_iter().map(|multiple| {
        (format!("{multiple}-block"), blocks.iter().map(|block| block / multiple).collect())
    });
    hierarchy.levels = [("block".to_owned(), blocks.clone())].into_iter().chain(larger).collect();
    Ok(hierarchy)
}

/// How many base blocks each of the larger `sizes` holds.
fn multiples(line: Line, sizes: &str) -> Result<Vec<u32>> {
    let size = |word| line.integer::<u32>(word, "a block size");
    let numbers = sizes.split(',').map(size).collect::<Result<Vec<_>>>()?;
    let doubles = |&[a, b]: &[u32; 2]| b > a && b.is_multiple_of(a) && (b / a).is_power_of_two();
    if numbers[0] == 0 || !numbers.array_windows().all(doubles) {
        return Err(line.expected("sizes that each are a power of two times the last", sizes));
    }
    Ok(numbers[1..].iter().map(|size| size / numbers[0]).collect())
}

/// The switches or blocks so far, and how many names their lists have expanded to.
#[derive(Default)]
struct Names<'a> {
    numbers: FxHashMap<&'a str, u32>,
    expanded: u64,
}

impl<'a> Names<'a> {
    fn add(&mut self, hierarchy: &mut Hierarchy, record: &'a Record, key: &str) -> Result<()> {
        let name = record
            .get(key)
            .ok_or_else(|| record.line.error(format!("expected {key}= on this line")))?;
        let number = hierarchy.add_switch(name.to_owned(), self.expand(record, "nodes")?);
        match self.numbers.insert(name, number) {
            Some(_) => Err(record.line.error(format!("{} is defined twice", quoted(name)))),
            None => Ok(()),
        }
    }

    fn expand(&mut self, record: &Record, key: &str) -> Result<Vec<String>> {
        let names = hostlist::expand(record.get(key).unwrap_or_default());
        let names = names.map_err(|message| record.line.error(message))?;
        self.expanded += names.len() as u64;
        if self.expanded > limits::NODES {
            return Err(record
                .line
                .error(format!("the file lists more than {} names", limits::NODES)));
        }
        Ok(names)
    }
}

/// The `Key=value` pairs of one line and those that continue it.
struct Record<'a> {
    line: Line<'a>,
    pairs: Vec<(&'static str, String)>,
}

const KEYS: [&str; 6] = ["SwitchName", "Nodes", "Switches", "LinkSpeed", "BlockName", "BlockSizes"];

impl<'a> Record<'a> {
    fn parse(line: Line<'a>, text: &str) -> Result<Self> {
        let mut record = Self { line, pairs: Vec::new() };
        let mut pieces = text.split('=').map(str::trim).peekable();
        let mut word = pieces.next().filter(|_| text.contains('='));
        word.ok_or_else(|| line.expected("pairs such as SwitchName=s0 Nodes=n[1-8]", text))?;
        while let (Some(given), Some(piece)) = (word, pieces.next()) {
            let key = KEYS.iter().find(|key| key.eq_ignore_ascii_case(given));
            let key =
                key.ok_or_else(|| line.expected(&format!("one of {}", KEYS.join(", ")), given))?;
            // Up to the next `=`, all but the last word is the value.
            let (value, next) = match pieces.peek() {
                Some(_) => piece.rsplit_once([' ', '\t']).unwrap_or(("", piece)),
                None => (piece, ""),
            };
            let value = value.trim().trim_matches('"');
            if value.is_empty() || record.get(key).is_some() {
                return Err(line.error(format!("expected one value for {key}")));
            }
            record.pairs.push((key, value.to_owned()));
            word = Some(next);
        }
        Ok(record)
    }

    fn get(&self, key: &str) -> Option<&str> {
        let pair = self.pairs.iter().find(|(other, _)| other.eq_ignore_ascii_case(key));
        pair.map(|(_, value)| value.as_str())
    }
}

/// A line that ends with a backslash goes on in the next.
fn records(source: &Source) -> Result<Vec<Record<'_>>> {
    let mut lines = source.lines_without_comments('#');
    let mut records = Vec::new();
    while let Some(line) = lines.next() {
        let mut text = line.text.to_owned();
        while text.ends_with('\\') {
            text.pop();
            let next = lines.next().map_or("", |next| next.text);
            let starts_pair = KEYS.iter().any(|key| {
                next.get(..key.len()).is_some_and(|word| word.eq_ignore_ascii_case(key))
            });
            text.extend(starts_pair.then_some(' '));
            text += next;
        }
        records.push(Record::parse(line, &text)?);
    }
    Ok(records)
}
