//! The fabric as transfers see it: resources that each carry so many bytes a second.
//!
//! A *resource* is a link, or one direction of a GPU's scale-up port.

use std::sync::Arc;

use packetloom_collectives::Message;
use packetloom_fabric::{Period, Setup, SetupError};
use packetloom_flow::{Conditions, FlowModel};
use packetloom_topology::{Device, GpuId, LinkId, NicId, Topology};
use packetloom_units::{Bytes, Time};

use crate::bundles::Bundles;

/// A link that loses so much stops a transfer as one that is down does, and has no rate to measure.
const AS_GOOD_AS_DOWN: f64 = 0.5;

pub(crate) type Resource = u32;

pub(crate) struct Network<'a> {
    pub setup: &'a Setup,
    /// Each with the index of its state.
    pub periods: Vec<(Period, u32)>,
    /// The first has only the faults that last.
    pub states: Vec<LinkState>,
    /// What a notice takes between two scale-up domains.
    pub signal_delay: Time,
    /// See [`Run::shares_by_sender`](crate::Run::shares_by_sender).
    pub shares_by_sender: bool,
}

/// The rates, losses and routes of one or more periods.
pub(crate) struct LinkState {
    pub model: FlowModel,
    pub losses: Vec<(LinkId, f64)>,
    pub bundles: Bundles,
}

/// The way of one message.
#[derive(Clone, Copy)]
pub(crate) struct Way {
    pub gpus: (GpuId, GpuId),
    /// Absent within a scale-up domain.
    pub nics: Option<(NicId, NicId)>,
}

impl<'a> Network<'a> {
    /// Without `loses_packets`, as at the flow level, faults with a loss are left out.
    pub fn new(
        setup: &'a Setup,
        conditions: &Conditions,
        loses_packets: bool,
    ) -> Result<Self, SetupError> {
        let state = |link_rates: &[_], losses: &[_]| {
            let mut conditions = conditions.clone();
            conditions.link_rates = link_rates.to_vec();
            let model = FlowModel::new(Arc::clone(&setup.topology), conditions);
            LinkState { bundles: Bundles::new(&model, setup), model, losses: losses.to_vec() }
        };
        let mut states = vec![state(&setup.lasting_rates()?, &[])];
        let with_state = |mut period: Period| {
            if !loses_packets {
                period.losses.clear();
            }
            let dead = period.losses.extract_if(.., |&mut (_, loss)| loss >= AS_GOOD_AS_DOWN);
            period.black_holes.extend(dead.map(|(link, _)| link));
            let is_same = |state: &LinkState| {
                state.model.conditions().link_rates == period.link_rates
                    && state.losses == period.losses
            };
            let index = states.iter().position(is_same).unwrap_or_else(|| {
                states.push(state(&period.link_rates, &period.losses));
                states.len() - 1
            });
            (period, index as u32)
        };
        let periods = setup.periods()?.into_iter().map(with_state).collect();
        let first_link = setup.topology.ports(NicId(0).into()).next().map(|cable| cable.latency);
        let usual = first_link.unwrap_or_default() + setup.nic.latency + setup.switch.latency;
        Ok(Self {
            setup,
            periods,
            states,
            signal_delay: setup.signal_delay.unwrap_or(usual),
            shares_by_sender: false,
        })
    }

    pub fn topology(&self) -> &Topology {
        &self.setup.topology
    }

    pub fn link_of(&self, resource: Resource) -> Option<LinkId> {
        (resource < self.topology().link_count()).then_some(LinkId(resource))
    }

    /// The payload that a resource carries in a second.
    pub fn capacity(&self, state: &LinkState, resource: Resource) -> f64 {
        match self.link_of(resource) {
            Some(link) => state.model.capacity(link),
            None => self.topology().scale_up().rate.as_bps() as f64 / 8.0,
        }
    }

    /// As at the packet level, faults that do not last leave the choice of NICs alone.
    pub fn way(&self, gpus: &[GpuId], message: &Message) -> Way {
        let gpus = (gpus[message.src as usize], gpus[message.dst as usize]);
        Way { gpus, nics: self.states[0].model.nics(message, gpus.0, gpus.1).ok().flatten() }
    }

    /// Visits the hops of `way` within scale-up domains, each as the port out and the port in.
    pub fn scale_up_hops(&self, way: Way) -> impl Iterator<Item = [Resource; 2]> + use<> {
        let (topology, (src, dst)) = (self.topology(), way.gpus);
        let hops = match way.nics {
            None => [(src != dst).then_some((src, dst)), None],
            Some((from, to)) => [
                topology.relay_for(src, from).map(|relay| (src, relay)),
                topology.relay_for(dst, to).map(|relay| (relay, dst)),
            ],
        };
        let first = topology.link_count();
        hops.into_iter().flatten().map(move |(from, to)| [first + 2 * from.0, first + 2 * to.0 + 1])
    }

    /// Whether a link leads no nearer to the hosts.
    pub fn climbs(&self, link: LinkId) -> bool {
        let topology = self.topology();
        topology.tier(topology.link_source(link).0) <= topology.tier(topology.link(link).peer)
    }

    /// From the last byte of a lone message leaving its NIC or GPU to its arrival.
    pub fn latency(&self, way: Way, bytes: Bytes) -> Time {
        let Some((from, _)) = way.nics else { return self.idle_time(way, Bytes::ZERO) };
        let packet = bytes.min(self.setup.nic.mtu);
        let sending = packet.get() as f64 / self.states[0].model.nic_capacity(from);
        self.idle_time(way, packet).saturating_sub(Time::from_secs_f64(sending))
    }

    /// How long a lone message of `bytes` takes on an idle fabric.
    pub fn idle_time(&self, way: Way, bytes: Bytes) -> Time {
        let (Setup { nic, switch, seed, .. }, topology) = (self.setup, self.topology());
        let port = topology.scale_up();
        let hop = port.rate.time_to_send(bytes).saturating_add(port.latency);
        let mut time = hop.saturating_mul(self.scale_up_hops(way).count() as u64);
        let Some((from, to)) = way.nics else { return time };
        let model = &self.states[0].model;
        model.routes().trace(*seed, from, to, 0, |cable| {
            time += cable.latency;
            if let Device::Switch(id) = cable.peer {
                let stored = if switch.cut_through { Bytes::ZERO } else { nic.mtu };
                time += topology.switch_latency(id).unwrap_or(switch.latency);
                time += cable.rate.time_to_send(stored.min(bytes));
            }
        });
        let sending = Time::from_secs_f64(bytes.get() as f64 / model.nic_capacity(from));
        time.saturating_add(nic.latency * 2).saturating_add(sending)
    }
}
