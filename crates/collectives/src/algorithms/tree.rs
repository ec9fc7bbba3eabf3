//! The double binary tree of Sanders, Speck and Träff, with a chain inside each scale-up domain.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::auto;
use super::domains::{Domains, Place};
use crate::style::Family;
use crate::{Algorithm, Call, Layout, Operation, Piece, Pipeline, Plan, Step, Transfer, Tuning};

/// Two binary trees over the scale-up domains, each carrying half of the data. A domain that
/// forwards in one tree is a leaf of the other. Latency grows with the logarithm of the ranks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Tree {}

impl Algorithm for Tree {
    fn supports(&self, operation: Operation) -> bool {
        matches!(operation, Operation::Allreduce | Operation::Broadcast | Operation::Reduce)
    }

    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan> {
        auto::fastest(&[Family::Tree], call, (group, Domains::new(group)), tuning)
    }
}

/// The trees for the pieces of `pipeline`.
pub(super) fn plan(call: &Call, mut domains: Domains, pipeline: Pipeline) -> Box<dyn Plan> {
    let links = if call.operation.has_root() { 1 } else { domains.nics() };
    if call.operation.has_root() {
        domains.enter_at(call.root);
    }
    Box::new(TreePlan {
        operation: call.operation,
        pipeline,
        root_domain: domains.place(call.root, 0).domain,
        links,
        alternates: call.operation.has_root() || !pipeline.channels().is_multiple_of(2 * links),
        domains,
    })
}

/// The hops from the root to the farthest member.
pub(super) fn height(domains: &Domains) -> u32 {
    domains.count().next_power_of_two().ilog2() + domains.largest() - 1
}

struct TreePlan {
    operation: Operation,
    pipeline: Pipeline,
    domains: Domains,
    root_domain: u32,
    /// The ports over which the channels are dealt.
    links: u32,
    /// Whether a channel's pieces take the two trees in turn, as it has no twin for the other.
    alternates: bool,
}

/// Wait for the children's sums.
const COLLECT: u32 = 0;
/// Send the sum to the parent, and wait for the result.
const EXCHANGE: u32 = 1;
/// Send the result to the children.
const SPREAD: u32 = 2;

impl Plan for TreePlan {
    fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    fn steps(&self) -> u32 {
        3
    }

    fn period(&self) -> Option<u32> {
        Some(2)
    }

    fn step(&self, member: u32, piece: &Piece, index: u32, step: &mut Step) {
        let goes_up = self.operation != Operation::Broadcast;
        let comes_down = self.operation != Operation::Reduce;
        let place = self.domains.place(member, piece.channel);
        let rank = |peer| self.domains.location(peer).rank;
        let transfer = |peer, awaited_in| Transfer {
            rail: self.domains.rail(member, peer, piece.channel),
            ..Transfer::new(rank(peer), awaited_in, piece.data.clone(), awaited_in == COLLECT)
        };
        match index {
            COLLECT if goes_up => step.receives.extend(self.children(place, piece).map(rank)),
            EXCHANGE => {
                let parent = self.parent(place, piece);
                step.sends.extend(parent.filter(|_| goes_up).map(|peer| transfer(peer, COLLECT)));
                step.receives.extend(parent.filter(|_| comes_down).map(rank));
                step.awaits_acks = !comes_down;
                step.relays = self.children(place, piece).next().is_some();
            }
            SPREAD if comes_down => {
                step.sends.extend(self.children(place, piece).map(|peer| transfer(peer, EXCHANGE)));
                step.awaits_acks = !goes_up;
                step.relays = goes_up || self.parent(place, piece).is_some();
            }
            _ => {}
        }
    }
}

impl TreePlan {
    fn parent(&self, place: Place, piece: &Piece) -> Option<u32> {
        let parent = match place.offset.checked_sub(1) {
            Some(offset) => Place { offset, ..place },
            None => self.head(parent_label(self.label(place, piece), self.last_label())?, piece),
        };
        Some(self.domains.member(parent, piece.channel))
    }

    fn children(&self, place: Place, piece: &Piece) -> impl Iterator<Item = u32> {
        let next = Place { offset: place.offset + 1, ..place };
        let in_chain = (next.offset < self.domains.size(place.domain)).then_some(next);
        let labels = match place.offset {
            0 => child_labels(self.label(place, piece), self.last_label()),
            _ => [None; 2],
        };
        let heads = labels.into_iter().flatten().map(|label| self.head(label, piece));
        heads.chain(in_chain).map(|child| self.domains.member(child, piece.channel))
    }

    fn last_label(&self) -> u32 {
        self.domains.count() - 1
    }

    /// The root's domain has label 0 in both trees. The second tree moves every other label on by
    /// one, which makes leaves of the even ones.
    fn label(&self, place: Place, piece: &Piece) -> u32 {
        match (place.domain + self.domains.count() - self.root_domain) % self.domains.count() {
            0 => 0,
            label => (label - 1 + self.tree_of(piece)) % self.last_label() + 1,
        }
    }

    /// The first member of the domain with this label.
    fn head(&self, label: u32, piece: &Piece) -> Place {
        let from_root = match label {
            0 => 0,
            _ => (label - 1 + self.last_label() - self.tree_of(piece)) % self.last_label() + 1,
        };
        Place { domain: (from_root + self.root_domain) % self.domains.count(), offset: 0 }
    }

    fn tree_of(&self, piece: &Piece) -> u32 {
        let turn = if self.alternates { piece.index } else { 0 };
        (turn + piece.channel / self.links + piece.channel % self.links) % 2
    }
}

/// Labels are in search-tree order, so a label's trailing zeros are its height above the leaves.
fn parent_label(label: u32, last: u32) -> Option<u32> {
    let low_bit = 1u32.checked_shl(label.trailing_zeros())?;
    let above = (label ^ low_bit) | (low_bit << 1);
    Some(if above <= last { above } else { label ^ low_bit })
}

fn child_labels(label: u32, last: u32) -> [Option<u32>; 2] {
    let height = label.trailing_zeros().min(31);
    let left = (label > 0 && height > 0).then(|| label - (1 << (height - 1)));
    let right = (0..height).rev().map(|level| label + (1 << level)).find(|&child| child <= last);
    [left, right]
}
