//! How NCCL cuts a buffer into chunks (`enqueue.cc`, `calcCollChunking`).

use super::{Domains, PIECES_PER_HOP, USUAL_DEPTH, tree};
use crate::style::{Family, Style};
use crate::{Call, Operation, Pipeline, Protocol, Tuning};

/// A ring's step under Simple is two slices of two slots, unless that leaves them below 32 KiB
/// (`include/collectives.h`, `device/prims_simple.h`).
const SLOTS_IN_A_SLICE: u64 = 2;
const SMALLEST_SLICE: u64 = 32 << 10;
const KIB: u64 = 1 << 10;

/// The pipeline of `call` in `style`, on so many simulated `channels`.
pub(super) fn pipeline(
    call: &Call,
    (style, channels): (Style, u32),
    domains: &Domains,
    tuning: &Tuning,
) -> Pipeline {
    let is_allreduce = call.operation == Operation::Allreduce;
    let levels = domains.count().next_power_of_two().ilog2();
    let (blocks, depth) = match style.family {
        Family::Tree => (1, PIECES_PER_HOP * tree::height(domains) * (1 + u32::from(is_allreduce))),
        Family::Nvls | Family::NvlsTree => (domains.largest(), USUAL_DEPTH * (2 + 2 * levels)),
        _ if call.operation.has_root() => (1, PIECES_PER_HOP * domains.members()),
        _ => (domains.members(), USUAL_DEPTH),
    };
    // NCCL has no tree for the other operations, and a library that costs nothing may cut finely.
    if tuning.is_ideal() || (style.family == Family::Tree && !is_allreduce) {
        return Pipeline::new(call.size, channels, blocks, depth, tuning).styled(style);
    }
    // What one of NCCL's channels has of one block.
    let share = call.size.get().div_ceil(u64::from(blocks) * u64::from(style.channels));
    let slot = style.slot(tuning).get().max(1);
    let chunks = |chunk: u64| share.div_ceil(chunk.min(slot));
    let pieces = match (style.family, style.protocol) {
        (Family::Ring, Protocol::Simple) if !call.operation.has_root() => {
            let slice = slot.saturating_mul(SLOTS_IN_A_SLICE);
            let is_whole = share <= SMALLEST_SLICE.min(slice);
            if is_whole { 1 } else { 2 * share.div_ceil(slice.saturating_mul(2)) }
        }
        (Family::Tree, Protocol::Ll128) => chunks(of_an_ll128_tree(share, slot, domains)),
        (Family::Nvls, _) => chunks(halved(128 * KIB, share, &[64, 8, 2])),
        (Family::NvlsTree, _) if domains.count() >= 4 => chunks(halved(64 * KIB, share, &[1])),
        (Family::NvlsTree, _) => chunks(halved(128 * KIB, share, &[4, 1])),
        (Family::Pat, _) => chunks(of_pat(call, style, slot)),
        _ => chunks(slot),
    };
    Pipeline::cut(call.size, channels, blocks, [pieces, 2 * u64::from(depth)], style)
}

/// `chunk`, halved once for each of `counts` while `share` has fewer chunks than that.
fn halved(chunk: u64, share: u64, counts: &[u64]) -> u64 {
    counts.iter().fold(chunk, |chunk, count| if share < count * chunk { chunk / 2 } else { chunk })
}

fn of_an_ll128_tree(share: u64, mut chunk: u64, domains: &Domains) -> u64 {
    let local = f64::from(domains.members()) / f64::from(domains.count());
    let steps = 1.0 + f64::from(domains.count().ilog2()) + 0.1 * local;
    for (wanted, least) in [(64.0, 128 * KIB), (16.0, 32 * KIB)] {
        while ((share / chunk) as f64) < steps * wanted / local && chunk > least {
            chunk /= 2;
        }
    }
    chunk
}

fn of_pat(call: &Call, style: Style, mut chunk: u64) -> u64 {
    let wanted = if call.operation == Operation::Allgather { 32 } else { 16 };
    while chunk.saturating_mul(u64::from(style.channels) * wanted) > call.size.get()
        && chunk > 64 * KIB
    {
        chunk /= 2;
    }
    chunk
}
