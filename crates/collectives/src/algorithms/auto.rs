//! The choice of an algorithm by operation, size and layout.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::estimate::Estimate;
use super::{Direct, Domains, Ring, Tree};
use crate::{Algorithm, Call, Layout, Operation, Plan, Tuning};

/// Chooses among NCCL's usual algorithms. An allreduce takes a tree or a ring, whichever a
/// latency-bandwidth estimate finds faster; other operations take a ring if they can, and
/// otherwise go direct.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Auto {}

impl Algorithm for Auto {
    fn supports(&self, _: Operation) -> bool {
        true
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        if call.operation == Operation::Allreduce && tree_is_faster(call, group, tuning) {
            Tree::default().plan(call, group, tuning)
        } else if Ring::default().supports(call.operation) {
            Ring::default().plan(call, group, tuning)
        } else {
            Direct::default().plan(call, group, tuning)
        }
    }

    fn is_selector(&self) -> bool {
        true
    }
}

fn tree_is_faster(call: &Call, group: &Layout, tuning: &Tuning) -> bool {
    let domains = Domains::new(group);
    let estimate = Estimate { call, domains: &domains, speeds: group.speeds(), tuning };
    let [tree, ring] = [false, true].map(|is_ring| estimate.seconds(estimate.best(is_ring)));
    domains.count() > 1 && group.members() > 2 && tree < ring
}
