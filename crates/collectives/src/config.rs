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
    /// A GPU's time for one step, under LL. The other protocols take longer likewise. By default
    /// 600ns, or on Blackwell 1.2us.
    pub hop_latency: Option<Time>,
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
        hop_latency: None,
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

    /// NCCL's own figure, which is the same for every GPU.
    pub(crate) const NCCL_HOP: Time = Time::from_ns(600);

    /// `hop_latency`, or its default for `gpu`. Blackwell's steps are measured to take twice NCCL's figure.
    pub fn hop_latency_of(&self, gpu: Gpu) -> Time {
        let is_blackwell = gpu.generation() == Generation::Blackwell;
        self.hop_latency.unwrap_or(if is_blackwell { Self::NCCL_HOP * 2 } else { Self::NCCL_HOP })
    }

    /// `nvlink_share`, or its default for `gpu`.
    pub fn nvlink_share_of(&self, gpu: Gpu) -> f64 {
        let is_hopper = gpu.generation() == Generation::Hopper;
        // NCCL counts 20.6 or 20 GB/s of a link's 25.
        self.nvlink_share.unwrap_or(if is_hopper { 0.824 } else { 0.8 })
    }
}

impl Default for LibraryConfig {
    fn default() -> Self {
        Self::NCCL
    }
}
