//! The time that a collective library itself takes.
//!
//! Every figure here is NCCL's (2.26), from `graph/tuning.cc` unless another file is named. Where
//! NCCL has several, it is the one for Hopper GPUs on Intel hosts.

use std::num::NonZeroU32;

use packetloom_units::{Bytes, Rate, Time};

use crate::algorithms::Domains;
use crate::{Protocol, Speeds, Tuning};

/// The software's part in the time of one collective.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Overhead {
    pub launch: Time,
    /// From having a step's data to sending it on.
    pub step: Time,
    /// What a hop across the network takes beyond that. The host's proxy thread spends it, so the
    /// GPU goes on meanwhile.
    pub landing: Time,
    /// How fast a GPU copies, over all channels.
    pub rate: Option<Rate>,
    /// Whether that also limits what it sends to the network.
    pub limits_network: bool,
    /// See [`window`].
    pub window: Option<NonZeroU32>,
}

/// What a collective's overhead depends on, besides its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Style {
    pub is_ring: bool,
    pub protocol: Protocol,
}

/// NCCL counts on 20 GB/s of an NVLink's 25, and on 40 of 50 (`graph/topo.h`).
const SCALE_UP_EFFICIENCY: f64 = 0.8;

/// What posting to the network costs every step of a ring that crosses it.
const POSTING: Time = Time::from_us(1);

/// A connection's buffer has this many slots (`include/device.h`).
const SLOTS: u64 = 8;
/// The payload of a slot, once the flags are left out (`init.cc`).
const LL_SLOT: Bytes = Bytes::from_kib(32);
const LL128_SLOT: Bytes = Bytes::new(576_000);

impl Overhead {
    pub fn new(style: Style, domains: &Domains, speeds: Speeds, tuning: &Tuning) -> Self {
        let [launch, within, across] = latencies(style, domains);
        let is_ideal = tuning.step_latency == Some(Time::ZERO);
        let copy_rate = tuning.copy_rate.or((!is_ideal).then(|| usable(speeds.scale_up)));
        let limits_network = matches!(style.protocol, Protocol::Ll | Protocol::Ll128) && !is_ideal;
        let limit =
            |rate| if limits_network { flagged(style, rate, domains, speeds) } else { rate };
        Self {
            launch: tuning.launch_latency.unwrap_or(if is_ideal { Time::ZERO } else { launch }),
            step: tuning.step_latency.unwrap_or(within),
            landing: if tuning.step_latency.is_some() { Time::ZERO } else { across - within },
            rate: copy_rate.map(limit),
            limits_network,
            window: window(style.protocol, tuning),
        }
    }

    #[inline]
    pub fn time_to_copy(&self, bytes: Bytes) -> Time {
        self.rate.map_or(Time::ZERO, |rate| rate.time_to_send(bytes))
    }
}

/// The bytes that one connection's slots hold. A sender can be no further ahead of its receiver.
pub(crate) fn window(protocol: Protocol, tuning: &Tuning) -> Option<NonZeroU32> {
    let slot = match protocol {
        Protocol::Ll => LL_SLOT,
        Protocol::Ll128 => LL128_SLOT,
        Protocol::Simple | Protocol::Auto => tuning.chunk,
    };
    let bytes = slot.saturating_mul(SLOTS * tuning.copies_of_a_channel()).get();
    NonZeroU32::new(bytes.try_into().ok()?).filter(|_| tuning.step_latency != Some(Time::ZERO))
}

/// Of the launch, of a hop within a scale-up domain, and of a hop across the network.
fn latencies(Style { is_ring, protocol }: Style, domains: &Domains) -> [Time; 3] {
    // Ranks that share a domain hide part of the network's latency from a ring.
    let is_hidden = is_ring && domains.largest() > 1;
    let [launch, within, across] = match (protocol, is_ring) {
        (Protocol::Ll, true) => [6_600, 600, if is_hidden { 2_700 } else { 5_000 }],
        (Protocol::Ll, false) => [6_800, 600, 5_000],
        (Protocol::Ll128, true) => [14_000, 1_900, if is_hidden { 4_000 } else { 8_500 }],
        (Protocol::Ll128, false) => [14_000, 1_250, 8_500],
        (Protocol::Simple | Protocol::Auto, true) => [8_400, 3_400, 14_000],
        (Protocol::Simple | Protocol::Auto, false) => [8_400, 4_000, 14_000],
    }
    .map(Time::from_ns);
    [launch, if is_ring && domains.count() > 1 { within.max(POSTING) } else { within }, across]
}

/// The rate of a protocol that sends flags among its data, on a GPU that copies at `copy_rate`.
fn flagged(style: Style, copy_rate: Rate, domains: &Domains, speeds: Speeds) -> Rate {
    let gigabytes = |rate: Rate| rate.as_bps() as f64 / 8e9;
    let nics = if domains.count() == 1 { f64::INFINITY } else { f64::from(domains.nics()) };
    let links = gigabytes(copy_rate).min(nics * gigabytes(speeds.nic));
    let (share, most) = match (style.protocol, domains.count()) {
        (Protocol::Ll, count) => {
            let most = [141.0, 39.0, 20.4][count.clamp(1, 3) as usize - 1];
            (if style.is_ring { 0.5 } else { 1.0 / 3.8 }, most)
        }
        _ if style.is_ring => (0.92, 36.7 * nics),
        (_, 1) => (7.0 / 9.0, f64::INFINITY),
        (_, 2) => (120.0 / 128.0, 36.7 * nics),
        _ => (120.0 / 128.0, 29.0 * nics),
    };
    Rate::from_bps((((share * links).min(most) * 8e9) as u64).max(1))
}

fn usable(scale_up: Rate) -> Rate {
    Rate::from_bps(((scale_up.as_bps() as f64 * SCALE_UP_EFFICIENCY) as u64).max(1))
}
