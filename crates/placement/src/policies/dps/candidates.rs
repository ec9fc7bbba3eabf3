//! A fabric as trees: one of shortest paths for each switch of its top tier.

use packetloom_topology::reduction::{Refusal, Sharing};
use packetloom_topology::{Device, HostId, NicId, Port, SwitchId};
use packetloom_units::mix;

use super::ledger::Ledger;
use super::problem::{Node, Problem, Role};
use crate::Cluster;

/// What a job can hope for from the switches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outlook {
    /// All the slots that it needs.
    WholePool,
    /// Whatever slots are left.
    AnyPool,
    /// Nothing. A ring in the tree's order crosses each link once, as if every switch summed.
    OnHosts,
}

/// The fabric as it is now. A server is known by its first NIC: its other rails are alike.
pub(super) struct Survey<'a> {
    ledger: &'a Ledger,
    roots: Vec<SwitchId>,
    /// By switch: the switches that a tree may go on to, and the idle hosts.
    onward: Vec<Vec<(SwitchId, Node)>>,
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

impl<'a> Survey<'a> {
    /// `None` if no idle host hangs from a switch.
    pub fn new(ledger: &'a Ledger, cluster: &Cluster) -> Option<Self> {
        let topology = cluster.topology();
        let edge = |port: Port| {
            let (Device::Switch(peer), back) = (port.peer, topology.reverse(port.link)) else {
                return None;
            };
            let load = ledger.load(port.link).max(ledger.load(back));
            let capacity = cluster.flow_model().capacity(port.link);
            let node = Node { parent: 0, load, capacity, room: 0, role: Role::Relays };
            (capacity > 0.0).then_some((peer, node, port))
        };
        let (mut hosts, mut first) = (vec![Vec::new(); topology.switch_count() as usize], None);
        for host in cluster.hosts().filter(|&host| cluster.is_idle(host)) {
            let nic = topology.nics_of(host).next().map(NicId);
            if let Some((leaf, node, port)) =
                nic.and_then(|nic| topology.ports(nic.into()).find_map(edge))
            {
                hosts[leaf.index()].push((host, Node { room: 1, ..node }));
                first.get_or_insert((port, node.capacity));
            }
        }
        let (port, demand) = first?;
        let switches = || (0..topology.switch_count()).map(SwitchId);
        let tier = |switch: SwitchId| topology.tier(switch.into());
        let onward = |may_climb: bool| {
            let of = |switch: SwitchId| {
                let edges = topology.ports(switch.into()).filter_map(edge);
                let allowed = edges.filter(|edge| may_climb || tier(edge.0) <= tier(switch));
                allowed.map(|(peer, node, _)| (peer, node)).collect()
            };
            switches().map(of).collect()
        };
        let top = switches().map(tier).max()?;
        let roots = switches().filter(|&switch| tier(switch) == top).collect();
        let pool = ledger.forest.resources().pool_for_height(&port, top);
        let mut survey = Self { ledger, roots, onward: onward(false), hosts, demand, pool };
        // Never climbing saves most of the search on a Clos, but may miss hosts elsewhere.
        let reached = survey.tree_of(survey.roots[0], 0, Outlook::OnHosts).hosts.len();
        if reached < survey.hosts.iter().map(Vec::len).sum() {
            survey.onward = onward(true);
        }
        let load = |root: &SwitchId| {
            survey.onward[root.index()].iter().map(|it| it.1.load as u64).sum::<u64>()
        };
        survey.roots.sort_by_cached_key(|root| (load(root), mix(root.0.into())));
        Some(survey)
    }

    /// The least loaded roots come first.
    pub fn candidates(&self, workers: u32, outlook: Outlook) -> impl Iterator<Item = Candidate> {
        self.roots.iter().map(move |&root| self.tree_of(root, workers, outlook))
    }

    /// Every worker loads its own link.
    pub fn least_possible_peak(&self) -> f64 {
        let loads = self.hosts.iter().flatten().map(|(_, it)| it.load_with(self.demand));
        loads.fold(f64::MAX, f64::min)
    }

    /// Breadth first. Of several ways that are as short, a switch takes the least loaded.
    fn tree_of(&self, root: SwitchId, workers: u32, outlook: Outlook) -> Candidate {
        let role = |switch| self.role_of(switch, outlook);
        let mut nodes =
            vec![Node { parent: 0, load: 0.0, capacity: 1.0, room: 0, role: role(root) }];
        let (mut switches, mut index_of) = (vec![(root, 0)], vec![None; self.onward.len()]);
        index_of[root.index()] = Some(0);
        let mut parent = 0;
        while let Some(&(switch, depth)) = switches.get(parent as usize) {
            for &(next, node) in &self.onward[switch.index()] {
                let load = |node: &Node| node.load_with(self.demand);
                match index_of[next.index()] {
                    None => {
                        index_of[next.index()] = Some(nodes.len());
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
            hosts.extend(self.hosts[switch.index()].iter().map(|(host, _)| host));
            nodes.extend(
                self.hosts[switch.index()].iter().map(|&(_, node)| Node { parent, ..node }),
            );
        }
        Candidate { problem: Problem { nodes, workers, demand: self.demand }, hosts }
    }

    fn role_of(&self, switch: SwitchId, outlook: Outlook) -> Role {
        let forest = &self.ledger.forest;
        let sharing = match (outlook, forest.resources().sharing) {
            (Outlook::OnHosts, _) => return Role::Sums,
            (Outlook::WholePool, Sharing::Remainder) => Sharing::Whole,
            (_, sharing) => sharing,
        };
        match forest.admits(switch, self.pool, sharing) {
            Ok(()) => Role::Sums,
            Err(Refusal::NoRoot) => Role::Relays,
            Err(_) => Role::Full,
        }
    }
}
