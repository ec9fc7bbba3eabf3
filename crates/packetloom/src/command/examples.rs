//! `packetloom examples`.

use serde::Serialize;

use crate::document::suggestion;
use crate::{Error, Result};

/// A built-in scenario. It needs no other file.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Example {
    /// What follows `example:`.
    pub name: &'static str,
    /// What it shows.
    pub description: &'static str,
    /// The scenario, in TOML.
    pub text: &'static str,
}

impl Example {
    /// What marks a built-in scenario where a file is expected.
    pub const PREFIX: &str = "example:";
}

/// The built-in scenarios.
pub fn examples() -> Vec<Example> {
    let example = |&(name, text): &(_, &'static str)| {
        let description = text.lines().next().unwrap_or_default().trim_start_matches("# ");
        Example { name, description, text }
    };
    packetloom_data::EXAMPLES.iter().map(example).collect()
}

/// The built-in scenario that has this `name`.
pub fn example(name: &str) -> Result<Example> {
    let all = examples();
    all.iter().copied().find(|example| example.name == name).ok_or_else(|| {
        let names = Vec::from_iter(all.iter().map(|example| example.name));
        Error::input(format!("no example is named `{name}`")).help(suggestion(name, &names))
    })
}
