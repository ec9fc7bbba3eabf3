//! The figures by which NCCL 2.30 chooses, from `graph/tuning.cc` unless another file is named.
//!
//! Bandwidths are in GB/s. Where there are three, they are for one, two and more scale-up domains.

use packetloom_units::{Rate, Time};

use crate::algorithms::Domains;
use crate::style::Family;
use crate::{Generation, Protocol, Speeds, Tuning};

/// What NCCL expects of one group of ranks.
pub(crate) struct Figures {
    generation: &'static OfGeneration,
    /// Which of three figures applies.
    reach: usize,
    ranks: f64,
    /// The ranks of the largest domain.
    local: f64,
    /// What a GPU's NVLinks carry, and what a domain's NICs do.
    nvlink: f64,
    network: f64,
    /// The rings or trees that its search finds, each of which is then run twice.
    pub graphs: u32,
}

struct OfGeneration {
    /// The rings within one server (`graph/search.cc`).
    graphs: u32,
    /// The most that one graph carries.
    tree: [f64; 3],
    tree_ll128: [f64; 3],
    ring_ll128: f64,
    /// LL within one server, over all channels.
    ll: f64,
    nvls: Option<OfNvls>,
}

struct OfNvls {
    efficiency: f64,
    /// The fastest that the search tries for one head (`graph/search.cc`).
    fastest: f64,
    /// The most that one head of an NVLSTree carries, on two domains and on more.
    tree: [f64; 2],
    /// From `transport/nvls.cc`.
    channels: u32,
}

const AMPERE: OfGeneration = OfGeneration {
    graphs: 12,
    tree: [24.0, 23.6, 17.8],
    tree_ll128: [20.0; 3],
    ring_ll128: 20.0,
    ll: 87.7,
    nvls: None,
};

const HOPPER: OfGeneration = OfGeneration {
    graphs: 12,
    tree: [38.7, 41.4, 36.0],
    tree_ll128: [36.7, 36.7, 29.0],
    ring_ll128: 36.7,
    ll: 141.0,
    nvls: Some(OfNvls { efficiency: 0.85, fastest: 60.0, tree: [57.7, 45.5], channels: 16 }),
};

const BLACKWELL: OfGeneration = OfGeneration {
    graphs: 16,
    tree: [70.0, 42.8, 24.0],
    tree_ll128: [55.6, 31.67, 20.0],
    ring_ll128: 40.0,
    ll: 282.0,
    nvls: Some(OfNvls { efficiency: 0.74, fastest: 90.0, tree: [96.0, 80.0], channels: 24 }),
};

/// Its graphs use 360 GB/s of NVLink's 450, and 48 of a NIC's 50 (`graph/search.cc`).
const NVLINK_EFFICIENCY: f64 = 0.8;
const NIC_EFFICIENCY: f64 = 0.96;
/// It has no more graphs across domains than this (`graph/search.cc`).
const MOST_GRAPHS: u32 = 16;
/// A larger domain is taken to reduce as fast as a server of so many GPUs.
const MOST_HEADS: f64 = 8.0;
/// LL across two domains and across more, on Intel hosts.
const LL_ACROSS: [f64; 2] = [39.0, 20.4];
/// What posting to the network costs every step of a ring that crosses it.
const POSTING: Time = Time::from_us(1);
/// PAT's time for each shard.
pub(crate) const PER_SHARD: Time = Time::from_ns(2_800);

impl Figures {
    pub fn new(domains: &Domains, speeds: Speeds, tuning: &Tuning) -> Self {
        let generation = match tuning.gpu.generation() {
            Generation::Ampere => &AMPERE,
            Generation::Hopper => &HOPPER,
            Generation::Blackwell => &BLACKWELL,
        };
        let is_alone = domains.count() <= 1;
        Self {
            generation,
            reach: domains.count().clamp(1, 3) as usize - 1,
            ranks: domains.members().into(),
            local: domains.largest().into(),
            nvlink: NVLINK_EFFICIENCY * gigabytes(speeds.scale_up),
            network: NIC_EFFICIENCY * gigabytes(speeds.nic) * f64::from(domains.nics()),
            graphs: if is_alone { generation.graphs } else { domains.entries().min(MOST_GRAPHS) },
        }
    }

    /// The bus bandwidth of an allreduce, or for PAT of an allgather. `None` if it cannot be used.
    pub fn bus_bandwidth(&self, family: Family, protocol: Protocol) -> Option<f64> {
        let ll = if self.reach == 0 { self.generation.ll } else { LL_ACROSS[self.reach - 1] };
        let ring = self.of_graphs(1.0);
        // On two domains a tree's NICs carry the buffer once, and not twice.
        let tree = (0.92 * self.of_graphs(if self.reach == 1 { 2.0 } else { 1.0 }))
            .min(f64::from(self.graphs) * self.generation.tree[self.reach]);
        match (family, protocol) {
            (Family::Ring, Protocol::Ll) => Some(ll.min(ring / 2.0)),
            (Family::Ring, Protocol::Ll128) => Some(self.ll128(family, ring, self.graphs)),
            (Family::Ring, _) => Some(ring),
            (Family::Tree, Protocol::Ll) => Some(ll.min(tree / 3.8)),
            (Family::Tree, Protocol::Ll128) => Some(self.ll128(family, tree, self.graphs)),
            (Family::Tree, _) => Some(tree),
            (Family::Pat, Protocol::Simple) => Some(0.75 * ring),
            (Family::Nvls, Protocol::Simple) => self.nvls(),
            (Family::NvlsTree, Protocol::Simple) => {
                Some(self.nvls()?.min(self.network * if self.reach == 1 { 2.0 } else { 1.0 }))
            }
            _ => None,
        }
    }

    /// Of all graphs together, if they may count on the NICs so many times.
    fn of_graphs(&self, nics: f64) -> f64 {
        match self.reach {
            0 => self.nvlink,
            _ => (nics * self.network).min(self.nvlink * self.local / (self.local - 1.0)),
        }
    }

    /// LL128's bandwidth where Simple's is `simple`, on so many `graphs`.
    pub fn ll128(&self, family: Family, simple: f64, graphs: u32) -> f64 {
        let (share, most) = match family {
            Family::Ring => (0.92, self.generation.ring_ll128),
            _ if self.reach == 0 => (7.0 / 9.0, self.generation.tree_ll128[0]),
            _ => (120.0 / 128.0, self.generation.tree_ll128[self.reach]),
        };
        (share * simple).min(most * f64::from(graphs))
    }

    /// How fast a GPU goes through LL's lines, over all channels.
    pub fn ll(&self) -> f64 {
        self.generation.ll
    }

    /// The bus bandwidth that the GPUs and their switches allow, whatever the network.
    pub fn nvls(&self) -> Option<f64> {
        let (nvls, heads) = (self.generation.nvls.as_ref()?, self.local.min(MOST_HEADS));
        let head = (self.nvlink / (heads + 1.0)).min(nvls.fastest);
        let within = 2.0 * head * nvls.efficiency * (heads - 1.0) / heads;
        let most = self.reach.checked_sub(1).map_or(f64::INFINITY, |index| nvls.tree[index]);
        (heads > 1.0).then_some(heads * within.min(most))
    }

    pub fn nvls_channels(&self) -> u32 {
        self.generation.nvls.as_ref().map_or(16, |nvls| nvls.channels)
    }

    /// Whether a graph is so fast that NCCL runs it four times (`graph/connect.cc`).
    pub fn has_fast_graphs(&self) -> bool {
        self.generation.nvls.is_some()
            && self.reach > 0
            && self.local > 1.0
            && self.of_graphs(1.0) / f64::from(self.graphs) > 45.0
    }

    /// What turns an allreduce's bus bandwidth into the bandwidth of its buffer.
    pub fn to_algorithm_bandwidth(&self) -> f64 {
        self.ranks / (2.0 * (self.ranks - 1.0).max(1.0))
    }

    /// Of the launch, of a hop within a scale-up domain, and of a hop across the network.
    pub fn latencies(&self, family: Family, protocol: Protocol) -> [Time; 3] {
        // Ranks that share a domain hide part of the network's latency from a ring.
        let is_hidden = self.local > 1.0;
        let [launch, within, across] = match (family, protocol) {
            // Its 25 µs are a launch and two steps.
            (Family::Nvls | Family::NvlsTree, _) => [17_000, 4_000, 20_900],
            // Its rounds overlap, so that each shows only a part of a hop.
            (Family::Pat, _) => [8_000, 4_000, 4_000],
            (Family::Ring, Protocol::Ll) => [6_600, 600, if is_hidden { 2_700 } else { 5_000 }],
            (_, Protocol::Ll) => [6_800, 600, 5_000],
            (Family::Ring, Protocol::Ll128) => {
                [14_000, 1_900, if is_hidden { 4_000 } else { 8_500 }]
            }
            (_, Protocol::Ll128) => [14_000, 1_250, 8_500],
            (Family::Ring, _) => [8_400, 3_400, 14_000],
            _ => [8_400, 4_000, 14_000],
        }
        .map(Time::from_ns);
        let posts = family == Family::Ring && self.reach > 0;
        [launch, if posts { within.max(POSTING) } else { within }, across]
    }
}

/// The share of its bandwidth that NCCL expects a tree to reach at `bytes`. It only steers the choice.
pub(crate) fn tree_correction(protocol: Protocol, bytes: u64) -> f64 {
    // In tenths, for each doubling from 64 bytes.
    let tenths: [u8; 23] = match protocol {
        Protocol::Ll => {
            [10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10]
        }
        Protocol::Ll128 => {
            [10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10]
        }
        _ => [9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9],
    };
    let listed = (bytes >> 6).checked_ilog2().and_then(|doublings| tenths.get(doublings as usize));
    listed.map_or(1.0, |&tenths| f64::from(tenths) / 10.0)
}

/// In GB/s.
pub(crate) fn gigabytes(rate: Rate) -> f64 {
    rate.as_bps() as f64 / 8e9
}

pub(crate) fn from_gigabytes(rate: f64) -> Rate {
    Rate::from_bps(((rate * 8e9).round() as u64).max(1))
}
