//! `[replay]`: a job log, its scheduler, and the traffic that its jobs are taken to send.

use std::path::PathBuf;
use std::sync::Arc;

use packetloom_formats::Format;
use packetloom_replay::log::Acme;
use packetloom_replay::{ReplaySettings, Scheduler};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;
use crate::traffic::{self, Context, Traffic};
use crate::{Document, Registry};

/// A generated log takes about 400 bytes a job to replay.
const MOST_GENERATED_JOBS: u32 = 10_000_000;
/// Slurm's default for `bf_max_job_test`.
const SLURM_DEPTH: &str = "500";

#[derive(Clone)]
pub(crate) struct Replay {
    pub(crate) log: Option<Log>,
    pub(crate) settings: ReplaySettings,
    pub(crate) classes: Vec<Class>,
    /// Reads the traffic of each job, whose keys are known only once it is placed.
    pub(crate) registry: Registry,
}

#[derive(Clone)]
pub(crate) enum Log {
    File(PathBuf, Option<Format>),
    Acme(Acme),
}

/// One `[[replay.traffic]]`.
#[derive(Clone)]
pub(crate) struct Class {
    pub(crate) keys: ClassKeys,
    pub(crate) traffic: Arc<dyn Traffic>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct LogKeys {
    /// The job log: a file, or `acme` for one generated as `[replay.acme]` says.
    log: Option<String>,
    /// The log's format, if its content does not tell.
    format: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ClassKeys {
    /// The smallest job that sends this. A job has the class with the largest that it reaches.
    pub(crate) min_gpus: u32,
    /// The share of an ideal iteration that such a job spends waiting for communication: 0.3 by
    /// default. A job that has compute of its own needs none, and heeds only 0, to send nothing.
    pub(crate) comm_fraction: Option<f64>,
}

impl Default for ClassKeys {
    fn default() -> Self {
        Self { min_gpus: 2, comm_fraction: None }
    }
}

impl Replay {
    /// What `log` is set to for a generated log.
    pub(crate) const GENERATOR: &str = "acme";

    /// `None` if the scenario has no such table.
    pub(super) fn read(root: &mut Table, context: &mut Context<'_>) -> Result<Option<Self>> {
        let is_present = root.has("replay");
        root.section("replay", |table| {
            is_present.then(|| Self::read_keys(table, context)).transpose()
        })
    }

    fn read_keys(table: &mut Table, context: &mut Context<'_>) -> Result<Self> {
        let log = read_log(table)?;
        let mut settings: ReplaySettings = table.take()?;
        if settings.scheduler == Scheduler::Backfill {
            table.default_to("backfill_depth", SLURM_DEPTH);
            settings.backfill_depth = table.take_key("backfill_depth")?.unwrap_or_default();
        }
        settings
            .check()
            .map_err(|(key, rule)| table.origin(key).error(format!("`{key}` {rule}")))?;
        table.fill_from(Document::parse("the default traffic", "[[traffic]]")?);
        let mut sizes = Vec::new();
        let classes = table.sections("traffic", |table, _| {
            let class = Class::read(table, None, context)?;
            if sizes.contains(&class.keys.min_gpus) {
                return Err(table.origin("min_gpus").error("two classes have the same `min_gpus`"));
            }
            sizes.push(class.keys.min_gpus);
            Ok(class)
        })?;
        Ok(Self { log, settings, classes, registry: context.registry.clone() })
    }
}

fn read_log(table: &mut Table) -> Result<Option<Log>> {
    let format = table.parse_key("format")?;
    let is_generated = table.take::<LogKeys>()?.log.as_deref() == Some(Replay::GENERATOR);
    let acme: Acme = table.section(Replay::GENERATOR, Table::take)?;
    if !(1..=MOST_GENERATED_JOBS).contains(&acme.jobs) {
        return Err(table
            .origin("acme.jobs")
            .error(format!("`jobs` is from 1 to {MOST_GENERATED_JOBS}")));
    }
    if is_generated {
        return Ok(Some(Log::Acme(acme)));
    }
    table.forget(Replay::GENERATOR);
    table.anchor_path("log")?;
    Ok(table.take_key("log")?.map(|path| Log::File(path, format)))
}

impl Class {
    pub(crate) const OWN_COMPUTE: &str =
        "`comm_fraction` has no effect on jobs that have compute of their own";

    /// A training job is checked at so many `gpus`, or else at the class's smallest size.
    pub(crate) fn read(
        table: &mut Table,
        gpus: Option<u32>,
        context: &mut Context<'_>,
    ) -> Result<Self> {
        let mut keys: ClassKeys = table.take()?;
        if keys.comm_fraction.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
            return Err(table.origin("comm_fraction").error("`comm_fraction` is from 0 to 1"));
        }
        if !traffic::is_stated(table) {
            table.fill_from(Document::parse("the default traffic", DEFAULT_TRAFFIC)?);
        }
        let traffic = traffic::read(table, gpus.or(Some(keys.min_gpus)), context)?;
        // It is recorded last, whether or not it was written, so that a stored scenario stays as it is.
        table.forget("comm_fraction");
        if traffic.has_period() && keys.comm_fraction != Some(0.0) {
            context.warnings.extend(keys.comm_fraction.take().map(|_| Self::OWN_COMPUTE.into()));
        } else {
            table.default_to("comm_fraction", DEFAULT_COMM_FRACTION);
            keys.comm_fraction = table.take_key("comm_fraction")?;
        }
        Ok(Self { keys, traffic })
    }
}

const DEFAULT_COMM_FRACTION: &str = "0.3";
const DEFAULT_TRAFFIC: &str = "collective = 'allreduce'\nalgorithm = 'ring'";

pub(super) fn describe(catalog: &mut Catalog, _: &Registry) {
    catalog.keys::<LogKeys>("replay");
    catalog.keys::<ReplaySettings>("replay");
    catalog.keys::<Acme>("replay.acme");
    catalog.keys::<ClassKeys>("replay.traffic");
}
