//! The tree manager: who has which tree, from a job's start to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_fabric::Counters;
use packetloom_fabric::config::Fault;
use packetloom_fabric::offload::OffloadContext;
use packetloom_topology::LinkId;
use packetloom_topology::reduction::{Refusal, Tree, TreeAllocator};
use packetloom_units::Time;

use crate::directory::Directory;
use crate::usage::{FallbackPeriod, JobUsage};
use crate::wire::{Command, Member, ToManager, ToMember, ToSwitch, TreeParams};

pub(crate) struct Manager {
    directory: Arc<Directory>,
    allocator: TreeAllocator,
    down: Vec<LinkId>,
    /// The groups that have started, in the directory's order.
    groups: Vec<GroupState>,
    /// Those that have been refused for want of room. Some may have moved on.
    refused: BTreeSet<u32>,
    next_tree_id: u32,
    usage: BTreeMap<u32, JobUsage>,
}

struct GroupState {
    phase: Phase,
    unfinished: usize,
    has_had_tree: bool,
    /// The failed links of the tree that it would otherwise have had.
    obstacles: Vec<LinkId>,
    /// Index of its current entry in its job's fallbacks.
    fallback: Option<usize>,
}

enum Phase {
    /// It has a tree, with this id.
    Allocated(u32, Tree),
    /// Its tree is gone. `silent` members have yet to report their progress; `reached` is the
    /// least packet number reported.
    Halting {
        silent: usize,
        reached: u64,
    },
    /// It waits for an outage to end, and will go on from this packet.
    AwaitingLinks(u64),
    /// It sums on its hosts. With `awaits_links`, an outage may be the cause.
    OnHosts {
        awaits_links: bool,
    },
    /// A tree is available. `silent` members have yet to report their progress on the hosts;
    /// `reached` is the greatest packet number reported.
    Recalling {
        silent: usize,
        reached: u64,
    },
    /// It takes that tree only when it has this packet, since it may have no more sums.
    Offered(u64),
    Finished,
}

impl Manager {
    pub fn new(directory: Arc<Directory>) -> Self {
        Self {
            allocator: TreeAllocator::new(directory.topology.clone(), directory.resources.clone()),
            directory,
            down: Vec::new(),
            groups: Vec::new(),
            refused: BTreeSet::new(),
            next_tree_id: 0,
            usage: BTreeMap::new(),
        }
    }

    /// Handles links that have gone down or come up, and jobs that have started.
    pub fn on_wake(&mut self, host: &mut OffloadContext<'_>) {
        let (down, next_change) = host.links_down();
        if down != self.down {
            self.down = down.to_vec();
            self.allocator.set_down(&self.down);
            (0..self.groups.len() as u32).for_each(|group| self.follow_links(group, host));
        }
        while let Some(group) = self.directory.groups.get(self.groups.len())
            && group.start <= host.now()
        {
            self.groups.push(GroupState {
                phase: Phase::AwaitingLinks(0),
                unfinished: group.ranks.len(),
                has_had_tree: false,
                obstacles: Vec::new(),
                fallback: None,
            });
            let group = self.groups.len() as u32 - 1;
            self.usage(group).groups += 1;
            self.allocate(group, 0, host);
        }
        next_change.into_iter().for_each(|time| host.wake_by(time));
    }

    pub fn on_report(&mut self, report: ToManager, host: &mut OffloadContext<'_>) {
        match report {
            ToManager::Halted { group, reached: own } => {
                if let Phase::Halting { silent, reached } = &mut self.groups[group as usize].phase {
                    (*silent, *reached) = (*silent - 1, own.min(*reached));
                    if let (0, reached) = (*silent, *reached) {
                        self.allocate(group, reached, host);
                    }
                }
            }
            ToManager::Recalled { group, reached: own } => {
                let phase = &mut self.groups[group as usize].phase;
                if let Phase::Recalling { silent, reached } = phase {
                    (*silent, *reached) = (*silent - 1, own.max(*reached));
                    if let (0, until) = (*silent, *reached) {
                        *phase = Phase::Offered(until);
                        self.tell_all(group, &Command::Offer { until }, host);
                    }
                }
            }
            ToManager::Ready { group, from } => {
                if matches!(self.groups[group as usize].phase, Phase::Offered(at) if at == from) {
                    self.allocate(group, from, host);
                }
            }
            ToManager::Finished { group } => {
                self.groups[group as usize].unfinished -= 1;
                if self.groups[group as usize].unfinished == 0 {
                    self.release(group, host);
                }
            }
        }
    }

    /// Gives a group a tree for its packets `from` one on, or else sends it to its hosts.
    fn allocate(&mut self, group: u32, from: u64, host: &mut OffloadContext<'_>) {
        let (nics, index) = (&self.directory.groups[group as usize].nics, group as usize);
        self.groups[index].obstacles = self.allocator.blocking_links(nics);
        self.groups[index].phase = match self.allocator.allocate(nics) {
            Ok(tree) => {
                let had_tree = std::mem::replace(&mut self.groups[index].has_had_tree, true);
                let (fallback, usage) = (self.groups[index].fallback.take(), self.usage(group));
                usage.rebuilds += u32::from(had_tree);
                usage.pool = Some(usage.pool.map_or(tree.pool, |pool| pool.min(tree.pool)));
                fallback.into_iter().for_each(|it| usage.fallbacks[it].until = Some(host.now()));
                Phase::Allocated(self.announce(group, &tree, from, host), tree)
            }
            Err(_) if self.should_wait(group, host) => Phase::AwaitingLinks(from),
            Err(refusal) => {
                if self.groups[index].fallback.is_none() {
                    let reason = self.explain(refusal, group);
                    let fallbacks = &mut self.usage(group).fallbacks;
                    fallbacks.push(FallbackPeriod { at: host.now(), until: None, reason });
                    self.groups[index].fallback = Some(fallbacks.len() - 1);
                }
                self.tell_all(group, &Command::UseHosts { from }, host);
                self.on_hosts(group, refusal)
            }
        };
    }

    /// Notes what a group that is refused has to wait for.
    fn on_hosts(&mut self, group: u32, refusal: Refusal) -> Phase {
        if refusal != Refusal::NoRoot {
            self.refused.insert(group);
        }
        let has_obstacles = !self.groups[group as usize].obstacles.is_empty();
        Phase::OnHosts { awaits_links: has_obstacles || refusal == Refusal::NoRoot }
    }

    /// Whether the links that it lacks are up again already, or will be and until then keep its
    /// hosts from each other too.
    fn should_wait(&self, group: u32, host: &OffloadContext<'_>) -> bool {
        let now = host.now();
        let is_down_until = |link: LinkId, time| {
            let lasts = |fault: &Fault| fault.until.is_none_or(|until| until > time);
            host.faults_on(link).iter().any(|fault| fault.down && fault.at <= now && lasts(fault))
        };
        let (nics, obstacles) =
            (&self.directory.groups[group as usize].nics, &self.groups[group as usize].obstacles);
        let is_over = !obstacles.is_empty() && !obstacles.iter().any(|&it| is_down_until(it, now));
        let for_good = self.down.iter().filter(|&&link| is_down_until(link, Time::MAX));
        is_over
            || (!self.down.is_empty()
                && !self.allocator.connects(nics, &self.down)
                && self.allocator.connects(nics, &Vec::from_iter(for_good.copied())))
    }

    /// Tells a tree's switches and members of it, and returns its id.
    fn announce(
        &mut self,
        group: u32,
        tree: &Tree,
        from: u64,
        host: &mut OffloadContext<'_>,
    ) -> u32 {
        let params = TreeParams::new(self.next_tree_id, group, tree, &self.directory, host);
        self.next_tree_id += 1;
        for tree_switch in &tree.switches {
            host.signal(tree_switch.switch.into(), &ToSwitch::Join(params, tree_switch.clone()));
        }
        for (place, leaf) in (0..).zip(&tree.leaves) {
            let command = Command::UseTree { params, place, port: leaf.port, from };
            self.tell(Member { group, index: leaf.member }, command, host);
        }
        params.id
    }

    /// A tree goes if it has lost a link, or if it stood in for a better one that can be had again.
    fn follow_links(&mut self, group: u32, host: &mut OffloadContext<'_>) {
        let GroupState { phase, obstacles, .. } = &mut self.groups[group as usize];
        let nics = &self.directory.groups[group as usize].nics;
        match phase {
            Phase::Allocated(_, tree) => {
                let cleared = obstacles.extract_if(.., |link| !self.down.contains(link)).count();
                if self.allocator.is_broken(tree)
                    || (cleared > 0 && self.allocator.has_better(tree, nics))
                {
                    self.leave(
                        group,
                        Phase::Halting { silent: nics.len(), reached: u64::MAX },
                        host,
                    );
                    self.tell_all(group, &Command::Halt, host);
                }
            }
            &mut Phase::AwaitingLinks(from) => self.allocate(group, from, host),
            Phase::OnHosts { awaits_links: true } => self.recall(group, host),
            _ => {}
        }
    }

    /// Frees a finished group's tree, and retries the groups that were refused.
    fn release(&mut self, group: u32, host: &mut OffloadContext<'_>) {
        let had_tree = matches!(self.groups[group as usize].phase, Phase::Allocated(..));
        self.leave(group, Phase::Finished, host);
        self.tell_all(group, &Command::Release, host);
        if had_tree {
            std::mem::take(&mut self.refused).into_iter().for_each(|it| self.recall(it, host));
        }
    }

    /// Calls a group back from its hosts, if it is on them and could have a tree.
    fn recall(&mut self, group: u32, host: &mut OffloadContext<'_>) {
        let (nics, index) = (&self.directory.groups[group as usize].nics, group as usize);
        if let Phase::OnHosts { .. } = self.groups[index].phase {
            self.groups[index].obstacles = self.allocator.blocking_links(nics);
            self.groups[index].phase = match self.allocator.choose(nics) {
                Ok(_) => {
                    self.tell_all(group, &Command::Recall, host);
                    Phase::Recalling { silent: nics.len(), reached: 0 }
                }
                Err(refusal) => self.on_hosts(group, refusal),
            };
        }
    }

    /// Moves a group to its `next` phase, and frees any tree that it had.
    fn leave(&mut self, group: u32, next: Phase, host: &mut OffloadContext<'_>) {
        let phase = std::mem::replace(&mut self.groups[group as usize].phase, next);
        if let Phase::Allocated(id, tree) = phase {
            self.allocator.release(&tree);
            for tree_switch in &tree.switches {
                host.signal(tree_switch.switch.into(), &ToSwitch::Leave { tree: id });
            }
        }
    }

    fn tell_all(&self, group: u32, command: &Command, host: &mut OffloadContext<'_>) {
        for index in 0..self.directory.groups[group as usize].nics.len() as u32 {
            self.tell(Member { group, index }, command.clone(), host);
        }
    }

    fn tell(&self, member: Member, command: Command, host: &mut OffloadContext<'_>) {
        let nic = self.directory.group(member).nics[member.index as usize];
        host.signal(nic.into(), &ToMember(member, command));
    }

    fn explain(&self, refusal: Refusal, group: u32) -> String {
        let GroupState { obstacles, has_had_tree, .. } = &self.groups[group as usize];
        let name =
            |switch: packetloom_topology::SwitchId| self.directory.topology.name(switch.into());
        let reason = match refusal {
            Refusal::NoTree(switch) => format!("{} has no room for another tree", name(switch)),
            Refusal::NoSlots(switch) => format!("{} has too few free slots", name(switch)),
            _ if obstacles.is_empty() && !has_had_tree => {
                "no switch that can aggregate reaches all its ranks".into()
            }
            _ => "no switch that can aggregate reached all its ranks while links were down".into(),
        };
        if *has_had_tree { format!("its tree lost a link, and {reason}") } else { reason }
    }

    fn usage(&mut self, group: u32) -> &mut JobUsage {
        let job = self.directory.groups[group as usize].job;
        self.usage.entry(job).or_insert_with(|| JobUsage::new(job))
    }

    pub fn report(&self, counters: &mut Counters) {
        self.usage.values().for_each(|usage| counters.record(usage));
    }
}
