//! The keys of `[library]` that a calibration fits. Each is searched by its logarithm.

use packetloom_collectives::{Gpu, LibraryConfig};
use packetloom_units::{Rate, Time};

use crate::traffic::library::LEAST_SHARE;

pub(super) struct Parameter {
    pub key: &'static str,
    /// In µs, in GB/s or as a share.
    pub range: (f64, f64),
    /// What it costs the fit to move it by a factor of e. Where two keys explain the rows equally
    /// well, this lets the one move that differs more between clusters: the host's, not the GPU's.
    pub stiffness: f64,
    /// The factor by which the logs must be able to tell it from another value.
    pub resolution: f64,
    pub get: fn(&LibraryConfig, Gpu) -> f64,
    pub set: fn(&mut LibraryConfig, f64),
}

const fn latency(
    key: &'static str,
    stiffness: f64,
    get: fn(&LibraryConfig, Gpu) -> f64,
    set: fn(&mut LibraryConfig, f64),
) -> Parameter {
    Parameter { key, range: (0.01, 10_000.0), stiffness, resolution: 1.5, get, set }
}

const fn share(
    key: &'static str,
    get: fn(&LibraryConfig, Gpu) -> f64,
    set: fn(&mut LibraryConfig, f64),
) -> Parameter {
    Parameter { key, range: (LEAST_SHARE, 1.0), stiffness: 2.0, resolution: 1.2, get, set }
}

/// Keys that default to another.
pub(super) const FOLLOWERS: [(&str, &str); 2] =
    [("p2p_gap", "post_gap"), ("p2p_share", "nic_share")];

fn time(microseconds: f64) -> Time {
    Time::from_ns((1e3 * microseconds).round() as u64)
}

pub(super) const PARAMETERS: [Parameter; 10] = [
    latency(
        "launch_latency",
        3.0,
        |it, _| it.launch_latency.as_us_f64(),
        |it, to| it.launch_latency = time(to),
    ),
    latency(
        "hop_latency",
        4.0,
        |it, gpu| it.hop_latency_of(gpu).as_us_f64(),
        |it, to| it.hop_latency = Some(time(to)),
    ),
    latency(
        "host_latency",
        1.0,
        |it, _| it.host_latency.as_us_f64(),
        |it, to| it.host_latency = time(to),
    ),
    latency(
        "flush_latency",
        1.0,
        |it, _| it.flush_latency.as_us_f64(),
        |it, to| it.flush_latency = time(to),
    ),
    latency("post_gap", 0.5, |it, _| it.post_gap.as_us_f64(), |it, to| it.post_gap = time(to)),
    latency(
        "p2p_gap",
        0.5,
        |it, _| it.p2p_gap.unwrap_or(it.post_gap).as_us_f64(),
        |it, to| it.p2p_gap = Some(time(to)),
    ),
    share("nic_share", |it, _| it.nic_share, |it, to| it.nic_share = to),
    share(
        "p2p_share",
        |it, _| it.p2p_share.unwrap_or(it.nic_share),
        |it, to| it.p2p_share = Some(to),
    ),
    share("nvlink_share", |it, gpu| it.nvlink_share_of(gpu), |it, to| it.nvlink_share = Some(to)),
    Parameter {
        key: "ll_rate",
        range: (0.01, 1000.0),
        stiffness: 0.5,
        resolution: 1.5,
        get: |it, _| it.ll_rate.as_bps() as f64 / 8e9,
        set: |it, to| it.ll_rate = Rate::from_bps((8e3 * to).round() as u64 * 1_000_000),
    },
];
