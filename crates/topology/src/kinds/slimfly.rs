//! Slim Fly: the McKay-Miller-Širáň graph, in which any two routers are at most two hops apart.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::edge::Edge;
use super::field::{Field, prime_base};
use super::limits::{MAX_RADIX, one_of, within};
use super::ports::{PortsByPart, neighbours};
use crate::{
    PortClass, RoutingScheme, Rules, Settings, Slots, SwitchId, Topology, TopologyError,
    TopologyModel,
};

/// 2q² routers, each joined to about 3q/2 others and at most two hops from the rest.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SlimFly {
    /// A power of a prime, from 3 to 64.
    pub q: u32,
    /// Servers on a router; by default half its ports to other routers, rounded up.
    pub hosts_per_router: Option<u32>,
}

impl SlimFly {
    /// A fabric with the default number of servers.
    pub fn new(q: u32) -> Self {
        Self { q, hosts_per_router: None }
    }
}

impl Default for SlimFly {
    fn default() -> Self {
        Self::new(5)
    }
}

impl TopologyModel for SlimFly {
    fn build(&self, settings: &Settings) -> Result<Topology, TopologyError> {
        let q = self.q;
        one_of("q", q, 3..=64, "a power of a prime from 3 to 64", |q| prime_base(q).is_some())?;
        let field = Field::new(q).expect("q was checked");
        let exponents = step_exponents(q);
        let degree = q + exponents.len() as u32;
        let hosts = self.hosts_per_router.unwrap_or(degree.div_ceil(2));
        within("hosts_per_router", hosts, 1..=MAX_RADIX)?;

        let edge = Edge::of_servers(settings, (2 * q * q).into(), hosts)?;
        let mut builder = edge.builder(settings, 0, (q * q * degree).into())?;
        // Routers are the points (x, y) and the lines (slope, offset) of the plane over the field.
        let router = |half: u32, column: u32, row: u32| SwitchId((2 * column + half) * q + row);
        for (column, row) in (0..q).flat_map(|column| (0..q).map(move |row| (column, row))) {
            for (half, exponent) in
                exponents.iter().flat_map(|&exponent| [(0, exponent), (1, exponent + 1)])
            {
                let other = field.add(row, field.power(exponent));
                if row < other {
                    let [a, b] = [row, other].map(|row| router(half, column, row));
                    builder.connect(a, b, settings.switch_cable());
                }
            }
            for x in 0..q {
                let y = field.add(field.multiply(column, x), row);
                builder.connect(router(1, column, row), router(0, x, y), settings.switch_cable());
            }
        }
        edge.add_level(&mut builder, "group", 2 * q);
        builder.route_by(Scheme(edge));
        builder.build()
    }
}

/// The powers of the primitive element by which neighbouring points of a column differ. Those of
/// neighbouring lines are one higher.
fn step_exponents(q: u32) -> Vec<u32> {
    if q % 4 == 3 {
        let middle = q.div_ceil(2);
        (0..middle).step_by(2).chain((middle - 1..q - 1).step_by(2)).collect()
    } else {
        (0..q - 1).step_by(2).collect()
    }
}

/// The second hop is on the second lane.
#[derive(Debug)]
struct Scheme(Edge);

impl RoutingScheme for Scheme {
    fn slots(&self) -> Slots {
        self.0.slots
    }

    fn rules(&self, topology: &Topology, SwitchId(router): SwitchId) -> Rules {
        let through = |(port, peer)| neighbours(topology, peer).map(move |(_, next)| (port, next));
        let two_hops = PortsByPart::new(neighbours(topology, router).flat_map(through));
        let ports = PortsByPart::new(neighbours(topology, router)).or_else(two_hops);
        self.0.rules(topology, router).or(self.0.all_slots(), self.0.per_leaf, |to| ports.to(to))
    }

    fn max_hops(&self) -> u32 {
        4
    }

    fn lanes(&self) -> u8 {
        2
    }

    fn port_class(&self, _: SwitchId, _: SwitchId) -> PortClass {
        PortClass::new(0, true)
    }

    fn detour_unit(&self) -> Option<u32> {
        Some(self.0.per_leaf)
    }

    fn turning_zone(&self, SwitchId(router): SwitchId) -> Range<u32> {
        self.0.slots_of(router, 1)
    }
}
