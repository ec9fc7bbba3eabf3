use packetloom_units::{Bytes, Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What every switch model shares: its buffer, its flow control and its marking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SwitchConfig {
    /// What happens when a buffer fills.
    pub flow_control: FlowControl,
    /// The time from a frame's arrival until it can leave.
    pub latency: Time,
    /// Each switch's packet memory. By default 1 MiB per port and lane, at least 32 MiB, and two
    /// round trips more for each lane of a link too long for that.
    pub buffer: Option<Bytes>,
    /// Forwards a packet once its header is in, unless the switch has a port faster than the
    /// one on which it arrives.
    pub cut_through: bool,
    /// Traffic classes, each with lanes of its own. By default as many as the jobs use.
    pub classes: Option<u8>,
    /// Sends ACKs ahead of data, outside flow control. If false they wait in the data queues.
    pub ack_priority: bool,
    /// Priority flow control, as in RoCE.
    pub pfc: PfcConfig,
    /// Credit flow control, as in InfiniBand.
    pub credit: CreditConfig,
    /// When a lossy switch drops.
    pub lossy: QueueLimit,
    /// When a trimming switch cuts a packet down to its header.
    pub trim: QueueLimit,
    /// Explicit congestion notification.
    pub ecn: EcnConfig,
}

impl Default for SwitchConfig {
    fn default() -> Self {
        Self {
            flow_control: FlowControl::Pfc,
            latency: Time::from_ns(300),
            buffer: None,
            cut_through: false,
            classes: None,
            ack_priority: true,
            pfc: PfcConfig::default(),
            credit: CreditConfig::default(),
            lossy: QueueLimit::default(),
            trim: QueueLimit::default(),
            ecn: EcnConfig::default(),
        }
    }
}

/// What happens when a buffer fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FlowControl {
    /// The sender's lane is paused, and headroom takes what is already on its way.
    Pfc,
    /// The sender stops when it has no credit left for the lane.
    Credit,
    /// The packet is dropped.
    Lossy,
    /// The payload is dropped, and the header goes on in a queue of its own.
    Trim,
}

impl FlowControl {
    /// Whether it is meant never to lose a packet.
    pub fn is_lossless(self) -> bool {
        matches!(self, Self::Pfc | Self::Credit)
    }
}

/// Priority flow control. Bytes are counted per ingress port and lane, from a packet's arrival
/// until it starts to leave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PfcConfig {
    /// A fixed threshold for pausing. By default the threshold is `alpha` times the free buffer.
    pub pause_above: Option<Bytes>,
    /// A fixed threshold for resuming. By default `resume_gap` below the one for pausing.
    pub resume_below: Option<Bytes>,
    /// The share of the free buffer that one lane may take. It grows in step with the rate of a
    /// port that is faster than the NICs, up to 1, which is also that of a long link.
    pub alpha: f64,
    /// How far below the pause threshold a lane resumes. By default three packets.
    pub resume_gap: Option<Bytes>,
    /// Room per port and lane for what arrives after a pause is sent. By default
    /// `headroom_round_trips` of the link, and four packets.
    pub headroom: Option<Bytes>,
    /// The default headroom, in round trips of the link. Less than 1 can lose packets.
    pub headroom_round_trips: f64,
}

impl Default for PfcConfig {
    fn default() -> Self {
        Self {
            pause_above: None,
            resume_below: None,
            alpha: 0.125,
            resume_gap: None,
            headroom: None,
            headroom_round_trips: 1.0,
        }
    }
}

/// Credit flow control. Credits return in batches of an eighth of the buffer, or once such a
/// batch would have had time to arrive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CreditConfig {
    /// The receive buffer per port and lane. By default two round trips of the link and four
    /// packets, as far as the switch's buffer allows.
    pub buffer: Option<Bytes>,
}

/// How long an egress queue may grow where there is no flow control.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct QueueLimit {
    /// A fixed limit per port and lane. By default the limit is `alpha` times the free buffer.
    pub queue: Option<Bytes>,
    /// Without `queue`, a fixed limit of what the port sends in so many round trips of a route of
    /// six links like its own, as across a three-tier Clos; at most half of the buffer.
    pub round_trips: Option<f64>,
    /// The share of the free buffer that one queue may take.
    pub alpha: f64,
}

impl Default for QueueLimit {
    fn default() -> Self {
        Self { queue: None, round_trips: None, alpha: 0.5 }
    }
}

impl SwitchConfig {
    /// Whether switches mark packets, given whether the NICs have a congestion control.
    pub fn marks(&self, has_control: bool) -> bool {
        self.ecn.enabled.unwrap_or(has_control || self.flow_control != FlowControl::Credit)
    }

    /// What bounds an egress queue, unless flow control does.
    pub(crate) fn queue_limit(&self) -> Option<&QueueLimit> {
        match self.flow_control {
            FlowControl::Lossy => Some(&self.lossy),
            FlowControl::Trim => Some(&self.trim),
            _ => None,
        }
    }
}

/// Random early marking, as a packet leaves, on the bytes that remain in its queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EcnConfig {
    /// Whether switches mark at all. By default they do, except under credits with no congestion
    /// control, as in InfiniBand.
    pub enabled: Option<bool>,
    /// No packet is marked at or below this. By default 150KB, or a fifth of a queue with a fixed
    /// limit.
    pub min: Option<Bytes>,
    /// Every packet is marked above this. By default 1500KB, or four fifths of a queue with a fixed
    /// limit.
    pub max: Option<Bytes>,
    /// The chance of a mark at `max`. It rises in a straight line from 0 at `min`.
    pub probability: f64,
    /// Whether a port that leads to a NIC marks too. No other path avoids that link.
    pub last_hop: bool,
    /// Other values for the ports of certain rates.
    pub by_rate: Vec<EcnCurve>,
}

impl Default for EcnConfig {
    fn default() -> Self {
        Self {
            enabled: None,
            min: None,
            max: None,
            probability: 0.2,
            last_hop: true,
            by_rate: Vec::new(),
        }
    }
}

impl EcnConfig {
    /// The curve for ports of `rate`, whose queues may have a fixed limit.
    pub(crate) fn curve(&self, rate: Rate, queue_limit: Option<Bytes>) -> EcnCurve {
        let usual =
            |bytes, share| queue_limit.map_or(Bytes::new(bytes), |limit| limit.scaled(share));
        let min = self.min.unwrap_or(usual(150_000, 0.2).min(self.max.unwrap_or(Bytes::MAX)));
        let max = self.max.unwrap_or(usual(1_500_000, 0.8).max(min));
        let listed = self.by_rate.iter().find(|curve| curve.rate == rate).copied();
        listed.unwrap_or(EcnCurve::new(rate, min, max, self.probability))
    }
}

/// The marking curve of the ports of one rate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EcnCurve {
    /// The ports' rate.
    pub rate: Rate,
    /// No packet is marked at or below this.
    pub min: Bytes,
    /// Every packet is marked above this.
    pub max: Bytes,
    /// The chance of a mark at `max`.
    pub probability: f64,
}

impl EcnCurve {
    /// From its parts.
    pub fn new(rate: Rate, min: Bytes, max: Bytes, probability: f64) -> Self {
        Self { rate, min, max, probability }
    }
}
