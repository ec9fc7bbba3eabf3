//! NVLink SHARP: the switch of a scale-up domain sums its GPUs' buffers, and multicasts the result.
//!
//! Each member owns one part. The messages are those of a direct reduce-scatter and allgather, so
//! that each member waits for all the others, and their
//! [padding](crate::Message::padding) leaves on each port what the switch would.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Auto, Direct, Domains, auto, hierarchical, tree};
use crate::figures::Figures;
use crate::style::Family;
use crate::{Algorithm, Call, Layout, Operation, Pipeline, Plan, Tuning};

/// NCCL's NVLS within one scale-up domain, and its NVLSTree across several: the NVSwitch sums, and
/// each GPU takes its part through a double binary tree. It needs Hopper or later, and equally many
/// ranks in each domain; otherwise the choice is left to `auto`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Nvls {}

impl Algorithm for Nvls {
    fn supports(&self, operation: Operation) -> bool {
        operation == Operation::Allreduce
    }

    fn serves(&self, operation: Operation, group: &Layout) -> bool {
        self.supports(operation) && family(&Domains::new(group)).is_some()
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        let domains = Domains::new(group);
        let has_switch = Figures::new(&domains, group.speeds(), tuning).nvls().is_some();
        let Some(family) = family(&domains).filter(|_| has_switch) else {
            return Auto::default().plan(call, group, tuning);
        };
        auto::fastest(&[family], call, (group, domains), tuning)
    }
}

/// Which of the two suits these domains, if either does.
pub(super) fn family(domains: &Domains) -> Option<Family> {
    let are_equal = domains.largest() * domains.count() == domains.members();
    let family = if domains.count() == 1 { Family::Nvls } else { Family::NvlsTree };
    (are_equal && domains.largest() > 1).then_some(family)
}

pub(super) fn plan(
    call: &Call,
    group: &Layout,
    pipeline: Pipeline,
    tuning: &Tuning,
) -> Box<dyn Plan> {
    let rows = group.gather(|location| location.domain);
    let all_at_once = Direct { window: u32::MAX, ..Direct::default() };
    let across = |call: &Call, heads: &Layout| tree::plan(call, Domains::new(heads), pipeline);
    hierarchical::grid(call, group, &rows, (&all_at_once, &across), pipeline, tuning)
}
