//! A switch's part: summing what comes up a tree, and copying what goes down it.

mod course;
mod hashed;
mod memory;
mod pool;
mod transit;
mod unit;
mod work;

use std::sync::Arc;

use packetloom_fabric::switch::{Stage, StageContext};
use packetloom_fabric::{Counters, Kind, Note, Packet};
use packetloom_topology::{SwitchId, reduction::Junction};

use self::{hashed::Hashed, memory::Memory, pool::Pool, transit::Transit, unit::Unit};
use crate::wire::{Charter, Segment, ToSwitch};
use crate::{Style, registry::Registry, sorted_map::SortedMap};

pub(crate) struct Aggregator {
    registry: Arc<Registry>,
    trees: SortedMap<u32, Branching>,
    memory: Memory,
    unit: Unit,
    transit: Transit,
}

/// One tree, where it passes through this switch.
struct Branching {
    charter: Charter,
    class: u8,
    has_finishers: bool,
    junction: Junction,
    slots: Slots,
}

enum Slots {
    None,
    Reserved(Pool),
    Hashed(Hashed),
}

/// What the slots make of a segment on its way up.
enum Verdict {
    /// It goes on as it is.
    Pass,
    /// It ends here. Perhaps something leaves in its place.
    Take(Option<Segment>),
}

impl Aggregator {
    pub fn new(registry: Arc<Registry>, id: SwitchId) -> Self {
        let slots = registry.resources.units[id.index()].map_or(0, |unit| unit.slots);
        Self {
            trees: SortedMap::default(),
            memory: Memory::new(id, slots),
            unit: Unit::new(&registry.config),
            transit: Transit::default(),
            registry,
        }
    }

    fn join(&mut self, charter: Charter, junction: Junction) {
        let group = &self.registry.groups[charter.group as usize];
        let slots = match self.registry.config.style {
            _ if !junction.sums => Slots::None,
            Style::Atp => Slots::Hashed(Hashed::new(group.job)),
            _ => Slots::Reserved(Pool::default()),
        };
        let has_finishers = self.registry.config.style == Style::Atp;
        let tree = Branching { charter, class: group.class, has_finishers, junction, slots };
        tree.reservation().into_iter().for_each(|slots| self.memory.admit_tree(slots));
        self.trees.insert(charter.id, tree);
    }
}

impl Branching {
    /// The slots that it keeps to itself, if it sums here.
    fn reservation(&self) -> Option<u32> {
        match self.slots {
            Slots::None => None,
            Slots::Reserved(_) => Some(self.charter.window),
            Slots::Hashed(_) => Some(0),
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
        let (Some(segment), Some(tree), Kind::Data) = (&mut segment, tree, packet.kind()) else {
            // It was trimmed, or its tree is gone.
            return switch.consume(&packet);
        };
        self.memory.advance(switch.now());
        let Branching { charter, junction, slots, .. } = tree;
        let verdict = match slots {
            Slots::None => Verdict::Pass,
            Slots::Reserved(pool) => pool.on_segment(segment, charter, junction, &mut self.memory),
            Slots::Hashed(tags) => tags.on_segment(segment, charter, junction, &mut self.memory),
        };
        match verdict {
            Verdict::Pass => self.transit.send(segment, Some(packet), tree, switch),
            Verdict::Take(output) => self.unit.take(&packet, output, switch),
        }
    }

    fn on_timer(&mut self, token: u32, switch: &mut StageContext<'_>) {
        while let Some(segment) = &mut self.unit.next_output(token, switch) {
            if let Some(tree) = self.trees.get(&segment.tree) {
                self.transit.send(segment, None, tree, switch);
            }
        }
    }

    fn on_departed(&mut self, receipt: u32, switch: &mut StageContext<'_>) {
        self.transit.on_departed(receipt, switch);
    }

    fn on_note(&mut self, note: &Note, switch: &mut StageContext<'_>) {
        self.memory.advance(switch.now());
        match note.read() {
            Some(ToSwitch::Join(charter, junction)) => self.join(charter, junction),
            Some(ToSwitch::Leave { tree }) => {
                let Some(tree) = self.trees.remove(&tree) else { return };
                tree.reservation().into_iter().for_each(|slots| self.memory.dismiss_tree(slots));
                match tree.slots {
                    Slots::None => {}
                    Slots::Reserved(pool) => pool.abandon(&mut self.memory),
                    Slots::Hashed(tags) => tags.abandon(&mut self.memory),
                }
            }
            None => {}
        }
    }

    fn report(&self, counters: &mut Counters) {
        self.memory.report(counters);
    }
}
