//! NCCL's estimate of a call's time, by which it chooses an algorithm, a protocol and channels
//! (`graph/tuning.cc`, `enqueue.cc`). It knows nothing of the fabric, nor of a calibration.

use packetloom_units::Time;

use super::Domains;
use crate::figures::{Figures, PER_SHARD, tree_correction};
use crate::style::{Family, Style};
use crate::{Call, Gpu, Operation, Protocol, Speeds, Tuning};

/// One call, to be estimated.
pub(super) struct Estimate<'a> {
    call: &'a Call,
    domains: &'a Domains,
    speeds: Speeds,
    tuning: &'a Tuning,
    figures: Figures,
}

/// NCCL has no more channels than this.
const MOST_CHANNELS: u32 = 64;
/// Within one domain, channels differ in nothing, so a few stand for them all.
const MOST_SIMULATED_WITHIN: u64 = 4;
/// The members of a domain times the channels that are simulated for NVLSTree.
const MOST_SIMULATED_HEADS: u32 = 192;

impl<'a> Estimate<'a> {
    pub fn new(call: &'a Call, domains: &'a Domains, speeds: Speeds, tuning: &'a Tuning) -> Self {
        Self { call, domains, speeds, tuning, figures: Figures::new(domains, speeds, tuning) }
    }

    /// The fastest of `families` and of the protocols that the tuning allows, and how many channels
    /// are simulated. If none can be estimated, it is the first family.
    pub fn best(&self, families: &[Family]) -> (Style, u32) {
        let Tuning { protocol, step_latency, config, .. } = *self.tuning;
        let protocols: &[Protocol] = match protocol {
            // A stated latency leaves the other protocols nothing to gain.
            Protocol::Auto if step_latency.is_some() => &[Protocol::Simple],
            Protocol::Auto if config.ll128 => &[Protocol::Simple, Protocol::Ll128, Protocol::Ll],
            Protocol::Auto => &[Protocol::Simple, Protocol::Ll],
            _ => &[protocol],
        };
        let pairs = families.iter().flat_map(|&it| protocols.iter().map(move |&with| (it, with)));
        let timed = pairs.filter_map(|pair| Some((self.microseconds(pair)?, pair)));
        let fastest = timed.min_by(|a, b| a.0.total_cmp(&b.0));
        self.style(fastest.map_or((families[0], Protocol::Simple), |(_, pair)| pair))
    }

    fn microseconds(&self, (family, protocol): (Family, Protocol)) -> Option<f64> {
        let (bytes, figures) = (self.call.size.get(), &self.figures);
        let bus = figures.bus_bandwidth(family, protocol)?;
        let correction = match self.tuning.step_latency {
            Some(_) => 1.0,
            None => tree_correction(protocol, bytes),
        };
        let bandwidth = match family {
            Family::Tree => correction * bus / 2.0,
            Family::NvlsTree if self.tuning.gpu == Gpu::B200 => {
                correction * bus * figures.to_algorithm_bandwidth()
            }
            Family::Pat => bus,
            _ => bus / self.call.operation.bus_factor(self.domains.members().max(2)),
        };
        Some(self.latency(family, protocol) + bytes as f64 / (1000.0 * bandwidth))
    }

    fn latency(&self, family: Family, protocol: Protocol) -> f64 {
        let Self { call, domains, tuning, .. } = *self;
        let [launch, within, across] = match tuning.step_latency {
            Some(step) => [Time::ZERO, step, step.saturating_add(self.speeds.latency)],
            None => self.figures.latencies(family, protocol),
        }
        .map(Time::as_us_f64);
        let (ranks, count) = (f64::from(domains.members()), f64::from(domains.count()));
        let levels = f64::from(domains.count().max(1).ilog2());
        let ways = if call.operation == Operation::Allreduce { 2.0 } else { 1.0 };
        match family {
            Family::Ring => {
                let laps = ways * ((ranks - count) * within + (count - 1.0) * across);
                let has_plateau = (protocol, call.operation, tuning.step_latency)
                    == (Protocol::Simple, Operation::Allreduce, None)
                    && count > 1.0
                    && call.size.get() as f64 >= 64.0 * ranks * f64::from(self.channels(family));
                (launch + laps) * if has_plateau { 1.4 } else { 1.0 }
            }
            Family::Tree => launch + ways * ((ranks / count - 1.0) * within + levels * across),
            Family::Pat => launch + levels * across + ranks * PER_SHARD.as_us_f64(),
            _ => launch + 2.0 * (within + levels * across),
        }
    }

    /// Those of a large call. There is at least one for each port.
    fn channels(&self, family: Family) -> u32 {
        let (graphs, ports) = (self.figures.graphs, self.domains.links_per_member());
        let doubled = if self.figures.has_fast_graphs() && graphs < 8 { 4 } else { 2 };
        self.tuning.channels.unwrap_or(match family {
            Family::Nvls => self.figures.nvls_channels(),
            Family::NvlsTree => self.figures.nvls_channels().next_multiple_of(ports),
            _ if self.domains.count() == 1 => (2 * graphs).min(MOST_CHANNELS),
            _ => graphs * ports.max(doubled),
        })
    }

    fn style(&self, (family, protocol): (Family, Protocol)) -> (Style, u32) {
        let Self { call, domains, tuning, .. } = *self;
        let within_one = |shift: u32| (call.size.get() >> shift).clamp(1, MOST_SIMULATED_WITHIN);
        if tuning.is_ideal() || tuning.channels.is_some() {
            let own = if domains.count() > 1 { domains.nics() } else { within_one(24) as u32 };
            let channels = tuning.channels.unwrap_or(own).clamp(1, Tuning::MAX_CHANNELS);
            return (Style { family, protocol, ..Style::plain(channels, tuning) }, channels);
        }
        let all_channels = self.channels(family).clamp(1, Tuning::MAX_CHANNELS);
        // It drops channels until each has this much.
        let least = match (family, protocol) {
            (Family::Nvls | Family::NvlsTree, _) => 1,
            (Family::Ring, Protocol::Ll) => u64::from(domains.members()) * (4 << 10),
            (_, Protocol::Ll) => 4 << 10,
            (_, Protocol::Ll128) => 5 << 10,
            _ => 32 << 10,
        };
        let channels = (call.size.get() / least).clamp(1, all_channels.into()) as u32;
        let simulated = match family {
            _ if domains.count() == 1 => within_one(20) as u32,
            Family::NvlsTree => (MOST_SIMULATED_HEADS / domains.largest())
                .max(1)
                .next_multiple_of(2 * domains.links_per_member()),
            _ => channels,
        };
        let simulated = simulated.min(channels);
        let copies = channels.div_ceil(simulated);
        (Style { family, protocol, channels, all_channels, copies }, simulated)
    }
}
