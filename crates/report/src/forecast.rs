//! The result of `packetloom run --dry-run`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Fidelity, Nanos, Scale, human};

/// What a run would take. Nothing was simulated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Forecast {
    /// The level at which it would be simulated.
    pub fidelity: Fidelity,
    /// Whether the work would be scaled, or simulated at the hybrid level.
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
    /// At the hybrid level: about the most packet-hops that it would simulate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated_packet_hops: Option<u64>,
    /// A rough guess at the seconds that one thread needs; at the hybrid level, at most.
    pub wall_s: f64,
    /// A rough guess at the memory, without long queues; null at the hybrid level.
    pub memory_bytes: Option<u64>,
    /// For a long run that the hybrid level could make: a sentence that says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<String>,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (jobs, gpus) = (human::counted(self.jobs, "job"), human::counted(self.gpus, "GPU"));
        writeln!(f, "The inputs are valid: {jobs} on {gpus}. Nothing was simulated.")?;
        let caveats = [self.fidelity.caveat(), self.scale.caveat()];
        caveats.iter().flatten().try_for_each(|caveat| writeln!(f, "{caveat}"))?;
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
        let wall = wall_time(self.wall_s);
        match self.simulated_packet_hops.map(|hops| human::counted(hops, "packet-hop")) {
            Some(hops) => writeln!(
                f,
                "Wall time       up to roughly {wall} on one thread, to simulate up to {hops}"
            )?,
            None => writeln!(
                f,
                "Wall time       roughly {wall} on one thread; half to three times that is usual"
            )?,
        }
        if let Some(memory) = self.memory_bytes.map(human::bytes) {
            writeln!(f, "Memory          roughly {memory}; long queues can treble that")?;
        }
        self.suggestion.iter().try_for_each(|suggestion| writeln!(f, "\n{suggestion}"))
    }
}

impl Forecast {
    /// Suggests the hybrid level, which would take up to `wall_s`.
    pub fn suggest_hybrid(&mut self, wall_s: f64) {
        let wall = wall_time(wall_s);
        let text =
            format!("--fidelity hybrid gives an approximate result in up to roughly {wall}.");
        self.suggestion = Some(text);
    }
}

fn wall_time(seconds: f64) -> String {
    let (amount, unit) = match seconds {
        ..120.0 => (seconds.max(0.1), "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    format!("{amount:.1} {unit}")
}
