//! The level of detail at which a run is simulated.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much of a run is simulated packet by packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fidelity {
    /// Every packet.
    #[default]
    Packet,
    /// Whole transfers, at rates that short runs of packets measure. It is approximate.
    Hybrid,
}

impl Fidelity {
    /// As scenarios and results spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Packet => "packet",
            Self::Hybrid => "hybrid",
        }
    }

    /// Whether every packet is simulated, so that what happens to packets can be counted.
    pub fn is_exact(self) -> bool {
        self == Self::Packet
    }

    /// The level that alone knows the field `name` of a summary, its network, a job or its engine.
    pub fn needed_for(name: &str) -> Option<Self> {
        match name {
            "drops"
            | "trims"
            | "ecn_marks"
            | "pfc_pauses"
            | "credit_stalls"
            | "acks"
            | "naks"
            | "cnps"
            | "timeouts"
            | "retransmitted_packets"
            | "out_of_order_packets"
            | "throttled_connections"
            | "completion_ns"
            | "acked_ns"
            | "latency_ns"
            | "aggregation"
            | "counters"
            | "never_acted" => Some(Self::Packet),
            "error_estimate" | "simulated_packet_hops" => Some(Self::Hybrid),
            _ => None,
        }
    }

    /// What an approximate result says of itself.
    pub(crate) fn caveat(self) -> Option<String> {
        let text = "Approximate: at the hybrid level only samples of a large run's traffic run as packets.";
        (!self.is_exact()).then(|| text.to_owned())
    }
}
