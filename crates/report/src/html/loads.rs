//! The page of the flow-level model's link loads.

use super::axis::Unit;
use super::charts::{self, Bar};
use super::job_map::Owners;
use super::page::{Figure, Page};
use super::setup::{self, Setup};
use super::stored::Stored;
use super::svg::COLOURS;
use super::tiers::Tiers;
use super::{Result, cost};
use crate::{LoadsSummary, human};

const BARS: usize = 40;

pub(super) fn page(stored: &Stored<'_>) -> Result<Page> {
    let loads: LoadsSummary = stored.summary()?;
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
    open(&mut page, stored, &loads)?;
    page.list("warnings", &loads.warnings);
    let links = loads.hottest_links.iter().map(|it| (format!("{} → {}", it.from, it.to), it.load));
    let links = bars("The most loaded links", "1 is a full link.", links.collect());
    let jobs = loads.jobs.iter().map(|job| (job.name.clone(), job.slowdown));
    let jobs = bars("The most slowed jobs", "Time over that alone.", jobs.collect());
    page.figures("Links and jobs", links.into_iter().chain(jobs));
    cost::add(&mut page, &loads.bill, &loads.currency);
    Ok(page)
}

fn open(page: &mut Page, stored: &Stored<'_>, loads: &LoadsSummary) -> Result<()> {
    let (links, hosts) = (stored.all_rows("links.csv")?, stored.all_rows("hosts.csv")?);
    let mut coloured = Vec::from_iter(&loads.jobs);
    coloured.sort_by(|a, b| b.slowdown.total_cmp(&a.slowdown));
    let coloured = coloured.iter().take(COLOURS.len()).map(|job| &*job.name).collect();
    let owners = Owners::new(loads.jobs.iter().map(|job| (&*job.name, &*job.hosts)), coloured);
    let tiers = Tiers::new(&links, &hosts);
    let gpus_of = |name: &str| loads.jobs.iter().find(|job| job.name == name).map(|job| job.gpus);
    let facts = Setup::read(stored)?.of_jobs(tiers.as_ref().map(Tiers::counts), gpus_of);
    let making = [setup::level("flow"), setup::version(&loads.version, Some(loads.seed))];
    page.open_with(facts.into_iter().chain(making), tiers.map(|tiers| tiers.figure(&owners)));
    Ok(())
}

/// The highest of `values`, if there are any.
pub(super) fn bars(title: &str, caption: &str, mut values: Vec<(String, f64)>) -> Option<Figure> {
    values.sort_by(|a, b| b.1.total_cmp(&a.1));
    let bars = values.into_iter().take(BARS).map(|(label, to)| {
        let tip = format!("{label}: {}", human::number(to));
        Bar { tip, label, colour: COLOURS[0], to, ..Bar::default() }
    });
    let bars = Vec::from_iter(bars);
    (!bars.is_empty()).then(|| Figure::new(title, caption, &charts::bars(&bars, Unit::Plain)))
}
