//! A job that computes and then calls one collective, again and again.

use std::num::NonZeroU32;
use std::sync::Arc;

use packetloom_collectives::{Call, CollectiveJob, Library, Operation, Workload};
use packetloom_formats::limits;
use packetloom_units::{Bytes, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, JobSite, Kind, Traffic, library};
use crate::document::Table;
use crate::error::{Error, Result};

pub(super) const KIND: Kind =
    Kind { key: "collective", read, describe: |catalog| catalog.keys::<CollectiveKeys>("job") };

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct CollectiveKeys {
    /// The collective that the job calls.
    collective: Operation,
    /// One rank's whole buffer, as in nccl-tests.
    size: Bytes,
    /// How often it is called.
    iterations: NonZeroU32,
    /// The compute before each call.
    compute: Time,
    /// The rank that a broadcast starts from, or a reduce ends at.
    root: Option<u32>,
    /// For an all-to-all: the k-th most popular rank gets a share in proportion to k^-skew.
    skew: Option<f64>,
}

impl Default for CollectiveKeys {
    fn default() -> Self {
        Self {
            collective: Operation::Allreduce,
            size: Bytes::from_mib(16),
            iterations: NonZeroU32::MIN,
            compute: Time::ZERO,
            root: None,
            skew: None,
        }
    }
}

struct Collective {
    job: CollectiveJob,
    library: Library,
    scale: f64,
}

fn read(table: &mut Table, _: Option<u32>, context: &mut Context<'_>) -> Result<Arc<dyn Traffic>> {
    let keys: CollectiveKeys = table.take()?;
    let library = library::read(table, context.registry)?;
    if !library.algorithm.supports(keys.collective) {
        let error =
            table.origin("algorithm").error(format!("this algorithm has no {}", keys.collective));
        return Err(error.help("leave `algorithm` out to have one chosen"));
    }
    if keys.size.scaled(context.general.scale).get() > limits::MESSAGE_BYTES {
        let most = Bytes::new(limits::MESSAGE_BYTES);
        return Err(table.origin("size").error(format!("`size` times `scale` is at most {most}")));
    }
    let mut job = CollectiveJob::new(Call::new(keys.collective, keys.size));
    job.call.root = keys.root.filter(|_| keys.collective.has_root()).unwrap_or(0);
    job.call.skew = keys.skew.unwrap_or(0.0);
    if keys.skew.is_some() && keys.collective != Operation::Alltoall {
        return Err(table.origin("skew").error("only an alltoall can be skewed"));
    } else if !(0.0..=Call::MAX_SKEW).contains(&job.call.skew) {
        return Err(table.origin("skew").error(format!("`skew` is from 0 to {}", Call::MAX_SKEW)));
    }
    job.iterations = library::iterations(table)?;
    job.compute = keys.compute;
    Ok(Arc::new(Collective { job, library, scale: context.general.scale }))
}

impl Traffic for Collective {
    fn has_period(&self) -> bool {
        self.job.compute > Time::ZERO
    }

    fn workload(&self, site: &JobSite<'_>) -> Result<Arc<dyn Workload>> {
        let schedule = self.job.schedule(site.gpus.len() as u32).map_err(Error::input)?;
        site.plan(&schedule.scaled(self.scale), &self.library)
    }
}
