//! The hierarchy of hosts that placement sees.

use rustc_hash::FxHashMap;

use crate::{HostId, Topology};

/// Nested groups of hosts, from the scale-up domain to the whole cluster.
///
/// There are always at least three levels: `scale-up`, the racks, and `cluster`. A rack is the
/// hosts under one leaf or, on rails, under one set of leaves. Neighbouring levels can be equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domains {
    levels: Vec<Level>,
    switch_table: Option<SwitchTable>,
}

/// A scheduler's own list of switches or blocks, in the order of its file. It says what nested
/// domains cannot: which switches have no common root, and how blocks pair up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SwitchTable {
    /// For each switch, the switches directly above it, in ascending order. There is no loop.
    pub parents: Vec<Vec<u32>>,
    /// For each host, its first leaf or its block, unless the file leaves it out.
    pub leaf_of_host: Vec<Option<u32>>,
    /// The hosts that a block of each level is planned to have, the base first. Empty for a tree.
    pub block_sizes: Vec<u32>,
}

/// One division of all hosts into domains, which are numbered in the order of their first host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Level {
    name: String,
    domain_of_host: Vec<u32>,
    /// Hosts sorted by domain, and where each domain starts among them.
    hosts: Vec<HostId>,
    starts: Vec<u32>,
}

impl Domains {
    /// The index of the racks in [`levels`](Self::levels).
    pub const RACK_LEVEL: usize = 1;

    /// A hierarchy from named levels, racks first, each with a label for every host. The scale-up
    /// domains go below them and the cluster above. A domain whose hosts have different labels in
    /// the next level goes where its first host does, so that the levels always nest.
    ///
    /// # Panics
    /// If a level has fewer labels than the topology has hosts.
    pub fn new(topology: &Topology, labelled: &[(String, Vec<u32>)]) -> Self {
        let hosts = || (0..topology.host_count()).map(HostId);
        let mut levels = vec![Level::new("scale-up", hosts().map(|h| topology.scale_up_of(h)))];
        for (name, labels) in labelled {
            let below = &levels[levels.len() - 1];
            let label = |host| labels[below.hosts(below.domain_of(host))[0].index()];
            levels.push(Level::new(name, hosts().map(label)));
        }
        if labelled.is_empty() {
            levels.push(Level::new("rack", hosts().map(|_| 0)));
        }
        while levels.len() > Self::RACK_LEVEL + 1 && levels[levels.len() - 1].count() == 1 {
            levels.pop();
        }
        levels.push(Level::new("cluster", hosts().map(|_| 0)));
        Self { levels, switch_table: None }
    }

    /// The same hierarchy, with the table that it was made from.
    pub fn with_switch_table(self, table: SwitchTable) -> Self {
        Self { switch_table: Some(table), ..self }
    }

    /// The table that it was made from, if a file gave one.
    pub fn switch_table(&self) -> Option<&SwitchTable> {
        self.switch_table.as_ref()
    }

    /// The levels, lowest first. Each domain lies wholly inside one domain of the next level.
    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    /// The level of the top-of-rack switches.
    pub fn racks(&self) -> &Level {
        &self.levels[Self::RACK_LEVEL]
    }

    /// The top level, whose one domain holds every host.
    pub fn cluster(&self) -> &Level {
        &self.levels[self.levels.len() - 1]
    }

    /// The domains of the level below that make up `domain` of `level`, in order.
    pub fn children(&self, level: usize, domain: u32) -> Vec<u32> {
        let Some(below) = level.checked_sub(1).map(|below| &self.levels[below]) else {
            return Vec::new();
        };
        let hosts = self.levels[level].hosts(domain).iter();
        let firsts = hosts.filter(|&&host| below.hosts(below.domain_of(host))[0] == host);
        firsts.map(|&host| below.domain_of(host)).collect()
    }

    /// Every host, with those of each domain adjacent.
    pub fn hosts_in_order(&self) -> Vec<HostId> {
        let mut hosts = self.cluster().hosts(0).to_vec();
        for level in &self.levels {
            hosts.sort_by_key(|&host| level.domain_of(host));
        }
        hosts
    }
}

impl Level {
    fn new(name: &str, labels: impl Iterator<Item = u32>) -> Self {
        let mut numbers = FxHashMap::default();
        let number = |label| {
            let next = numbers.len() as u32;
            *numbers.entry(label).or_insert(next)
        };
        let domain_of_host: Vec<u32> = labels.map(number).collect();
        let mut hosts: Vec<_> = (0..domain_of_host.len() as u32).map(HostId).collect();
        hosts.sort_by_key(|host| domain_of_host[host.index()]);
        let mut starts = vec![0];
        for domain in hosts.chunk_by(|a, b| domain_of_host[a.index()] == domain_of_host[b.index()])
        {
            starts.push(starts[starts.len() - 1] + domain.len() as u32);
        }
        Self { name: name.to_owned(), domain_of_host, hosts, starts }
    }

    /// What one domain is called, such as `rack`, `pod` or `region`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of domains.
    pub fn count(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    /// The domain that holds a host.
    #[inline]
    pub fn domain_of(&self, host: HostId) -> u32 {
        self.domain_of_host[host.index()]
    }

    /// The hosts of a domain, in ascending order. There is at least one.
    pub fn hosts(&self, domain: u32) -> &[HostId] {
        let domain = domain as usize;
        &self.hosts[self.starts[domain] as usize..self.starts[domain + 1] as usize]
    }
}
