//! What each node of one rank's file waits for: its data, its control dependencies and its stream.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use packetloom_units::Time;
use rustc_hash::FxHashMap;

use super::nodes::{Node, RankFile};
use crate::{Result, Warning};

/// For each node, the places in the file of the nodes that must finish first.
type Needs = Vec<Vec<usize>>;

/// A cycle of data dependencies is left in, for the schedule to refuse by name.
pub(super) fn of(file: &RankFile, warnings: &mut Vec<Warning>) -> Result<Needs> {
    let mut places = FxHashMap::default();
    for (place, node) in file.nodes.iter().enumerate() {
        if places.insert(node.id, place).is_some() {
            return Err(file.error(format!("two nodes have the id {}", node.id)));
        }
    }
    let (mut data, mut all, mut absent, mut idle) = (Needs::new(), Needs::new(), 0, 0);
    for node in &file.nodes {
        let needs =
            Vec::from_iter(node.dependencies.iter().filter_map(|id| places.get(id)).copied());
        let others = node.control.iter().filter(|&&id| id != node.id);
        let control = Vec::from_iter(others.filter_map(|id| places.get(id)).copied());
        absent += node.dependencies.len() - needs.len();
        idle += node.control.len() - control.len();
        all.push([&needs[..], &control].concat());
        data.push(needs);
    }
    let mut warn = |message: String| warnings.push(file.error(message).into_warning());
    if absent > 0 {
        warn(format!("{absent} dependencies name nodes that are absent, and are ignored"));
    }
    let (mut needs, order) = if let Some(order) = sorted(&all) {
        if idle > 0 {
            warn(format!("{idle} ctrl_deps name their own node or an absent one, and are ignored"));
        }
        (all, order)
    } else {
        let Some(order) = sorted(&data) else { return Ok(data) };
        warn("its ctrl_deps form a cycle, so only its data_deps are followed".into());
        (data, order)
    };
    let mut latest = FxHashMap::default();
    for place in in_launch_order(&file.nodes, &needs, order) {
        let stream = file.nodes[place].stream;
        needs[place].extend(stream.and_then(|stream| latest.insert(stream, place)));
    }
    Ok(needs)
}

/// The order of the file as far as `needs` allow, unless they form a cycle.
fn sorted(needs: &Needs) -> Option<Vec<usize>> {
    let mut dependents = vec![Vec::new(); needs.len()];
    for (later, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|&earlier| dependents[earlier].push(later));
    }
    let mut unmet = Vec::from_iter(needs.iter().map(Vec::len));
    let mut ready: BinaryHeap<_> =
        (0..needs.len()).filter(|&at| unmet[at] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(needs.len());
    while let Some(Reverse(place)) = ready.pop() {
        order.push(place);
        for &later in &dependents[place] {
            unmet[later] -= 1;
            ready.extend((unmet[later] == 0).then_some(Reverse(later)));
        }
    }
    (order.len() == needs.len()).then_some(order)
}

/// A stream runs its kernels as the host launches them, which is once the host's work that they
/// depend on is done. Communication keeps its `order`, on which the ranks must agree.
fn in_launch_order(nodes: &[Node], needs: &Needs, mut order: Vec<usize>) -> Vec<usize> {
    let (mut launched, mut last_transfer) = (vec![Time::ZERO; nodes.len()], Time::ZERO);
    for &place in &order {
        let ready = needs[place].iter().map(|&earlier| launched[earlier]).max().unwrap_or_default();
        launched[place] = ready.saturating_add(nodes[place].host_time());
        if nodes[place].communicates() {
            last_transfer = last_transfer.max(ready);
            launched[place] = last_transfer;
        }
    }
    order.sort_by_key(|&place| launched[place]);
    order
}
