//! The result of `packetloom run --dry-run`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Nanos, Scale, human};

/// What a run would take. Nothing was simulated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Forecast {
    /// Whether the work would be scaled.
    pub approximate: bool,
    /// What message sizes and compute times would be multiplied by.
    pub scale: Scale,
    /// Copies included.
    pub jobs: u64,
    /// Their ranks.
    pub gpus: u64,
    /// The messages that they would send, within servers too.
    pub messages: u64,
    /// What would cross the fabric.
    pub payload_bytes: u64,
    /// The packets that takes if all are full. Small messages and losses make more.
    pub data_packets: u64,
    /// Their crossings of a link, on minimal routes.
    pub data_packet_hops: u64,
    /// A simulated time before which the run cannot end.
    pub sim_time_ns: Nanos,
    /// A rough guess at the seconds that one thread needs.
    pub wall_s: f64,
    /// A rough guess at the memory, without long queues.
    pub memory_bytes: u64,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (jobs, gpus) = (human::counted(self.jobs, "job"), human::counted(self.gpus, "GPU"));
        writeln!(f, "The inputs are valid: {jobs} on {gpus}. Nothing was simulated.")?;
        self.scale.caveat().iter().try_for_each(|caveat| writeln!(f, "{caveat}"))?;
        writeln!(f)?;
        let packets = human::counted(self.data_packets, "packet");
        let hops = human::counted(self.data_packet_hops, "packet-hop");
        writeln!(
            f,
            "Traffic         {}, at least {packets} and {hops}",
            human::bytes(self.payload_bytes)
        )?;
        writeln!(f, "Messages        {}", human::count(self.messages))?;
        writeln!(f, "Simulated time  at least {}", human::time(self.sim_time_ns.0))?;
        let (amount, unit) = match self.wall_s {
            ..120.0 => (self.wall_s.max(0.1), "s"),
            ..7200.0 => (self.wall_s / 60.0, "min"),
            _ => (self.wall_s / 3600.0, "h"),
        };
        writeln!(
            f,
            "Wall time       roughly {amount:.1} {unit} on one thread; half to three times that is usual"
        )?;
        writeln!(
            f,
            "Memory          roughly {}; long queues can treble that",
            human::bytes(self.memory_bytes)
        )
    }
}
