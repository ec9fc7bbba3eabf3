//! The general plots: lines, and labelled bars, which may be in parts.

use indexmap::IndexMap;

use super::axis::{Axis, Unit};
use super::svg::{Anchor, Area, CHARACTER, COLOURS, FAINT, INK, LINE, Svg, WIDTH, shortened};

/// Room on the right for half of the last label.
pub(super) const MARGIN: f64 = 24.0;

/// A named line.
pub(super) struct Series {
    pub(super) name: String,
    pub(super) points: Vec<(f64, f64)>,
}

impl Series {
    const MOST_POINTS: usize = 600;

    /// A longer line keeps the highest point of each stretch, so that no peak is lost.
    pub(super) fn new(name: impl Into<String>, points: &[(f64, f64)]) -> Self {
        let stretches = points.chunks(points.len().div_ceil(Self::MOST_POINTS).max(1));
        let peaks = stretches.filter_map(|points| points.iter().max_by(|a, b| a.1.total_cmp(&b.1)));
        Self { name: name.into(), points: peaks.copied().collect() }
    }
}

/// Values over time, with a colour for each of the first ten series.
pub(super) fn timelines(series: &[Series], time: Unit, value: Unit) -> Svg {
    let points = series.iter().flat_map(|series| &series.points);
    let x = Axis::spanning(time, points.clone().map(|point| point.0));
    lines(series, x, Axis::from_zero(value, points.map(|point| point.1)))
}

/// Values against sizes in bytes.
pub(super) fn by_size(series: &[Series], value: Unit) -> Svg {
    let points = series.iter().flat_map(|series| &series.points);
    let x = Axis::suiting(Unit::Bytes, points.clone().map(|point| point.0));
    let values = points.map(|point| point.1);
    let is_time = matches!(value, Unit::Nanoseconds);
    lines(
        series,
        x,
        if is_time { Axis::suiting(value, values) } else { Axis::from_zero(value, values) },
    )
}

/// The share of each named set of values that is at or below each value.
pub(super) fn distributions(sets: Vec<(String, Vec<f64>)>, unit: Unit) -> Svg {
    let cumulative = |(name, mut values): (String, Vec<f64>)| {
        values.sort_by(f64::total_cmp);
        let share = |rank: usize| rank as f64 / values.len() as f64;
        let steps =
            values.iter().enumerate().flat_map(|(at, &x)| [(x, share(at)), (x, share(at + 1))]);
        Series::new(name, &steps.collect::<Vec<_>>())
    };
    let series: Vec<Series> = sets.into_iter().map(cumulative).collect();
    let x =
        Axis::suiting(unit, series.iter().flat_map(|series| &series.points).map(|point| point.0));
    lines(&series, x, Axis::from_zero(Unit::Share, [1.0]))
}

fn lines(series: &[Series], x: Axis, y: Axis) -> Svg {
    let area = Area { x: 62.0, y: 10.0, width: WIDTH - 62.0 - MARGIN, height: 190.0 };
    let height_of = |share: f64| area.y + area.height * (1.0 - share);
    let mut svg = Svg::default();
    for (share, label) in y.ticks() {
        let height = height_of(share);
        svg.line([(area.x, height), (area.x + area.width, height)], FAINT, 1.0);
        svg.text((area.x - 6.0, height), Anchor::End, &label);
    }
    x_axis(&mut svg, area, x);
    for (series, colour) in series.iter().zip(COLOURS) {
        let place = |point: &(f64, f64)| {
            (area.x + area.width * x.share(point.0), height_of(y.share(point.1)))
        };
        svg.line(series.points.iter().map(place), colour, 1.6);
    }
    let drawn = COLOURS.into_iter().zip(series).filter(|(_, series)| !series.points.is_empty());
    svg.legend(drawn.map(|(colour, series)| (colour, series.name.as_str())));
    svg
}

/// One labelled row of a bar chart.
#[derive(Default)]
pub(super) struct Bar {
    pub(super) label: String,
    pub(super) colour: &'static str,
    pub(super) from: f64,
    pub(super) to: f64,
    /// Thin gaps across the bar.
    pub(super) divisions: Vec<f64>,
    /// Dark strokes across the row. Two or more are joined, as an interval.
    pub(super) marks: Vec<f64>,
    pub(super) tip: String,
}

/// One labelled row of a chart of bars in parts, each with its name, its colour and its value.
pub(super) struct Stack {
    pub(super) label: String,
    pub(super) parts: Vec<(&'static str, &'static str, f64)>,
}

/// The room for bars, to the right of their labels.
struct Rows {
    area: Area,
    pitch: f64,
}

impl Rows {
    /// Draws the `labels` and the `axis`.
    fn draw(svg: &mut Svg, labels: Vec<&String>, axis: Axis) -> Self {
        const LONGEST_LABEL: usize = 24;
        let longest = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
        let left = 24f64.max(CHARACTER * longest.min(LONGEST_LABEL) as f64 + 14.0);
        let pitch = if labels.len() > 10 { LINE } else { 26.0 };
        let area = Area {
            x: left,
            y: 2.0,
            width: WIDTH - left - MARGIN,
            height: pitch * labels.len() as f64,
        };
        let rows = Self { area, pitch };
        x_axis(svg, area, axis);
        for (row, label) in labels.into_iter().enumerate() {
            svg.text((left - 6.0, rows.band(row).0), Anchor::End, &shortened(label, LONGEST_LABEL));
        }
        rows
    }

    /// The middle of a bar, and half its height.
    fn band(&self, row: usize) -> (f64, f64) {
        (self.area.y + self.pitch * (row as f64 + 0.5), self.pitch * 0.32)
    }
}

/// A lone bar's legend has each part's share.
pub(super) fn stacks(stacks: &[Stack], unit: Unit) -> Svg {
    let total = |stack: &Stack| stack.parts.iter().map(|part| part.2).sum::<f64>();
    let (mut svg, axis) = (Svg::default(), Axis::from_zero(unit, stacks.iter().map(total)));
    let rows = Rows::draw(&mut svg, stacks.iter().map(|stack| &stack.label).collect(), axis);
    let mut keys = IndexMap::new();
    for (row, stack) in stacks.iter().enumerate() {
        let ((middle, half), mut x) = (rows.band(row), rows.area.x);
        for &(name, colour, value) in &stack.parts {
            let (width, share) =
                (rows.area.width * axis.share(value), Unit::Share.label(value / total(stack)));
            let tip = format!("{}: {name}, {}, {share}", stack.label, unit.label(value));
            svg.rectangle(Area { x, y: middle - half, width, height: 2.0 * half }, colour, &tip);
            keys.insert(
                colour,
                if stacks.len() == 1 { format!("{name} {share}") } else { name.to_owned() },
            );
            x += width;
        }
    }
    svg.legend(keys.iter().map(|(colour, name)| (*colour, name.as_str())));
    svg
}

pub(super) fn bars(bars: &[Bar], unit: Unit) -> Svg {
    let values = bars.iter().flat_map(|bar| bar.marks.iter().copied().chain([bar.from, bar.to]));
    let (mut svg, axis) = (Svg::default(), Axis::spanning(unit, values));
    let rows = Rows::draw(&mut svg, bars.iter().map(|bar| &bar.label).collect(), axis);
    let x = |value: f64| rows.area.x + rows.area.width * axis.share(value);
    for (row, bar) in bars.iter().enumerate() {
        let (middle, half) = rows.band(row);
        let across = |&value: &f64| [(x(value), middle - half), (x(value), middle + half)];
        let width = (x(bar.to) - x(bar.from)).max(1.0);
        svg.rectangle(
            Area { x: x(bar.from), y: middle - half, width, height: 2.0 * half },
            bar.colour,
            &bar.tip,
        );
        bar.divisions.iter().for_each(|at| svg.line(across(at), "white", 1.0));
        bar.marks.iter().for_each(|at| svg.line(across(at), INK, 2.0));
        svg.line(bar.marks.iter().map(|&at| (x(at), middle)), INK, 1.2);
    }
    svg
}

pub(super) fn x_axis(svg: &mut Svg, area: Area, axis: Axis) {
    let base = area.y + area.height;
    for (share, label) in axis.ticks() {
        let x = area.x + area.width * share;
        svg.line([(x, area.y), (x, base + 3.0)], FAINT, 1.0);
        svg.text((x, base + 13.0), Anchor::Middle, &label);
    }
    svg.bottom = base + LINE + 4.0;
}
