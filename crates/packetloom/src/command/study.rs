//! `packetloom study`.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use packetloom_formats::{Source, job_log};
use packetloom_report::{SCHEMA_VERSION, Status, Study, TextTable};
use serde::Serialize;

use super::Environment;
use crate::document::suggestion;
use crate::study::{Runner, STUDIES};
use crate::{Error, Result};

const MOST_SEEDS: u32 = 1000;

/// How to make a [`study()`].
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
#[non_exhaustive]
pub struct StudyOptions {
    /// The seeds of each cell [default: chosen for the study]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", requires = "name"))]
    pub seeds: Option<NonZeroU32>,
    /// A job log of your own, for a study that replays logs.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", requires = "name", value_hint = clap::ValueHint::FilePath))]
    pub log: Option<PathBuf>,
}

/// Reruns the evaluation of a published system. Its folder of results has a report too.
pub fn study(name: &str, options: StudyOptions, env: &Environment) -> Result<Study> {
    let design = STUDIES.iter().find(|design| design.name == name).ok_or_else(|| {
        Error::unknown("study", name, "").help(suggestion(name, &STUDIES.map(|it| it.name)))
    })?;
    let seeds = options.seeds.map_or(design.seeds, NonZeroU32::get);
    if seeds > MOST_SEEDS {
        return Err(Error::input(format!("a study has at most {MOST_SEEDS} seeds")));
    } else if options.log.is_some() && !design.takes_log {
        return Err(Error::input(format!("the study `{name}` has its own jobs, and takes no log")));
    }
    let log = options.log.as_ref().map(|path| job_log::read(&Source::open(path)?, None));
    let log = log.transpose().map_err(Error::input)?;
    env.warn(log.iter().flat_map(|log| &log.warnings));
    let folder = env.folder(&[Study::FILE], options.log.as_slice())?;
    env.monitor().started()?;

    let mut study = Study::default();
    (study.version, study.schema_version) = (env!("CARGO_PKG_VERSION").to_owned(), SCHEMA_VERSION);
    [study.study, study.question, study.method] =
        [design.name, design.question, design.method].map(String::from);
    study.seeds = seeds;
    let runner = Runner {
        registry: &env.registry,
        seeds,
        log: log.as_ref().map(|log| &log.value),
        threads: env.threads_or_all(),
        interrupt: &env.cancel,
        on_progress: &|done, all| {
            env.monitor().progress(done as f64 / all as f64, &format_args!("{done} of {all} runs"))
        },
    };
    (design.run)(&runner, &mut study)?;
    study.status = if env.cancel.load(Relaxed) { Status::Interrupted } else { Status::Complete };
    // They would take a cell that never ran for one that showed no difference.
    study.findings.retain(|_| study.status == Status::Complete);
    env.deliver(&study, folder, |folder| folder.write(Study::FILE, |file| study.write_csv(file)))?;
    env.out.clone().map(super::report).transpose()?;
    Ok(study)
}

/// The name and the question of each study.
#[derive(Serialize)]
pub struct StudyList(indexmap::IndexMap<&'static str, &'static str>);

/// Lists the studies.
pub fn studies() -> StudyList {
    StudyList(STUDIES.iter().map(|design| (design.name, design.question)).collect())
}

impl fmt::Display for StudyList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = TextTable::new(["study", "question"]).with_text_columns([1]);
        self.0.iter().for_each(|(name, question)| table.row([name, question]));
        table.fmt(f)
    }
}
