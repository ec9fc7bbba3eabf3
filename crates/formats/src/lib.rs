//! Other tools' files, read into Packetloom's types.
//!
//! Every reader takes a [`Source`], which has already dealt with compression, encodings and line
//! ends, and fails with an [`Error`] that names the file, the line and what was expected.

pub mod export;
pub mod flow_sizes;
pub mod goal;
pub mod hostlist;
pub mod htsim;
pub mod hugging_face;
pub mod job_log;
pub mod limits;
pub mod nccl_tests;
pub mod ns3;
pub mod workload;

mod aicb;
mod chakra;
mod detect;
mod flow_csv;
mod flows;
mod hierarchy;
mod host_map;
mod ibnetdiscover;
mod input;
mod natural;
mod simai_topology;
mod topology;
mod trace;

pub use detect::{Content, Format};
pub use hierarchy::{Cabling, read_domains};
pub use host_map::HostMap;
pub use input::{Error, InputFile, Parsed, Result, Source, Warning, record_inputs};
pub use topology::{TopologyOptions, parse_topology, read_topology};
pub use trace::{Trace, TraceOptions, read_trace};
