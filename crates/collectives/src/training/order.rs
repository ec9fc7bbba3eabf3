//! The order in which a pipeline rank takes its microbatches through its chunks.

use std::collections::VecDeque;

use super::split::Split;
use crate::plan::fraction;

/// One microbatch in one chunk.
#[derive(Clone, Copy)]
pub(super) struct Unit {
    pub chunk: usize,
    pub microbatch: u32,
    /// Whether it is the first, and the last, of a group that goes through the chunk in a row.
    pub opens: bool,
    pub closes: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Turn {
    Forward(Unit),
    Backward(Unit),
    /// A forward and a backward pass, each of which computes while the other communicates.
    Both(Unit, Unit),
    /// A backward pass that leaves its weight gradients for later.
    Inputs(Unit),
    Weights(Unit),
}

impl Turn {
    /// Its forward pass and its backward pass.
    pub fn passes(self) -> [Option<Unit>; 2] {
        match self {
            Self::Forward(unit) => [Some(unit), None],
            Self::Backward(unit) | Self::Inputs(unit) => [None, Some(unit)],
            Self::Both(forward, backward) => [Some(forward), Some(backward)],
            Self::Weights(_) => [None, None],
        }
    }
}

pub(super) fn of(split: &Split<'_>, rank: u32) -> Vec<Turn> {
    if split.is_dual() { dualpipe(split, rank) } else { one_forward_one_backward(split, rank) }
}

/// Megatron's 1F1B. Interleaved, microbatches go in groups of `pp`. Those left over are dealt to
/// the groups, since a smaller one would leave ranks idle.
fn one_forward_one_backward(split: &Split<'_>, rank: u32) -> Vec<Turn> {
    let (vpp, microbatches, pp) = (split.vpp, split.microbatches, split.training.pp);
    let groups = if vpp == 1 { microbatches } else { (microbatches / pp).max(1) };
    let edge = |group| fraction(microbatches.into(), group, groups) as u32;
    let mut units = Vec::new();
    for (first, end) in (0..groups).map(|group| (edge(group), edge(group + 1))) {
        for chunk in 0..vpp as usize {
            units.extend((first..end).map(|microbatch| Unit {
                chunk,
                microbatch,
                opens: microbatch == first,
                closes: microbatch + 1 == end,
            }));
        }
    }
    let later = pp - 1 - rank;
    let ahead =
        if vpp == 1 { later } else { 2 * later + (vpp - 1) * microbatches.div_ceil(groups) };
    let mut forwards = units.iter().copied().map(Turn::Forward);
    let mut turns = Vec::from_iter(forwards.by_ref().take(ahead as usize));
    for &unit in &units {
        turns.extend(forwards.next());
        turns.push(Turn::Backward(Unit { chunk: vpp as usize - 1 - unit.chunk, ..unit }));
    }
    turns
}

/// DualPipe, in the eight phases that DeepSeek published. Half of the microbatches enter at each end.
fn dualpipe(split: &Split<'_>, rank: u32) -> Vec<Turn> {
    let (pp, half) = (split.training.pp, split.microbatches / 2);
    let from_end = rank.min(pp - 1 - rank);
    let (outer, inner) = (from_end + 1, pp / 2 - from_end - 1);
    // The chunks whose microbatches enter at the nearer and at the farther end.
    let (near, far) = if rank < pp / 2 { (0, 1) } else { (1, 0) };
    let mut order = Dual { half, ..Dual::default() };
    (0..2 * inner).for_each(|_| order.forward(near));
    for _ in 0..outer {
        order.forward(near);
        order.forward(far);
    }
    for _ in 0..inner {
        order.backward(far, true);
        order.weights();
        order.forward(far);
    }
    for round in 0..half - pp + outer {
        if round == 0 && inner == 0 {
            order.forward(near);
            order.backward(far, false);
        } else {
            order.both(near, far);
        }
        order.both(far, near);
    }
    for _ in 0..inner {
        order.backward(far, false);
        order.both(far, near);
    }
    for pass in 0..2 * outer {
        order.backward(if pass % 2 == 0 { far } else { near }, pass >= outer);
    }
    for _ in 0..inner {
        order.weights();
        order.backward(near, true);
    }
    (0..outer).for_each(|_| order.weights());
    order.turns
}

#[derive(Default)]
struct Dual {
    half: u32,
    turns: Vec<Turn>,
    /// By pass and chunk: how many microbatches have gone.
    counts: [[u32; 2]; 2],
    deferred: VecDeque<Unit>,
}

impl Dual {
    fn next(&mut self, pass: usize, chunk: usize) -> Unit {
        let microbatch = chunk as u32 * self.half + self.counts[pass][chunk];
        self.counts[pass][chunk] += 1;
        Unit { chunk, microbatch, opens: true, closes: true }
    }

    fn forward(&mut self, chunk: usize) {
        let unit = self.next(0, chunk);
        self.turns.push(Turn::Forward(unit));
    }

    fn backward(&mut self, chunk: usize, defers: bool) {
        let unit = self.next(1, chunk);
        self.deferred.extend(defers.then_some(unit));
        self.turns.push(if defers { Turn::Inputs(unit) } else { Turn::Backward(unit) });
    }

    fn both(&mut self, forward: usize, backward: usize) {
        let turn = Turn::Both(self.next(0, forward), self.next(1, backward));
        self.turns.push(turn);
    }

    fn weights(&mut self) {
        self.turns.extend(self.deferred.pop_front().map(Turn::Weights));
    }
}
