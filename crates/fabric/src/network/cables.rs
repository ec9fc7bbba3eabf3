//! One pass over the cables before a run, for what they imply and what looks wrong with them.

use std::collections::BTreeMap;

use packetloom_kernel::par_map;
use packetloom_topology::{Device, Port as Cable, Topology};
use packetloom_units::{Bytes, Rate, Time};

use super::Sizing;
use crate::config::{FlowControl, LONGEST_LATENCY, SLOWEST_RATE, SetupError};

const DEVICES_AT_A_TIME: usize = 2048;

pub(crate) struct CableSummary {
    /// How many links have each delay.
    pub(crate) delays: BTreeMap<Time, u64>,
    pub(crate) longest_delay: Time,
    pub(crate) slowest_rate: Rate,
    /// Whether every cable joins an odd tier to an even one, as in a Clos.
    pub(super) is_bipartite: bool,
    findings: Findings,
}

/// Each kind of warning is given once, for the first place where it holds.
#[derive(Default)]
struct Findings {
    short_of_round_trip: Option<String>,
    short_of_headroom: Option<String>,
    overcommitted: Option<String>,
}

impl CableSummary {
    pub(super) fn new(
        topology: &Topology,
        sizing: &Sizing,
        threads: usize,
    ) -> Result<Self, SetupError> {
        let devices = Vec::from_iter(topology.devices());
        let runs = devices.chunks(DEVICES_AT_A_TIME);
        let mut whole = Self::default();
        for part in par_map(threads, runs, |run| Self::of(run, topology, sizing)) {
            whole.merge(part?);
        }
        Ok(whole)
    }

    fn of(devices: &[Device], topology: &Topology, sizing: &Sizing) -> Result<Self, SetupError> {
        let mut cables = Self::default();
        // Most cables are like the one before, and need no second look.
        let mut last = None;
        for &device in devices {
            let forwards = matches!(device, Device::Switch(_)) || topology.nics_forward();
            let (buffer, tier) = (sizing.buffer_size(device), topology.tier(device));
            for cable in topology.ports(device) {
                check_cable(topology, device, &cable)?;
                let delay = sizing.delay(device, &cable);
                *cables.delays.entry(delay).or_default() += 1;
                cables.is_bipartite &= (tier ^ topology.tier(cable.peer)) % 2 == 1;
                let kind = Some((cable.rate, delay, buffer, forwards, topology.port_count(device)));
                if std::mem::replace(&mut last, kind) != kind {
                    cables.longest_delay = cables.longest_delay.max(delay);
                    cables.slowest_rate = cables.slowest_rate.min(cable.rate);
                    cables.findings.look_at_cable(topology, sizing, device, &cable, forwards);
                }
            }
            if forwards {
                cables.findings.look_at_buffer(topology, sizing, device);
            }
        }
        Ok(cables)
    }

    fn merge(&mut self, later: Self) {
        later
            .delays
            .iter()
            .for_each(|(&delay, count)| *self.delays.entry(delay).or_default() += count);
        self.longest_delay = self.longest_delay.max(later.longest_delay);
        self.slowest_rate = self.slowest_rate.min(later.slowest_rate);
        self.is_bipartite &= later.is_bipartite;
        let (own, later) = (std::mem::take(&mut self.findings), later.findings);
        self.findings = Findings {
            short_of_round_trip: own.short_of_round_trip.or(later.short_of_round_trip),
            short_of_headroom: own.short_of_headroom.or(later.short_of_headroom),
            overcommitted: own.overcommitted.or(later.overcommitted),
        };
    }

    pub(super) fn into_warnings(self) -> impl Iterator<Item = String> {
        let Findings { short_of_round_trip, short_of_headroom, overcommitted } = self.findings;
        [short_of_round_trip, short_of_headroom, overcommitted].into_iter().flatten()
    }
}

impl Default for CableSummary {
    fn default() -> Self {
        Self {
            delays: BTreeMap::new(),
            longest_delay: Time::ZERO,
            slowest_rate: Rate::MAX,
            is_bipartite: true,
            findings: Findings::default(),
        }
    }
}

fn check_cable(topology: &Topology, device: Device, cable: &Cable) -> Result<(), SetupError> {
    let refuse = |key, what: String| {
        let (from, to) = (topology.name(device), topology.name(cable.peer));
        Err(SetupError::new(key, format!("the cable from {from} to {to} {what}")))
    };
    let domain_of = |nic| topology.scale_up_of(topology.host_of_nic(nic));
    match (device, cable.peer) {
        _ if cable.rate < SLOWEST_RATE => {
            refuse("topology.link_rate", format!("must run at {SLOWEST_RATE} or more"))
        }
        _ if cable.latency > LONGEST_LATENCY => {
            refuse("topology.link_latency", format!("must take at most {LONGEST_LATENCY}"))
        }
        (Device::Nic(a), Device::Nic(b)) if domain_of(a) == domain_of(b) => {
            refuse("scale_up.hosts", "joins two NICs of one scale-up domain".into())
        }
        (a, b) if a == b => refuse("topology", "has both ends in one switch".into()),
        _ => Ok(()),
    }
}

impl Findings {
    fn look_at_cable(
        &mut self,
        topology: &Topology,
        sizing: &Sizing,
        device: Device,
        cable: &Cable,
        forwards: bool,
    ) {
        let round_trip = sizing.round_trip_bytes(device, cable);
        let link = || format!("from {} to {}", topology.name(cable.peer), topology.name(device));
        let room = match sizing.switch.flow_control {
            FlowControl::Credit => sizing.credit_buffer(device, round_trip).into(),
            _ if forwards => sizing.buffer_size(device).get(),
            _ => return,
        };
        if room < round_trip {
            self.short_of_round_trip.get_or_insert_with(|| {
                let (room, round_trip, link) = (Bytes::new(room), Bytes::new(round_trip), link());
                format!(
                    "the buffer of {room} is below the bandwidth-delay product of the link {link}, \
                     {round_trip}, so that link may not be kept full"
                )
            });
        }
        let (headroom, needed) =
            (sizing.headroom(device, cable), sizing.least_headroom(round_trip));
        if sizing.switch.flow_control == FlowControl::Pfc && headroom < needed {
            self.short_of_headroom.get_or_insert_with(|| {
                let (headroom, needed, link) = (Bytes::new(headroom), Bytes::new(needed), link());
                format!(
                    "PFC's headroom of {headroom} is below the {needed} that the link {link} needs, \
                     so packets may be dropped"
                )
            });
        }
    }

    fn look_at_buffer(&mut self, topology: &Topology, sizing: &Sizing, device: Device) {
        let buffer = sizing.buffer_of(device);
        if let Some(key) = sizing.overcommitment(device, &buffer) {
            self.overcommitted.get_or_insert_with(|| {
                let (name, total) = (topology.name(device), buffer.total);
                format!("switch.{key} asks for more than the buffer of {name}, {total}, can give")
            });
        }
        if buffer.needed > buffer.total {
            self.short_of_headroom.get_or_insert_with(|| {
                let (name, total, needed) = (topology.name(device), buffer.total, buffer.needed);
                format!(
                    "the buffer of {name}, {total}, is too small for PFC's headroom of {needed}, \
                     so packets may be dropped"
                )
            });
        }
    }
}
