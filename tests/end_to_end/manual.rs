//! The commands in the README and the manual run as they are written, and their links resolve.
//!
//! A `console` block is run: each line after `$ packetloom` must succeed, in one folder for the
//! page, and the lines below it must be among those that it prints. `…` stands for anything.
//! An `sh` block is not run; it is for what takes long or needs the reader's own files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::sandbox::{Sandbox, repository};

const PROMPTS: [&str; 2] = ["$ packetloom ", "$ cargo run --release -- "];

/// Each command of `page`, with the lines shown below it.
fn commands(page: &str) -> Vec<(String, Vec<String>)> {
    let mut commands = Vec::new();
    for block in page.split("```console\n").skip(1) {
        let block = block.split("```").next().unwrap().replace("\\\n", " ");
        for line in block.lines() {
            match PROMPTS.iter().find_map(|prompt| line.strip_prefix(prompt)) {
                Some(command) => commands.push((command.to_owned(), Vec::new())),
                None => commands.last_mut().expect(line).1.push(line.to_owned()),
            }
        }
    }
    commands
}

fn is_printed(shown: &str, printed: &str) -> bool {
    let plain = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let shown = plain(shown);
    printed.lines().map(plain).any(|line| {
        shown
            .split('…')
            .try_fold(line.as_str(), |rest, part| Some(rest.split_once(part)?.1))
            .is_some()
    })
}

fn check(name: &str, page: &str) {
    let sandbox = Sandbox::new();
    for folder in ["scenarios", "traces", "topologies"] {
        std::os::unix::fs::symlink(repository().join(folder), sandbox.path(folder)).unwrap();
    }
    for (command, shown) in commands(page) {
        let (command, file) =
            command.split_once(" > ").map_or((&*command, None), |(c, f)| (c, Some(f)));
        let is_mistake = shown.first().is_some_and(|line| line.starts_with("error"));
        let printed = sandbox.exits(if is_mistake { 2 } else { 0 }, command);
        file.iter().for_each(|file| sandbox.write(file, &printed.stdout));
        let printed = printed.stdout + &printed.stderr;
        for line in shown {
            assert!(
                is_printed(&line, &printed),
                "{name}: `{command}` does not print\n{line}\nbut\n{printed}"
            );
        }
    }
}

#[test]
fn the_readme_runs() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    assert!(!commands(&readme).is_empty());
    check("README.md", &readme);
}

#[test]
fn the_manual_runs() {
    for path in pages_in(&repository().join("docs")) {
        check(&path.display().to_string(), &fs::read_to_string(&path).unwrap());
    }
}

#[test]
fn every_link_resolves() {
    let top_level = ["README.md", "ARCHITECTURE.md"].map(|name| repository().join(name));
    for page in pages_in(&repository().join("docs")).into_iter().chain(top_level) {
        for (file, anchor) in links(&page) {
            assert!(file.exists(), "{page:?} links to {file:?}, which does not exist");
            if let Some(anchor) = anchor {
                assert!(anchors(&file).contains(&anchor), "{page:?}: no #{anchor} in {file:?}");
            }
        }
    }
}

#[test]
fn the_index_lists_every_page() {
    let index = repository().join("docs/README.md");
    let listed: Vec<PathBuf> = links(&index).into_iter().map(|(file, _)| file).collect();
    for page in pages_in(&repository().join("docs")) {
        assert!(page == index || listed.contains(&page), "{index:?} does not list {page:?}");
    }
}

/// The pages in or below `folder`.
fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            pages.extend(pages_in(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    pages
}

/// The text of `page` without its code blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The file and the anchor of each relative link in `page`.
fn links(page: &Path) -> Vec<(PathBuf, Option<String>)> {
    let prose = prose(page);
    let targets = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
    let resolve = |target: &str| {
        let (file, anchor) = target.split_once('#').map_or((target, None), |(f, a)| (f, Some(a)));
        let file = if file.is_empty() { page.into() } else { page.parent().unwrap().join(file) };
        (file, anchor.map(str::to_owned))
    };
    targets.filter(|target| !target.contains("://")).map(resolve).collect()
}

/// The anchors that GitHub gives the headings of `page`.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}
