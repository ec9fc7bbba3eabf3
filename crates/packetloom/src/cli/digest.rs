//! One number for all that decides a run, so that processes can tell that they make the same one.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, absolute};

use crate::Scenario;

const BLOCK: u64 = 1 << 16;

/// Files count by their content, as each machine may keep its copy in another place.
pub(super) fn of(scenario: &Scenario, options: impl Hash) -> u64 {
    let (mut hasher, mut text) = (DefaultHasher::new(), scenario.to_toml());
    for path in scenario.data_files() {
        for spelling in [path.canonicalize(), absolute(path)].into_iter().flatten() {
            text = text.replace(&*spelling.to_string_lossy(), "");
        }
        add_file(path, &mut hasher);
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
        files.sort();
        files.iter().for_each(|file| add_file(file, &mut hasher));
    }
    (text, options).hash(&mut hasher);
    hasher.finish()
}

/// A pipe cannot be read twice, and is left out.
fn add_file(path: &Path, hasher: &mut impl Hasher) {
    let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else { return };
    let mut block = Vec::new();
    while (&file).take(BLOCK).read_to_end(&mut block).is_ok_and(|length| length > 0) {
        hasher.write(&block);
        block.clear();
    }
}
