//! The second pass: with no load above a ceiling, the placement that uses the fewest links.
//!
//! This is a dynamic programme up the tree. A node takes in its children one at a time, and keeps
//! for each count of workers the ways that no other beats in both streams and links.

use super::problem::{Problem, Role};

pub(super) struct Solution {
    /// Its links; and then the room below its top switch, so that ties take the tightest fit.
    pub cost: (u32, u32),
    /// The node of each worker.
    pub workers: Vec<u32>,
}

/// One way to put some workers below a node.
#[derive(Clone, Copy, Default)]
struct Partial {
    workers: u32,
    streams: u32,
    links: u32,
    /// The way among the node's earlier children that it extends, and the way of the last child.
    earlier: u32,
    child: u32,
}

/// The ways below one node: at first for itself alone, and then with each child taken in.
struct Stage {
    child: usize,
    /// In order of workers.
    ways: Vec<Partial>,
}

pub(super) fn solve(problem: &Problem, ceiling: f64) -> Option<Solution> {
    let (mut children, mut room) = (vec![Vec::new(); problem.nodes.len()], Vec::new());
    for (index, node) in problem.nodes.iter().enumerate() {
        room.push(node.room);
        children[node.parent as usize].extend((index > 0).then_some(index));
    }
    let mut stages: Vec<Vec<Stage>> = problem.nodes.iter().map(|_| Vec::new()).collect();
    let (mut merger, mut best) = (Merger::new(problem.workers), None);
    for (index, node) in problem.nodes.iter().enumerate().rev() {
        let counts_streams = node.role != Role::Sums;
        let most = match node.role {
            Role::Sums => 0,
            Role::Relays => problem.most_streams(node, ceiling),
            Role::Full => problem.most_streams(node, ceiling).min(1),
        };
        let own = |workers| Partial {
            workers,
            streams: workers * u32::from(counts_streams),
            ..Partial::default()
        };
        let ways = (0..=node.room.min(problem.workers)).map(own).filter(|way| way.streams <= most);
        let mut own_stages = vec![Stage { child: index, ways: ways.collect() }];
        for &child in &children[index] {
            room[index] += room[child];
            let offers = offers(problem, child, last(&stages[child]), ceiling, counts_streams);
            let ways = merger.merge(last(&own_stages), &offers, most);
            own_stages.push(Stage { child, ways });
        }
        let whole = last(&own_stages).last().filter(|way| way.workers == problem.workers);
        if let Some(way) = whole.filter(|_| node.role == Role::Sums) {
            let found = ((way.links, room[index]), index);
            best = Some(best.map_or(found, |best| found.min(best)));
        }
        stages[index] = own_stages;
    }
    best.map(|(cost, top)| Solution { cost, workers: trace_back(&stages, top) })
}

fn last(stages: &[Stage]) -> &[Partial] {
    stages.last().map_or(&[], |stage| &stage.ways)
}

/// The `ways` of a child as its parent sees them, across the link between the two.
fn offers(
    problem: &Problem,
    child: usize,
    ways: &[Partial],
    ceiling: f64,
    counts_streams: bool,
) -> Vec<Partial> {
    let node = &problem.nodes[child];
    let (sums, is_open) = (node.role == Role::Sums, problem.most_streams(node, ceiling) > 0);
    let offer = |(index, way): (u32, &Partial)| {
        let is_used = way.workers > 0;
        let streams = if sums { u32::from(is_used) } else { way.streams };
        let may_rise = is_open && !(sums && way.workers == problem.workers);
        (!is_used || may_rise).then_some(Partial {
            streams: if counts_streams { streams } else { 0 },
            links: way.links + u32::from(is_used),
            child: index,
            ..*way
        })
    };
    (0..).zip(ways).filter_map(offer).collect()
}

/// Scratch space, by count of workers.
struct Merger {
    fronts: Vec<Vec<Partial>>,
    /// The links of the best way with no streams to count, which rules most others out quickly.
    to_beat: Vec<u32>,
}

impl Merger {
    fn new(workers: u32) -> Self {
        let counts = workers as usize + 1;
        Self { fronts: vec![Vec::new(); counts], to_beat: vec![u32::MAX; counts] }
    }

    fn merge(&mut self, ways: &[Partial], offers: &[Partial], most_streams: u32) -> Vec<Partial> {
        let most_workers = self.fronts.len() as u32 - 1;
        // Small offers go first and win ties, which leaves the workers with the earlier children.
        for offer in offers {
            let fitting = ways.partition_point(|way| way.workers + offer.workers <= most_workers);
            for (earlier, way) in (0..).zip(&ways[..fitting]) {
                let (workers, links) = (way.workers + offer.workers, way.links + offer.links);
                let streams = way.streams + offer.streams;
                if links < self.to_beat[workers as usize] && streams <= most_streams {
                    self.consider(Partial { workers, streams, links, earlier, child: offer.child });
                }
            }
        }
        let most = |ways: &[Partial]| ways.last().map_or(0, |way| way.workers);
        let reached = (most(ways) + most(offers)).min(most_workers) as usize;
        self.to_beat[..=reached].fill(u32::MAX);
        self.fronts[..=reached].iter_mut().flat_map(|front| front.drain(..)).collect()
    }

    fn consider(&mut self, new: Partial) {
        let beats = |a: &Partial, b: &Partial| a.streams <= b.streams && a.links <= b.links;
        let front = &mut self.fronts[new.workers as usize];
        if !front.iter().any(|old| beats(old, &new)) {
            front.retain(|old| !beats(&new, old));
            front.push(new);
            if new.streams == 0 {
                self.to_beat[new.workers as usize] = new.links;
            }
        }
    }
}

/// The workers of the last way of `top`, which has them all.
fn trace_back(stages: &[Vec<Stage>], top: usize) -> Vec<u32> {
    let (mut workers, mut open) = (Vec::new(), vec![(top, last(&stages[top]).len() - 1)]);
    while let Some((node, mut way)) = open.pop() {
        for stage in stages[node][1..].iter().rev() {
            open.push((stage.child, stage.ways[way].child as usize));
            way = stage.ways[way].earlier as usize;
        }
        let own = stages[node][0].ways[way].workers;
        workers.extend(std::iter::repeat_n(node as u32, own as usize));
    }
    workers
}
