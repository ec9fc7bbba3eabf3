//! Placing workers on one tree, and the first pass: the least load of the busiest link.
//!
//! A worker sends one stream. A switch that sums turns the streams that enter it into one, and any
//! other passes them all on. The job ends at the first switch that sums all of its workers. A link
//! that carries `s` of its streams has the load `(load + s × demand) / capacity`.
//!
//! A table of loads by worker count would take O(nodes × workers²). But a ceiling on the load only
//! limits each link's streams, and then it is best to keep those that hold the most workers. So one
//! greedy pass tests a ceiling exactly, and a bisection finds the least.

use std::cmp::Reverse;

pub(super) struct Problem {
    /// The root first, and each node after its parent.
    pub nodes: Vec<Node>,
    pub workers: u32,
    /// The rate of one stream.
    pub demand: f64,
}

/// A host or a switch, with the link to its parent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub parent: u32,
    pub load: f64,
    pub capacity: f64,
    /// The workers that it can take itself.
    pub room: u32,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Sums,
    Relays,
    /// It has a unit with no room. If streams met in it, the job would fall back to its hosts.
    Full,
}

impl Node {
    /// The load of its link, with `rate` more on it.
    pub fn load_with(&self, rate: f64) -> f64 {
        (self.load + rate) / self.capacity
    }
}

impl Problem {
    pub fn load_with(&self, node: &Node, streams: u32) -> f64 {
        node.load_with(f64::from(streams) * self.demand)
    }

    /// The most streams that may leave `node` if no load is to exceed `ceiling`.
    pub fn most_streams(&self, node: &Node, ceiling: f64) -> u32 {
        let about = ((ceiling * node.capacity - node.load) / self.demand).min(self.workers.into());
        // Rounding may have put that one out either way.
        let mut streams = (about as u32 + 1).min(self.workers);
        while streams > 0 && self.load_with(node, streams) > ceiling {
            streams -= 1;
        }
        streams
    }

    /// The least load of the job's busiest link, if that is at most `ceiling`.
    pub fn least_peak(&self, ceiling: f64) -> Option<f64> {
        if !self.fits_under(ceiling) {
            return None;
        }
        let mut loads = self.possible_loads();
        loads.sort_unstable_by(f64::total_cmp);
        loads.dedup();
        loads.get(loads.partition_point(|&load| !self.fits_under(load))).copied()
    }

    fn possible_loads(&self) -> Vec<f64> {
        let (mut loads, mut entering) = (vec![0.0], vec![0; self.nodes.len()]);
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let most = if node.role == Role::Relays { self.workers } else { 1 };
            let leaving = most.min(entering[index] + node.room);
            entering[node.parent as usize] += leaving;
            loads.extend((1..=leaving).map(|streams| self.load_with(node, streams)));
        }
        loads
    }

    fn fits_under(&self, ceiling: f64) -> bool {
        // A stream is the most workers that it can hold.
        let (mut entering, mut streams) = (vec![Vec::new(); self.nodes.len()], Vec::new());
        for (index, node) in self.nodes.iter().enumerate().rev() {
            streams.clear();
            streams.append(&mut entering[index]);
            streams.extend(std::iter::repeat_n(1, node.room as usize));
            let mut most = self.most_streams(node, ceiling) as usize;
            match node.role {
                Role::Relays => {}
                Role::Full => most = most.min(1),
                Role::Sums => {
                    let workers: u32 = streams.drain(..).sum();
                    if workers >= self.workers {
                        return true;
                    }
                    streams.push(workers);
                }
            }
            if streams.len() > most {
                streams.sort_unstable_by_key(|&workers| Reverse(workers));
                streams.truncate(most);
            }
            entering[node.parent as usize].extend_from_slice(&streams);
        }
        false
    }
}
