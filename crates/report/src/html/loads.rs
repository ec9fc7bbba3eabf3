//! The page of the flow-level model's link loads.

use super::axis::Unit;
use super::charts::{self, Bar};
use super::page::{Figure, Page};
use super::svg::COLOURS;
use crate::{LoadsSummary, human};

const BARS: usize = 40;

pub(super) fn page(loads: &LoadsSummary) -> Page {
    let headline = format!("The highest link load is {}", human::number(loads.max_load));
    let findings = [
        format!("Flow-level model under {}: approximate, with no packets.", loads.routing),
        format!(
            "No choice of {} goes below {}.",
            loads.lower_bound_over,
            human::number(loads.lower_bound)
        ),
    ];
    let findings = Vec::from_iter(loads.scale.caveat().into_iter().chain(findings));
    let mut page = Page::new("link loads", &headline, &findings);
    page.list("warnings", &loads.warnings);
    let links = loads.hottest_links.iter().map(|it| (format!("{} → {}", it.from, it.to), it.load));
    page.figures("Links", bars("The most loaded links", "1 is a full link.", links.collect()));
    let jobs = loads.jobs.iter().map(|job| (job.name.clone(), job.slowdown));
    page.figures("Jobs", bars("The most slowed jobs", "Time over that alone.", jobs.collect()));
    page.note(&format!("Packetloom {}, seed {}.", loads.version, loads.seed));
    page
}

/// The highest of `values`, if there are any.
fn bars(title: &str, caption: &str, mut values: Vec<(String, f64)>) -> Option<Figure> {
    values.sort_by(|a, b| b.1.total_cmp(&a.1));
    let bars = values.into_iter().take(BARS).map(|(label, to)| {
        let tip = format!("{label}: {}", human::number(to));
        Bar { tip, label, colour: COLOURS[0], to, ..Bar::default() }
    });
    let bars = Vec::from_iter(bars);
    (!bars.is_empty()).then(|| Figure::new(title, caption, &charts::bars(&bars, Unit::Plain)))
}
