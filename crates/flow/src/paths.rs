//! Putting flows on links.

use std::collections::BTreeMap;

use packetloom_topology::{Device, LinkId, NicId, PortId};
use rustc_hash::FxHashMap;

use super::{Flow, FlowModel, Routing, Traffic};

/// How many paths stand for all detours of one job, and the fewest and most for one flow.
const DETOUR_SAMPLES: usize = 1 << 18;
const FEWEST_SAMPLES: usize = 16;
const MOST_SAMPLES: usize = 2048;

/// The bytes that one job puts on each link.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Footprint {
    /// The links that it uses, in ascending order.
    pub links: Vec<(LinkId, f64)>,
    /// The bytes of its largest flow.
    pub heaviest_bytes: f64,
    /// The time that its traffic takes with the fabric to itself.
    pub alone_s: f64,
}

impl FlowModel {
    /// Routes one job's traffic.
    pub fn footprint(&self, traffic: &Traffic) -> Footprint {
        let mut bytes_on: FxHashMap<LinkId, f64> = FxHashMap::default();
        self.route(&traffic.flows, &mut |link, bytes| *bytes_on.entry(link).or_default() += bytes);
        let mut links: Vec<(LinkId, f64)> = bytes_on.into_iter().collect();
        links.sort_unstable_by_key(|&(link, _)| link);
        let seconds = links.iter().map(|&(link, bytes)| bytes / self.capacity(link));
        Footprint {
            alone_s: seconds.fold(traffic.scale_up_s, f64::max),
            heaviest_bytes: traffic.flows.iter().map(|flow| flow.bytes).fold(0.0, f64::max),
            links,
        }
    }

    /// Tells `add` the bytes that `flows` put on links. It may be called many times for one link.
    pub fn route(&self, flows: &[Flow], add: &mut dyn FnMut(LinkId, f64)) {
        let samples = (DETOUR_SAMPLES / flows.len().max(1)).clamp(FEWEST_SAMPLES, MOST_SAMPLES);
        self.route_sampling(flows, samples as u16, add);
    }

    /// The same, with so many paths to stand for all the detours of one flow.
    pub fn route_sampling(&self, flows: &[Flow], samples: u16, add: &mut dyn FnMut(LinkId, f64)) {
        match self.conditions.routing {
            Routing::Ecmp | Routing::ValiantEcmp => {
                flows.iter().for_each(|flow| self.route_by_hash(flow, add))
            }
            Routing::Valiant if self.routes().has_detours() => {
                self.sample_detours(flows, samples, add)
            }
            _ => self.split_evenly(flows, add),
        }
    }

    fn sample_detours(&self, flows: &[Flow], samples: u16, add: &mut dyn FnMut(LinkId, f64)) {
        for flow in flows {
            let bytes = flow.bytes / f64::from(samples);
            for entropy in (0..samples).map(|sample| flow.entropy.wrapping_add(sample)) {
                self.route_by_hash(&Flow { entropy, bytes, ..*flow }, add);
            }
        }
    }

    /// The one path that the flow's entropy picks: under Valiant's routing, by way of a waypoint.
    pub fn route_by_hash(&self, flow: &Flow, add: &mut dyn FnMut(LinkId, f64)) {
        let routes = self.routes();
        let detours = matches!(self.conditions.routing, Routing::Valiant | Routing::ValiantEcmp);
        let waypoint = detours.then(|| routes.waypoint(flow.src, flow.dst, flow.entropy)).flatten();
        let (seed, nics) = (self.conditions.seed, (flow.src, flow.dst));
        routes.trace_via(seed, nics, flow.entropy, waypoint, |port| add(port.link, flow.bytes));
    }

    /// Flows to the NICs of one switch have the same next hops up to it, so they spread as one.
    pub(super) fn split_evenly(&self, flows: &[Flow], add: &mut dyn FnMut(LinkId, f64)) {
        let mut by_end: BTreeMap<Device, (NicId, BTreeMap<Device, f64>)> = BTreeMap::new();
        for flow in flows {
            let end = self.only_switch(flow.dst).map_or(Device::Nic(flow.dst), Device::Switch);
            if end != Device::Nic(flow.dst) {
                let up = self.topology.port(Device::Nic(flow.dst), PortId(0));
                add(self.topology.port(up.peer, up.peer_port).link, flow.bytes);
            }
            let (_, wave) = by_end.entry(end).or_insert((flow.dst, BTreeMap::new()));
            self.spread(Device::Nic(flow.src), flow.dst, flow.bytes, wave, add);
        }
        for (end, (dst, mut wave)) in by_end {
            while !wave.is_empty() {
                for (device, bytes) in std::mem::take(&mut wave) {
                    if device != end {
                        self.spread(device, dst, bytes, &mut wave, add);
                    }
                }
            }
        }
    }

    /// Moves `bytes` one hop from `device`, into `arrived`.
    fn spread(
        &self,
        device: Device,
        dst: NicId,
        bytes: f64,
        arrived: &mut BTreeMap<Device, f64>,
        add: &mut dyn FnMut(LinkId, f64),
    ) {
        let ports = self.routes().next_hops(device, dst);
        let share = bytes / ports.len() as f64;
        for port in ports.iter().map(|&port| self.topology.port(device, port)) {
            add(port.link, share);
            *arrived.entry(port.peer).or_default() += share;
        }
    }
}
