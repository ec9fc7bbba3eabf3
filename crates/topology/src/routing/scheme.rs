//! Routing by coordinates: how a generated topology routes without tables.

use std::fmt::Debug;
use std::hint::select_unpredictable;
use std::ops::Range;

use crate::divisor::Divisor;
use crate::{PortId, Slots, SwitchId, Topology, ecmp};

/// The routes of a regular topology, in terms of [`Slots`].
pub trait RoutingScheme: Debug + Send + Sync {
    /// Where the NICs sit.
    fn slots(&self) -> Slots;

    /// The minimal routes of one switch. Following them must never lead in a circle.
    fn rules(&self, topology: &Topology, switch: SwitchId) -> Rules;

    /// The links on the longest minimal route. The closer this is to the diameter, the sooner
    /// the search for that ends.
    fn max_hops(&self) -> u32;

    /// The slots that a NIC in `slot` can send to, through any of its ports. All of those can
    /// send to each other.
    fn reach(&self, _slot: u32) -> Range<u32> {
        0..u32::MAX
    }

    /// The virtual lanes of minimal routes: 1, or 2 with [`port_class`](Self::port_class).
    fn lanes(&self) -> u8 {
        1
    }

    /// How packets change lane at the ports of `switch` that lead to `peer`.
    fn port_class(&self, _switch: SwitchId, _peer: SwitchId) -> PortClass {
        PortClass::default()
    }

    /// The slots in each of the equal units among which a detour picks a third to pass through;
    /// `None` if detours gain nothing.
    fn detour_unit(&self) -> Option<u32> {
        None
    }

    /// The slots of the waypoints that a packet has come near enough to at this switch.
    fn turning_zone(&self, _switch: SwitchId) -> Range<u32> {
        0..0
    }
}

/// A port's part in avoiding deadlock. A packet that arrives over a dateline moves to the upper
/// of two lanes, and stays there until it turns into another dimension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortClass {
    pub(super) dimension: u8,
    pub(super) dateline: bool,
}

impl PortClass {
    /// A port of the given dimension.
    pub fn new(dimension: u8, dateline: bool) -> Self {
        Self { dimension, dateline }
    }
}

/// One switch's map from destination slots to ports.
#[derive(Clone, Debug)]
pub struct Rules(pub(super) Shape);

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Tree(Tree),
    Ranges(Box<Ranges>),
}

impl Rules {
    /// A switch of a Clos, whose lookup is pure arithmetic. The slots `below` it are divided among
    /// children of `per_child` slots. Its first ports lead to those in order, `bundle` ports to
    /// each. All other slots are reached through the ports `up`.
    pub fn tree(below: Range<u32>, per_child: u32, bundle: u16, up: Range<u16>) -> Self {
        Self(Shape::Tree(Tree {
            below: Span::new(if bundle == 0 { 0..0 } else { below }, per_child),
            bundle,
            first_up: if up.is_empty() { NO_PORT } else { up.start },
            ups: up.len() as u16,
        }))
    }

    /// Rules that route nothing until [`or`](Self::or) adds to them.
    pub fn none() -> Self {
        Self(Shape::Ranges(Box::default()))
    }

    /// Adds routes for those `slots` that no earlier rule covers. They are cut into parts of
    /// `per_part` slots, and `ports` gives the ports for each part, counted from 0.
    ///
    /// # Panics
    /// On a [`tree`](Self::tree), which covers every slot already.
    pub fn or<P: IntoIterator<Item = u32>>(
        mut self,
        slots: Range<u32>,
        per_part: u32,
        mut ports: impl FnMut(u32) -> P,
    ) -> Self {
        let Shape::Ranges(ranges) = &mut self.0 else { panic!("a tree takes no more rules") };
        ranges.spans.push((Span::new(slots.clone(), per_part), ranges.sets.len() as u32));
        let parts = (slots.len() as u32).div_ceil(per_part);
        ranges.sets.reserve_exact(parts as usize);
        for part in 0..parts {
            ranges.push_set(ports(part).into_iter().map(|port| PortId(port as u16)));
        }
        self
    }
}

/// Consecutive slots, cut into equal parts.
#[derive(Clone, Copy, Debug)]
struct Span {
    first: u32,
    length: u32,
    per_part: Divisor,
}

impl Span {
    fn new(slots: Range<u32>, per_part: u32) -> Self {
        Self { first: slots.start, length: slots.len() as u32, per_part: Divisor::new(per_part) }
    }

    /// Whether the span holds `slot`, and if so in which part.
    #[inline]
    fn locate(&self, slot: u32) -> (bool, u32) {
        let offset = slot.wrapping_sub(self.first);
        (offset < self.length, self.per_part.divide(offset))
    }
}

pub(super) const NO_PORT: u16 = u16::MAX;

/// Every port number in order. All trees slice this, so it stays in cache.
static PORTS: [PortId; 1 << 17] = {
    let mut ports = [PortId(0); 1 << 17];
    let mut port = 0;
    while port < 1 << 16 {
        ports[port] = PortId(port as u16);
        port += 1;
    }
    ports
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Tree {
    below: Span,
    bundle: u16,
    first_up: u16,
    ups: u16,
}

impl Tree {
    #[inline]
    pub fn ports(&self, slot: u32) -> &'static [PortId] {
        let (is_below, child) = self.below.locate(slot);
        // Chosen as one word: the compiler turns a choice between two pairs into a branch.
        let word = |first: u16, count: u16| u32::from(count) << 16 | u32::from(first);
        let down = word((child as u16).wrapping_mul(self.bundle), self.bundle);
        let ports = select_unpredictable(is_below, down, word(self.first_up, self.ups));
        let (first, count) = (ports as u16, (ports >> 16) as u16);
        // Two 16-bit numbers cannot pass the end of `PORTS`, so this needs no bounds check.
        &PORTS[usize::from(first)..usize::from(first) + usize::from(count)]
    }

    /// The one of its [ports](Self::ports) that a hash picks, or [`NO_PORT`].
    #[inline(always)]
    pub fn port(&self, slot: u32, hash: u32) -> PortId {
        let (is_below, child) = self.below.locate(slot);
        let (bundle, ups) = (u32::from(self.bundle), u32::from(self.ups));
        let first =
            select_unpredictable(is_below, child.wrapping_mul(bundle), self.first_up.into());
        PortId((first + ecmp::scale(hash, select_unpredictable(is_below, bundle, ups))) as u16)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ranges {
    /// Each with the index of its first part in `sets`.
    spans: Vec<(Span, u32)>,
    sets: Vec<Range<u32>>,
    ports: Vec<PortId>,
}

impl Ranges {
    /// Gives back spare room, as a large fabric has many of these.
    pub fn trimmed(mut self: Box<Self>) -> Box<Self> {
        self.spans.shrink_to_fit();
        self.ports.shrink_to_fit();
        self
    }

    fn push_set(&mut self, ports: impl Iterator<Item = PortId>) {
        let start = self.ports.len();
        self.ports.extend(ports);
        match self.sets.last().cloned() {
            Some(last) if *self.set(&last) == self.ports[start..] => {
                self.ports.truncate(start);
                self.sets.push(last);
            }
            _ => self.sets.push(start as u32..self.ports.len() as u32),
        }
    }

    #[inline]
    fn set(&self, set: &Range<u32>) -> &[PortId] {
        &self.ports[set.start as usize..set.end as usize]
    }

    pub fn ports(&self, slot: u32) -> &[PortId] {
        for (span, first_set) in &self.spans {
            if let (true, part) = span.locate(slot) {
                return self.set(&self.sets[(first_set + part) as usize]);
            }
        }
        &[]
    }
}
