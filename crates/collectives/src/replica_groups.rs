//! The communicators of one pipeline stage of a model that is trained in parallel.

use crate::{Activity, Call, CommunicatorId, Op, Rank, ScheduleBuilder, ScheduleError};

/// Makes the collectives of each kind of parallelism. Where that kind's groups have a single
/// rank there is nothing to do, and the answer is `None`.
#[derive(Clone, Copy, Debug)]
pub struct ReplicaGroups {
    tensor: Option<CommunicatorId>,
    data: Option<CommunicatorId>,
    expert: Option<CommunicatorId>,
    expert_data: Option<CommunicatorId>,
}

impl ReplicaGroups {
    /// Adds the groups to `builder`. Each `tp` of `ranks` in turn are a replica of the stage, and
    /// each `ep` replicas in turn share the experts.
    pub fn new(
        builder: &mut ScheduleBuilder,
        ranks: &[Rank],
        tp: u32,
        ep: u32,
    ) -> Result<Self, ScheduleError> {
        let (tp, ep) = (tp.max(1) as usize, ep.max(1) as usize);
        let mut add = |name, groups: Vec<Vec<Rank>>| {
            let is_needed = groups.iter().any(|group| group.len() > 1);
            is_needed.then(|| builder.communicator(name, groups)).transpose()
        };
        Ok(Self {
            tensor: add("tp", ranks.chunks(tp).map(<[Rank]>::to_vec).collect())?,
            data: add("dp", strided(ranks, tp))?,
            expert: add("ep", ranks.chunks(tp * ep).flat_map(|set| strided(set, tp)).collect())?,
            expert_data: add("expert dp", strided(ranks, tp * ep))?,
        })
    }

    /// Among the ranks of one replica.
    pub fn tensor(&self, call: Call) -> Option<Op> {
        Some(Op::collective(self.tensor?, call).counted_as(Activity::Tensor))
    }

    /// Among the ranks at the same position in every replica.
    pub fn data(&self, call: Call) -> Option<Op> {
        Some(Op::collective(self.data?, call).counted_as(Activity::Data))
    }

    /// Among the ranks at the same position in the replicas that share the experts.
    pub fn expert(&self, call: Call) -> Option<Op> {
        Some(Op::collective(self.expert?, call).counted_as(Activity::Expert))
    }

    /// Among the ranks that hold the same part of the same experts.
    pub fn expert_data(&self, call: Call) -> Option<Op> {
        Some(Op::collective(self.expert_data?, call).counted_as(Activity::Data))
    }
}

/// The sets of every `stride`-th rank.
pub(crate) fn strided(ranks: &[Rank], stride: usize) -> Vec<Vec<Rank>> {
    let set = |first| ranks[first..].iter().step_by(stride).copied().collect();
    (0..stride.min(ranks.len())).map(set).collect()
}
