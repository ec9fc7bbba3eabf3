//! What the columns show of a run whose header does not say: its collective, and its ranks.
//!
//! `busbw` is `algbw` times a factor that depends on both, and `count` is that of one rank's shard
//! where the buffer is made of shards.

use packetloom_collectives::Operation;

use super::row::{Head, ROUNDING, Timing};
use crate::limits;

type Rows<'a> = &'a [(Head, Timing)];

/// The first of the `named` that the columns allow, or else the only one that they do.
pub(super) fn operation(
    rows: Rows<'_>,
    named: [Option<Operation>; 2],
    ranks: Option<u32>,
) -> Option<Operation> {
    use Operation::*;
    let &(head, timing) = rows.last()?;
    let fits = |operation, ranks| agrees(rows, operation, ranks);
    let fits_some = |operation| fitting(rows, operation).is_some();
    if let Some(named) = named.into_iter().flatten().find(|&it| fits_some(it)) {
        return Some(named);
    }
    let candidates: &[Operation] = match (head.reduces, head.has_root) {
        (true, false) if head.counted < head.size => &[ReduceScatter, Allreduce],
        (true, false) => &[Allreduce, ReduceScatter],
        (true, true) => &[Reduce, Allreduce],
        (false, true) => &[Broadcast],
        (false, false) if timing.is_checked_once => &[Alltoall, Sendrecv],
        (false, false) => &[Allgather, Allreduce, Sendrecv],
    };
    // Newer versions print a sum and no root for a send and a receive too.
    let candidates = candidates.iter().copied().chain((!head.has_root).then_some(Sendrecv));
    let listed = candidates.clone().find(|&it| ranks.is_some_and(|ranks| fits(it, ranks)));
    listed.or_else(|| candidates.clone().find(|&it| fits_some(it)))
}

/// Those that are `listed`, if the columns allow that, or else the only number that they do.
pub(super) fn ranks(
    rows: Rows<'_>,
    operation: Option<Operation>,
    listed: Option<u32>,
) -> Option<u32> {
    let Some(operation) = operation else { return listed };
    let fits = |&ranks: &u32| agrees(rows, operation, ranks);
    let (head, _) = rows.last()?;
    let shards =
        head.size.checked_div(head.counted).filter(|&it| (2..=limits::NODES).contains(&it));
    let only = fitting(rows, operation).filter(|(least, most)| least == most).map(|(it, _)| it);
    listed.filter(fits).or(shards.map(|shards| shards as u32).filter(fits)).or(only)
}

/// The least and the most that `busbw` over `algbw` can be, as the fastest row has them.
fn factors(rows: Rows<'_>) -> (f64, f64) {
    let timings = rows.iter().map(|(_, timing)| (timing.algorithm_bandwidth, timing.bus_bandwidth));
    let (algorithm, bus) = timings.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    let slack = 1.01 * ROUNDING;
    ((bus - slack) / (algorithm + slack), (bus + slack) / (algorithm - slack).max(0.0))
}

fn agrees(rows: Rows<'_>, operation: Operation, ranks: u32) -> bool {
    let (least, most) = factors(rows);
    (least..=most).contains(&operation.bus_factor(ranks))
}

/// The fewest and the most ranks that agree with the columns. No factor falls as ranks are added.
fn fitting(rows: Rows<'_>, operation: Operation) -> Option<(u32, u32)> {
    let (least, most) = factors(rows);
    let first_where = |holds: &dyn Fn(f64) -> bool| {
        let (mut low, mut high) = (1, limits::NODES as u32 + 1);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if holds(operation.bus_factor(middle)) {
                (low, middle)
            } else {
                (middle + 1, high)
            };
        }
        low
    };
    let (first, end) = (first_where(&|it| it >= least), first_where(&|it| it > most));
    (first < end).then_some((first, end - 1))
}
