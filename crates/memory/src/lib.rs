//! How much memory this process may still take. Only Linux is asked; elsewhere nothing is refused.
//!
//! It reads `/proc` itself, since `sysinfo` knows neither `ulimit` nor nested control groups.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use packetloom_units::Bytes;

/// A need below this is not worth asking the system about.
pub const TRIVIAL: Bytes = Bytes::from_mib(32);

/// Fails with a sentence if `what`, a plural such as "5 ranks", cannot have `need` more bytes.
pub fn require(need: Bytes, what: impl Display) -> Result<(), String> {
    require_of(need, what, available)
}

/// The same for a few lists that grow by doubling. They map half as much again as they fill.
pub fn require_for_lists(need: Bytes, what: impl Display) -> Result<(), String> {
    let fillable = || mappable().map(|mappable| mappable / 3 * 2);
    require_of(need, what, || [fillable(), physically_available()].into_iter().flatten().min())
}

fn require_of(
    need: Bytes,
    what: impl Display,
    available: impl FnOnce() -> Option<Bytes>,
) -> Result<(), String> {
    match (need > TRIVIAL).then(available).flatten() {
        Some(available) if available < need => Err(format!(
            "{what} need at least {} of memory, and {} is available",
            in_mebibytes(need),
            in_mebibytes(available)
        )),
        _ => Ok(()),
    }
}

/// A size for a message.
pub fn in_mebibytes(size: Bytes) -> String {
    format!("{} MiB", size.get() >> 20)
}

/// The most that this process has held.
pub fn peak() -> Option<Bytes> {
    number_after("/proc/self/status", "VmHWM:").map(Bytes::from_kib)
}

/// What this process holds.
pub fn resident() -> Option<Bytes> {
    number_after("/proc/self/status", "VmRSS:").map(Bytes::from_kib)
}

/// What this process may still take: the least that the machine, its control groups and `ulimit`
/// leave it.
pub fn available() -> Option<Bytes> {
    [mappable(), physically_available()].into_iter().flatten().min()
}

/// What is mapped already is no guide, as the allocator maps a gibibyte ahead of its use.
fn mappable() -> Option<Bytes> {
    let limit = ["Max address space", "Max data size"].into_iter().filter_map(ulimit).min()?;
    Some(limit.saturating_sub(resident()?))
}

/// What is left of the limits past which a process is killed, with no allocation failing first.
pub fn physically_available() -> Option<Bytes> {
    let free = |field| number_after("/proc/meminfo", field).map(Bytes::from_kib);
    let machine = free("MemAvailable:").map(|ram| ram + free("SwapFree:").unwrap_or_default());
    // Linux does not enforce `ulimit -m`, but Slurm sets it to what it will enforce itself.
    let limit = [group_limit(), ulimit("Max resident set")].into_iter().flatten().min();
    let left = limit.and_then(|limit| Some(limit.saturating_sub(resident()?)));
    [machine, left].into_iter().flatten().min()
}

fn ulimit(name: &str) -> Option<Bytes> {
    number_after("/proc/self/limits", name).map(Bytes::new)
}

/// How containers and Slurm limit memory. A limit may be on any group above this process's.
fn group_limit() -> Option<Bytes> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let files = groups.lines().flat_map(limit_files);
    files.filter_map(|file| number_after(&file, "")).min().map(Bytes::new)
}

/// The files that may limit the group on a line of `/proc/self/cgroup`, in version 2 or 1.
fn limit_files(line: &str) -> Vec<String> {
    let (root, group, file) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        ["0", "", group] => ("/sys/fs/cgroup", group, "memory.max"),
        [_, "memory", group] => ("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"),
        _ => return Vec::new(),
    };
    Path::new(group).ancestors().map(|group| format!("{root}{}/{file}", group.display())).collect()
}

fn number_after(file: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_control_groups_are_followed_to_the_root() {
        assert_eq!(
            limit_files("0::/job"),
            ["/sys/fs/cgroup/job/memory.max", "/sys/fs/cgroup//memory.max"]
        );
        assert_eq!(
            limit_files("4:memory:/a/b")[1],
            "/sys/fs/cgroup/memory/a/memory.limit_in_bytes"
        );
        assert!(limit_files("3:cpu,cpuacct:/a").is_empty());
    }
}
