//! The word that opens a file, which tells SimAI how to go through the rows.

use crate::Result;
use crate::input::Line;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Policy {
    /// Tensor-parallel collectives that block, and data-parallel ones in the background.
    Transformer,
    /// The same, with checkpoints.
    TransformerWithCheckpoints,
    /// Only the weight gradients are sent, each before its row's input gradient is computed.
    Data,
    /// One replica, which sends each input gradient behind its row's weight gradient.
    Model,
    /// One replica, and only the forward pass.
    Inference,
    /// A series of weight gradients' collectives.
    Micro,
}

impl Policy {
    pub fn parse(line: Line, word: &str) -> Result<Self> {
        Ok(match word.to_ascii_uppercase().as_str() {
            "HYBRID_TRANSFORMER" => Self::Transformer,
            "HYBRID_TRANSFORMER_FWD_IN_BCKWD" => Self::TransformerWithCheckpoints,
            "DATA" => Self::Data,
            "MODEL" => Self::Model,
            "DISTRIBUTED_INFERENCE" => Self::Inference,
            "MICRO" => Self::Micro,
            "HYBRID_DATA_MODEL"
            | "HYBRID_MODEL_DATA"
            | "HYBRID_CUSTOMIZED"
            | "HYBRID_DLRM"
            | "HYBRID_DLRM_ENHANCED" => {
                return Err(
                    line.error(format!("the policy {word} is not supported; expected {SUPPORTED}"))
                );
            }
            _ => return Err(line.expected(&format!("a policy: {SUPPORTED}"), word)),
        })
    }

    /// Whether the model is split over all GPUs, unless the header says otherwise.
    pub fn has_one_replica(self) -> bool {
        matches!(self, Self::Model | Self::Inference)
    }
}

const SUPPORTED: &str = "HYBRID_TRANSFORMER_FWD_IN_BCKWD, HYBRID_TRANSFORMER, DATA, MODEL, \
    DISTRIBUTED_INFERENCE or MICRO";
