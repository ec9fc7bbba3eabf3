//! `[job.training]`: a job that trains a transformer.

mod problems;

use std::sync::Arc;

use packetloom_collectives::training::{Model, Training};
use packetloom_collectives::{Library, Workload};
use packetloom_formats::hugging_face;
use packetloom_report::TrainingFigures;
use packetloom_units::Time;

use super::{Context, JobSite, Kind, Traffic, library};
use crate::document::Table;
use crate::error::{Error, Origin, Result};

pub(super) const KIND: Kind =
    Kind { key: "training", read, describe: |catalog| catalog.keys::<Training>("job.training") };

struct TrainingJob {
    training: Training,
    /// Its size, if the job or `dp` states one.
    ranks: Option<u32>,
    iterations: u32,
    library: Library,
    scale: f64,
    origin: Origin,
}

fn read(
    table: &mut Table,
    gpus: Option<u32>,
    context: &mut Context<'_>,
) -> Result<Arc<dyn Traffic>> {
    let mut job = TrainingJob {
        training: table.section("training", |table| read_keys(table, context))?,
        ranks: None,
        iterations: library::iterations(table)?,
        library: library::read(table, context.registry)?,
        scale: context.general.scale,
        origin: table.origin("training"),
    };
    // Otherwise its hosts decide its size, and it is checked once it has them.
    if gpus.or(job.training.dp).is_some() || !table.has("hosts") {
        let iteration = job.training.iteration(gpus).map_err(|error| job.origin.error(error))?;
        job.ranks = Some(iteration.ranks);
    }
    Ok(Arc::new(job))
}

fn read_keys(table: &mut Table, context: &mut Context<'_>) -> Result<Training> {
    if let Some(Model::File(_)) = table.take_key("model")? {
        table.anchor_path("model")?;
    }
    let mut training: Training = table.take()?;
    (training.gpu, training.gpu_memory) = (context.gpu, context.gpu_memory);
    if let Model::File(path) = &training.model {
        let parsed = hugging_face::read(path).map_err(Error::input)?;
        context.warnings.extend(parsed.warnings.iter().map(ToString::to_string));
        training.read = Some(parsed.value);
    }
    Ok(training)
}

impl Traffic for TrainingJob {
    fn has_period(&self) -> bool {
        true
    }

    fn ranks(&self) -> Option<u32> {
        self.ranks
    }

    fn workload(&self, site: &JobSite<'_>) -> Result<Arc<dyn Workload>> {
        let schedule = self.training.schedule_for(&site.layout());
        let schedule = schedule.map_err(|error| self.origin.error(error))?;
        site.plan(&schedule.repeated(self.iterations).scaled(self.scale), &self.library)
    }

    fn training(&self, gpus: u32, duration: Option<Time>) -> Option<TrainingFigures> {
        let iteration = self.training.iteration(Some(gpus)).ok()?;
        let done = f64::from(self.iterations) * self.scale;
        let rate = duration.filter(|&time| time > Time::ZERO).map(|time| done / time.as_secs_f64());
        let mut figures = TrainingFigures::default();
        figures.tokens_per_s = rate.map(|rate| rate * iteration.tokens);
        figures.mfu = rate.map(|rate| rate * iteration.at_peak.as_secs_f64());
        figures.memory_bytes = Some(iteration.memory.get());
        figures.fits_memory = Some(iteration.memory <= iteration.capacity);
        Some(figures)
    }

    fn problems(&self, gpus: u32) -> Vec<String> {
        problems::of(&self.training, gpus).unwrap_or_default()
    }
}
