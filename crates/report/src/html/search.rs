//! The page of a search.

use super::axis::Unit;
use super::page::{Fact, Figure, Page};
use super::setup;
use super::svg::{Anchor, Area, COLOURS, FAINT, GREY, LINE, Svg, WIDTH};
use crate::comparison_table::is_nanoseconds;
use crate::{Candidate, Search};

const COST: &str = "cost";
/// The most candidates in the plot and in the table.
const MOST: usize = 1000;

pub(super) fn page(search: &Search) -> Page {
    let mut page = Page::new("search", &search.question(), &search.findings());
    page.open_with(facts(search), None);
    page.note(&search.counts());
    page.list("notes", &search.reasons());
    let rows = &search.rows[..search.rows.len().min(MOST)];
    if !search.front.is_empty() {
        let caption = "Each mark is a candidate. The line joins those that nothing as cheap beats.";
        let title = format!("{} against cost", search.speed);
        page.figures(&search.front_title(), [Figure::new(&title, caption, &plot(search, rows))]);
        let (headings, cells) = search.table(&search.front);
        page.table(&headings, &cells);
    }
    if !rows.is_empty() {
        page.heading(&search.ranking_title());
        let (headings, cells) = search.table(rows);
        page.table(&headings, &cells);
    }
    if search.rows.len() > MOST {
        page.note(&format!("The page shows the best {MOST}; search.csv has all."));
    }
    page
}

fn facts(search: &Search) -> impl Iterator<Item = Fact> {
    let rows = search.rows.iter().map(|row| (&row.scenario, &row.values));
    let none = (!search.setup.is_empty()).then(|| "none, so this is the first combination".into());
    let title = Fact::new("Winner", search.best.as_ref().map(|best| search.title(best)).or(none));
    let facts =
        setup::variants(rows).into_iter().chain([title]).chain(setup::described(&search.setup));
    let level = search.best.as_ref().map(|best| setup::level(&best.fidelity));
    facts.chain(level).chain([setup::version(&search.version, None)])
}

/// Candidates differ by a few percent, so the axes span their values and need not start at zero.
fn plot(search: &Search, rows: &[Candidate]) -> Svg {
    let point = |row: &Candidate| Some([row.mean(COST)?, row.mean(&search.speed)?]);
    let points = Vec::from_iter(rows.iter().filter_map(point));
    let [x, y] = [0, 1].map(|axis| Range::of(points.iter().map(|point| point[axis])));
    let area = Area { x: 62.0, y: 10.0, width: WIDTH - 86.0, height: 240.0 };
    let left = |cost: f64| area.x + area.width * x.share(cost);
    let top = |speed: f64| area.y + area.height * (1.0 - y.share(speed));
    let unit = if is_nanoseconds(&search.speed) { Unit::Nanoseconds } else { Unit::Plain };
    let (mut svg, base) = (Svg::default(), area.y + area.height);
    for speed in y.ticks() {
        svg.line([(area.x, top(speed)), (area.x + area.width, top(speed))], FAINT, 1.0);
        svg.text((area.x - 6.0, top(speed)), Anchor::End, &unit.label(speed));
    }
    for cost in x.ticks() {
        svg.line([(left(cost), area.y), (left(cost), base + 3.0)], FAINT, 1.0);
        svg.text((left(cost), base + 13.0), Anchor::Middle, &Unit::Plain.label(cost));
    }
    svg.text((area.x + area.width / 2.0, base + 13.0 + LINE), Anchor::Middle, COST);
    let front = search.front.iter().filter_map(point);
    svg.line(front.map(|[cost, speed]| (left(cost), top(speed))), COLOURS[0], 1.6);
    let kinds = [(GREY, "screened"), (COLOURS[0], "confirmed"), (COLOURS[1], "winner")];
    // The best are drawn last, on top.
    for (row, [cost, speed]) in rows.iter().rev().filter_map(|row| Some((row, point(row)?))) {
        let kind = usize::from(row.is_confirmed()) + usize::from(Some(row) == search.best.as_ref());
        let (side, title) = (5.0 + 2.5 * kind as f64, search.title(row));
        let [x, y] = [left(cost), top(speed)].map(|middle| middle - side / 2.0);
        let tip = format!("{title}: {}", unit.label(speed));
        svg.rectangle(Area { x, y, width: side, height: side }, kinds[kind].0, &tip);
    }
    svg.bottom = base + 2.0 * LINE + 4.0;
    svg.legend(kinds);
    svg
}

/// Round bounds of some values, a few steps apart.
struct Range {
    low: f64,
    step: f64,
    steps: f64,
}

impl Range {
    fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let (low, high) =
            (values.clone().fold(f64::MAX, f64::min), values.fold(f64::MIN, f64::max));
        // Labels have three digits, so a smaller step would repeat them.
        let least = ((high - low) / 4.0).max(high.abs() / 50.0).max(f64::MIN_POSITIVE);
        let decade = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|it| it * decade).into_iter().find(|&step| step >= least);
        let step = step.unwrap_or(10.0 * decade);
        let first = (low / step).floor();
        Self { low: first * step, step, steps: ((high / step).ceil() - first).clamp(1.0, 6.0) }
    }

    fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.step * self.steps)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (0..=self.steps as u32).map(|tick| self.low + f64::from(tick) * self.step)
    }
}
