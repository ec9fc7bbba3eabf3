//! A picture of a fabric: tiers in rows, or a ring where there is only one.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::TAU;
use std::io::{self, Write};

use maud::{Markup, html};
use packetloom_topology::{Device, Topology};

use super::{cables, label, number};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 40.0;
const ROW_HEIGHT: f64 = 150.0;
const RING_HEIGHT: f64 = 900.0;
/// Beyond this many in a tier, neighbouring devices share a mark.
const MARKS_PER_TIER: usize = 160;

/// Writes an SVG drawing. Pointing at a mark shows its name.
pub fn svg(topology: &Topology, out: &mut dyn Write) -> io::Result<()> {
    let drawing = Drawing::new(topology);
    let svg = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (drawing.height()) }
            font-family="sans-serif" font-size="14" {
            rect width="100%" height="100%" fill="white" {}
            (drawing.draw_cables())
            @for tier in 0..drawing.tiers.len() {
                @for (position, devices) in drawing.marks(tier).enumerate() {
                    (drawing.draw_mark((tier, position), devices)) "\n"
                }
                (drawing.draw_caption(tier))
            }
        }
    };
    writeln!(out, "{}", svg.into_string())
}

/// A tier, and a position in it.
type Mark = (usize, usize);

struct Drawing<'a> {
    topology: &'a Topology,
    /// The devices of each tier from left to right, starting with the NICs.
    tiers: Vec<Vec<Device>>,
    is_ring: bool,
}

impl<'a> Drawing<'a> {
    fn new(topology: &'a Topology) -> Self {
        let mut tiers = Vec::new();
        for device in topology.locality_order() {
            let tier = topology.tier(device) as usize;
            tiers.resize(tiers.len().max(tier + 1), Vec::new());
            tiers[tier].push(device);
        }
        let is_level = |(device, port): (Device, packetloom_topology::Port)| {
            topology.tier(device) == topology.tier(port.peer)
        };
        Self { topology, is_ring: tiers.len() <= 2 && cables(topology).any(is_level), tiers }
    }

    fn height(&self) -> f64 {
        if self.is_ring { RING_HEIGHT } else { ROW_HEIGHT * self.tiers.len() as f64 }
    }

    fn per_mark(&self, tier: usize) -> usize {
        self.tiers[tier].len().div_ceil(MARKS_PER_TIER).max(1)
    }

    fn marks(&self, tier: usize) -> impl ExactSizeIterator<Item = &[Device]> {
        self.tiers[tier].chunks(self.per_mark(tier))
    }

    fn point(&self, (tier, position): Mark) -> (f64, f64) {
        let along = (position as f64 + 0.5) / self.marks(tier).len() as f64;
        if self.is_ring {
            let radius = RING_HEIGHT / 2.0 - MARGIN * (1.0 + tier as f64);
            let (sin, cos) = (along * TAU).sin_cos();
            (WIDTH / 2.0 + radius * sin, RING_HEIGHT / 2.0 - radius * cos)
        } else {
            (
                MARGIN + along * (WIDTH - 2.0 * MARGIN),
                self.height() - MARGIN - ROW_HEIGHT * tier as f64,
            )
        }
    }

    /// One line for all cables between two marks. In rows, those within a tier arch over it.
    fn draw_cables(&self) -> Markup {
        let mut mark_of = vec![(0, 0); self.tiers.iter().map(Vec::len).sum()];
        for tier in 0..self.tiers.len() {
            for (position, devices) in self.marks(tier).enumerate() {
                devices
                    .iter()
                    .for_each(|&device| mark_of[number(self.topology, device)] = (tier, position));
            }
        }
        let mut lines = BTreeMap::<_, BTreeSet<[Mark; 2]>>::new();
        for (device, port) in cables(self.topology) {
            let [a, b] = [device, port.peer].map(|end| mark_of[number(self.topology, end)]);
            lines.entry(a.0 + b.0).or_default().extend((a != b).then_some([a.min(b), a.max(b)]));
        }
        let curve = |[a, b]: [Mark; 2]| {
            let ((x1, y1), (x2, y2)) = (self.point(a), self.point(b));
            let rise = if a.0 == b.0 && !self.is_ring { 20.0 + (x2 - x1) / 7.0 } else { 0.0 };
            let (x, y) = ((x1 + x2) / 2.0, (y1 + y2) / 2.0 - rise);
            format!("M{x1:.1} {y1:.1}Q{x:.1} {y:.1} {x2:.1} {y2:.1}")
        };
        html! {
            @for layer in lines.values() {
                @let opacity = (8.0 / (layer.len() as f64).sqrt()).clamp(0.06, 0.7);
                g fill="none" stroke="#46627f" stroke-opacity=(format!("{opacity:.2}")) {
                    @for ends in layer { path d=(curve(*ends)) {} "\n" }
                }
            }
        }
    }

    /// Neighbouring domains alternate in colour.
    fn draw_mark(&self, mark: Mark, devices: &[Device]) -> Markup {
        let levels = self.topology.domains().levels();
        let radius = (0.4 * WIDTH / self.marks(mark.0).len() as f64).min(8.0);
        let colour = match devices[0] {
            Device::Switch(_) => "#1f3a56",
            Device::Nic(nic) => {
                let domain = levels[levels.len() - 2].domain_of(self.topology.host_of_nic(nic));
                ["#d9730d", "#2a9d8f"][domain as usize % 2]
            }
        };
        let (x, y) = self.point(mark);
        let [x, y, radius] = [x, y, radius].map(|length| format!("{length:.1}"));
        html! {
            circle cx=(x) cy=(y) r=(radius) fill=(colour) { title {
                (label(self.topology, devices[0]))
                @if devices.len() > 1 { " and " (devices.len() - 1) " more" }
            } }
        }
    }

    fn draw_caption(&self, tier: usize) -> Markup {
        let count = self.tiers[tier].len();
        let mut caption = if tier == 0 {
            format!("NICs: {count}")
        } else {
            format!("Switches in tier {tier}: {count}")
        };
        if self.per_mark(tier) > 1 {
            caption += &format!(", {} to a mark", self.per_mark(tier));
        }
        let y =
            if self.is_ring { MARGIN + 20.0 * tier as f64 } else { self.point((tier, 0)).1 + 26.0 };
        html! {
            text x=(MARGIN) y=(y) stroke="white" stroke-width="4" paint-order="stroke" { (caption) }
        }
    }
}
