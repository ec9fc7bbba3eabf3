//! `[library]`, and the keys that choose and tune a job's collective algorithm.

use std::num::NonZeroU32;

use packetloom_collectives::{Library, LibraryConfig, Protocol, Tuning};
use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Registry;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;

/// The least share of a link that the library may be left with.
pub(crate) const LEAST_SHARE: f64 = 0.001;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct TuningKeys {
    /// Parallel rings or trees; by default as many as NCCL would run for the call.
    channels: Option<NonZeroU32>,
    /// Each of a connection's eight slots under `simple`: an eighth of `NCCL_BUFFSIZE`.
    chunk: Bytes,
    /// NCCL's protocol; by default the one that it would choose for the call.
    protocol: Protocol,
    /// From having a step's data to sending it on; by default from `[library]`, for the kind of hop.
    step_latency: Option<Time>,
    /// From calling a collective to its first step; by default from `[library]`, or none if
    /// `step_latency` is zero.
    launch_latency: Option<Time>,
    /// How fast a GPU reduces or copies what it sends; by default `library.nvlink_share` of `scale_up.rate`, or no
    /// limit if `step_latency` is zero.
    copy_rate: Option<Rate>,
}

impl Default for TuningKeys {
    fn default() -> Self {
        let Tuning { chunk, protocol, step_latency, launch_latency, copy_rate, .. } =
            Tuning::default();
        Self { channels: None, chunk, protocol, step_latency, launch_latency, copy_rate }
    }
}

pub(super) fn read(table: &mut Table, registry: &Registry) -> Result<Library> {
    let algorithm = registry.algorithms.choose(table, "auto")?;
    let keys: TuningKeys = table.take()?;
    let mut tuning = Tuning::default();
    tuning.channels = keys.channels.map(NonZeroU32::get);
    tuning.chunk = keys.chunk;
    tuning.protocol = keys.protocol;
    tuning.step_latency = keys.step_latency;
    tuning.launch_latency = keys.launch_latency;
    tuning.copy_rate = keys.copy_rate;
    if tuning.copy_rate == Some(Rate::ZERO) {
        return Err(table.origin("copy_rate").error("`copy_rate` must be above zero"));
    }
    if tuning.channels > Some(Tuning::MAX_CHANNELS) {
        let message = format!("a collective has at most {} channels", Tuning::MAX_CHANNELS);
        return Err(table.origin("channels").error(message));
    }
    if tuning.chunk == Bytes::ZERO {
        return Err(table.origin("chunk").error("`chunk` must be above zero"));
    }
    let mut library = Library::new(algorithm.model, tuning);
    library.requested = (!library.algorithm.is_selector()).then_some(algorithm.name);
    Ok(library)
}

pub(crate) fn read_config(table: &mut Table) -> Result<LibraryConfig> {
    let config: LibraryConfig = table.take()?;
    let shares = [
        ("nic_share", Some(config.nic_share)),
        ("p2p_share", config.p2p_share),
        ("nvlink_share", config.nvlink_share),
    ];
    for (key, share) in shares {
        if share.is_some_and(|share| !(LEAST_SHARE..=1.0).contains(&share)) {
            return Err(table.origin(key).error(format!("`{key}` is from {LEAST_SHARE} to 1")));
        }
    }
    if config.ll_rate == Rate::ZERO {
        return Err(table.origin("ll_rate").error("`ll_rate` must be above zero"));
    }
    Ok(config)
}

/// Reads how often the job goes through its operations. The results list every iteration.
pub(super) fn iterations(table: &mut Table) -> Result<u32> {
    const MOST: u32 = 10_000_000;
    match table.take_key("iterations")?.map_or(1, NonZeroU32::get) {
        count if count <= MOST => Ok(count),
        _ => Err(table.origin("iterations").error(format!("a job has at most {MOST} iterations"))),
    }
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<TuningKeys>("job");
    catalog.family(&registry.algorithms);
    catalog.keys::<LibraryConfig>("library");
}
