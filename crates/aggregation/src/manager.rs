//! The tree manager: who has which tree, from a job's start to its end.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_fabric::Counters;
use packetloom_fabric::offload::OffloadContext;
use packetloom_topology::LinkId;
use packetloom_topology::reduction::{Forest, Refusal, Tree};

use crate::findings::{Fallback, JobFindings};
use crate::wire::{Charter, Member, Order, ToManager, ToMember, ToSwitch};
use crate::{Style, registry::Registry};

pub(crate) struct Manager {
    registry: Arc<Registry>,
    forest: Forest,
    down: Vec<LinkId>,
    /// The groups that have started, in the registry's order.
    groups: Vec<Standing>,
    /// Those of them to try again at the next wake.
    stranded: Vec<u32>,
    trees_planted: u32,
    findings: BTreeMap<u32, JobFindings>,
}

struct Standing {
    phase: Phase,
    unfinished: usize,
}

enum Phase {
    /// With the tree of this id.
    Planted(u32, Tree),
    /// Its tree broke. So many members have yet to say how far they came, and the others all
    /// reached this number.
    Halting {
        silent: usize,
        reached: u64,
    },
    /// An outage that leaves it no tree is already over. It will resume at this packet, or start,
    /// when the routes know that.
    Stranded(Option<u64>),
    Treeless,
}

impl Manager {
    pub fn new(registry: Arc<Registry>) -> Self {
        Self {
            forest: Forest::new(registry.topology.clone(), registry.resources.clone()),
            registry,
            down: Vec::new(),
            groups: Vec::new(),
            stranded: Vec::new(),
            trees_planted: 0,
            findings: BTreeMap::new(),
        }
    }

    /// Sees to the trees that have broken, and to the jobs that have started.
    pub fn on_wake(&mut self, host: &mut OffloadContext<'_>) {
        let (down, next_change) = host.links_down();
        if down != self.down {
            self.down = down.to_vec();
            self.forest.set_down(&self.down);
            (0..self.groups.len() as u32).for_each(|group| self.halt_if_broken(group, host));
        }
        for group in std::mem::take(&mut self.stranded) {
            if let Phase::Stranded(resume) = self.groups[group as usize].phase {
                self.plant(group, resume, host);
            }
        }
        while let Some(group) = self.registry.groups.get(self.groups.len())
            && group.start <= host.now()
        {
            self.groups.push(Standing { phase: Phase::Treeless, unfinished: group.ranks.len() });
            let group = self.groups.len() as u32 - 1;
            self.findings(group).groups += 1;
            self.plant(group, None, host);
        }
        next_change.into_iter().for_each(|time| host.wake_by(time));
    }

    pub fn on_report(&mut self, report: ToManager, host: &mut OffloadContext<'_>) {
        match report {
            ToManager::Halted { group, reached: own } => {
                if let Phase::Halting { silent, reached } = &mut self.groups[group as usize].phase {
                    (*silent, *reached) = (*silent - 1, own.min(*reached));
                    if let (0, reached) = (*silent, *reached) {
                        self.plant(group, Some(reached), host);
                    }
                }
            }
            ToManager::Finished { group } => {
                self.groups[group as usize].unfinished -= 1;
                if self.groups[group as usize].unfinished == 0 {
                    self.leave(group, Phase::Treeless, host);
                    self.tell_all(group, &Order::Disband, host);
                }
            }
        }
    }

    /// Gives a group a tree or sends it to its hosts, at its start or to `resume` at a packet.
    fn plant(&mut self, group: u32, resume: Option<u64>, host: &mut OffloadContext<'_>) {
        let from = resume.unwrap_or(0);
        let planted = self.forest.plant(&self.registry.groups[group as usize].nics);
        self.groups[group as usize].phase = match planted {
            Ok(tree) => {
                let findings = self.findings(group);
                findings.rebuilds += u32::from(resume.is_some());
                findings.pool = Some(findings.pool.map_or(tree.pool, |pool| pool.min(tree.pool)));
                Phase::Planted(self.announce(group, &tree, from, host), tree)
            }
            Err(Refusal::NoRoot) if self.is_out_of_date(host) => {
                self.stranded.push(group);
                Phase::Stranded(resume)
            }
            Err(refusal) => {
                let reason = self.explain(refusal, resume.is_some());
                self.findings(group).fallbacks.push(Fallback { at: host.now(), reason });
                self.tell_all(group, &Order::UseHosts { from }, host);
                Phase::Treeless
            }
        };
    }

    /// Whether it takes some links to be down, and the links have changed since.
    fn is_out_of_date(&self, host: &OffloadContext<'_>) -> bool {
        let known_by = host.now().saturating_add(self.registry.convergence);
        !self.down.is_empty() && host.links_down().1.is_some_and(|change| change <= known_by)
    }

    /// Tells a tree's switches and members of it, and returns its id.
    fn announce(
        &mut self,
        group: u32,
        tree: &Tree,
        from: u64,
        host: &mut OffloadContext<'_>,
    ) -> u32 {
        // Under `atp` a sum goes round the tree twice, by way of an end host, and the window may
        // double again to make up for queues.
        let (laps, growth) = if self.registry.config.style == Style::Atp { (2, 4) } else { (1, 1) };
        let charter = Charter {
            id: self.trees_planted,
            group,
            members: tree.leaves.len() as u32,
            window: tree.pool * growth,
            round_trip: tree.round_trip * laps,
            holds_buffers: tree.climbs,
        };
        self.trees_planted += 1;
        for junction in &tree.junctions {
            host.signal(junction.switch.into(), &ToSwitch::Join(charter, junction.clone()));
        }
        for (place, leaf) in (0..).zip(&tree.leaves) {
            let order = Order::UseTree { charter, place, port: leaf.port, from };
            self.tell(Member { group, index: leaf.member }, order, host);
        }
        charter.id
    }

    fn halt_if_broken(&mut self, group: u32, host: &mut OffloadContext<'_>) {
        if let Phase::Planted(_, tree) = &self.groups[group as usize].phase
            && self.forest.is_broken(tree)
        {
            self.leave(
                group,
                Phase::Halting { silent: tree.leaves.len(), reached: u64::MAX },
                host,
            );
            self.tell_all(group, &Order::Halt, host);
        }
    }

    /// Moves a group to its `next` phase, and frees any tree that it had.
    fn leave(&mut self, group: u32, next: Phase, host: &mut OffloadContext<'_>) {
        let phase = std::mem::replace(&mut self.groups[group as usize].phase, next);
        if let Phase::Planted(id, tree) = phase {
            self.forest.fell(&tree);
            for junction in &tree.junctions {
                host.signal(junction.switch.into(), &ToSwitch::Leave { tree: id });
            }
        }
    }

    fn tell_all(&self, group: u32, order: &Order, host: &mut OffloadContext<'_>) {
        for index in 0..self.registry.groups[group as usize].nics.len() as u32 {
            self.tell(Member { group, index }, order.clone(), host);
        }
    }

    fn tell(&self, member: Member, order: Order, host: &mut OffloadContext<'_>) {
        let nic = self.registry.group(member).nics[member.index as usize];
        host.signal(nic.into(), &ToMember(member, order));
    }

    fn explain(&self, refusal: Refusal, has_broken: bool) -> String {
        let name =
            |switch: packetloom_topology::SwitchId| self.registry.topology.name(switch.into());
        let reason = match refusal {
            Refusal::NoTree(switch) => format!("{} has no room for another tree", name(switch)),
            Refusal::NoSlots(switch) => format!("{} has too few free slots", name(switch)),
            _ if self.down.is_empty() => {
                "no switch that can aggregate reaches all its ranks".into()
            }
            _ => "no switch that can aggregate reached all its ranks while links were down".into(),
        };
        if has_broken { format!("its tree lost a link, and {reason}") } else { reason }
    }

    fn findings(&mut self, group: u32) -> &mut JobFindings {
        let job = self.registry.groups[group as usize].job;
        self.findings.entry(job).or_insert_with(|| JobFindings::new(job))
    }

    pub fn report(&self, counters: &mut Counters) {
        self.findings.values().for_each(|findings| counters.record(findings));
    }
}
