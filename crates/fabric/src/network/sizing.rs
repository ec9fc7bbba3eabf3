//! Delays, buffer sizes and thresholds, as they follow from the settings and the cables.

use std::{collections::BTreeMap, sync::Arc};

use packetloom_topology::{Device, NicId, Port as Cable, SwitchId, Topology};
use packetloom_units::{Bytes, Rate, Time};

use crate::config::{FlowControl, Recovery, Setup, SwitchConfig};
use crate::congestion::Feedback;

/// No one lane holds more than this, so that its counts fit 32 bits.
const LARGEST_LANE: u64 = (1 << 31) - (1 << 16);
/// `alpha` is held in these units.
const ALPHA_BITS: u32 = 10;
/// A fixed threshold still gives way when the buffer is all but full.
const ALPHA_OF_FIXED_THRESHOLD: f64 = 16.0;

/// Queues and delay targets are sized for a route of so many links, the longest of a three-tier Clos.
/// The fabric's own longest route would let a link that nothing uses retune every port.
pub(crate) const REFERENCE_HOPS: u64 = 6;

/// A lane's part of the default buffer. It holds two round trips of any link but a long one.
const USUAL_LANE: u64 = 1 << 20;

/// Works out the link layer's sizes. Both ends of a cable ask it, and so agree.
pub(crate) struct Sizing {
    topology: Arc<Topology>,
    pub(crate) switch: SwitchConfig,
    nic_latency: Time,
    /// The commonest among the NICs.
    nic_rate: Rate,
    marks: bool,
    /// Whether a sender whose packets are all refused would use up its retries.
    can_starve: bool,
    pub(crate) mtu: u16,
    pub(crate) header: u16,
    pub(crate) ack_size: u16,
    /// Lanes in use on each port.
    lanes: u64,
    /// A lane's number is its class, and below that so many bits of virtual lane.
    pub(crate) virtual_lane_bits: u8,
    pub(crate) lane_bits: u8,
    pub(crate) classes: u8,
    /// What each device with long links has for them, besides the usual buffer.
    long_link_buffers: BTreeMap<Device, u64>,
}

/// How one device's buffer is divided.
pub(crate) struct Buffer {
    pub(crate) total: Bytes,
    pub(crate) shared: i64,
    /// What PFC needs for its headroom and its reserves.
    pub(crate) needed: Bytes,
    /// The most headroom that a lane can be given.
    headroom_cap: u64,
}

/// The thresholds of one kind of port.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Limits {
    ceiling: u64,
    reserve: i64,
    alpha: i64,
    resume_ceiling: u64,
    resume_gap: u64,
    pub(crate) headroom: u32,
    /// How far below its limit a lossy queue may begin to refuse packets.
    pub(crate) blur: u64,
    pub(crate) mark_above: u64,
    mark_all_above: u64,
    mark_chance_per_byte: f64,
}

impl Limits {
    /// The most that one lane may hold while `free` bytes of the shared buffer are unused.
    #[inline]
    pub(crate) fn threshold(&self, free: i64) -> u64 {
        (self.dynamic(free).max(0) as u64).min(self.ceiling)
    }

    /// A paused lane resumes below this, and always when it is empty.
    #[inline]
    pub(crate) fn resume_below(&self, free: i64) -> u64 {
        ((self.dynamic(free) - self.resume_gap as i64).max(1) as u64).min(self.resume_ceiling)
    }

    #[inline]
    fn dynamic(&self, free: i64) -> i64 {
        self.reserve + ((free.max(0) * self.alpha) >> ALPHA_BITS)
    }

    pub(crate) fn chance_of_mark(&self, queued: u64) -> f64 {
        let chance = (queued - self.mark_above) as f64 * self.mark_chance_per_byte;
        if queued > self.mark_all_above { 1.0 } else { chance }
    }
}

impl Sizing {
    pub(crate) fn new(setup: &Setup, feedback: Feedback, classes: u8, virtual_lanes: u8) -> Self {
        let Setup { topology, switch, nic, .. } = setup;
        let bits_for = |count: u8| u32::from(count).next_power_of_two().ilog2() as u8;
        let mut sizing = Self {
            topology: topology.clone(),
            switch: switch.clone(),
            nic_latency: nic.latency,
            nic_rate: commonest_nic_rate(topology),
            marks: switch.marks(feedback.is_read()),
            can_starve: switch.flow_control == FlowControl::Lossy
                || nic.recovery == Some(Recovery::GoBackN),
            mtu: nic.mtu.get() as u16,
            header: nic.header.get() as u16,
            ack_size: nic.ack_size.unwrap_or(nic.header).get() as u16,
            lanes: u64::from(classes) * u64::from(virtual_lanes),
            virtual_lane_bits: bits_for(virtual_lanes),
            lane_bits: bits_for(virtual_lanes) + bits_for(classes),
            classes,
            long_link_buffers: BTreeMap::new(),
        };
        sizing.long_link_buffers = sizing.find_long_links();
        sizing
    }

    fn find_long_links(&self) -> BTreeMap<Device, u64> {
        let topology = &self.topology;
        let switches = (0..topology.switch_count()).map(|id| self.entering(SwitchId(id).into()));
        let at_ends = switches.fold(self.nic_latency * 2, Time::max);
        // Most fabrics have none, and need no look at each port.
        let may_be_long = topology.cable_kinds().iter().any(|cable| {
            cable.rate.bytes_in((cable.latency.saturating_add(at_ends)).saturating_mul(4)).get()
                > USUAL_LANE
        });
        let devices = topology.devices().take(if may_be_long { usize::MAX } else { 0 });
        let buffers = devices.map(|device| {
            let round_trips = topology.ports(device).map(|it| self.round_trip_bytes(device, &it));
            let lanes = round_trips.map(|round_trip| self.long_lane(device, round_trip));
            (device, lanes.sum::<u64>() * self.lanes)
        });
        buffers.filter(|&(_, bytes)| bytes > 0).collect()
    }

    /// What the default buffer adds for each lane of a link that holds `round_trip` bytes.
    fn long_lane(&self, device: Device, round_trip: u64) -> u64 {
        let is_long = round_trip > USUAL_LANE / 2 && self.stated_buffer(device).is_none();
        if is_long {
            self.least_headroom(round_trip.saturating_mul(2)).min(LARGEST_LANE)
        } else {
            0
        }
    }

    pub(crate) fn largest_packet(&self) -> u32 {
        u32::from(self.mtu) + u32::from(self.header)
    }

    /// From a frame's leaving `device` until the far end acts on it. The latencies of switches and
    /// NICs are counted with the link's, which costs no event and lengthens the lookahead.
    pub(crate) fn delay(&self, device: Device, cable: &Cable) -> Time {
        self.leaving(device) + cable.latency + self.entering(cable.peer)
    }

    fn leaving(&self, device: Device) -> Time {
        if matches!(device, Device::Nic(_)) { self.nic_latency } else { Time::ZERO }
    }

    fn entering(&self, device: Device) -> Time {
        match device {
            Device::Nic(_) => self.nic_latency,
            Device::Switch(id) => self.topology.switch_latency(id).unwrap_or(self.switch.latency),
        }
    }

    /// The cable's bandwidth-delay product.
    pub(crate) fn round_trip_bytes(&self, device: Device, cable: &Cable) -> u64 {
        let back = self.leaving(cable.peer) + cable.latency + self.entering(device);
        cable.rate.bytes_in(self.delay(device, cable) + back).get()
    }

    /// What a link of this rate and delay adds to the time from a full packet until its ACK.
    pub(crate) fn round_trip(&self, rate: Rate, delay: Time) -> Time {
        let both_ways = u64::from(self.largest_packet()) + u64::from(self.ack_size);
        rate.time_to_send(Bytes::new(both_ways)) + delay * 2
    }

    /// The fixed limit, if any, on a queue of a lossy or trimming port.
    pub(crate) fn queue_limit(&self, device: Device, cable: &Cable) -> Option<Bytes> {
        let limit = self.switch.queue_limit()?;
        limit.queue.or_else(|| {
            let route = self.round_trip(cable.rate, self.delay(device, cable)) * REFERENCE_HOPS;
            let queue = cable.rate.bytes_in(route).scaled(limit.round_trips?);
            Some(queue.min(self.buffer_size(device) / 2))
        })
    }

    /// A packet must not leave faster than it arrives, which the far end's fastest port decides.
    pub(crate) fn cuts_through(&self, cable: &Cable) -> bool {
        self.switch.cut_through
            && matches!(cable.peer, Device::Switch(_))
            && self.topology.ports(cable.peer).all(|other| other.rate <= cable.rate)
    }

    pub(crate) fn buffer_size(&self, device: Device) -> Bytes {
        let for_long_links = self.long_link_buffers.get(&device).copied().unwrap_or(0);
        Bytes::new(self.common_buffer(device) + for_long_links)
    }

    /// Without what is there for long links.
    fn common_buffer(&self, device: Device) -> u64 {
        let usual = || USUAL_LANE * self.lanes_of(device).max(32);
        self.stated_buffer(device).map_or_else(usual, Bytes::get).min(1 << 44)
    }

    fn stated_buffer(&self, device: Device) -> Option<Bytes> {
        let Device::Switch(id) = device else { return None };
        self.switch.buffer.or(self.topology.switch_buffer(id))
    }

    fn lanes_of(&self, device: Device) -> u64 {
        (self.topology.port_count(device) as u64 * self.lanes).max(1)
    }

    pub(crate) fn buffer_of(&self, device: Device) -> Buffer {
        let total = self.buffer_size(device);
        if self.switch.flow_control != FlowControl::Pfc {
            let shared = total.get() as i64;
            return Buffer { total, shared, needed: Bytes::ZERO, headroom_cap: 0 };
        }
        let set_aside = |cap: u64| {
            let headroom = |cable| self.headroom(device, &cable).min(cap);
            let per_lane = |cable| headroom(cable) + u64::from(self.largest_packet());
            self.topology.ports(device).map(per_lane).sum::<u64>() * self.lanes
        };
        let needed = set_aside(u64::MAX);
        let (headroom_cap, set_aside) = if needed <= total.get() {
            (u64::MAX, needed)
        } else {
            let cap = total.get() / 2 / self.lanes_of(device);
            (cap, set_aside(cap))
        };
        let shared = total.get().saturating_sub(set_aside) as i64;
        Buffer { total, shared, needed: Bytes::new(needed), headroom_cap }
    }

    /// The setting that promises more than a device's buffer has, if one does.
    pub(crate) fn overcommitment(&self, device: Device, buffer: &Buffer) -> Option<&'static str> {
        let (key, wanted) = match self.switch.flow_control {
            FlowControl::Pfc => ("pfc.pause_above", self.switch.pfc.pause_above?),
            FlowControl::Credit => {
                ("credit.buffer", self.switch.credit.buffer?.saturating_mul(self.lanes_of(device)))
            }
            FlowControl::Lossy => ("lossy.queue", self.switch.lossy.queue?),
            FlowControl::Trim => ("trim.queue", self.switch.trim.queue?),
        };
        (wanted.get() > buffer.shared as u64).then_some(key)
    }

    /// Besides a round trip: the packet that crosses the threshold, one that delays the pause,
    /// one that the sender has begun, and one's worth of other pause frames.
    pub(crate) fn least_headroom(&self, round_trip: u64) -> u64 {
        round_trip.saturating_add(4 * u64::from(self.largest_packet()))
    }

    pub(crate) fn headroom(&self, device: Device, cable: &Cable) -> u64 {
        let pfc = &self.switch.pfc;
        let round_trips = || Bytes::new(self.round_trip_bytes(device, cable));
        let usual = || self.least_headroom(round_trips().scaled(pfc.headroom_round_trips).get());
        pfc.headroom.map_or_else(usual, Bytes::get).min(LARGEST_LANE)
    }

    /// The buffer that `receiver` gives each lane of a link that holds `round_trip` bytes.
    pub(crate) fn credit_buffer(&self, receiver: Device, round_trip: u64) -> u32 {
        let share = || {
            self.common_buffer(receiver) / self.lanes_of(receiver)
                + self.long_lane(receiver, round_trip)
        };
        let usual = || self.least_headroom(round_trip.saturating_mul(2)).min(share());
        let size = self.switch.credit.buffer.map_or_else(usual, Bytes::get);
        size.clamp(self.largest_packet().into(), LARGEST_LANE) as u32
    }

    pub(crate) fn limits(&self, device: Device, cable: &Cable, buffer: &Buffer) -> Limits {
        let SwitchConfig { pfc, lossy, trim, ecn, flow_control, .. } = &self.switch;
        let packet = u64::from(self.largest_packet());
        let speed_up = (cable.rate.as_bps() as f64 / self.nic_rate.as_bps() as f64).max(1.0);
        // To keep its egress busy until a resume acts, a long lane must hold a round trip.
        let is_long = self.long_lane(device, self.round_trip_bytes(device, cable)) > 0;
        let speed_up = if is_long { f64::MAX } else { speed_up };
        let queue = self.queue_limit(device, cable);
        let (fixed, alpha) = match flow_control {
            FlowControl::Lossy => (queue, lossy.alpha),
            FlowControl::Trim => (queue, trim.alpha),
            _ => (pfc.pause_above, (pfc.alpha * speed_up).min(pfc.alpha.max(1.0))),
        };
        let alpha = if fixed.is_some() { ALPHA_OF_FIXED_THRESHOLD } else { alpha };
        let ceiling = fixed.map_or(LARGEST_LANE, Bytes::get).min(LARGEST_LANE);
        let resume_gap = pfc.resume_gap.map_or(3 * packet, Bytes::get).min(LARGEST_LANE);
        let resume_ceiling =
            pfc.resume_below.map_or(ceiling.saturating_sub(resume_gap), Bytes::get);
        let marks = self.marks && (ecn.last_hop || matches!(cable.peer, Device::Switch(_)));
        let curve = ecn.curve(cable.rate, queue);
        Limits {
            ceiling,
            reserve: if flow_control.is_lossless() { packet as i64 } else { 0 },
            alpha: (alpha * f64::from(1 << ALPHA_BITS)).ceil() as i64,
            resume_ceiling: resume_ceiling.max(1),
            resume_gap,
            blur: if self.can_starve { 4 * packet } else { 0 },
            headroom: self.headroom(device, cable).min(buffer.headroom_cap) as u32,
            mark_above: if marks { curve.min.get() } else { u64::MAX },
            mark_all_above: curve.max.get(),
            mark_chance_per_byte: curve.probability / (curve.max - curve.min).get().max(1) as f64,
        }
    }
}

fn commonest_nic_rate(topology: &Topology) -> Rate {
    let mut counts = BTreeMap::<Rate, u32>::new();
    for cable in (0..topology.nic_count()).flat_map(|nic| topology.ports(NicId(nic).into())) {
        *counts.entry(cable.rate).or_default() += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(Rate::MAX, |(rate, _)| rate)
}
