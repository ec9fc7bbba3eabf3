//! The time that a collective library itself takes, and the bytes that it adds to the data.

use std::num::NonZeroU32;

use packetloom_units::{Bytes, Rate, Time};

use crate::algorithms::Domains;
use crate::figures::{Figures, PER_SHARD, from_gigabytes, gigabytes};
use crate::style::{Family, Style};
use crate::{LibraryConfig, Pipeline, Protocol, Speeds, Step, Transfer, Tuning};

/// The software's part in the time of one collective. Its rates are of data, without flags.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Overhead {
    pub launch: Time,
    /// From having a step's data to sending it on.
    step: Time,
    /// The same for each shard that a step gathers into one message.
    per_shard: Time,
    /// What a hop across the network takes beyond that. The host's proxy thread spends it, so the
    /// GPU goes on meanwhile.
    pub landing: Time,
    /// How fast a GPU copies, over all channels.
    pub rate: Option<Rate>,
    /// The same for a slice that its step waits for.
    pub slice_rate: Option<Rate>,
    /// The most of a message that is copied before it leaves. With none, all of a step's messages.
    slice: Option<Bytes>,
    /// Whether a GPU passes each line on as its flag arrives. It then handles every line itself,
    /// so `rate` also limits what it sends to the network.
    pub forwards: bool,
    /// The GPU's time that each send takes besides its copying.
    pub occupancy: Time,
    /// How fast the host reads one channel's flags, before it posts a slot.
    pub checking: Option<Rate>,
    /// What the host needs for each of a rank's messages to the network, and for their bytes.
    gap: Time,
    pace: Option<Rate>,
    pub encoding: Encoding,
    /// See [`window`].
    pub window: Option<NonZeroU32>,
}

/// What links carry for a message's data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Encoding {
    #[default]
    Plain,
    /// 8 bytes of data in 16.
    Ll,
    /// 120 bytes of data in 128.
    Ll128,
    /// The switch of a domain with so many members sums and multicasts. Each of their ports then
    /// carries `1 + 1 / members` buffers, where their messages add up to `2 (1 - 1 / members)`.
    Switched(u32),
}

/// A connection's buffer has this many slots (`include/device.h`).
const SLOTS: u64 = 8;
const GRAPHS_OF_A_FULL_SERVER: u32 = 8;

impl Overhead {
    pub fn new(pipeline: Pipeline, domains: &Domains, speeds: Speeds, tuning: &Tuning) -> Self {
        let (style, channels) = (pipeline.style(), pipeline.channels());
        let figures = Figures::new(domains, speeds, tuning);
        let [launch, step, landing] = latencies(style, &figures, tuning);
        let unless_stated = |time| if tuning.step_latency.is_some() { Time::ZERO } else { time };
        let (step, forwards) =
            (tuning.step_latency.unwrap_or(step), style.has_flags() && !tuning.is_ideal());
        let is_switched = matches!(style.family, Family::Nvls | Family::NvlsTree);
        let posting = Posting::new(style, domains, speeds, tuning);
        let rate_on = |graphs| copy_rate(style, (&figures, graphs), domains, speeds, tuning);
        // NCCL's limit for one graph is end to end. With few NICs, most of it is their own time.
        let slice_rate = rate_on(figures.graphs.max(GRAPHS_OF_A_FULL_SERVER));
        Self {
            launch: tuning.launch_latency.unwrap_or(if tuning.is_ideal() {
                Time::ZERO
            } else {
                launch
            }),
            step,
            per_shard: unless_stated(PER_SHARD),
            landing: unless_stated(landing),
            rate: rate_on(figures.graphs),
            // NVLS gives its way in and its way out threads of their own, so neither can use the
            // other's half while the pipeline fills or drains (`device/all_reduce.h`).
            slice_rate: match is_switched {
                true => slice_rate.map(|rate| from_gigabytes(gigabytes(rate) / 2.0)),
                false => slice_rate,
            },
            slice: match style.family {
                Family::Ring | Family::Tree if !tuning.is_ideal() => Some(Bytes::MAX),
                _ => (!is_switched).then_some(tuning.chunk),
            },
            forwards,
            // A ring's channel takes one step after another, and under Simple has two slices in
            // each. A tree's has threads for each way.
            occupancy: match style.family {
                Family::Ring if tuning.step_latency.is_none() => {
                    step / u64::from(channels.max(1) * if forwards { 1 } else { 2 })
                }
                _ => Time::ZERO,
            },
            checking: posting.checking,
            gap: unless_stated(posting.gap),
            pace: posting.pace,
            encoding: match is_switched {
                true => Encoding::Switched(domains.largest()),
                false => Encoding::of(style.protocol),
            },
            window: window(style, tuning),
        }
    }

    /// For messages that are cut to `scale` after they leave: what limits their rate shrinks with them.
    pub fn shrunk(self, scale: f64) -> Self {
        if scale >= 1.0 {
            return self;
        }
        let faster = |rate: Option<Rate>| rate.map(|rate| from_gigabytes(gigabytes(rate) / scale));
        Self {
            rate: faster(self.rate),
            slice_rate: faster(self.slice_rate),
            checking: faster(self.checking),
            pace: faster(self.pace),
            occupancy: self.occupancy.scaled(scale),
            gap: self.gap.scaled(scale),
            ..self
        }
    }

    /// How many [costs](Self::costs) it has.
    pub const COSTS: usize = 4;

    /// What the time of a step is linear in: seconds for the step and the landing, and seconds for
    /// each byte that is copied and checked.
    pub fn costs(&self) -> [f64; Self::COSTS] {
        let per_byte = |rate: Option<Rate>| rate.map_or(0.0, |rate| 8.0 / rate.as_bps() as f64);
        let [step, landing] = [self.step, self.landing].map(Time::as_secs_f64);
        [step, landing, per_byte(self.slice_rate), per_byte(self.checking)]
    }

    /// The same with somewhat more of one of those.
    pub fn with_more_of(mut self, cost: usize) -> Self {
        let slower = |rate: Option<Rate>| rate.map(|rate| from_gigabytes(0.8 * gigabytes(rate)));
        match cost {
            0 => self.step = self.step.saturating_add(Time::from_us(1)),
            1 => self.landing = self.landing.saturating_add(Time::from_us(1)),
            2 => self.slice_rate = slower(self.slice_rate),
            _ => self.checking = slower(self.checking),
        }
        self
    }

    /// What the GPU copies, on all its `channels`, in the time that one takes for `sends`.
    #[inline(always)]
    pub fn slice(&self, sends: &[Transfer], channels: u32) -> Bytes {
        let slice = match self.slice {
            Some(most) => sends.first().map_or(Bytes::ZERO, Transfer::bytes).min(most),
            None => sends.iter().map(Transfer::bytes).sum(),
        };
        slice.saturating_mul(channels.into())
    }

    /// Whether the sends of `step` leave only once their [slice](Self::slice) is copied whole.
    #[inline(always)]
    pub fn waits_for_slice(&self, step: &Step, crosses_network: bool) -> bool {
        !(self.forwards && step.relays) || crosses_network
    }

    /// What they wait for after that.
    #[inline(always)]
    pub fn latency(&self, step: &Step, crosses_network: bool) -> Time {
        let time = self.step.saturating_add(self.per_shard.saturating_mul(step.shards.into()));
        match self.checking.zip(step.sends.first()) {
            Some((rate, send)) if crosses_network => {
                time.saturating_add(rate.time_to_send(send.bytes()))
            }
            _ => time,
        }
    }

    /// For how long a message of `bytes` to the network keeps the rank's next one back.
    #[inline(always)]
    pub fn time_to_post(&self, bytes: Bytes) -> Time {
        self.pace.map_or(self.gap, |rate| rate.time_to_send(bytes).max(self.gap))
    }

    /// The bytes of a message that are copied before it leaves.
    #[inline(always)]
    pub fn first_slice(&self, bytes: Bytes) -> Bytes {
        self.slice.map_or(bytes, |most| bytes.min(most))
    }
}

#[inline]
pub(crate) fn time_to_copy(rate: Option<Rate>, bytes: Bytes) -> Time {
    rate.map_or(Time::ZERO, |rate| rate.time_to_send(bytes))
}

impl Encoding {
    fn of(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Ll => Self::Ll,
            Protocol::Ll128 => Self::Ll128,
            Protocol::Simple | Protocol::Auto => Self::Plain,
        }
    }

    /// What links carry beyond `data` bytes. See [`Message::padding`](crate::Message::padding).
    #[inline(always)]
    pub fn padding(self, data: u64, is_local: impl FnOnce() -> bool) -> i32 {
        let at_most = |bytes: u64| bytes.min(i32::MAX as u64) as i32;
        match self {
            Self::Ll => at_most(data),
            Self::Ll128 => at_most(8 * data.div_ceil(120)),
            Self::Switched(members @ 2..) if is_local() => {
                let (members, data) = (i64::from(members), i64::from(at_most(data)));
                (data * (3 - members) / (2 * (members - 1))) as i32
            }
            _ => 0,
        }
    }

    /// The bytes on the network for each byte of data.
    fn ratio(self) -> f64 {
        match self {
            Self::Ll => 2.0,
            Self::Ll128 => 128.0 / 120.0,
            _ => 1.0,
        }
    }
}

/// The bytes that one connection's slots hold. A sender can be no further ahead of its receiver.
pub(crate) fn window(style: Style, tuning: &Tuning) -> Option<NonZeroU32> {
    let slot = style.slot(tuning).scaled(Encoding::of(style.protocol).ratio());
    let bytes = slot.saturating_mul(SLOTS * u64::from(style.copies)).get();
    NonZeroU32::new(bytes.try_into().ok()?).filter(|_| !tuning.is_ideal())
}

/// The launch, the step and the landing: NCCL's, moved by as much as the tuning's differ from NCCL's.
fn latencies(style: Style, figures: &Figures, tuning: &Tuning) -> [Time; 3] {
    let Tuning { config, gpu, .. } = tuning;
    let [launch, within, across] = figures.latencies(style.family, style.protocol);
    let moved = |time: Time, of: &dyn Fn(&LibraryConfig) -> Time| {
        time.saturating_add(of(config)).saturating_sub(of(&LibraryConfig::NCCL))
    };
    let flush = |it: &LibraryConfig| if style.has_flags() { Time::ZERO } else { it.flush_latency };
    [
        moved(launch, &|it| it.launch_latency),
        within.saturating_add(config.hop_latency_of(*gpu)) - LibraryConfig::NCCL_HOP,
        moved(across - within, &|it| it.host_latency.saturating_add(flush(it))),
    ]
}

fn copy_rate(
    style: Style,
    (figures, graphs): (&Figures, u32),
    domains: &Domains,
    speeds: Speeds,
    tuning: &Tuning,
) -> Option<Rate> {
    if tuning.is_ideal() {
        return tuning.copy_rate;
    }
    let (nvlink, usual) =
        (gigabytes(speeds.scale_up), LibraryConfig::NCCL.nvlink_share_of(tuning.gpu));
    let simple =
        tuning.copy_rate.map_or(tuning.config.nvlink_share_of(tuning.gpu) * nvlink, gigabytes);
    let of_nccl = simple / (usual * nvlink);
    let in_use = f64::from(style.channels) / f64::from(style.all_channels);
    let rate = match (style.family, style.protocol, figures.nvls()) {
        (Family::Nvls | Family::NvlsTree, _, Some(bus_bandwidth)) => {
            let sent = 2.0 * (1.0 - 1.0 / f64::from(domains.largest()));
            of_nccl * bus_bandwidth * figures.to_algorithm_bandwidth() * sent
        }
        (_, Protocol::Ll, _) => in_use * figures.ll().min(simple / 2.0),
        (_, Protocol::Ll128, _) => in_use * figures.ll128(style.family, simple, graphs),
        _ => simple,
    };
    Some(from_gigabytes(rate))
}

/// One rank's part of its host, which the ranks that send to the network share equally.
struct Posting {
    gap: Time,
    pace: Option<Rate>,
    checking: Option<Rate>,
}

impl Posting {
    fn new(style: Style, domains: &Domains, speeds: Speeds, tuning: &Tuning) -> Self {
        let config = &tuning.config;
        let (senders, links) = match style.family {
            Family::Ring | Family::Tree => {
                (style.channels.min(domains.entries()), f64::from(domains.links_per_member()))
            }
            _ => (domains.largest(), f64::from(domains.nics()) / f64::from(domains.largest())),
        };
        let (gap, share) = match style.family {
            Family::Direct => (
                config.p2p_gap.unwrap_or(config.post_gap),
                config.p2p_share.unwrap_or(config.nic_share),
            ),
            _ => (config.post_gap, config.nic_share),
        };
        let usable = (share < 1.0)
            .then(|| share * links * gigabytes(speeds.nic) / Encoding::of(style.protocol).ratio());
        let checking = (style.protocol == Protocol::Ll && !tuning.is_ideal())
            .then(|| gigabytes(config.ll_rate) / f64::from(style.all_channels));
        let checked = checking.map(|rate| rate * f64::from(style.channels) / f64::from(senders));
        Self {
            gap: gap.saturating_mul(senders.min(domains.most_on_a_host()).into()),
            pace: usable.into_iter().chain(checked).reduce(f64::min).map(from_gigabytes),
            checking: checking.map(from_gigabytes),
        }
    }
}
