use packetloom_units::{Bytes, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The RDMA transport, whatever its congestion control.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NicConfig {
    /// How lost packets are sent again. By default `selective` if switches trim or the balancer
    /// reorders, and otherwise `go-back-n`.
    pub recovery: Option<Recovery>,
    /// The most payload in one packet.
    pub mtu: Bytes,
    /// What a packet takes on the wire besides its payload.
    pub header: Bytes,
    /// The length of an ACK, a NAK or a CNP. By default `header`.
    pub ack_size: Option<Bytes>,
    /// A sender asks for an ACK every so many packets, at the end of a message, and when its
    /// window is full. By default 1 if the congestion control reads ACKs, and otherwise 8.
    pub ack_every: Option<u32>,
    /// The time that a frame takes to pass through a NIC, in each direction.
    pub latency: Time,
    /// The most unacknowledged payload on a connection, whatever its congestion control allows.
    pub window: Option<Bytes>,
    /// How long a sender waits for an ACK before it sends again. By default NCCL's 4.29 s under PFC
    /// or credits, and otherwise four round trips of the route and the time to drain its queues.
    pub timeout: Option<Time>,
    /// Timeouts in a row that a connection survives.
    pub retries: u32,
    /// Whether each of those is twice as long as the last. An InfiniBand or RoCE NIC's are not.
    pub backoff: bool,
    /// Under selective recovery on a fabric that drops or trims: a packet is lost after so many round
    /// trips, or twice the longest yet. If nothing is heard for that long, the sender probes by
    /// sending its last packet again, up to eight times before a timeout. By default it never does.
    pub probe_round_trips: Option<f64>,
}

impl Default for NicConfig {
    fn default() -> Self {
        Self {
            recovery: None,
            mtu: Bytes::new(4096),
            header: Bytes::new(64),
            ack_size: None,
            ack_every: None,
            latency: Time::from_ns(300),
            window: None,
            timeout: None,
            retries: 15,
            backoff: true,
            probe_round_trips: None,
        }
    }
}

/// How lost packets are sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Recovery {
    /// The receiver discards what is out of order, and the sender resends from the gap.
    GoBackN,
    /// The receiver keeps what is out of order, and the sender resends only what was lost.
    Selective,
}
