//! `[job.training]`: a job that trains a transformer.

use std::sync::Arc;

use packetloom_collectives::training::Training;
use packetloom_collectives::{Library, Schedule, Workload};

use super::{Context, JobSite, Kind, Traffic, library};
use crate::document::Table;
use crate::error::{Origin, Result};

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
        training: table.section("training", Table::take)?,
        ranks: None,
        iterations: library::iterations(table)?,
        library: library::read(table, context.registry)?,
        scale: context.general.scale,
        origin: table.origin("training"),
    };
    let ranks = job.schedule(gpus)?.ranks();
    job.ranks = (job.training.dp.is_some() || !table.has("hosts")).then_some(ranks);
    Ok(Arc::new(job))
}

impl TrainingJob {
    fn schedule(&self, gpus: Option<u32>) -> Result<Schedule> {
        let schedule = self.training.schedule(gpus).map_err(|error| self.origin.error(error))?;
        Ok(schedule.repeated(self.iterations).scaled(self.scale))
    }
}

impl Traffic for TrainingJob {
    fn has_period(&self) -> bool {
        true
    }

    fn ranks(&self) -> Option<u32> {
        self.ranks
    }

    fn workload(&self, site: &JobSite<'_>) -> Result<Arc<dyn Workload>> {
        site.plan(&self.schedule(Some(site.gpus.len() as u32))?, &self.library)
    }
}
