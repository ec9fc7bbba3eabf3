//! The GPUs that a server may hold, with the figures of their data sheets.

use packetloom_units::{Bytes, Rate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A model of GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Gpu {
    /// NVIDIA A100, with 80 GB.
    A100,
    /// NVIDIA H100.
    #[default]
    H100,
    /// An H100 with less NVLink.
    H800,
    /// An H100 with more and faster memory.
    H200,
    /// NVIDIA B200.
    B200,
    /// The B200 of an NVL72 rack.
    Gb200,
}

/// GPUs of one generation share their kernels, and so the collective library's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Generation {
    /// A100.
    Ampere,
    /// H100, H800 and H200.
    Hopper,
    /// B200 and GB200.
    Blackwell,
}

/// The peak figures of one GPU in its SXM form, without sparsity.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct DataSheet {
    /// Operations a second in bf16.
    pub bf16_flops: f64,
    /// The same in FP8, if it has that.
    pub fp8_flops: Option<f64>,
    /// The size of its memory.
    pub memory: Bytes,
    /// Bytes a second to and from that memory.
    pub memory_bandwidth: f64,
    /// NVLink, in one direction.
    pub nvlink: Rate,
}

impl Gpu {
    /// The generation that it belongs to.
    pub fn generation(self) -> Generation {
        match self {
            Self::A100 => Generation::Ampere,
            Self::H100 | Self::H800 | Self::H200 => Generation::Hopper,
            Self::B200 | Self::Gb200 => Generation::Blackwell,
        }
    }

    /// Its peak figures.
    pub fn data_sheet(self) -> DataSheet {
        let (bf16_tflops, fp8_tflops, memory_gib, memory_tb_per_s, nvlink_gb_per_s) = match self {
            Self::A100 => (312.0, None, 80, 2.039, 300),
            Self::H100 => (989.0, Some(1979.0), 80, 3.35, 450),
            Self::H800 => (989.0, Some(1979.0), 80, 3.35, 200),
            Self::H200 => (989.0, Some(1979.0), 141, 4.8, 450),
            Self::B200 => (2250.0, Some(4500.0), 180, 8.0, 900),
            Self::Gb200 => (2500.0, Some(5000.0), 186, 8.0, 900),
        };
        DataSheet {
            bf16_flops: bf16_tflops * 1e12,
            fp8_flops: fp8_tflops.map(|tflops: f64| tflops * 1e12),
            memory: Bytes::from_mib(memory_gib * 1024),
            memory_bandwidth: memory_tb_per_s * 1e12,
            nvlink: Rate::from_gbps(8 * nvlink_gb_per_s),
        }
    }
}
