//! SimAI's workload files, as AICB writes them: one iteration, a layer to a row.

mod header;
mod pipeline;
mod policy;
mod rows;

use std::collections::BTreeMap;

use crate::{Format, Parsed, Result, Source, Trace, TraceOptions, limits};
use header::Header;
use rows::{PASSES, Row};

pub(crate) fn read(source: &Source, options: &TraceOptions) -> Result<Parsed<Trace>> {
    let mut lines = source.lines_without_comments('#');
    let first = lines.next().ok_or_else(|| source.error("the file is empty"))?;
    let mut warnings = Vec::new();
    let header = Header::parse(first, options, &mut warnings)?;

    let second =
        lines.next().ok_or_else(|| first.error("expected the number of rows on the next line"))?;
    let mut words = second.words();
    let declared = words.at_most("the number of rows", limits::RECORDS)? as usize;
    words.end()?;
    let mut rows = lines.by_ref().take(declared).map(Row::parse).collect::<Result<Vec<_>>>()?;
    if rows.len() < declared {
        return Err(second.error(format!("expected {declared} rows, found {}", rows.len())));
    }
    if let Some(surplus) = lines.next() {
        warnings
            .push(surplus.warning(format!("all after the {declared} declared rows is ignored")));
    }

    header.check_checkpoints(rows.len()).map_err(|problem| first.error(problem))?;
    if rows.iter().any(|row| row.has_dependency) {
        let message = "the second column is ignored, as in SimAI: the rows run in their order";
        warnings.push(source.warning(message));
    }
    let facts = facts(&rows);
    let rows_left_out = rows.iter_mut().enumerate().map(|(at, row)| row.apply(&header, at == 0));
    if let count @ 1.. = rows_left_out.sum::<usize>() {
        warnings.push(first.warning(format!(
            "{count} collective(s) send nothing: this line gives their group one rank, or leaves \
             their column out"
        )));
    }

    let schedule = pipeline::schedule(&header, &rows).map_err(|problem| first.error(problem))?;
    let parsed = Parsed::new(schedule, warnings);
    let trace = Trace::of_schedule(source.name(), Format::SimaiWorkload, parsed, options)?;
    Ok(trace.map(|trace| Trace { facts, ..trace }))
}

/// The counts of the rows as they are written.
fn facts(rows: &[Row]) -> BTreeMap<String, u64> {
    let mut facts = BTreeMap::from([("rows".to_owned(), rows.len() as u64)]);
    let mut add = |name: String, amount: u64| {
        let total = facts.entry(name).or_default();
        *total = total.saturating_add(amount);
    };
    for (pass, cell) in rows.iter().flat_map(|row| PASSES.iter().zip(&row.cells)) {
        add("compute_ns".into(), cell.compute.as_ps() / 1000);
        if cell.collective.is_some() {
            let name = cell.name.to_ascii_lowercase();
            add(format!("{pass}_{name}_calls"), 1);
            add(format!("{pass}_{name}_bytes"), cell.size.get());
        }
    }
    facts
}
