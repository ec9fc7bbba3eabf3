//! Latency-bandwidth estimates of a ring and of a tree, by which one of them and a protocol are chosen.

use super::{Domains, PIECES_PER_HOP, tree};
use crate::overhead::{Overhead, Style};
use crate::{Call, Operation, Protocol, Speeds, Tuning};

/// One call, to be estimated.
pub(super) struct Estimate<'a> {
    pub call: &'a Call,
    pub domains: &'a Domains,
    pub speeds: Speeds,
    pub tuning: &'a Tuning,
}

impl Estimate<'_> {
    /// The fastest of the protocols that the tuning allows.
    pub fn best(&self, is_ring: bool) -> Style {
        let style = |protocol| Style { is_ring, protocol };
        // A stated latency leaves the other protocols nothing to gain.
        if self.tuning.protocol != Protocol::Auto || self.tuning.step_latency.is_some() {
            return style(self.tuning.protocol);
        }
        let faster = |a, b| if self.seconds(b) < self.seconds(a) { b } else { a };
        [Protocol::Ll128, Protocol::Ll].map(style).into_iter().fold(style(Protocol::Simple), faster)
    }

    pub fn seconds(&self, style: Style) -> f64 {
        let Self { call, domains, speeds, tuning } = *self;
        let overhead = Overhead::new(style, domains, speeds, tuning);
        let nics = domains.nics().min(domains.channels(call.size, tuning)).max(1);
        let copying = overhead.time_to_copy(call.size).as_secs_f64();
        let over_nics = match domains.count() {
            1 => 0.0,
            _ => speeds.nic.time_to_send(call.size).as_secs_f64() / f64::from(nics),
        };
        let over_scale_up = match domains.largest() {
            1 if overhead.limits_network => copying,
            1 => 0.0,
            _ => speeds.scale_up.time_to_send(call.size).as_secs_f64().max(copying),
        };
        let (hops, crossings, sending) = if style.is_ring {
            let hops = domains.members() - 1;
            let volume = call.operation.bus_factor(domains.members());
            let share_within = match domains.count() {
                count if count == 1 || overhead.limits_network => 1.0,
                count => 1.0 - f64::from(count) / f64::from(domains.members()),
            };
            (hops, domains.count() - 1, volume * over_nics.max(share_within * over_scale_up))
        } else {
            // A domain of a tree sends the buffer twice, unless it has only one other to send to.
            let nic_volume = f64::from((domains.count() - 1).min(2));
            let scale_up_volume = call.operation.bus_factor(domains.largest().max(2));
            let filling = 1.0 + 1.0 / f64::from(PIECES_PER_HOP);
            let sending = filling * (nic_volume * over_nics).max(scale_up_volume * over_scale_up);
            (tree::height(domains), tree::height(domains) + 1 - domains.largest(), sending)
        };
        let one_way = f64::from(hops) * overhead.step.as_secs_f64()
            + f64::from(crossings)
                * (overhead.landing.as_secs_f64() + speeds.latency.as_secs_f64());
        let ways = if call.operation == Operation::Allreduce { 2.0 } else { 1.0 };
        overhead.launch.as_secs_f64() + ways * one_way + sending
    }
}
