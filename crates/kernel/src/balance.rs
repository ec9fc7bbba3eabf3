//! Sharing the nodes among the shards by the load that they have shown.

use std::{mem, sync::Arc};

use packetloom_units::Time;
use parking_lot::Mutex;

use crate::{Model, NodeId, Plan, exchange::Exchange, shard::Shard};

/// Nodes move only if that takes at least this share off the busiest shard.
const WORTHWHILE_GAIN: f64 = 0.04;

/// Cuts the nodes into `shards` runs of about equal load, keeping each group whole. Returns the
/// first node of each run, and then the node count.
pub(crate) fn cut(plan: &Plan, loads: &[u64], shards: usize) -> Vec<u32> {
    let total: u64 = loads.iter().sum();
    let mut bounds = vec![0];
    let (mut node, mut before) = (0, 0);
    for shard in 1..shards {
        let share = (u128::from(total) * shard as u128 / shards as u128) as u64;
        while node < loads.len() && before + loads[node] / 2 < share {
            (node, before) = (node + 1, before + loads[node]);
        }
        bounds.push(plan.group_of(NodeId(node as u32)).map_or(node as u32, |group| group.start));
    }
    bounds.push(plan.nodes);
    bounds
}

/// Weighs the load since the last call and moves nodes if that helps. Says whether any moved.
pub(crate) fn rebalance<M: Model>(
    shards: &[Mutex<Shard<M>>],
    exchange: &Exchange<M>,
    plan: &Arc<Plan>,
) -> bool {
    let mut shards: Vec<_> = shards.iter().map(Mutex::lock).collect();
    let slots = shards.iter_mut().flat_map(|shard| &mut shard.slots);
    let loads: Vec<u64> = slots.map(|slot| mem::take(&mut slot.load)).collect();
    let firsts = shards.iter().map(|shard| shard.context.post.first);
    let present: Vec<u32> = firsts.chain([plan.nodes]).collect();
    let bounds = cut(plan, &loads, shards.len());
    if heaviest(&loads, &bounds) >= heaviest(&loads, &present) * (1.0 - WORTHWHILE_GAIN) {
        return false;
    }
    let mut fresh: Vec<Shard<M>> =
        (0..shards.len()).map(|number| Shard::new(number, &bounds, plan.clone())).collect();
    for shard in &mut shards {
        shard.receive_until(Time::ZERO, exchange);
        move_nodes(shard, &mut fresh, &bounds);
    }
    for (shard, mut fresh) in shards.iter_mut().zip(fresh) {
        fresh.context.tally = mem::take(&mut shard.context.tally);
        **shard = fresh;
    }
    true
}

/// The shard that holds `node`.
pub(crate) fn shard_of(bounds: &[u32], node: NodeId) -> usize {
    bounds.partition_point(|&first| first <= node.0) - 1
}

fn heaviest(loads: &[u64], bounds: &[u32]) -> f64 {
    let load_of = |run: &[u32]| loads[run[0] as usize..run[1] as usize].iter().sum::<u64>();
    bounds.windows(2).map(load_of).max().unwrap_or(0) as f64
}

/// The new shards have no window open, so all that they are given goes to their calendars.
fn move_nodes<M: Model>(from: &mut Shard<M>, to: &mut [Shard<M>], bounds: &[u32]) {
    let post = &mut from.context.post;
    for (id, slot) in (post.first..).zip(from.slots.drain(..)) {
        let shard = &mut to[shard_of(bounds, NodeId(id))];
        shard.slots[(id - shard.context.post.first) as usize] = slot;
    }
    post.drain_active(|node, time| {
        let post = &mut to[shard_of(bounds, node)].context.post;
        post.activate((node.0 - post.first) as usize, time);
    });
    post.drain_arrivals(|node, time, message| {
        to[shard_of(bounds, node)].context.post.receive(node, time, message)
    });
    while let Some(page) = post.calendar.pop_before(Time::MAX) {
        for (node, notice) in page.parcel.notices {
            to[shard_of(bounds, node)].receive_notice(node, notice);
        }
        for (node, time) in page.alarms {
            to[shard_of(bounds, node)]
                .context
                .post
                .calendar
                .page_for(time)
                .alarms
                .push((node, time));
        }
    }
}
