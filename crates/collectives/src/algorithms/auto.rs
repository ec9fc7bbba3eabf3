//! The choice of an algorithm by operation, size and layout.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::domains::Domains;
use super::{Direct, PIECES_PER_HOP, Ring, Tree, tree};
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
}

fn tree_is_faster(call: &Call, group: &Layout, tuning: &Tuning) -> bool {
    let (domains, speeds) = (Domains::new(group), group.speeds());
    if domains.count() == 1 || group.members() == 2 {
        return false;
    }
    let nics = domains.nics().min(domains.channels(call.size, tuning)).max(1);
    let over_nics = speeds.nic.time_to_send(call.size).as_secs_f64() / f64::from(nics);
    let over_scale_up = match domains.largest() {
        1 => 0.0,
        _ => speeds.scale_up.time_to_send(call.size).as_secs_f64(),
    };
    let there_and_back = |steps: u32, crossings: u32| {
        let in_steps = f64::from(steps) * tuning.step_latency.as_secs_f64();
        2.0 * (in_steps + f64::from(crossings) * speeds.latency.as_secs_f64())
    };

    let ring_volume = Operation::Allreduce.bus_factor(group.members());
    let ring = there_and_back(group.members() - 1, domains.count())
        + ring_volume * over_nics.max(over_scale_up);

    // A domain of a tree sends the buffer twice, unless it has only one other to send to.
    let nic_volume = f64::from((domains.count() - 1).min(2));
    let scale_up_volume = Operation::Allreduce.bus_factor(domains.largest());
    let filling = 1.0 + 1.0 / f64::from(PIECES_PER_HOP);
    let height = tree::height(&domains);
    let tree = there_and_back(height, height + 1 - domains.largest())
        + filling * (nic_volume * over_nics).max(scale_up_volume * over_scale_up);
    tree < ring
}
