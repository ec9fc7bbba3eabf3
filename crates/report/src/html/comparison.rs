//! The page of a comparison.

use indexmap::IndexSet;

use super::axis::Unit;
use super::charts::{self, Bar};
use super::page::{Fact, Figure, Page};
use super::setup;
use super::svg::{COLOURS, GREY};
use crate::comparison_table::{is_nanoseconds, is_seconds};
use crate::{Comparison, human};

const BARS: usize = 40;
const TABLE_ROWS: usize = 1000;

pub(super) fn page(comparison: &Comparison) -> Page {
    let rows = human::counted(comparison.rows.len() as u64, "variant");
    let headline = format!("A comparison of {rows}");
    let mut page = Page::new("comparison", &headline, &comparison.findings());
    page.open_with(facts(comparison), None);
    for metric in comparison.rows.iter().take(1).flat_map(|row| row.metrics.keys()) {
        page.figures(metric, [ranking(comparison, metric)]);
        let (headings, rows) = comparison.table(metric);
        page.table(&headings, &rows[..rows.len().min(TABLE_ROWS)]);
    }
    if comparison.rows.len() > BARS {
        page.note(&format!(
            "Plots show the best {BARS} and tables the best {TABLE_ROWS}; compare.csv has all."
        ));
    }
    page
}

fn facts(comparison: &Comparison) -> impl Iterator<Item = Fact> {
    let rows = &comparison.rows;
    let seeds = rows.first().and_then(|row| Some((row.runs.len() as u64, row.runs.first()?.seed)));
    let runs = seeds.map(|(count, first)| {
        format!(
            "the command {} for each variant, with {} starting at {first}",
            comparison.command,
            human::counted(count, "seed")
        )
    });
    let levels = IndexSet::<_>::from_iter(rows.iter().filter_map(|row| Some(row.fidelity?.name())));
    let levels = levels.into_iter().chain((comparison.command == "loads").then_some("flow"));
    let variants = setup::variants(rows.iter().map(|row| (&row.scenario, &row.values)));
    let first = rows.first().filter(|_| !comparison.setup.is_empty());
    let baseline = Fact::new("Baseline", first.map(|row| comparison.title(row) + ", as follows"));
    let facts = variants.into_iter().chain([Fact::new("Runs", runs), baseline]);
    let facts = facts.chain(setup::described(&comparison.setup));
    facts.chain(levels.map(setup::level)).chain([setup::version(&comparison.version, None)])
}

fn ranking(comparison: &Comparison, metric: &str) -> Figure {
    let unit = match metric {
        _ if is_nanoseconds(metric) => Unit::Nanoseconds,
        _ if is_seconds(metric) => Unit::Seconds,
        _ => Unit::Plain,
    };
    let mut rows: Vec<_> = comparison.rows.iter().collect();
    rows.sort_by_key(|row| row.rank);
    let bars = rows.into_iter().take(BARS).filter_map(|row| {
        let estimate = row.metrics.get(metric)?;
        let (mean, label) = (estimate.mean?, comparison.label(row));
        Some(Bar {
            tip: format!("{label}: {}", unit.label(mean)),
            label,
            colour: if row.incomplete > 0 { GREY } else { COLOURS[0] },
            to: mean,
            marks: estimate.ci95.map_or(Vec::new(), |half| vec![mean - half, mean + half]),
            ..Bar::default()
        })
    });
    let caption = "Dark lines are 95% intervals. A grey bar has runs that did not complete.";
    Figure::new("Mean over the seeds", caption, &charts::bars(&bars.collect::<Vec<_>>(), unit))
}
