//! Opens a scenario, and changes it as the options of the command line do.

use std::path::Path;

use packetloom_formats::{Content, Format};

use super::{Example, example};
use crate::{Document, Result};

/// Reads the scenario in a file, or the built-in one that `example:NAME` names.
pub fn open(scenario: impl AsRef<Path>) -> Result<Document> {
    let name = scenario.as_ref().to_string_lossy();
    match name.strip_prefix(Example::PREFIX) {
        Some(short) => Document::parse(&name, example(short)?.text),
        None => Document::open(&scenario),
    }
}

/// Changes to a scenario, which are made in this order.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(next_help_heading = "Scenario"))]
#[non_exhaustive]
pub struct Overrides {
    /// Replace `[topology]` with a file, or with `KIND:key=value,…`.
    #[cfg_attr(
        feature = "cli",
        arg(help = "Replace [topology] with a file, or with KIND:key=value,…")
    )]
    #[cfg_attr(feature = "cli", arg(long, value_name = "T"))]
    pub topology: Option<String>,
    /// Add a job named `trace` that replays this file.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", value_hint = clap::ValueHint::AnyPath))]
    pub trace: Option<String>,
    /// The format of the trace or the topology file, if its content does not tell.
    #[cfg_attr(feature = "cli", arg(long))]
    pub format: Option<Format>,
    /// Set any scenario key: nic.mtu=1KiB, job.NAME.size=1GiB, or job.*.size=1GiB for every job.
    #[cfg_attr(feature = "cli", arg(long, value_name = "KEY=VALUE"))]
    pub set: Vec<String>,
    /// The seed of every random choice.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub seed: Option<u64>,
    /// Multiply every message size and compute time, to shorten a run.
    #[cfg_attr(feature = "cli", arg(long, value_name = "F"))]
    pub scale: Option<f64>,
}

impl Overrides {
    /// Makes these changes to `document`.
    pub fn apply(&self, document: &mut Document) -> Result<()> {
        if let Some(topology) = &self.topology {
            document.set_topology(topology)?;
        }
        if let Some(trace) = &self.trace {
            document.set_trace(trace)?;
        }
        let format = self.format.and_then(|format| match format.content() {
            Content::Topology => Some(format!("topology.format={format}")),
            Content::Trace if self.trace.is_none() => Some(format!("job.format={format}")),
            Content::Trace => Some(format!("job.{}.format={format}", Document::TRACE_JOB)),
            _ => None,
        });
        format.iter().try_for_each(|setting| document.set_as("--format", setting))?;
        self.set.iter().try_for_each(|setting| document.set(setting))?;
        self.seed.iter().try_for_each(|seed| document.set_as("--seed", &format!("seed={seed}")))?;
        self.scale.iter().try_for_each(|f| document.set_as("--scale", &format!("scale={f:?}")))
    }
}
