//! The paths between two NICs, each with an entropy that makes the ECMP hash choose it.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_topology::{LinkId, NicId};
use rustc_hash::FxHashMap;

use packetloom_flow::{Flow, FlowModel};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Path {
    pub entropy: u16,
    pub links: Vec<LinkId>,
}

/// Remembers what it has found, and so holds for one set of routes.
#[derive(Default)]
pub(super) struct PathFinder {
    known: FxHashMap<(NicId, NicId), Arc<[Path]>>,
}

/// The search ends once it has tried this many entropies for each path found. Of `n` equally
/// likely paths, one is then missed with a chance of about `n / 160,000`.
const TRIES_PER_PATH: usize = 12;
const FEWEST_TRIES: usize = 64;
/// A fabric with more paths than this has them sampled.
const MOST_PATHS: usize = 256;

impl PathFinder {
    /// In the order of their links, which puts the same spines first for every pair of NICs.
    pub fn between(&mut self, flow: &Flow, model: &FlowModel) -> Arc<[Path]> {
        Arc::clone(self.known.entry((flow.src, flow.dst)).or_insert_with(|| {
            let mut found = BTreeMap::new();
            for entropy in 0..=u16::MAX {
                let is_enough =
                    usize::from(entropy) >= FEWEST_TRIES.max(TRIES_PER_PATH * found.len());
                if is_enough || found.len() == MOST_PATHS {
                    break;
                }
                found.entry(Path::of(flow, entropy, model).links).or_insert(entropy);
            }
            found.into_iter().map(|(links, entropy)| Path { entropy, links }).collect()
        }))
    }
}

impl Path {
    pub fn of(flow: &Flow, entropy: u16, model: &FlowModel) -> Self {
        let (seed, mut links) = (model.conditions().seed, Vec::new());
        model.routes().trace(seed, flow.src, flow.dst, entropy, |port| links.push(port.link));
        Self { entropy, links }
    }
}
