//! The torus and HyperX: routers on a grid, routed one dimension after another.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Shape;
use super::edge::Edge;
use super::limits::{MAX_RADIX, within};
use super::ports::neighbours;
use crate::{
    PortClass, RoutingScheme, Rules, Settings, Slots, SwitchId, Topology, TopologyError,
    TopologyModel,
};

/// A grid of routers in which every line is a ring.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Torus {
    /// Routers along each dimension.
    pub shape: Shape,
    /// Servers on a router.
    pub hosts_per_router: u32,
}

impl Torus {
    /// From the routers along each dimension and the servers on each.
    pub fn new(shape: &[u32], hosts_per_router: u32) -> Self {
        Self { shape: Shape(shape.to_vec()), hosts_per_router }
    }
}

impl Default for Torus {
    fn default() -> Self {
        Self::new(&[4, 4, 4], 1)
    }
}

impl TopologyModel for Torus {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        Grid::new(settings, &self.shape, self.hosts_per_router, Line::Ring)?.build(settings)
    }
}

/// A grid of routers in which every line is a full mesh.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HyperX {
    /// Routers along each dimension.
    pub shape: Shape,
    /// Servers on a router.
    pub hosts_per_router: u32,
}

impl HyperX {
    /// From the routers along each dimension and the servers on each.
    pub fn new(shape: &[u32], hosts_per_router: u32) -> Self {
        Self { shape: Shape(shape.to_vec()), hosts_per_router }
    }
}

impl Default for HyperX {
    fn default() -> Self {
        Self::new(&[4, 4], 4)
    }
}

impl TopologyModel for HyperX {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        Grid::new(settings, &self.shape, self.hosts_per_router, Line::Mesh)?.build(settings)
    }
}

/// How the routers of one line are joined.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Line {
    Ring,
    Mesh,
}

impl Line {
    /// The hops between two positions on a line of `size` routers.
    fn distance(self, size: u32, a: u32, b: u32) -> u32 {
        match self {
            Self::Ring => a.abs_diff(b).min(size - a.abs_diff(b)),
            Self::Mesh => u32::from(a != b),
        }
    }

    fn later_neighbours(self, size: u32, from: u32) -> impl Iterator<Item = u32> {
        let (reach, closes) = match self {
            Self::Ring => (1, from == 0 && size > 2),
            Self::Mesh => (size as usize, false),
        };
        (from + 1..size).take(reach).chain(closes.then_some(size - 1))
    }

    fn degree(self, size: u32) -> u32 {
        if self == Self::Ring { (size - 1).min(2) } else { size - 1 }
    }
}

#[derive(Clone, Copy, Debug)]
struct Dimension {
    size: u32,
    /// The difference in number between routers that are next to each other along it.
    stride: u32,
}

impl Dimension {
    fn position(self, router: u32) -> u32 {
        router / self.stride % self.size
    }
}

/// Routes correct the last dimension first. That order alone keeps meshes free of deadlock; rings
/// also need a dateline, which is the cable from the last router to the first.
#[derive(Debug)]
struct Grid {
    edge: Edge,
    line: Line,
    dimensions: Vec<Dimension>,
}

impl Grid {
    fn new(
        settings: &Settings,
        shape: &Shape,
        hosts: u32,
        line: Line,
    ) -> Result<Self, TopologyError> {
        if !(1..=24).contains(&shape.0.len()) {
            return Err(TopologyError::at(
                "topology.shape",
                "`shape` must have 1 to 24 dimensions",
            ));
        }
        shape.0.iter().try_for_each(|&size| within("shape", size, 1..=MAX_RADIX))?;
        within("hosts_per_router", hosts, 1..=MAX_RADIX)?;
        let routers = shape.0.iter().map(|&size| u64::from(size)).fold(1, u64::saturating_mul);
        let edge = Edge::of_servers(settings, routers, hosts)?;
        let dimensions = shape.0.iter().scan(1, |routers, &size| {
            Some(Dimension { size, stride: std::mem::replace(routers, *routers * size) })
        });
        Ok(Self { edge, line, dimensions: dimensions.collect() })
    }

    fn build(self, settings: &Settings) -> Result<Topology, TopologyError> {
        let degree: u32 = self.dimensions.iter().map(|d| self.line.degree(d.size)).sum();
        let cables = u64::from(self.edge.leaves) * u64::from(degree) / 2;
        let mut builder = self.edge.builder(settings, 0, cables)?;
        for (index, &dimension) in self.dimensions.iter().enumerate() {
            for router in 0..self.edge.leaves {
                let from = dimension.position(router);
                for to in self.line.later_neighbours(dimension.size, from) {
                    let peer = router + (to - from) * dimension.stride;
                    builder.connect(SwitchId(router), SwitchId(peer), settings.switch_cable());
                }
            }
            let name = ["line", "plane"]
                .get(index)
                .map_or(format!("{}d-block", index + 1), |&name| name.into());
            self.edge.add_level(&mut builder, &name, dimension.stride * dimension.size);
        }
        builder.route_by(self);
        builder.build()
    }
}

impl RoutingScheme for Grid {
    fn slots(&self) -> Slots {
        self.edge.slots
    }

    fn rules(&self, topology: &Topology, SwitchId(router): SwitchId) -> Rules {
        let add = |rules: Rules, &dimension: &Dimension| {
            let Dimension { size, stride } = dimension;
            let slots = self.edge.slots_of(router / (size * stride), size * stride);
            rules.or(slots, stride * self.edge.per_leaf, |to| {
                let left = move |from| self.line.distance(size, dimension.position(from), to);
                let nearer = neighbours(topology, router)
                    .filter(move |&(_, peer)| left(peer) < left(router));
                nearer.map(|(port, _)| port)
            })
        };
        self.dimensions.iter().fold(self.edge.rules(topology, router), add)
    }

    fn max_hops(&self) -> u32 {
        2 + self.dimensions.iter().map(|d| self.line.distance(d.size, 0, d.size / 2)).sum::<u32>()
    }

    fn lanes(&self) -> u8 {
        if self.line == Line::Ring { 2 } else { 1 }
    }

    fn port_class(&self, SwitchId(a): SwitchId, SwitchId(b): SwitchId) -> PortClass {
        let steps = self.dimensions.iter().map(|d| d.position(a).abs_diff(d.position(b)));
        let along = (0..).zip(steps).find(|&(_, step)| step > 0);
        along.map_or_else(PortClass::default, |(dimension, step)| {
            PortClass::new(dimension, step > 1)
        })
    }

    fn detour_unit(&self) -> Option<u32> {
        Some(self.edge.per_leaf)
    }

    fn turning_zone(&self, SwitchId(router): SwitchId) -> Range<u32> {
        self.edge.slots_of(router, 1)
    }
}
