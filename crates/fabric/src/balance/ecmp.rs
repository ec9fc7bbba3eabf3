use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::BalancerModel;
use crate::config::Setup;

/// Each queue pair keeps to one path, picked by a hash.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Ecmp {
    /// Queue pairs per connection. Every message is split evenly among them.
    pub queue_pairs: u16,
}

impl Default for Ecmp {
    fn default() -> Self {
        Self { queue_pairs: 1 }
    }
}

impl BalancerModel for Ecmp {
    fn reorders(&self) -> bool {
        false
    }

    fn allows_pinning(&self) -> bool {
        true
    }

    fn queue_pairs(&self) -> u16 {
        self.queue_pairs
    }

    fn check(&self, _: &Setup) -> Result<(), String> {
        match self.queue_pairs {
            1..=256 => Ok(()),
            other => Err(format!("ecmp's queue_pairs must be from 1 to 256, not {other}")),
        }
    }
}
