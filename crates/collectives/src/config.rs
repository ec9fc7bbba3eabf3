//! What the collective library costs on a cluster's servers, and what it may use there.

use packetloom_units::{Rate, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Generation, Gpu};

/// The collective library on these servers, for every job. `packetloom calibrate` fits it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LibraryConfig {
    /// From calling a collective to its first step, under LL. The other protocols take as much
    /// longer as in NCCL's own model.
    pub launch_latency: Time,
    /// A GPU's time for one step, under LL. The other protocols take longer likewise.
    pub hop_latency: Time,
    /// What the host adds to each hop across the network, under LL.
    pub host_latency: Time,
    /// What Simple adds to that, to make the data visible to the GPU.
    pub flush_latency: Time,
    /// The time that a server needs for each message that it posts to the network.
    pub post_gap: Time,
    /// The same for the sends of `direct`, such as an all-to-all's. By default `post_gap`.
    pub p2p_gap: Option<Time>,
    /// The share of a NIC's rate that a collective can use.
    pub nic_share: f64,
    /// The same for the sends of `direct`. By default `nic_share`.
    pub p2p_share: Option<f64>,
    /// The share of `scale_up.rate` at which a GPU reduces and copies. By default 0.8, or on Hopper 0.824.
    pub nvlink_share: Option<f64>,
    /// How fast a server passes LL's data to the network, over all channels. It reads every flag.
    pub ll_rate: Rate,
    /// Whether LL128 may be chosen. NCCL turns it off where writes may be reordered.
    pub ll128: bool,
    /// Whether NVLS and NVLSTree may be chosen. They need NVSwitch, and Hopper or later.
    pub nvls: bool,
}

impl LibraryConfig {
    /// NCCL's own figures (`graph/tuning.cc`, `graph/topo.h`). For the posts of one rank it
    /// has 1 µs on Intel hosts and 2 on AMD; the gap is between those, for a server of eight.
    pub(crate) const NCCL: Self = Self {
        launch_latency: Time::from_ns(6_600),
        hop_latency: Time::from_ns(600),
        host_latency: Time::from_ns(4_400),
        flush_latency: Time::from_ns(5_600),
        post_gap: Time::from_ns(188),
        p2p_gap: None,
        nic_share: 1.0,
        p2p_share: None,
        nvlink_share: None,
        ll_rate: Rate::from_gbps(8 * 39),
        ll128: true,
        nvls: true,
    };

    /// `nvlink_share`, or its default for `gpu`.
    pub fn nvlink_share_of(&self, gpu: Gpu) -> f64 {
        let is_hopper = gpu.generation() == Generation::Hopper;
        self.nvlink_share.unwrap_or(if is_hopper { 20.6 / 25.0 } else { 20.0 / 25.0 })
    }
}

impl Default for LibraryConfig {
    fn default() -> Self {
        Self::NCCL
    }
}
