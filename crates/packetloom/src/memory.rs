//! What the operating system says about memory. Only Linux is asked.

use packetloom_units::Bytes;

/// The most that this process has held.
pub(crate) fn peak() -> Option<Bytes> {
    kibibytes("/proc/self/status", "VmHWM:")
}

fn kibibytes(file: &str, field: &str) -> Option<Bytes> {
    let text = std::fs::read_to_string(file).ok()?;
    let amount = text.lines().find_map(|line| line.strip_prefix(field))?;
    amount.split_whitespace().next()?.parse().ok().map(Bytes::from_kib)
}
