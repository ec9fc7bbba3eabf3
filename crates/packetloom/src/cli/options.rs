//! Options that several commands share.

use std::path::{Path, PathBuf};

use super::terminal;
use crate::command::{self, Environment, Overrides};
use crate::{Document, Registry, Result};

#[derive(clap::Args)]
pub(super) struct CommonOptions {
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    pub(super) overrides: Overrides,
}

#[derive(clap::Args)]
pub(super) struct OutputOptions {
    /// Threads to use; results do not depend on it [default: chosen for the work]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Print one JSON document in place of the table.
    #[arg(long, help_heading = "Output")]
    pub(super) json: bool,
    /// Also store the results in this folder.
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath, help_heading = "Output")]
    out: Option<PathBuf>,
}

/// For the commands that make runs.
#[derive(clap::Args)]
pub(super) struct FidelityOptions {
    /// Simulate every packet, or only samples: faster, and approximate [default: packet]
    #[arg(long, value_parser = ["packet", "hybrid"])]
    pub(super) fidelity: Option<String>,
    /// Keep the hybrid level's measurements here, to resume or to share [default: measurements/ in --out]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub(super) cache: Option<PathBuf>,
}

impl FidelityOptions {
    pub(super) fn environment(&self, common: &CommonOptions, registry: Registry) -> Environment {
        Environment { cache: self.cache.clone(), ..common.environment(registry) }
    }

    pub(super) fn apply(&self, mut document: Document) -> Result<Document> {
        if let Some(level) = &self.fidelity {
            document.set_as("--fidelity", &format!("fidelity={level}"))?;
        }
        Ok(document)
    }
}

impl OutputOptions {
    pub(super) fn environment(&self, registry: Registry) -> Environment {
        let (threads, out) = (self.threads.map(usize::from), self.out.clone());
        Environment { threads, out, ..terminal::environment(registry, self.json) }
    }
}

impl CommonOptions {
    pub(super) fn environment(&self, registry: Registry) -> Environment {
        self.output.environment(registry)
    }

    /// The scenario at `path`, or an empty one, with the overrides applied.
    pub(super) fn document(&self, path: Option<&Path>) -> Result<Document> {
        let mut document = path.map(command::open).transpose()?.unwrap_or_default();
        self.overrides.apply(&mut document)?;
        Ok(document)
    }

    /// The same for each of `paths`, with a label for it.
    pub(super) fn labelled_documents(&self, paths: &[PathBuf]) -> Result<Vec<(String, Document)>> {
        if paths.is_empty() {
            return Ok(vec![("(defaults)".to_owned(), self.document(None)?)]);
        }
        paths
            .iter()
            .map(|path| Ok((path.display().to_string(), self.document(Some(path))?)))
            .collect()
    }
}
