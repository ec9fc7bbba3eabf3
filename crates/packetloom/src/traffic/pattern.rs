//! A job of open-loop traffic.

use std::path::PathBuf;
use std::sync::Arc;

use packetloom_collectives::{OpenLoop, Pattern, Workload};
use packetloom_formats::{Source, flow_sizes};
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, JobSite, Kind, Traffic};
use crate::document::Table;
use crate::error::{Error, Origin, Result};

pub(super) const KIND: Kind =
    Kind { key: "pattern", read, describe: |catalog| catalog.keys::<PatternKeys>("job") };

#[derive(Serialize, Deserialize, JsonSchema)]
struct PatternKeys {
    /// Open-loop traffic. With no `load` and no `duration`, each sender starts one flow.
    pattern: Pattern,
    /// For `shift`: how many ranks later each rank sends; 1 by default.
    offset: Option<u32>,
    /// The size of each of a pattern's flows; 1MiB by default.
    size: Option<Bytes>,
    /// A file with the distribution of their sizes, in place of `size`.
    sizes: Option<PathBuf>,
    /// The payload that each sender offers, as a share of its line rate; in an incast, that all
    /// together offer. 0.5 by default.
    load: Option<f64>,
    /// For how long flows start; 1ms by default.
    duration: Option<Time>,
    /// Flows that start this early in the job are left out of its completion times.
    warmup: Option<Time>,
}

fn read(table: &mut Table, _: Option<u32>, context: &mut Context<'_>) -> Result<Arc<dyn Traffic>> {
    table.anchor_path("sizes")?;
    let keys: PatternKeys = table.take()?;
    let mut traffic = OpenLoop::new(keys.pattern);
    (traffic.load, traffic.duration, traffic.scale) =
        (keys.load, keys.duration, context.general.scale);
    if keys.offset.is_some() && keys.pattern != Pattern::Shift {
        return Err(table.origin("offset").error("only the `shift` pattern has an `offset`"));
    }
    traffic.offset = keys.offset.unwrap_or(traffic.offset);
    match (keys.size, keys.sizes) {
        (Some(_), Some(_)) => {
            return Err(table.origin("sizes").error("a job has `size` or `sizes`, not both"));
        }
        (Some(size), None) => traffic.size = size,
        (None, Some(path)) => {
            let parsed = Source::open(path)
                .and_then(|file| flow_sizes::read(&file))
                .map_err(Error::input)?;
            context.warnings.extend(parsed.warnings.iter().map(ToString::to_string));
            traffic.sizes = Some(parsed.value);
        }
        (None, None) => {}
    }
    let warmup = keys.warmup.unwrap_or_default();
    if warmup > Time::ZERO && warmup >= traffic.span().unwrap_or_default() {
        return Err(table
            .origin("warmup")
            .error("`warmup` must be shorter than `duration`, of which it is a part"));
    }
    let origin = table.origin(if table.has("load") { "load" } else { "pattern" });
    Ok(Arc::new(PatternJob { warmup: warmup.scaled(traffic.scale), traffic, origin }))
}

struct PatternJob {
    traffic: OpenLoop,
    warmup: Time,
    origin: Origin,
}

impl Traffic for PatternJob {
    fn workload(&self, site: &JobSite<'_>) -> Result<Arc<dyn Workload>> {
        let mut random = Random::new(site.seed, Purpose::Traffic, 0);
        let (ranks, rate) = (site.gpus.len() as u32, line_rate(site));
        self.traffic
            .workload(ranks, rate, &mut random)
            .map_err(|message| self.origin.error(message))
    }

    fn is_point_to_point(&self) -> bool {
        true
    }

    fn warmup(&self) -> Time {
        self.warmup
    }
}

/// The slowest rank's: its NIC's rate, shared where a server has more GPUs than NICs.
pub(crate) fn line_rate(site: &JobSite<'_>) -> Rate {
    let topology = site.topology;
    let rates = site.gpus.iter().map(|&gpu| {
        let host = topology.host_of_gpu(gpu);
        let sharers = topology.gpus_of(host).len().div_ceil(topology.nics_of(host).len());
        topology.ports(topology.nic_of(gpu).into()).map(|port| port.rate).sum::<Rate>()
            / sharers as u64
    });
    rates.min().unwrap_or_default()
}
