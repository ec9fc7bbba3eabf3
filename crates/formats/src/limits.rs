//! The most that a file may ask for. Input past a limit is refused before memory is spent on it.

use packetloom_units::Bytes;

use crate::Format;

/// Bytes in one file, after decompression.
pub(crate) const FILE_BYTES: u64 = 4 << 30;

/// How many times larger a compressed file may become, once it is past [`FREE_EXPANSION_BYTES`].
pub(crate) const EXPANSION_RATIO: u64 = 500;

/// Any compressed file may expand to this many bytes.
pub const FREE_EXPANSION_BYTES: u64 = 64 << 20;

/// Layers of compression around one file.
pub(crate) const COMPRESSION_LAYERS: usize = 2;

/// Hosts, switches or ranks in one file, and names in one hostlist.
pub const NODES: u64 = 1 << 22;

/// Cables in one topology.
pub(crate) const CABLES: u64 = 1 << 25;

/// Flows, operations or jobs in one file.
pub(crate) const RECORDS: u64 = 1 << 28;

/// Bytes in one message.
pub const MESSAGE_BYTES: u64 = 1 << 50;

/// Host names in one job log, summed over its jobs.
pub(crate) const LOGGED_HOSTS: u64 = 1 << 25;

/// Bytes in one host name.
pub(crate) const NAME_BYTES: usize = 255;

/// Lines above a table's header.
pub(crate) const TITLE_LINES: usize = 50;

/// Less memory than reading a file of `format` has been seen to take for each line of data.
pub(crate) fn least_memory_per_line(format: Format) -> Bytes {
    Bytes::new(match format {
        Format::Sacct => 256,
        Format::FlowCsv | Format::Ns3Flows | Format::HtsimMatrix => 88,
        Format::JobCsv | Format::Swf => 64,
        Format::Ns3Topology | Format::SimaiTopology => 44,
        _ => 16,
    })
}
