//! A reader can start at the first module of `lib.rs` and never meet a later one.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// What follows each path to the crate's root, in code that is `depth` modules below it.
fn imports(text: &str, depth: usize) -> Vec<String> {
    let code = String::from_iter(text.lines().map(|line| line.split("//").next().unwrap()));
    // Unit tests are one module deeper.
    let (body, tests) = code.split_once("#[cfg(test)]mod tests").unwrap_or((&code, ""));
    let roots = [
        (&code[..], "crate::".into()),
        (body, "super::".repeat(depth)),
        (tests, "super::".repeat(depth + 1)),
    ];
    let after =
        roots.iter().flat_map(|(code, root): &(&str, String)| code.split(root.as_str()).skip(1));
    let name = |rest: &str| {
        rest.split(|c: char| !(c.is_alphanumeric() || c == '_')).next().unwrap().to_owned()
    };
    after.map(name).collect()
}

#[test]
fn a_module_imports_only_those_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared = root.lines().map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    let modules = Vec::from_iter(declared.flatten().map(|name| name.trim_end_matches(';')));
    assert_eq!(modules.len(), fs::read_dir(&source).unwrap().count() - 1);
    for (place, module) in modules.iter().enumerate() {
        for file in sources(source.join(module)) {
            let depth = file.strip_prefix(&source).unwrap().iter().count();
            let depth = depth - usize::from(file.ends_with("mod.rs"));
            for name in imports(&fs::read_to_string(&file).unwrap(), depth) {
                assert!(
                    modules[..=place].contains(&name.as_str()),
                    "{} imports `crate::{name}`, which is not a module before `{module}`",
                    file.display()
                );
            }
        }
    }
}

#[test]
fn every_way_to_reach_another_module_is_seen() {
    let text = "use crate::run::Outcome; // crate::nic\nuse super::super::server;\nuse super::Own;\nuse crate::{Packet};";
    assert_eq!(imports(text, 2), ["run", "", "server"]);
}
