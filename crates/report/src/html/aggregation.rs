//! The section on sums in the switches.

use std::cmp::Reverse;

use super::axis::Unit;
use super::charts::{self, Bar};
use super::page::{Figure, Page};
use super::svg::COLOURS;
use crate::aggregation::{HEADINGS, fallback, jobs_with_sums, row};
use crate::{SlotUse, Summary, human};

const SWITCHES: usize = 20;

pub(super) fn add(page: &mut Page, summary: &Summary) {
    let jobs = jobs_with_sums(summary);
    if jobs.is_empty() {
        return;
    }
    page.heading("In-network aggregation");
    page.list(
        "warnings",
        &Vec::from_iter(jobs.iter().filter_map(|(name, job)| fallback(name, job))),
    );
    let shares = Vec::from_iter(jobs.iter().map(|&(name, job)| Bar {
        label: name.to_owned(),
        colour: COLOURS[0],
        to: job.aggregated_share,
        marks: vec![1.0],
        tip: format!("{name}: {}", Unit::Share.label(job.aggregated_share)),
        ..Bar::default()
    }));
    let caption = "The share of each job's sums to which no host had to add anything.";
    let shares =
        Figure::new("Summed in the switches", caption, &charts::bars(&shares, Unit::Share));
    page.grid([shares].into_iter().chain(slots(&summary.aggregation)));
    page.table(&HEADINGS, &Vec::from_iter(jobs.iter().map(|(name, job)| row(name, job).to_vec())));
}

fn slots(switches: &[SlotUse]) -> Option<Figure> {
    let mut fullest = Vec::from_iter(switches);
    fullest.sort_by_key(|switch| {
        Reverse((switch.max_in_use.max(switch.max_reserved), switch.max_trees))
    });
    let bars = Vec::from_iter(fullest.iter().take(SWITCHES).map(|it| Bar {
        label: it.switch.clone(),
        colour: COLOURS[2],
        to: it.max_in_use.into(),
        marks: (it.max_reserved > 0).then_some(it.max_reserved.into()).into_iter().collect(),
        tip: format!(
            "{}: {} of {} slots, {}",
            it.switch,
            it.max_in_use,
            it.slots,
            human::counted(it.collisions, "collision")
        ),
        ..Bar::default()
    }));
    let caption = format!(
        "The most slots that held a sum at once, in the fullest switches. A stroke is the most that \
         were reserved. The first has {}.",
        human::counted(fullest.first()?.slots.into(), "slot")
    );
    Some(Figure::new("Slots", &caption, &charts::bars(&bars, Unit::Plain)))
}
