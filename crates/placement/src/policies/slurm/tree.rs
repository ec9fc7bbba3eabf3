//! `slurm-tree`.
//!
//! Slurm goes through all leaves in the order of the file, and keeps the better of each and the
//! best so far. Of consecutive leaves under the same switches only one can win, so such a *run*
//! enters with its best leaf alone.

use std::cmp::{Ordering, Reverse};
use std::collections::VecDeque;
use std::sync::Arc;

use packetloom_topology::{Domains, SwitchTable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Plugin;
use crate::policies::packing::Share;
use crate::policies::room_index::RoomIndex;
use crate::{Cluster, Decision, PlacementModel, Policy, Request};

const RACKS: usize = Domains::RACK_LEVEL;
/// The run of a rack that the file leaves out.
const UNLISTED: u32 = u32::MAX;

/// Stays under one root. Takes the tightest leaf that holds the job, or else starts under the
/// tightest switch that does, and adds the leaves nearest to those that it has.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SlurmTree {}

impl PlacementModel for SlurmTree {
    fn policy(&self, cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        let domains = cluster.domains();
        let (graph, keys) = match domains.switch_table() {
            Some(table) => Graph::new(table, domains),
            None => Graph::new(&table_of(domains), domains),
        };
        let idle = vec![0; graph.runs];
        let mut tree =
            Tree { graph: Arc::new(graph), leaves: RoomIndex::new(keys), idle, largest_job: 0 };
        tree.update(cluster);
        tree.largest_job = tree.room_below(|_| true).into_iter().max().unwrap_or(0);
        Box::new(tree)
    }

    fn reads_traffic(&self) -> bool {
        false
    }
}

/// A switch for each domain, from the racks up.
fn table_of(domains: &Domains) -> SwitchTable {
    let (mut table, levels) = (SwitchTable::default(), &domains.levels()[RACKS..]);
    for (index, level) in levels.iter().enumerate() {
        let first_above = table.parents.len() as u32 + level.count();
        table.parents.extend((0..level.count()).map(|domain| {
            let above = levels.get(index + 1).map(|up| up.domain_of(level.hosts(domain)[0]));
            Vec::from_iter(above.map(|above| first_above + above))
        }));
    }
    let hosts = domains.cluster().hosts(0).iter();
    table.leaf_of_host = hosts.map(|&host| Some(domains.racks().domain_of(host))).collect();
    table
}

/// The runs of leaves, and then the switches above them, each in the order of the file.
struct Graph {
    runs: usize,
    vertices: Vec<Vertex>,
}

#[derive(Clone, Default)]
struct Vertex {
    /// Of a switch's parents, Slurm climbs to the last.
    parents: Vec<usize>,
    children: Vec<usize>,
    height: u32,
    /// For a run, itself and every switch above it.
    ancestors: Vec<usize>,
}

impl Graph {
    /// Also returns each rack's run and its place in the file.
    fn new(table: &SwitchTable, domains: &Domains) -> (Self, Vec<(u32, u32)>) {
        let (parents, racks) = (&table.parents, domains.racks());
        let leaf_of = |rack| table.leaf_of_host[racks.hosts(rack)[0].index()];
        let mut leaves = Vec::from_iter((0..racks.count()).filter_map(leaf_of));
        leaves.sort_unstable();
        let above = |leaf: &u32| &parents[*leaf as usize];
        let runs =
            Vec::from_iter(leaves.chunk_by(|a, b| above(a) == above(b) && !above(a).is_empty()));
        let mut uppers = parents.concat();
        uppers.sort_unstable();
        uppers.dedup();
        let vertex_of = |upper: &u32| runs.len() + uppers.partition_point(|other| other < upper);
        let vertex = |switch: &u32| Vertex {
            parents: above(switch).iter().map(vertex_of).collect(),
            ..Vertex::default()
        };
        let vertices = runs.iter().map(|run| &run[0]).chain(&uppers).map(vertex).collect();
        let mut graph = Self { runs: runs.len(), vertices };
        graph.link();
        let key = |leaf: u32| (runs.partition_point(|run| run[0] <= leaf) as u32 - 1, leaf);
        (graph, (0..racks.count()).map(|rack| leaf_of(rack).map_or((UNLISTED, 0), key)).collect())
    }

    /// Works out the children, heights and ancestors from the parents.
    fn link(&mut self) {
        for child in 0..self.vertices.len() {
            for parent in self.vertices[child].parents.clone() {
                self.vertices[parent].children.push(child);
            }
        }
        for run in 0..self.runs {
            let (mut ancestors, mut tier, mut height) = (Vec::new(), vec![run], 0);
            while !tier.is_empty() {
                for &at in &tier {
                    self.vertices[at].height = self.vertices[at].height.max(height);
                }
                ancestors.extend_from_slice(&tier);
                tier = tier.iter().flat_map(|&at| &self.vertices[at].parents).copied().collect();
                tier.sort_unstable();
                tier.dedup();
                height += 1;
            }
            ancestors.sort_unstable();
            ancestors.dedup();
            self.vertices[run].ancestors = ancestors;
        }
    }

    fn parent(&self, vertex: usize) -> Option<usize> {
        self.vertices[vertex].parents.last().copied()
    }

    /// The links from a leaf of `run` to another leaf of each run.
    fn distances(&self, run: usize) -> Vec<u32> {
        let (mut links, mut open) = (vec![None; self.vertices.len()], VecDeque::from([(run, 0)]));
        // The run itself is left unmarked, so that it is reached again by way of its parent.
        while let Some((at, so_far)) = open.pop_front() {
            for &next in self.vertices[at].parents.iter().chain(&self.vertices[at].children) {
                if links[next].is_none() {
                    links[next] = Some(so_far + 1);
                    open.push_back((next, so_far + 1));
                }
            }
        }
        links[..self.runs].iter().map(|links| links.unwrap_or(0)).collect()
    }
}

#[derive(Clone)]
struct Tree {
    graph: Arc<Graph>,
    /// The racks, grouped by run.
    leaves: RoomIndex,
    /// The idle GPUs of each run.
    idle: Vec<u32>,
    largest_job: u32,
}

impl Policy for Tree {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        super::place(self, request.gpus, cluster).into()
    }

    fn largest_job(&self) -> Option<u32> {
        Some(self.largest_job)
    }
}

impl Plugin for Tree {
    fn level(&self) -> usize {
        RACKS
    }

    fn choose(&mut self, gpus: u32, cluster: &Cluster) -> Option<Vec<Share>> {
        self.update(cluster);
        let graph = Arc::clone(&self.graph);
        let roomy = self.room_below(|_| true).into_iter().enumerate().filter(|it| it.1 >= gpus);
        let (top, _) = roomy.max_by_key(|&(vertex, _)| graph.vertices[vertex].height)?;
        let is_below = |run: usize| graph.vertices[run].ancestors.contains(&top);
        let runs =
            Vec::from_iter((0..graph.runs).filter(|&run| self.idle[run] > 0 && is_below(run)));
        let mut search =
            Search { room: self.room_below(is_below), distance: vec![0; graph.runs], left: gpus };
        let mut shares = Vec::new();
        loop {
            let Leaf { rack, run, room } = self.best_leaf(&runs, &search)?;
            shares.push(Share { domain: rack, gpus: room.min(search.left) });
            if room >= search.left {
                return Some(shares);
            }
            // The next update gives it back.
            self.leaves.set_room(rack, 0);
            self.idle[run] -= room;
            search.take(&graph, run, room);
        }
    }

    fn may_join(&self, a: u32, b: u32) -> bool {
        let above = |rack| match self.leaves.group(rack) {
            UNLISTED => &[][..],
            run => &self.graph.vertices[run as usize].ancestors[..],
        };
        above(a).iter().any(|switch| above(b).contains(switch))
    }
}

impl Tree {
    fn update(&mut self, cluster: &Cluster) {
        for (rack, before) in self.leaves.update(cluster.idle_gpus(RACKS)) {
            if let Some(idle) = self.idle.get_mut(self.leaves.group(rack) as usize) {
                *idle = *idle + self.leaves.room(rack) - before;
            }
        }
    }

    /// For each vertex, the idle GPUs of the runs below it that count.
    fn room_below(&self, counts: impl Fn(usize) -> bool) -> Vec<u32> {
        let mut room = vec![0; self.graph.vertices.len()];
        for run in (0..self.graph.runs).filter(|&run| self.idle[run] > 0 && counts(run)) {
            self.graph.vertices[run].ancestors.iter().for_each(|&at| room[at] += self.idle[run]);
        }
        room
    }

    fn best_leaf(&self, runs: &[usize], search: &Search) -> Option<Leaf> {
        let best_of = |&run: &usize| {
            let fitting = self.leaves.tightest(run as u32, search.left).next();
            let rack = fitting.or_else(|| self.leaves.emptiest(run as u32).next())?;
            Some(Leaf { rack, run, room: self.leaves.room(rack) })
        };
        let better = |best, next| if search.prefers(&self.graph, next, best) { next } else { best };
        runs.iter().filter_map(best_of).reduce(better)
    }
}

#[derive(Clone, Copy)]
struct Leaf {
    rack: u32,
    run: usize,
    room: u32,
}

/// One job's choice so far.
struct Search {
    /// By vertex.
    room: Vec<u32>,
    /// By run, summed over the leaves taken.
    distance: Vec<u32>,
    left: u32,
}

impl Search {
    fn take(&mut self, graph: &Graph, run: usize, gpus: u32) {
        self.left -= gpus;
        for above in std::iter::successors(graph.parent(run), |&at| graph.parent(at)) {
            self.room[above] = self.room[above].saturating_sub(gpus);
        }
        self.distance.iter_mut().zip(graph.distances(run)).for_each(|(sum, links)| *sum += links);
    }

    /// Where neither leaf holds the rest of the job, the switches above them are compared. A nearer
    /// leaf wins only if it, or the switch that stands for it, does hold the rest.
    fn prefers(&self, graph: &Graph, next: Leaf, best: Leaf) -> bool {
        let (mut own, mut other) = ((next.run, next.room), (best.run, best.room));
        while own.1.max(other.1) < self.left
            && let (Some(a), Some(b)) = (graph.parent(own.0), graph.parent(other.0))
            && a != b
        {
            (own, other) = ((a, self.room[a]), (b, self.room[b]));
        }
        let merit = |(vertex, room): (usize, u32)| {
            let fit = if room >= self.left { (true, u32::MAX - room) } else { (false, room) };
            (fit, Reverse(graph.vertices[vertex].height))
        };
        match self.distance[next.run].cmp(&self.distance[best.run]) {
            Ordering::Less => own.1 >= self.left,
            Ordering::Equal => merit(own) > merit(other),
            Ordering::Greater => false,
        }
    }
}
