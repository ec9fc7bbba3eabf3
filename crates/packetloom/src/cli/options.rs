//! Options that several commands share.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use packetloom_formats::{Content, Format};
use packetloom_report::OutputFolder;
use serde::Serialize;

use super::{Exit, terminal};
use crate::error::{Error, Result};
use crate::{Document, Scenario, examples};

/// What changes a scenario from the command line.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Scenario")]
pub(super) struct ScenarioOptions {
    /// Replace [topology] with a file, or with KIND:key=value,…
    #[arg(long, value_name = "T")]
    pub(super) topology: Option<String>,
    /// Add a job named `trace` that replays this file.
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    pub(super) trace: Option<String>,
    /// The format of the trace or the topology file, if its content does not tell.
    #[arg(long)]
    pub(super) format: Option<Format>,
    /// Set any scenario key: nic.mtu=1KiB, job.NAME.size=1GiB, or job.*.size=1GiB for every job.
    #[arg(long, value_name = "KEY=VALUE")]
    pub(super) set: Vec<String>,
    /// The seed of every random choice.
    #[arg(long, value_name = "N")]
    pub(super) seed: Option<u64>,
    /// Multiply every message size and compute time, to shorten a run.
    #[arg(long, value_name = "F")]
    pub(super) scale: Option<f64>,
}

impl ScenarioOptions {
    /// The scenario at `path`, or an empty one, with these options applied.
    pub(super) fn document(&self, path: Option<&Path>) -> Result<Document> {
        let mut document = path.map_or_else(|| Ok(Document::default()), open_scenario)?;
        self.apply(&mut document)?;
        Ok(document)
    }

    pub(super) fn apply(&self, document: &mut Document) -> Result<()> {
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

fn open_scenario(path: &Path) -> Result<Document> {
    let name = path.to_string_lossy();
    match name.strip_prefix(examples::PREFIX) {
        Some(example) => Document::parse(&name, examples::text(example)?),
        None => Document::open(path),
    }
}

/// How many threads to use.
#[derive(clap::Args)]
pub(super) struct Threads {
    /// Threads to use; results do not depend on it [default: chosen for the work]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Threads {
    /// What the user asked for.
    pub(super) fn chosen(&self) -> Option<usize> {
        self.threads.map(usize::from)
    }

    /// What the user asked for, or else one for each core.
    pub(super) fn or_all(&self) -> usize {
        self.chosen().unwrap_or_else(packetloom_kernel::cores)
    }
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

impl OutputOptions {
    /// The `--out` folder, for a command that has checked its `inputs` and is about to work. It is
    /// refused if it cannot be written, or if the files `names` would cost the user one.
    pub(super) fn folder(
        &self,
        names: &[&str],
        inputs: &[PathBuf],
    ) -> Result<Option<OutputFolder>> {
        self.open(names, |folder| {
            folder.protect(inputs);
            Ok(())
        })
    }

    /// The same, with `scenario` prepared in it. Its files are copied now, as they were read.
    pub(super) fn folder_with(
        &self,
        scenario: &Scenario,
        names: &[&str],
    ) -> Result<Option<OutputFolder>> {
        self.open(names, |folder| scenario.store(folder))
    }

    fn open(
        &self,
        names: &[&str],
        prepare: impl FnOnce(&mut OutputFolder) -> io::Result<()>,
    ) -> Result<Option<OutputFolder>> {
        let Some(path) = &self.out else { return Ok(None) };
        let refuse = |error| Error::input(unwritable(path, &error));
        let mut folder = OutputFolder::open(path).map_err(refuse)?;
        prepare(&mut folder).map_err(|error| Error::failure(unwritable(path, &error)))?;
        let advise = |error| refuse(error).help("give --out another folder, or move that file");
        if folder.check(names).map_err(advise)? {
            terminal::warn([format!(
                "the earlier results in {} have no digests to show that they are unchanged, so \
                 they go to a folder earlier-… there",
                path.display()
            )]);
        }
        Ok(Some(folder))
    }

    /// Prints `result`, and stores it in `folder` with the files that `write_files` prepares.
    pub(super) fn deliver(
        &self,
        result: &(impl Serialize + Display),
        folder: Option<OutputFolder>,
        write_files: impl FnOnce(&mut OutputFolder) -> io::Result<()>,
    ) -> Result<Exit> {
        // Printed first, so that a long run is not lost to a full disk.
        let printed =
            if self.json { terminal::print_json(result) } else { terminal::print(result) };
        if let Some(mut folder) = folder {
            let (path, summary) = (folder.path().to_owned(), terminal::to_json(result)?);
            let stored = write_files(&mut folder).and_then(|()| folder.commit(&summary));
            stored.map_err(|error| Error::failure(unwritable(&path, &error)))?;
        }
        printed
    }
}

pub(super) fn unwritable(folder: &Path, error: &io::Error) -> String {
    format!("cannot write results to {}: {error}", folder.display())
}
