//! Options that several commands share.

use std::path::{Path, PathBuf};

use super::terminal;
use crate::command::{self, Environment, Overrides};
use crate::{Document, Registry, Result};

#[derive(clap::Args)]
pub(super) struct CommonOptions {
    /// Threads to use; results do not depend on it [default: chosen for the work]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[command(flatten)]
    pub(super) overrides: Overrides,
    /// Print one JSON document in place of the table.
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Also store the results in this folder.
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath, help_heading = "Output")]
    out: Option<PathBuf>,
}

impl CommonOptions {
    pub(super) fn environment(&self, registry: Registry) -> Environment {
        let (threads, out) = (self.threads.map(usize::from), self.out.clone());
        Environment { threads, out, ..terminal::environment(registry, self.json) }
    }

    /// The scenario at `path`, or an empty one, with the overrides applied.
    pub(super) fn document(&self, path: Option<&Path>) -> Result<Document> {
        let mut document = path.map(command::open).transpose()?.unwrap_or_default();
        self.overrides.apply(&mut document)?;
        Ok(document)
    }
}
