//! Every size of every run on InfiniBand, RoCE or NVLink alone, with no calibration.

use std::collections::BTreeSet;
use std::path::Path;

use packetloom::units::Bytes;

use super::median;
use super::published::{self, Run};
use crate::{Result, Table};

/// From this size up a collective is mostly bandwidth.
const LARGE: Bytes = Bytes::from_mib(256);
/// Two defaults were chosen with these runs in view. The other gaps are NCCL's own figures, on Intel
/// and on AMD hosts.
const OTHER_GAPS: [&str; 2] = ["125ns", "250ns"];
/// Of Blackwell. NCCL's own is the first.
const OTHER_HOPS: [&str; 2] = ["600ns", "1800ns"];
/// Each gap with each hop, of which the defaults come first.
const CHOICES: usize = 9;

struct Row<'a> {
    source: &'a str,
    is_large: bool,
    errors: [f64; CHOICES],
}

pub fn check_defaults(folder: &Path, table: &mut Table) -> Result {
    let (runs, mut all) = (published::read(folder)?, Vec::new());
    let of = |rows: &[Row<'_>], choice: usize, counts: &dyn Fn(&Row<'_>) -> bool| {
        Vec::from_iter(rows.iter().filter(|row| counts(row)).map(|row| row.errors[choice]))
    };
    for run in runs.iter().filter(|run| run.is_on_verbs_or_nvlink()) {
        table.case(&run.name, |table| {
            let rows = rows_of(run)?;
            table
                .show("median error from 256 MiB up, %", median(of(&rows, 0, &|row| row.is_large)));
            if rows.iter().any(|row| !row.is_large) {
                table.show("median error, %", median(of(&rows, 0, &|_| true)));
            }
            all.extend(rows);
            Ok(())
        });
    }
    table.case("all runs", |table| {
        let large = of(&all, 0, &|row| row.is_large);
        table.between(
            &format!("median error of {} sizes from 256 MiB up, %", large.len()),
            0.0..=8.0,
            median(large),
        );
        table.between(
            &format!("median error of all {} sizes, %", all.len()),
            0.0..=25.0,
            median(of(&all, 0, &|_| true)),
        );
        let mut unseen = Vec::new();
        for source in BTreeSet::from_iter(all.iter().map(|row| row.source)) {
            let of_the_rest =
                |&choice: &usize| median(of(&all, choice, &|row| row.source != source));
            let choice =
                (0..CHOICES).min_by(|a, b| of_the_rest(a).total_cmp(&of_the_rest(b))).unwrap_or(0);
            let own = of(&all, choice, &|row| row.source == source);
            table.show(
                &format!("{source}, left out of the choice of defaults, %"),
                median(own.clone()),
            );
            unseen.extend(own);
        }
        table.between(
            "median error with each source left out in turn, %",
            0.0..=25.0,
            median(unseen),
        );
        Ok(())
    });
    Ok(())
}

fn rows_of(run: &Run) -> Result<Vec<Row<'_>>> {
    let (document, mut rows) = (run.scenario()?, Vec::new());
    for &(size, measured) in &run.rows {
        let (mut errors, is_large) = ([0.0; CHOICES], size >= LARGE);
        for choice in 0..CHOICES {
            // A large call takes far longer than any gap or hop.
            let gap = if run.nodes > 1 && !is_large { choice % 3 } else { 0 };
            let hop = if run.name.contains("b200") && !is_large { choice / 3 } else { 0 };
            if 3 * hop + gap < choice {
                errors[choice] = errors[3 * hop + gap];
                continue;
            }
            let mut document = document.clone();
            for (key, others, at) in
                [("post_gap", OTHER_GAPS, gap), ("hop_latency", OTHER_HOPS, hop)]
            {
                if at > 0 {
                    document.set(&format!("library.{key}={}", others[at - 1]))?;
                }
            }
            errors[choice] = run.simulate(&document, size)? / measured - 1.0;
        }
        rows.push(Row { source: run.source(), is_large, errors });
    }
    Ok(rows)
}
