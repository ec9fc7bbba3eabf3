//! The lines of a `topology.conf` and the files that it includes, or of `scontrol show topology`.

use std::path::{Path, PathBuf};

use super::Record;
use crate::input::{Line, included_name, quoted};
use crate::{Result, Source};

/// The keys of the file, and then those that `scontrol` adds.
#[rustfmt::skip]
const KEYS: [&str; 10] = [
    "SwitchName", "Nodes", "Switches", "LinkSpeed", "BlockName", "BlockSizes",
    "Level", "BlockIndex", "BlockSize", "AggregatedBlock",
];
const FILE_KEYS: usize = 6;

const DEEPEST_INCLUDE: usize = 32;

pub(super) fn records(source: &Source) -> Result<Vec<Record>> {
    let path = Path::new(source.name());
    let mut reader = Reader {
        folder: path.parent().unwrap_or(Path::new("")),
        opened: Vec::from_iter(path.canonicalize()),
        records: Vec::new(),
    };
    reader.read(source, 0)?;
    Ok(reader.records)
}

struct Reader<'a> {
    /// Slurm looks for every included file in its configuration folder, whichever file includes it.
    folder: &'a Path,
    opened: Vec<PathBuf>,
    records: Vec<Record>,
}

impl Reader<'_> {
    /// A line that ends with a backslash goes on in the next.
    fn read(&mut self, source: &Source, depth: usize) -> Result<()> {
        let mut lines = source.lines_without_comments('#');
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
            match included_name(&text) {
                Some(name) => self.include(line, name, depth + 1)?,
                // The command itself, copied from a terminal with its output.
                _ if text.contains("scontrol show topo") => {}
                _ => self.records.push(parse(Record::new(source, line.number), line, &text)?),
            }
        }
        Ok(())
    }

    fn include(&mut self, line: Line, name: &str, depth: usize) -> Result<()> {
        let path = self.folder.join(name);
        let error = |why: &str| line.error(format!("cannot include {}: {why}", quoted(name)));
        if name.contains('*') || name.contains("%c") {
            return Err(error("Slurm expands neither * nor %c in a topology.conf"));
        }
        let file = path.canonicalize().ok().filter(|file| file.is_file());
        let file = file.ok_or_else(|| error(&format!("there is no file {}", path.display())))?;
        if self.opened.contains(&file) {
            return Err(error("it has been read already"));
        }
        if depth > DEEPEST_INCLUDE {
            return Err(error(&format!("files are nested more than {DEEPEST_INCLUDE} deep")));
        }
        self.opened.push(file);
        self.read(&Source::open(path)?, depth)
    }
}

/// Adds the `Key=value` pairs of `text` to `record`.
fn parse(mut record: Record, line: Line, text: &str) -> Result<Record> {
    let mut pieces = text.split('=').map(str::trim).peekable();
    let mut word = pieces.next().filter(|_| text.contains('='));
    word.ok_or_else(|| line.expected("pairs such as SwitchName=s0 Nodes=n[1-8]", text))?;
    while let (Some(given), Some(piece)) = (word, pieces.next()) {
        let key = KEYS.iter().find(|key| key.eq_ignore_ascii_case(given));
        let unknown = || line.expected(&format!("one of {}", KEYS[..FILE_KEYS].join(", ")), given);
        let key = key.ok_or_else(unknown)?;
        // Up to the next `=`, all but the last word is the value.
        let (value, next) = match pieces.peek() {
            Some(_) => piece.rsplit_once([' ', '\t']).unwrap_or(("", piece)),
            None => (piece, ""),
        };
        let value = value.trim().trim_matches('"');
        // `scontrol` prints an empty list for a switch or block whose nodes are all gone.
        let is_printed = record.get("Level").or(record.get("BlockIndex")).is_some();
        let is_absent = is_printed && ["", "(null)"].contains(&value);
        if value.is_empty() && !is_absent || record.get(key).is_some() {
            return Err(line.error(format!("expected one value for {key}")));
        }
        record.pairs.extend((!is_absent).then(|| (*key, value.to_owned())));
        word = Some(next);
    }
    Ok(record)
}
