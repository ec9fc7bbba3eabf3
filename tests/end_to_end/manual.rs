//! The commands in the README and the manual run as they are written.
//!
//! A `console` block is run: each line after `$ packetloom` must succeed, in one folder for the
//! page, and the lines below it must be among those that it prints. `…` stands for anything.
//! An `sh` block is not run; it is for what takes long or needs the reader's own files.

use std::fs;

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
    for file in fs::read_dir(repository().join("docs")).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "md") {
            check(&path.display().to_string(), &fs::read_to_string(&path).unwrap());
        }
    }
}
