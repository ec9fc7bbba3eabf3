//! The switch side: summing what comes up a tree, and copying what goes down it.

mod forwarder;
mod hashed;
mod memory;
mod next_hop;
mod pending;
mod pool;
mod unit;

use std::sync::Arc;

use packetloom_fabric::switch::{Stage, StageContext};
use packetloom_fabric::{Counters, Kind, Note, Packet};
use packetloom_topology::{SwitchId, reduction::TreeSwitch};

use self::{
    forwarder::Forwarder, hashed::SharedSlots, memory::SlotMemory, pool::ReservedSlots, unit::Unit,
};
use crate::wire::{Segment, ToSwitch, TreeParams};
use crate::{Style, directory::Directory, sorted_map::SortedMap};

pub(crate) struct Aggregator {
    directory: Arc<Directory>,
    trees: SortedMap<u32, (TreeNode, Slots)>,
    memory: SlotMemory,
    unit: Unit,
    forwarder: Forwarder,
}

/// One tree, where it passes through this switch.
struct TreeNode {
    params: TreeParams,
    class: u8,
    has_ps: bool,
    tree_switch: TreeSwitch,
}

enum Slots {
    None,
    Reserved(ReservedSlots),
    Shared(SharedSlots),
}

/// What to do with a segment, once the slots have seen it.
enum Action {
    /// It goes on as it is.
    Pass,
    /// It ends here. Perhaps something leaves in its place.
    Take(Option<Segment>),
}

impl Aggregator {
    pub fn new(directory: Arc<Directory>, id: SwitchId) -> Self {
        let slots = directory.resources.units[id.index()].map_or(0, |unit| unit.slots);
        Self {
            trees: SortedMap::default(),
            memory: SlotMemory::new(id, slots),
            unit: Unit::new(&directory.config),
            forwarder: Forwarder::default(),
            directory,
        }
    }

    fn join(&mut self, params: TreeParams, tree_switch: TreeSwitch) {
        let group = &self.directory.groups[params.group as usize];
        let slots = match self.directory.config.style {
            _ if !tree_switch.sums => Slots::None,
            Style::Atp => Slots::Shared(SharedSlots::new(group.job)),
            _ => Slots::Reserved(ReservedSlots::default()),
        };
        let has_ps = self.directory.config.style == Style::Atp;
        let tree = TreeNode { params, class: group.class, has_ps, tree_switch };
        slots.reservation(&tree).into_iter().for_each(|count| self.memory.add_tree(count));
        self.trees.insert(params.id, (tree, slots));
    }
}

impl Slots {
    /// How many slots `tree` reserves, if it sums here.
    fn reservation(&self, tree: &TreeNode) -> Option<u32> {
        match self {
            Self::None => None,
            Self::Reserved(_) => Some(tree.params.window),
            Self::Shared(_) => Some(0),
        }
    }
}

impl Stage for Aggregator {
    fn on_packet(&mut self, packet: Packet, switch: &mut StageContext<'_>) {
        if !packet.is_datagram() {
            return switch.forward(packet);
        }
        let mut segment = Segment::of(&packet);
        let tree = segment.as_ref().and_then(|segment| self.trees.get_mut(&segment.tree));
        let (Some(segment), Some((tree, slots)), Kind::Data) = (&mut segment, tree, packet.kind())
        else {
            // It was trimmed, or its tree is gone.
            return switch.consume(&packet);
        };
        self.memory.advance(switch.now());
        let action = match slots {
            Slots::None => Action::Pass,
            Slots::Reserved(pool) => pool.admit(segment, tree, &mut self.memory),
            Slots::Shared(tags) => tags.admit(segment, tree, &mut self.memory),
        };
        match action {
            Action::Pass => self.forwarder.send(segment, Some(packet), tree, switch),
            Action::Take(output) => self.unit.take(&packet, output, switch),
        }
    }

    fn on_timer(&mut self, token: u32, switch: &mut StageContext<'_>) {
        while let Some(segment) = &mut self.unit.next_output(token, switch) {
            if let Some((tree, _)) = self.trees.get(&segment.tree) {
                self.forwarder.send(segment, None, tree, switch);
            }
        }
    }

    fn on_departed(&mut self, receipt: u32, switch: &mut StageContext<'_>) {
        self.forwarder.on_departed(receipt, switch);
    }

    fn on_note(&mut self, note: &Note, switch: &mut StageContext<'_>) {
        self.memory.advance(switch.now());
        match note.read() {
            Some(ToSwitch::Join(params, tree_switch)) => self.join(params, tree_switch),
            Some(ToSwitch::Leave { tree }) => {
                let Some((tree, slots)) = self.trees.remove(&tree) else { return };
                slots.reservation(&tree).into_iter().for_each(|it| self.memory.remove_tree(it));
                match slots {
                    Slots::None => {}
                    Slots::Reserved(pool) => pool.abandon(&mut self.memory),
                    Slots::Shared(tags) => tags.abandon(&mut self.memory),
                }
            }
            None => {}
        }
    }

    fn report(&self, counters: &mut Counters) {
        self.memory.report(counters);
    }
}
