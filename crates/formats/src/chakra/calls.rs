//! The peer or root of a kernel, which PyTorch's converter leaves only among the arguments of the
//! call that launched it.

use packetloom_collectives::Operation;
use rustc_hash::FxHashMap;

use super::nodes::{Kind, Node};
use super::wire;

/// A kernel's parents are `nccl:send`, `record_param_comms` and then the call, or some of those.
const MOST_LEVELS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Send,
    Receive,
    Broadcast,
}

/// By node id: what was called, and the place in its group of the rank that it names.
#[derive(Default)]
pub(super) struct Calls(FxHashMap<u64, (Verb, u32)>);

impl Calls {
    /// Each of these takes the tensors, the group and then a rank.
    pub fn note(&mut self, node: &wire::Node) {
        let verbs = [
            ("c10d::send", Verb::Send),
            ("c10d::recv_", Verb::Receive),
            ("c10d::broadcast_", Verb::Broadcast),
        ];
        let name = node.name.split(|&byte| byte == b'(').next().unwrap_or_default();
        let verb = verbs.iter().find(|(known, _)| known.as_bytes() == name);
        if let Some((&(_, verb), inputs)) = verb.zip(node.inputs.as_ref()) {
            let rank = argument(&String::from_utf8_lossy(&inputs.values), 2);
            self.0.extend(rank.map(|rank| (node.id, (verb, rank))));
        }
    }

    /// Gives each kernel the rank that its call names. A node's control dependency is its parent.
    pub fn apply(&self, nodes: &mut [Node]) {
        if self.0.is_empty() {
            return;
        }
        let parents: FxHashMap<u64, u64> =
            nodes.iter().filter_map(|node| Some((node.id, *node.control.first()?))).collect();
        for node in nodes {
            let verb = match node.kind {
                Kind::Send { .. } => Verb::Send,
                Kind::Receive { .. } => Verb::Receive,
                Kind::Collective { operation: Operation::Broadcast, .. } => Verb::Broadcast,
                _ => continue,
            };
            let above = std::iter::successors(parents.get(&node.id), |id| parents.get(id));
            let call = above.take(MOST_LEVELS).find_map(|id| self.0.get(id));
            node.named_member = call.filter(|call| call.0 == verb).map(|call| call.1);
        }
    }
}

/// A whole number in Python's spelling of a list, whose other items may be lists too.
fn argument(list: &str, index: usize) -> Option<u32> {
    let mut depth = 0i64;
    let ends_item = |c: char| {
        depth += i64::from(matches!(c, '[' | '(')) - i64::from(matches!(c, ']' | ')'));
        c == ',' && depth == 0
    };
    list.strip_prefix('[')?.strip_suffix(']')?.split(ends_item).nth(index)?.trim().parse().ok()
}
