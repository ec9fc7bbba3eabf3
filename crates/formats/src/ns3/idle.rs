//! The round trips of an idle fabric, as the ns-3 model reckons them.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_topology::{NicId, Routes, Topology};
use packetloom_units::{Bytes, Rate, Time};

pub(super) struct IdleFabric {
    routes: Routes,
    payload: Bytes,
}

impl IdleFabric {
    pub fn new(topology: &Arc<Topology>, payload: Bytes) -> Self {
        Self { routes: Routes::new(topology, &[]), payload }
    }

    /// The round trip, in which only one payload takes time to send, and the slowest link's rate.
    pub fn path(&self, src: NicId, dst: NicId) -> (Time, Rate) {
        let (mut round_trip, mut slowest) = (Time::ZERO, Rate::MAX);
        self.routes.trace(0, src, dst, 0, |port| {
            let sending = Time::from_ns(port.rate.time_to_send(self.payload).as_ps() / 1000);
            round_trip =
                round_trip.saturating_add(port.latency.saturating_mul(2)).saturating_add(sending);
            slowest = slowest.min(port.rate);
        });
        (round_trip, slowest)
    }

    /// The largest round trip between two hosts, and the largest bandwidth-delay product.
    pub fn largest(&self) -> (Time, Bytes) {
        let hosts = self.representatives();
        let pairs = hosts.iter().flat_map(|&src| hosts.iter().map(move |&dst| self.path(src, dst)));
        pairs.fold(Default::default(), |(time, bytes), (round_trip, rate)| {
            (round_trip.max(time), rate.bytes_in(round_trip).max(bytes))
        })
    }

    /// Two of each set of hosts that are cabled alike.
    fn representatives(&self) -> Vec<NicId> {
        let topology = self.routes.topology();
        let mut alike = BTreeMap::<Vec<_>, Vec<NicId>>::new();
        for nic in (0..topology.nic_count()).map(NicId) {
            let cabling =
                topology.ports(nic.into()).map(|port| (port.peer, port.rate, port.latency));
            alike.entry(cabling.collect()).or_default().push(nic);
        }
        alike.into_values().flat_map(|nics| nics.into_iter().take(2)).collect()
    }
}
