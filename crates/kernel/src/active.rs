//! Which of a shard's nodes may have work soon, and which of those have it in this window.
//!
//! Under light traffic most nodes have none, and which they are is a coin toss. So they are told
//! apart here without a branch, and with no look at the nodes themselves.

use packetloom_units::Time;

const BLOCK: usize = u64::BITS as usize;

/// A node is *active* from when something is sent to it until it has neither an event nor an inbox.
pub(crate) struct ActiveSet {
    /// By node: when it must run, whatever its inbox gets later.
    due: Vec<Time>,
    sides: [Side; 2],
}

struct Side {
    blocks: Vec<Block>,
    /// A bit for each block that has an active node, so that the others are passed over.
    active_blocks: Vec<u64>,
    /// The least of its nodes' `due`.
    earliest: Time,
}

/// A bit for each of 64 nodes.
#[derive(Clone, Copy, Default)]
struct Block {
    active: u64,
    /// On the side's last visit list.
    was_listed: u64,
}

impl ActiveSet {
    pub(crate) fn new(nodes: usize) -> Self {
        let blocks = nodes.div_ceil(BLOCK);
        let side = |()| Side {
            blocks: vec![Block::default(); blocks],
            active_blocks: vec![0; blocks.div_ceil(BLOCK)],
            earliest: Time::MAX,
        };
        Self { due: vec![Time::MAX; nodes], sides: [(); 2].map(side) }
    }

    /// No active node is due before this.
    pub(crate) fn earliest(&self) -> Time {
        self.sides[0].earliest.min(self.sides[1].earliest)
    }

    /// Sees that a node's inbox is looked at whenever its side runs, and that it runs by `time`.
    #[inline]
    pub(crate) fn activate(&mut self, side: usize, index: usize, time: Time) {
        let Side { blocks, active_blocks, earliest } = &mut self.sides[side % 2];
        blocks[index / BLOCK].active |= 1 << (index % BLOCK);
        active_blocks[index / BLOCK / BLOCK] |= 1 << (index / BLOCK % BLOCK);
        (*earliest, self.due[index]) = (time.min(*earliest), time.min(self.due[index]));
    }

    /// Says when an active node, which has just been visited, is next due.
    #[inline(always)]
    pub(crate) fn reschedule(&mut self, side: usize, index: usize, time: Time) {
        let earliest = &mut self.sides[side % 2].earliest;
        (*earliest, self.due[index]) = (time.min(*earliest), time);
    }

    /// Lists, in ascending order, the nodes of `side` that have mail or are due before `end`. Each
    /// must then be [rescheduled](Self::reschedule). One that is left out twice running loses its inbox.
    pub(crate) fn list<T>(
        &mut self,
        side: usize,
        end: Time,
        inboxes: &mut [Vec<T>],
        visit_list: &mut Vec<u32>,
    ) {
        let Side { blocks, active_blocks, earliest } = &mut self.sides[side % 2];
        let (due, mut next) = (&self.due[..inboxes.len()], Time::MAX);
        for (first_block, summary) in (0..).step_by(BLOCK).zip(active_blocks) {
            for place in set_bits(*summary) {
                let (block, first) =
                    (&mut blocks[first_block + place], (first_block + place) * BLOCK);
                let mut listed = 0;
                for bit in set_bits(block.active) {
                    let (has_mail, due) = (!inboxes[first + bit].is_empty(), due[first + bit]);
                    listed |= u64::from(has_mail | (due < end)) << bit;
                }
                visit_list.extend(set_bits(listed).map(|bit| (first + bit) as u32));
                for bit in set_bits(block.active & !listed) {
                    next = next.min(due[first + bit]);
                }
                for bit in set_bits(block.active & !listed & !block.was_listed) {
                    inboxes[first + bit] = Vec::new();
                    block.active ^= u64::from(due[first + bit] == Time::MAX) << bit;
                }
                block.was_listed = listed;
                *summary ^= u64::from(block.active == 0) << place;
            }
        }
        *earliest = next;
    }

    /// The nodes that are due at some time, and when.
    pub(crate) fn due_times(&self) -> impl Iterator<Item = (usize, Time)> {
        self.due.iter().copied().enumerate().filter(|&(_, time)| time < Time::MAX)
    }
}

#[inline(always)]
fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(bit as usize)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    /// At the edges of blocks, and of blocks of blocks.
    const NODES: [usize; 8] = [0, 1, 63, 64, 65, 4095, 4096, 4999];

    #[test]
    fn an_idle_node_keeps_its_inbox_for_one_window() {
        let (mut active, mut visit_list) = (ActiveSet::new(1), Vec::new());
        let mut inboxes = [vec![0u8]];
        active.activate(0, 0, Time::MAX);
        let kept = [(); 3].map(|()| {
            active.list(0, Time::ZERO, &mut inboxes, &mut visit_list);
            inboxes[0].clear();
            inboxes[0].capacity() > 0
        });
        assert_eq!((kept, visit_list), ([true, true, false], vec![0]));
        assert_eq!(active.sides[0].active_blocks, [0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Before each window, some nodes get mail (`None`) or an event so many windows ahead.
        #[test]
        fn the_visit_list_is_those_with_mail_or_an_event(
            windows in vec(vec((select(&NODES[..]), prop::option::of(0..6u64)), 0..4), 1..40),
        ) {
            let (mut active, mut inboxes) = (ActiveSet::new(5000), vec![Vec::new(); 5000]);
            let mut due = BTreeMap::new();
            for (now, news) in (0..).zip(windows) {
                for (node, ahead) in news {
                    let time = ahead.map_or(Time::MAX, |ahead| Time::from_ps(now + ahead));
                    if ahead.is_some() || inboxes[node].capacity() == 0 {
                        active.activate(node % 2, node, time);
                    }
                    match ahead {
                        None => inboxes[node].push(now),
                        Some(_) => _ = due.insert(node, time.min(*due.get(&node).unwrap_or(&time))),
                    }
                }
                let (side, end, mut visit_list) = (now as usize % 2, Time::from_ps(now + 1), Vec::new());
                let has_work = |node: &usize| {
                    !inboxes[*node].is_empty() || due.get(node).is_some_and(|&time| time < end)
                };
                let expected = NODES.into_iter().filter(|node| node % 2 == side).filter(has_work);
                let expected: Vec<u32> = expected.map(|node| node as u32).collect();
                active.list(side, end, &mut inboxes, &mut visit_list);
                prop_assert_eq!(&visit_list, &expected);
                for node in visit_list.into_iter().map(|node| node as usize) {
                    inboxes[node].clear();
                    due.retain(|&other, &mut time| other != node || time >= end);
                    active.reschedule(side, node, due.get(&node).copied().unwrap_or(Time::MAX));
                }
                prop_assert_eq!(active.earliest(), due.values().copied().fold(Time::MAX, Time::min));
                prop_assert!(active.due_times().eq(due.clone()));
            }
        }
    }
}
