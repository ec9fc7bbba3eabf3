//! The result of `packetloom collective`.

use std::fmt;

use packetloom_units::{Bytes, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Fidelity, SCHEMA_VERSION, Scale, Status};

/// One collective at several sizes. It displays in the columns of nccl-tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Bandwidths {
    /// The version of Packetloom that wrote it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// How the last size's run ended. A size that did not finish has no row.
    pub status: Status,
    /// Why that run could not go on, if it is stuck.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<String>,
    /// The level at which it was simulated.
    pub fidelity: Fidelity,
    /// Whether the work was scaled, or simulated at the hybrid level.
    pub approximate: bool,
    /// What message sizes and compute times were multiplied by.
    pub scale: Scale,
    /// The operation.
    pub collective: String,
    /// Its ranks.
    pub gpus: u32,
    /// From the smallest size up.
    pub rows: Vec<BandwidthRow>,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
}

/// One size. Bandwidths are in 10⁹ bytes per second, and 0 where no time passes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct BandwidthRow {
    /// One rank's whole buffer.
    pub size_bytes: u64,
    /// The duration of one call.
    pub time_us: f64,
    /// The size over the time.
    #[serde(rename = "algbw_GBps")]
    pub algorithm_bandwidth: f64,
    /// That, weighted so that it can be compared with a link's rate.
    #[serde(rename = "busbw_GBps")]
    pub bus_bandwidth: f64,
    /// The algorithm that ran.
    pub algorithm: Option<String>,
    /// Its protocol.
    pub protocol: Option<String>,
    /// Its channels.
    pub channels: Option<u32>,
}

impl Bandwidths {
    /// With no rows yet.
    pub fn new(collective: String, gpus: u32, warnings: Vec<String>) -> Self {
        Self { schema_version: SCHEMA_VERSION, collective, gpus, warnings, ..Self::default() }
    }
}

impl BandwidthRow {
    /// For a call of `size` that took `time`.
    pub fn new(size: Bytes, time: Time, bus_factor: f64) -> Self {
        let bandwidth = if time == Time::ZERO { 0.0 } else { size.get() as f64 / time.as_ns_f64() };
        Self {
            size_bytes: size.get(),
            time_us: time.as_us_f64(),
            algorithm_bandwidth: bandwidth,
            bus_bandwidth: bandwidth * bus_factor,
            ..Self::default()
        }
    }
}

impl fmt::Display for Bandwidths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# {} on {} GPUs, simulated", self.collective, self.gpus)?;
        let caveats = [self.fidelity.caveat(), self.scale.caveat()];
        caveats.iter().flatten().try_for_each(|caveat| writeln!(f, "# {caveat}"))?;
        writeln!(f, "#")?;
        writeln!(
            f,
            "#       size         count      type       time    algbw    busbw  algorithm  protocol  channels"
        )?;
        writeln!(f, "#        (B)    (elements)                 (us)   (GB/s)   (GB/s)")?;
        // nccl-tests counts the floats of one shard, where the buffer is made of shards.
        let is_whole =
            matches!(&*self.collective, "allreduce" | "broadcast" | "reduce" | "sendrecv");
        let shards = if is_whole { 1 } else { u64::from(self.gpus.max(1)) };
        for row in &self.rows {
            let BandwidthRow {
                size_bytes: size, time_us, algorithm_bandwidth, bus_bandwidth, ..
            } = row;
            write!(f, "{size:>12}  {:>12}     float", size / 4 / shards)?;
            write!(f, " {time_us:>10.1} {algorithm_bandwidth:>8.2} {bus_bandwidth:>8.2}")?;
            let [algorithm, protocol] =
                [&row.algorithm, &row.protocol].map(|it| it.as_deref().unwrap_or("-"));
            writeln!(
                f,
                "  {algorithm:>9}  {protocol:>8}  {:>8}",
                row.channels.unwrap_or_default()
            )?;
        }
        if self.rows.is_empty() {
            return Ok(());
        }
        let total: f64 = self.rows.iter().map(|row| row.bus_bandwidth).sum();
        writeln!(f, "# Avg bus bandwidth    : {:.2}", total / self.rows.len() as f64)
    }
}
