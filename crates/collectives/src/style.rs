//! How one call is carried out: its kind of algorithm, its protocol and its channels.

use std::fmt;

use packetloom_units::{Bytes, Time};
use serde::Serialize;

use crate::{Protocol, Tuning};

/// What the library chose for one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The algorithm's name. Absent for a plug-in that was not asked for by name.
    pub algorithm: Option<&'static str>,
    /// Never [`Protocol::Auto`].
    pub protocol: Protocol,
    /// As NCCL counts them.
    pub channels: u32,
}

/// What a collective's overhead depends on, besides its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Style {
    pub family: Family,
    pub protocol: Protocol,
    /// Those that the call uses, and those that a large call would.
    pub channels: u32,
    pub all_channels: u32,
    /// How many of NCCL's channels each simulated one stands for.
    pub copies: u32,
}

/// The algorithms for which NCCL has figures of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Ring,
    Tree,
    Nvls,
    NvlsTree,
    Pat,
    Direct,
    Other,
}

/// The payload of a slot, once the flags are left out (`init.cc`).
const LL_SLOT: Bytes = Bytes::from_kib(32);
const LL128_SLOT: Bytes = Bytes::new(576_000);

impl Style {
    /// For an algorithm that sets its own `channels`. Unless the job states them, NCCL would run
    /// two for each (`graph/connect.cc`).
    pub fn plain(channels: u32, tuning: &Tuning) -> Self {
        let protocol = match tuning.protocol {
            Protocol::Auto => Protocol::Simple,
            stated => stated,
        };
        let copies = if tuning.channels.is_some() { 1 } else { 2 };
        Self { family: Family::Other, protocol, channels, all_channels: channels, copies }
    }

    /// Whether flags travel among the data.
    pub fn has_flags(self) -> bool {
        matches!(self.protocol, Protocol::Ll | Protocol::Ll128)
    }

    /// The data in one slot of one of NCCL's channels.
    pub fn slot(self, tuning: &Tuning) -> Bytes {
        match self.protocol {
            Protocol::Ll => LL_SLOT,
            Protocol::Ll128 => LL128_SLOT,
            Protocol::Simple | Protocol::Auto => tuning.chunk,
        }
    }

    pub fn choice(self, requested: Option<&'static str>) -> Choice {
        let algorithm = match self.family {
            Family::Ring => Some("ring"),
            Family::Tree => Some("tree"),
            Family::Nvls => Some("nvls"),
            Family::NvlsTree => Some("nvls-tree"),
            Family::Pat => Some("pat"),
            Family::Direct => Some("direct"),
            Family::Other => requested,
        };
        Choice { algorithm, protocol: self.protocol, channels: self.channels }
    }
}

impl Tuning {
    /// Whether the library costs nothing, which gives the closed forms of the algorithms.
    pub(crate) fn is_ideal(&self) -> bool {
        self.step_latency == Some(Time::ZERO)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
