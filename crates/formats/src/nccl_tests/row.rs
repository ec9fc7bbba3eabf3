//! One row of results. Its columns differ between versions, and a launcher or NCCL's own log may
//! put text before it or cut it in two.

/// The types of element, with their bytes.
const TYPES: [(&str, u64); 14] = [
    ("int8", 1),
    ("uint8", 1),
    ("char", 1),
    ("int", 4),
    ("int32", 4),
    ("uint32", 4),
    ("int64", 8),
    ("uint64", 8),
    ("half", 2),
    ("float", 4),
    ("double", 8),
    ("bfloat16", 2),
    ("f8e4m3", 1),
    ("f8e5m2", 1),
];
const REDUCTIONS: [&str; 6] = ["sum", "prod", "min", "max", "avg", "mulsum"];
/// Bandwidths are printed with two decimals.
pub(super) const ROUNDING: f64 = 0.005;

/// The columns that are printed before a size is run.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub size: u64,
    /// The bytes of as many elements as it counts: the size, or one rank's shard of it.
    pub counted: u64,
    pub reduces: bool,
    pub has_root: bool,
}

/// The columns that are printed afterwards, for the run out of place.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub microseconds: f64,
    pub algorithm_bandwidth: f64,
    pub bus_bandwidth: f64,
    /// Whether the results were checked out of place and not in place, as only sends' are.
    pub is_checked_once: bool,
    pub is_wrong: bool,
}

/// The head in `text`, if it has one, and its timing if that follows.
pub(super) fn read(text: &str) -> Option<(Head, Option<Timing>)> {
    let words = Vec::from_iter(text.split_ascii_whitespace());
    let (at, size, counted) = words.windows(3).enumerate().find_map(|(at, three)| {
        let &(_, bytes) = TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(three[2]))?;
        let size: u64 = without_label(three[0]).parse().ok()?;
        Some((at, size, three[1].parse::<u64>().ok()?.checked_mul(bytes)?))
    })?;
    if words[..at].iter().any(|word| without_label(word).starts_with('#')) {
        return None;
    }
    let mut rest = &words[at + 3..];
    let reduction = rest.first().map(|word| word.to_ascii_lowercase()).unwrap_or_default();
    let reduces = REDUCTIONS.contains(&reduction.as_str());
    if reduces || reduction == "none" {
        rest = &rest[1..];
    }
    // Old versions print no root, and a time may be a whole number too.
    let bare = timing(size, rest);
    let root = rest.first().and_then(|word| word.parse::<i64>().ok()).filter(|_| bare.is_none());
    let head = Head { size, counted, reduces, has_root: root.is_some_and(|root| root >= 0) };
    Some((head, bare.or_else(|| timing(size, &rest[root.map(|_| 1)?..]))))
}

/// The timing of a row of `size` that was cut in two, if `text` is its second half.
pub(super) fn rest(size: u64, text: &str) -> Option<Timing> {
    let words = text.split_ascii_whitespace().map(without_label).filter(|word| !word.is_empty());
    timing(size, &Vec::from_iter(words))
}

/// Three numbers are a timing if the bandwidth is the size over the time.
fn timing(size: u64, words: &[&str]) -> Option<Timing> {
    let number = |at: usize| words.get(at)?.parse::<f64>().ok().filter(|it| it.is_finite());
    let (microseconds, algorithm_bandwidth, bus_bandwidth) = (number(0)?, number(1)?, number(2)?);
    let expected = size as f64 / microseconds / 1000.0;
    let agrees = (algorithm_bandwidth - expected).abs() <= 2.0 * ROUNDING + 0.02 * expected;
    (microseconds > 0.0 && agrees && bus_bandwidth >= 0.0).then(|| Timing {
        microseconds,
        algorithm_bandwidth,
        bus_bandwidth,
        is_checked_once: number(3).is_some() && words.get(7) == Some(&"N/A"),
        // Old versions print the size of the error, which is below 1 where all is well.
        is_wrong: words.len() != 6 && number(3).is_some_and(|wrong| wrong >= 1.0),
    })
}

/// Without what `mpirun --tag-output`, `srun --label` or `pdsh` put before it.
pub(super) fn without_label(word: &str) -> &str {
    word.rsplit([':', ']']).next().unwrap_or(word)
}
