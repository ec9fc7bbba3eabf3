//! NCCL's choice of an algorithm, a protocol and channels for each call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::estimate::Estimate;
use super::{Direct, Domains, chunks, nvls, pat, ring, tree};
use crate::style::Family;
use crate::{Algorithm, Call, Layout, Operation, Plan, Tuning};

/// Chooses as NCCL does: of `ring`, `tree`, `nvls` and `pat`, whichever its estimate finds fastest
/// for the call. An operation that has no ring goes `direct`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Auto {}

impl Algorithm for Auto {
    fn supports(&self, _: Operation) -> bool {
        true
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        if !ring::Ring::default().supports(call.operation) {
            return Direct::default().plan(call, group, tuning);
        }
        let domains = Domains::new(group);
        fastest(&candidates(call.operation, &domains, tuning), call, (group, domains), tuning)
    }

    fn is_selector(&self) -> bool {
        true
    }
}

/// The plan of whichever of `families` NCCL's estimate prefers, with its protocol and channels.
pub(super) fn fastest(
    families: &[Family],
    call: &Call,
    (group, domains): (&Layout, Domains),
    tuning: &Tuning,
) -> Box<dyn Plan> {
    let chosen = Estimate::new(call, &domains, group.speeds(), tuning).best(families);
    let pipeline = chunks::pipeline(call, chosen, &domains, tuning);
    match chosen.0.family {
        Family::Tree => tree::plan(call, domains, pipeline),
        Family::Nvls | Family::NvlsTree => nvls::plan(call, group, pipeline, tuning),
        Family::Pat => pat::plan(call, domains, pipeline),
        _ => ring::plan(call, domains, pipeline),
    }
}

fn candidates(operation: Operation, domains: &Domains, tuning: &Tuning) -> Vec<Family> {
    // With a stated latency, which is the same for every algorithm, only rings and trees compete.
    let is_nccl = tuning.step_latency.is_none();
    let mut families = vec![Family::Ring];
    match operation {
        Operation::Allreduce if domains.members() > 2 => {
            families.extend((is_nccl || domains.count() > 1).then_some(Family::Tree));
            if is_nccl && tuning.config.nvls && domains.largest() > 2 {
                families.extend(nvls::family(domains));
            }
        }
        Operation::Allgather | Operation::ReduceScatter if is_nccl && domains.largest() == 1 => {
            families.push(Family::Pat);
        }
        _ => {}
    }
    families
}
