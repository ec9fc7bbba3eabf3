//! `slurm-block`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use packetloom_topology::Domains;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Plugin;
use crate::policies::packing::Share;
use crate::policies::room_index::RoomIndex;
use crate::{Cluster, Decision, PlacementModel, Policy, Request};

/// The base blocks in a block of each level, where no file says.
const USUAL_WIDTHS: [u32; 5] = [1, 2, 4, 8, 16];

/// Keeps a job inside the tightest block of the smallest size that can hold it, and on as few
/// blocks of the next size down as its own size needs.
///
/// Without a file of blocks, the base blocks are the scale-up domains where those span several
/// hosts, and else the racks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SlurmBlock {}

impl PlacementModel for SlurmBlock {
    fn policy(&self, cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        let (layout, widths) = Layout::stated(cluster).unwrap_or_else(|| Layout::assumed(cluster));
        let mut blocks = Blocks {
            domains: RoomIndex::ungrouped(layout.block_of.len() as u32),
            rooms: Rooms::new(layout.domain_of.len() as u32, &widths),
            at_start: Arc::new(Rooms::new(0, &[])),
            spans: FxHashMap::default(),
            layout: Arc::new(layout),
            can_wait: true,
        };
        blocks.update(cluster);
        blocks.at_start = Arc::new(blocks.rooms.clone());
        Box::new(blocks)
    }

    fn reads_traffic(&self) -> bool {
        false
    }
}

/// Which domains are the base blocks.
struct Layout {
    level: usize,
    /// A file may leave a domain out, and list a block that has no host.
    block_of: Vec<Option<u32>>,
    domain_of: Vec<u32>,
    /// What a base block is planned to have, or else what the largest has.
    base_gpus: u32,
    is_stated: bool,
}

impl Layout {
    /// With the base blocks in a block of each level.
    fn stated(cluster: &Cluster) -> Option<(Self, Vec<u32>)> {
        let (table, racks) = (cluster.domains().switch_table()?, cluster.domains().racks());
        let base_hosts = *table.block_sizes.first()?;
        let block_of =
            (0..racks.count()).map(|rack| table.leaf_of_host[racks.hosts(rack)[0].index()]);
        let base_gpus = base_hosts.saturating_mul(cluster.server_gpus());
        let widths = table.block_sizes.iter().map(|size| size / base_hosts).collect();
        Some((Self::new(Domains::RACK_LEVEL, block_of.collect(), base_gpus, true), widths))
    }

    fn assumed(cluster: &Cluster) -> (Self, Vec<u32>) {
        let level = if cluster.topology().scale_up().hosts > 1 { 0 } else { Domains::RACK_LEVEL };
        let (bases, hosts) =
            (&cluster.domains().levels()[level], cluster.domains().hosts_in_order());
        let (mut block_of, mut base_gpus) = (vec![None; bases.count() as usize], 0);
        for (block, hosts) in
            (0..).zip(hosts.chunk_by(|&a, &b| bases.domain_of(a) == bases.domain_of(b)))
        {
            block_of[bases.domain_of(hosts[0]) as usize] = Some(block);
            let gpus = hosts.iter().map(|&host| cluster.topology().gpus_of(host).len() as u32);
            base_gpus = base_gpus.max(gpus.sum());
        }
        (Self::new(level, block_of, base_gpus, false), USUAL_WIDTHS.to_vec())
    }

    /// The base blocks that a job's size stands for. Uneven racks count at their mean, or else
    /// large jobs would all wait for the few runs of full ones.
    fn span(&self, gpus: u32, cluster: &Cluster) -> u32 {
        if self.is_stated || gpus <= self.base_gpus {
            return gpus.div_ceil(self.base_gpus);
        }
        let all = cluster.topology().gpu_count();
        (u64::from(gpus) * self.domain_of.len() as u64).div_ceil(all.into()) as u32
    }

    fn new(level: usize, block_of: Vec<Option<u32>>, base_gpus: u32, is_stated: bool) -> Self {
        let count = block_of.iter().flatten().max().map_or(0, |&last| last as usize + 1);
        let mut domain_of = vec![0; count];
        for (domain, block) in (0..).zip(&block_of) {
            block.iter().for_each(|&block| domain_of[block as usize] = domain);
        }
        Self { level, block_of, domain_of, base_gpus, is_stated }
    }
}

#[derive(Clone)]
struct Blocks {
    layout: Arc<Layout>,
    /// The idle GPUs of each domain, as `rooms` counts them.
    domains: RoomIndex,
    rooms: Rooms,
    at_start: Arc<Rooms>,
    /// By GPUs, the base blocks that a job spans on the empty cluster.
    spans: FxHashMap<u32, u32>,
    /// Of the job that is being placed.
    can_wait: bool,
}

impl Policy for Blocks {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        self.can_wait = request.waited.is_some();
        super::place(self, request.gpus, cluster).into()
    }

    fn largest_job(&self) -> Option<u32> {
        Some((0..self.at_start.bases).map(|base| self.at_start.of_base(base)).sum())
    }
}

impl Plugin for Blocks {
    fn level(&self) -> usize {
        self.layout.level
    }

    /// Racks were not planned as blocks and may be uneven. There a job counts as larger if it could
    /// never start otherwise.
    fn choose(&mut self, gpus: u32, cluster: &Cluster) -> Option<Vec<Share>> {
        self.update(cluster);
        let least = self.layout.span(gpus, cluster);
        let span = match (self.layout.is_stated, self.can_wait) {
            (true, _) => least,
            (false, true) => {
                *self.spans.entry(gpus).or_insert_with(|| self.at_start.span_for(gpus, least))
            }
            (false, false) => self.rooms.span_for(gpus, least),
        };
        let share = |(base, gpus)| Share { domain: self.layout.domain_of[base as usize], gpus };
        Some(self.rooms.choose(gpus, span)?.into_iter().map(share).collect())
    }

    fn may_join(&self, a: u32, b: u32) -> bool {
        a == b || !(self.layout.is_stated || self.can_wait)
    }
}

impl Blocks {
    fn update(&mut self, cluster: &Cluster) {
        for (domain, _) in self.domains.update(cluster.idle_gpus(self.layout.level)) {
            if let Some(base) = self.layout.block_of[domain as usize] {
                self.rooms.set(base, self.domains.room(domain));
            }
        }
    }
}

/// The idle GPUs of the blocks of every level.
#[derive(Clone)]
struct Rooms {
    bases: u32,
    /// From the base blocks up: how many of those a block has, and the blocks. Ties go to the last.
    levels: Vec<(u32, RoomIndex)>,
}

impl Rooms {
    fn new(bases: u32, widths: &[u32]) -> Self {
        let level = |&width: &u32| {
            (width, RoomIndex::new((0..bases.div_ceil(width)).rev().map(|rank| (0, rank))))
        };
        Self { bases, levels: widths.iter().map(level).collect() }
    }

    fn of_base(&self, base: u32) -> u32 {
        self.levels[0].1.room(base)
    }

    fn set(&mut self, base: u32, room: u32) {
        let before = self.of_base(base);
        for (width, blocks) in &mut self.levels {
            blocks.set_room(base / *width, blocks.room(base / *width) + room - before);
        }
    }

    /// The fewest base blocks that a job must count as to find a block: `least`, or a power of two.
    fn span_for(&self, gpus: u32, least: u32) -> u32 {
        let mut span = least;
        while span < self.bases && self.block_for(gpus, span).is_none() {
            span = (span + 1).next_power_of_two();
        }
        span
    }

    /// The level below that of a job of `span` base blocks, and how many blocks of it the job may
    /// use. `None` if that is all that its own block has.
    fn limit(&self, span: u32) -> Option<(u32, &RoomIndex, u32)> {
        let lower = self.levels.partition_point(|(width, _)| *width < span).saturating_sub(1);
        let (width, blocks) = &self.levels[lower];
        let whole = self.levels.iter().map(|level| level.0).find(|&width| width >= span);
        let most = span.div_ceil(*width);
        (width * most != whole.unwrap_or(self.bases)).then_some((*width, blocks, most))
    }

    /// The base blocks of the tightest block in which the job keeps to its limit.
    fn block_for(&self, gpus: u32, span: u32) -> Option<Range<u32>> {
        let (width, blocks, most) = self.limit(span).unwrap_or((1, &self.levels[0].1, u32::MAX));
        let holds_it = |bases: &Range<u32>| {
            let parts = bases.start / width..bases.end.div_ceil(width);
            let mut rooms = Vec::from_iter(parts.map(|part| Reverse(blocks.room(part))));
            rooms.sort_unstable();
            rooms.iter().take(most as usize).map(|room| room.0).sum::<u32>() >= gpus
        };
        let Some((size, own)) = self.levels.iter().find(|(width, _)| *width >= span) else {
            return Some(0..self.bases).filter(holds_it);
        };
        let bases_of = |block: u32| block * size..self.bases.min((block + 1).saturating_mul(*size));
        own.tightest(0, gpus).map(bases_of).find(holds_it)
    }

    /// Base blocks, each with the GPUs to take from it.
    fn choose(&self, gpus: u32, span: u32) -> Option<Vec<(u32, u32)>> {
        let mut open = Vec::from_iter(self.block_for(gpus, span)?.filter(|&b| self.of_base(b) > 0));
        let (limit, mut entered) = (self.limit(span), BTreeSet::new());
        let (mut shares, mut left) = (Vec::new(), gpus);
        while left > 0 {
            // The tightest that holds the rest, or else the emptiest.
            let fit = |room| if room >= left { (true, u32::MAX - room) } else { (false, room) };
            let merit = |base: u32| {
                let of_part = limit.map(|(width, parts, _)| {
                    (entered.contains(&(base / width)), fit(parts.room(base / width)))
                });
                (of_part, fit(self.of_base(base)))
            };
            let base = open.remove((0..open.len()).max_by_key(|&at| merit(open[at]))?);
            entered.extend(limit.map(|(width, ..)| base / width));
            let taken = self.of_base(base).min(left);
            shares.push((base, taken));
            left -= taken;
        }
        Some(shares)
    }
}
