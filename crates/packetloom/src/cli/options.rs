//! Options that several commands share.

use std::path::{Path, PathBuf};

use packetloom_formats::Format;

use crate::command::{self, Overrides};
use crate::{Document, Result};

/// What changes a scenario from the command line.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Scenario")]
pub(super) struct ScenarioOptions {
    /// Replace [topology] with a file, or with KIND:key=value,…
    #[arg(long, value_name = "T")]
    topology: Option<String>,
    /// Add a job named `trace` that replays this file.
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    trace: Option<String>,
    /// The format of the trace or the topology file, if its content does not tell.
    #[arg(long)]
    format: Option<Format>,
    /// Set any scenario key: nic.mtu=1KiB, job.NAME.size=1GiB, or job.*.size=1GiB for every job.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The seed of every random choice.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Multiply every message size and compute time, to shorten a run.
    #[arg(long, value_name = "F")]
    scale: Option<f64>,
}

impl ScenarioOptions {
    pub(super) fn overrides(&self) -> Overrides {
        let Self { topology, trace, format, set, seed, scale } = self.clone();
        Overrides { topology, trace, format, set, seed, scale }
    }

    /// The scenario at `path`, or an empty one, with these options applied.
    pub(super) fn document(&self, path: Option<&Path>) -> Result<Document> {
        let mut document = path.map(command::open).transpose()?.unwrap_or_default();
        self.overrides().apply(&mut document)?;
        Ok(document)
    }
}

/// How many threads to use.
#[derive(clap::Args, Default)]
pub(super) struct Threads {
    /// Threads to use; results do not depend on it [default: chosen for the work]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(super) threads: Option<u16>,
}

/// Where results go, and in which form.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputOptions {
    /// Print one JSON document in place of the table.
    #[arg(long)]
    pub(super) json: bool,
    /// Also store the results in this folder.
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub(super) out: Option<PathBuf>,
}
