//! A fabric as trees: one of shortest paths for each switch of its top tier.

use packetloom_topology::reduction::{Refusal, Sharing};
use packetloom_topology::{Device, HostId, NicId, Port, SwitchId};
use packetloom_units::mix;
use rustc_hash::FxHashMap;

use super::problem::{Node, Problem, Role};
use super::usage::NetworkUsage;
use crate::Cluster;

/// What the switches are assumed to give a job for its sums.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SumMode {
    /// All the slots that it needs.
    WholePool,
    /// Whatever slots are left.
    AnyPool,
    /// Nothing. A ring in the tree's order crosses each link once, as if every switch summed.
    OnHosts,
}

/// The first working cable of a host's first NIC. A server is known by it: its other rails are alike.
#[derive(Clone, Copy)]
pub(super) struct HostCable {
    pub host: HostId,
    pub leaf: SwitchId,
    pub capacity: f64,
    port: Port,
}

pub(super) fn first_cable(cluster: &Cluster, host: HostId) -> Option<HostCable> {
    let nic = NicId(cluster.topology().nics_of(host).next()?);
    cluster.topology().ports(nic.into()).find_map(|port| {
        let Device::Switch(leaf) = port.peer else { return None };
        let capacity = cluster.flow_model().capacity(port.link);
        (capacity > 0.0).then_some(HostCable { host, leaf, capacity, port })
    })
}

/// Whether the leaf of `cable` would sum a job that lies wholly under it.
pub(super) fn can_sum(
    usage: &NetworkUsage,
    cluster: &Cluster,
    cable: &HostCable,
    mode: SumMode,
) -> bool {
    let height = cluster.topology().tier(cable.leaf.into());
    let pool = || usage.allocator.resources().pool_for_height(&cable.port, height);
    mode == SumMode::OnHosts || role_of(usage, cable.leaf, pool(), mode) == Role::Sums
}

/// The switches and idle hosts of the fabric, or of a part of it, with the present loads.
pub(super) struct SwitchGraph<'a> {
    usage: &'a NetworkUsage,
    /// Switches are known by their place in this list.
    switches: Vec<SwitchId>,
    roots: Vec<usize>,
    /// By switch: the switches that a tree may go on to, and the idle hosts.
    onward: Vec<Vec<(usize, Node)>>,
    hosts: Vec<Vec<(HostId, Node)>>,
    demand: f64,
    pool: u32,
}

/// The tree of one root.
pub(super) struct Candidate {
    pub problem: Problem,
    /// Of the last nodes.
    hosts: Vec<HostId>,
}

impl Candidate {
    pub fn hosts(&self, nodes: &[u32]) -> Vec<HostId> {
        let first = self.problem.nodes.len() - self.hosts.len();
        nodes.iter().map(|&node| self.hosts[node as usize - first]).collect()
    }
}

impl<'a> SwitchGraph<'a> {
    /// `None` if no idle host hangs from a switch.
    pub fn new(usage: &'a NetworkUsage, cluster: &Cluster) -> Option<Self> {
        let topology = cluster.topology();
        let switches = Vec::from_iter((0..topology.switch_count()).map(SwitchId));
        let tier = |switch: SwitchId| topology.tier(switch.into());
        let onward = |may_climb: bool| {
            let of = |&switch: &SwitchId| {
                let edges = topology.ports(switch.into()).filter_map(|it| edge(usage, cluster, it));
                let allowed = edges.filter(|edge| may_climb || tier(edge.0) <= tier(switch));
                allowed.map(|(peer, node)| (peer.index(), node)).collect()
            };
            switches.iter().map(of).collect()
        };
        let cables = cluster.idle_hosts().filter_map(|host| first_cable(cluster, host));
        let cables = cables.map(|cable| (cable.leaf.index(), cable));
        let mut graph = Self::of(switches.clone(), onward(false), cables, usage, cluster)?;
        // Never climbing saves most of the search on a Clos, but may miss hosts elsewhere.
        if !graph.reaches_all_hosts() {
            graph.onward = onward(true);
        }
        Some(graph.with_sorted_roots())
    }

    /// Only `hosts` and the switches above them. `None` unless the top ones reach them all.
    pub fn above(
        hosts: impl Iterator<Item = HostId>,
        top_tier: u32,
        usage: &'a NetworkUsage,
        cluster: &Cluster,
    ) -> Option<Self> {
        let topology = cluster.topology();
        let (mut switches, mut places) = (Vec::new(), FxHashMap::default());
        let mut place_of = |switch: SwitchId, switches: &mut Vec<SwitchId>| {
            *places.entry(switch).or_insert_with(|| {
                switches.push(switch);
                switches.len() - 1
            })
        };
        let cables = hosts.filter_map(|host| first_cable(cluster, host));
        let cables =
            Vec::from_iter(cables.map(|cable| (place_of(cable.leaf, &mut switches), cable)));
        let (mut onward, mut lower) = (vec![Vec::new(); switches.len()], 0);
        while let Some(&switch) = switches.get(lower) {
            // A top switch may have a port for every leaf, and none of them leads up.
            let tier = topology.tier(switch.into());
            for port in topology.ports(switch.into()).take_while(|_| tier < top_tier) {
                if let Device::Switch(peer) = port.peer
                    && topology.tier(port.peer) > tier
                    && let Some((_, node)) =
                        edge(usage, cluster, topology.link(topology.reverse(port.link)))
                {
                    let upper = place_of(peer, &mut switches);
                    onward.resize(switches.len(), Vec::new());
                    onward[upper].push((lower, node));
                }
            }
            lower += 1;
        }
        let graph = Self::of(switches, onward, cables.into_iter(), usage, cluster)?;
        graph.reaches_all_hosts().then(|| graph.with_sorted_roots())
    }

    fn of(
        switches: Vec<SwitchId>,
        onward: Vec<Vec<(usize, Node)>>,
        cables: impl Iterator<Item = (usize, HostCable)>,
        usage: &'a NetworkUsage,
        cluster: &Cluster,
    ) -> Option<Self> {
        let (mut hosts, mut first) = (vec![Vec::new(); switches.len()], None);
        for (leaf, cable) in cables {
            let (_, node) = edge(usage, cluster, cable.port)?;
            hosts[leaf].push((cable.host, Node { room: 1, ..node }));
            first.get_or_insert(cable);
        }
        let HostCable { port, capacity: demand, .. } = first?;
        let tier = |at: usize| cluster.topology().tier(switches[at].into());
        let top = (0..switches.len()).map(tier).max()?;
        let roots = (0..switches.len()).filter(|&at| tier(at) == top).collect();
        let pool = usage.allocator.resources().pool_for_height(&port, top);
        Some(Self { usage, switches, roots, onward, hosts, demand, pool })
    }

    fn reaches_all_hosts(&self) -> bool {
        let reached = self.tree_of(self.roots[0], 0, SumMode::OnHosts).hosts.len();
        reached == self.hosts.iter().map(Vec::len).sum::<usize>()
    }

    fn with_sorted_roots(mut self) -> Self {
        let load = |root: usize| self.onward[root].iter().map(|it| it.1.load as u64).sum::<u64>();
        self.roots.sort_by_cached_key(|&root| (load(root), mix(self.switches[root].0.into())));
        self
    }

    /// The least loaded roots come first.
    pub fn candidates(&self, workers: u32, mode: SumMode) -> impl Iterator<Item = Candidate> {
        self.roots.iter().map(move |&root| self.tree_of(root, workers, mode))
    }

    /// Every worker loads its own link.
    pub fn least_possible_peak(&self) -> f64 {
        let loads = self.hosts.iter().flatten().map(|(_, it)| it.load_with(self.demand));
        loads.fold(f64::MAX, f64::min)
    }

    /// Breadth first. Of several ways that are as short, a switch takes the least loaded.
    fn tree_of(&self, root: usize, workers: u32, mode: SumMode) -> Candidate {
        let role = |at: usize| role_of(self.usage, self.switches[at], self.pool, mode);
        let mut nodes =
            vec![Node { parent: 0, load: 0.0, capacity: 1.0, room: 0, role: role(root) }];
        let (mut switches, mut index_of) = (vec![(root, 0)], vec![None; self.onward.len()]);
        index_of[root] = Some(0);
        let mut parent = 0;
        while let Some(&(switch, depth)) = switches.get(parent as usize) {
            for &(next, node) in &self.onward[switch] {
                let load = |node: &Node| node.load_with(self.demand);
                match index_of[next] {
                    None => {
                        index_of[next] = Some(nodes.len());
                        nodes.push(Node { parent, role: role(next), ..node });
                        switches.push((next, depth + 1));
                    }
                    Some(old) if switches[old].1 > depth && load(&node) < load(&nodes[old]) => {
                        nodes[old] = Node { parent, role: nodes[old].role, ..node };
                    }
                    Some(_) => {}
                }
            }
            parent += 1;
        }
        let mut hosts = Vec::new();
        for (parent, (switch, _)) in (0..).zip(switches) {
            hosts.extend(self.hosts[switch].iter().map(|(host, _)| host));
            nodes.extend(self.hosts[switch].iter().map(|&(_, node)| Node { parent, ..node }));
        }
        Candidate { problem: Problem { nodes, workers, demand: self.demand }, hosts }
    }
}

/// The switch at the far end of `port`, and the link as a tree has it, unless that is down.
fn edge(usage: &NetworkUsage, cluster: &Cluster, port: Port) -> Option<(SwitchId, Node)> {
    let Device::Switch(peer) = port.peer else { return None };
    let load = usage.load(port.link).max(usage.load(cluster.topology().reverse(port.link)));
    let capacity = cluster.flow_model().capacity(port.link);
    (capacity > 0.0)
        .then_some((peer, Node { parent: 0, load, capacity, room: 0, role: Role::Relays }))
}

fn role_of(usage: &NetworkUsage, switch: SwitchId, pool: u32, mode: SumMode) -> Role {
    let sharing = match (mode, usage.allocator.resources().sharing) {
        (SumMode::OnHosts, _) => return Role::Sums,
        (SumMode::WholePool, Sharing::Remainder) => Sharing::Whole,
        (_, sharing) => sharing,
    };
    match usage.allocator.admits(switch, pool, sharing) {
        Ok(()) => Role::Sums,
        Err(Refusal::NoRoot) => Role::Relays,
        Err(_) => Role::Full,
    }
}
