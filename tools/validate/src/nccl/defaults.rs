//! Every size of every run on InfiniBand, RoCE or NVLink alone, with no calibration.

use std::collections::BTreeSet;
use std::path::Path;

use packetloom::units::Bytes;

use super::median;
use super::published::{self, Run};
use crate::{Result, Table};

/// From this size up a collective is mostly bandwidth.
const LARGE: Bytes = Bytes::from_mib(256);
/// The one default that was chosen with these runs in view is `post_gap`. These are NCCL's own
/// figures for it, on Intel and on AMD hosts.
const OTHER_GAPS: [&str; 2] = ["125ns", "250ns"];

struct Row<'a> {
    source: &'a str,
    is_large: bool,
    /// With the default gap, and with each other.
    errors: [f64; 3],
}

pub fn check_defaults(folder: &Path, table: &mut Table) -> Result {
    let (runs, mut all) = (published::read(folder)?, Vec::new());
    let of = |rows: &[Row<'_>], gap: usize, counts: &dyn Fn(&Row<'_>) -> bool| {
        Vec::from_iter(rows.iter().filter(|row| counts(row)).map(|row| row.errors[gap]))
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
            let of_the_rest = |&gap: &usize| median(of(&all, gap, &|row| row.source != source));
            let gap = (0..3).min_by(|a, b| of_the_rest(a).total_cmp(&of_the_rest(b))).unwrap_or(0);
            let own = of(&all, gap, &|row| row.source == source);
            table.show(
                &format!("{source}, left out of the choice of post_gap, %"),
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
        let mut errors = [run.simulate(&document, size)? / measured - 1.0; 3];
        // The messages of a large call take far longer than any gap.
        for (error, gap) in
            errors[1..].iter_mut().zip(OTHER_GAPS).filter(|_| size < LARGE && run.nodes > 1)
        {
            let mut document = document.clone();
            document.set(&format!("library.post_gap={gap}"))?;
            *error = run.simulate(&document, size)? / measured - 1.0;
        }
        rows.push(Row { source: run.source(), is_large: size >= LARGE, errors });
    }
    Ok(rows)
}
