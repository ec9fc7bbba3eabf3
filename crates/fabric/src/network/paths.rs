//! Which NICs join two GPUs, and how long the way between them is when it is idle.

use packetloom_topology::{Device, GpuId, NicId, Port as Cable, PortId, ecmp};
use packetloom_units::{Bytes, Rate, Time};
use smallvec::SmallVec;

use super::Network;
use super::sizing::REFERENCE_HOPS;
use crate::config::FlowControl;
use crate::congestion::{Path, Uplinks};
use crate::stats::Counters;

/// One link of a route.
struct Hop {
    rate: Rate,
    delay: Time,
}

impl Network {
    /// The NICs that carry a message between GPUs of different domains, whatever faults come later.
    #[inline]
    pub(crate) fn nics_between(
        &self,
        src: GpuId,
        dst: GpuId,
        rail: Option<u16>,
    ) -> Option<(NicId, NicId)> {
        self.routes.lasting().nics_between(src, dst, rail)
    }

    /// Visits each link on the route that ECMP takes, with the device that it leaves.
    fn follow(
        &self,
        (src, dst): (NicId, NicId),
        entropy: u16,
        mut visit: impl FnMut(Device, &Cable),
    ) {
        let mut device = Device::Nic(src);
        self.routes.lasting().trace(self.seed, src, dst, entropy, |cable| {
            visit(std::mem::replace(&mut device, cable.peer), &cable);
        });
    }

    fn hops(&self, nics: (NicId, NicId), entropy: u16) -> SmallVec<[Hop; 8]> {
        let mut hops = SmallVec::new();
        self.follow(nics, entropy, |device, cable| {
            hops.push(Hop { rate: cable.rate, delay: self.sizing.delay(device, cable) });
        });
        hops
    }

    /// What a new queue pair's models are told of its route.
    pub(crate) fn path(&self, src: NicId, dst: NicId, entropy: u16, now: Time) -> Path {
        let mut path = Path {
            now,
            line_rate: self.rate_of(src),
            ports: 1,
            uplinks: Uplinks::default(),
            round_trip: self.transport.longest_round_trip,
            reference_round_trip: self.transport.longest_round_trip,
            longest_round_trip: self.transport.longest_round_trip,
            longest_queueing: Time::ZERO,
            ack_every: self.transport.ack_every,
            hops: self.transport.most_hops,
            mtu: Bytes::new(self.sizing.mtu.into()),
            header: Bytes::new(self.sizing.header.into()),
            switches_trim: self.sizing.switch.flow_control == FlowControl::Trim,
        };
        if self.transport.reads_routes || self.topology.port_count(src.into()) > 1 {
            self.measure(&mut path, (src, dst), entropy);
        }
        path
    }

    /// Those of the switch at one port of `src`.
    pub(crate) fn uplinks(&self, (src, port): (NicId, PortId), dst: NicId) -> Uplinks {
        let Cable { peer, peer_port, .. } = self.topology.port(src.into(), port);
        let count = self.routes.lasting().next_hops(peer, dst).len();
        Uplinks { count, port: peer_port.index(), salt: ecmp::salt(self.seed, peer), dst }
    }

    /// Lets a congestion control's counters appear, though no queue pair may have had a controller.
    pub(crate) fn report_unmade_controllers(&self, counters: &mut Counters) {
        let (model, nic) = (&self.congestion, NicId(0));
        if model.feedback().waits_for_cnp {
            let unused = model.connect(&self.path(nic, nic, 0, Time::ZERO));
            unused.iter().for_each(|controller| controller.report(counters));
        }
    }

    fn measure(&self, path: &mut Path, nics: (NicId, NicId), entropy: u16) {
        let (sizing, mut shortest, mut deepest) = (&self.sizing, Time::MAX, Time::ZERO);
        (path.round_trip, path.hops) = (Time::ZERO, 0);
        self.follow(nics, entropy, |device, cable| {
            let round_trip = sizing.round_trip(cable.rate, sizing.delay(device, cable));
            (path.round_trip, shortest) = (path.round_trip + round_trip, shortest.min(round_trip));
            path.hops += 1;
            if path.hops == 1 {
                path.line_rate = if self.transport.reorders { path.line_rate } else { cable.rate };
            } else if let Some(queue) = sizing.queue_limit(device, cable) {
                let time = cable.rate.time_to_send(queue);
                path.longest_queueing = path.longest_queueing.saturating_add(time);
            } else {
                // No queue gets a whole buffer, so one buffer stands for them all.
                deepest = deepest.max(cable.rate.time_to_send(sizing.buffer_size(device)));
            }
        });
        path.longest_queueing = path.longest_queueing.max(deepest);
        let missing = REFERENCE_HOPS.saturating_sub(path.hops.into());
        path.reference_round_trip =
            path.round_trip + shortest.min(path.round_trip).saturating_mul(missing);
    }

    /// The delay of the links between two GPUs, or nothing within a scale-up domain.
    pub(crate) fn delay_between(&self, src: GpuId, dst: GpuId, rail: Option<u16>) -> Time {
        let is_remote = !self.topology.share_scale_up(src, dst);
        let nics = is_remote.then(|| self.nics_between(src, dst, rail)).flatten();
        nics.iter().flat_map(|&nics| self.hops(nics, 0)).map(|hop| hop.delay).sum()
    }

    /// The rate of all a NIC's ports together.
    pub(crate) fn rate_of(&self, nic: NicId) -> Rate {
        self.topology.ports(nic.into()).map(|cable| cable.rate).sum()
    }

    /// How long a lone message takes to be delivered, at line rate on one path, store and forward.
    pub(crate) fn idle_time(
        &self,
        src: GpuId,
        dst: GpuId,
        rail: Option<u16>,
        bytes: Bytes,
    ) -> Time {
        let link = self.topology.scale_up();
        let scale_up = link.rate.time_to_send(bytes).saturating_add(link.latency);
        if self.topology.share_scale_up(src, dst) {
            return if src == dst { Time::ZERO } else { scale_up };
        }
        let Some((from, to)) = self.nics_between(src, dst, rail) else { return Time::MAX };
        let relays =
            self.topology.relay_for(src, from).into_iter().chain(self.topology.relay_for(dst, to));
        let hops = self.hops((from, to), 0);
        let delays = hops.iter().map(|hop| hop.delay).chain(relays.map(|_| scale_up));
        delays.sum::<Time>().saturating_add(self.pipeline_time(&hops, bytes))
    }

    /// The last packet, which may be short, follows the full ones as far as some link and then
    /// runs free. It arrives at the latest of the times that this gives.
    fn pipeline_time(&self, hops: &[Hop], bytes: Bytes) -> Time {
        let (mtu, header) = (u64::from(self.sizing.mtu), u64::from(self.sizing.header));
        let full_packets = bytes.get().saturating_sub(1) / mtu;
        let (full, last) = (mtu + header, bytes.get() - full_packets * mtu + header);
        let through = |hops: &[Hop], size| -> Time {
            hops.iter().map(|hop| hop.rate.time_to_send(Bytes::new(size))).sum()
        };
        let Some(followers) = full_packets.checked_sub(1) else { return through(hops, last) };
        let free_from = |link: usize| {
            let slowest = hops[..=link].iter().map(|hop| hop.rate).min().unwrap_or(Rate::MAX);
            let train = slowest.time_to_send(Bytes::new(full).saturating_mul(followers));
            train.saturating_add(through(&hops[..=link], full) + through(&hops[link..], last))
        };
        (0..hops.len()).map(free_from).max().unwrap_or(Time::ZERO)
    }
}
