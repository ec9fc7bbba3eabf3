//! The fabric as bands of cells: one band for each pair of tiers, one cell for each link.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::axis::Unit;
use super::stored::Name;
use super::svg::{Anchor, Area, LINE, Svg, WIDTH};
use crate::human;

/// The most cells in one plot, and in one row of it.
const CELLS: usize = 3072;
const COLUMNS: usize = 64;
/// From none to the most.
const SHADES: [&str; 9] = [
    "#eef1f4", "#fdeccb", "#fdd79a", "#fcb96b", "#f7934c", "#ea6a3a", "#cf4232", "#a52233",
    "#6b0f2b",
];

/// A row of `links.csv`.
#[derive(Deserialize)]
pub(super) struct Link {
    pub(super) from: Name,
    pub(super) to: Name,
    #[serde(default)]
    pub(super) from_tier: u32,
    #[serde(default)]
    pub(super) to_tier: u32,
    pub(super) rate_gbps: Option<f64>,
    #[serde(alias = "load")]
    pub(super) utilization: f64,
    pub(super) max_queue_bytes: Option<f64>,
    pub(super) paused_ns: Option<f64>,
    pub(super) credit_stalled_ns: Option<f64>,
}

impl Link {
    pub(super) fn name(&self) -> String {
        format!("{} → {}", self.from.0, self.to.0)
    }
}

/// The link with the highest `value`; of several, the first.
pub(super) fn hottest<'a>(
    links: impl IntoIterator<Item = &'a Link>,
    value: impl Fn(&Link) -> f64,
) -> Option<&'a Link> {
    links.into_iter().min_by(|a, b| value(b).total_cmp(&value(a)))
}

/// Shades each link by its `value`, of which `most` is the darkest.
pub(super) fn draw(links: &[Link], value: impl Fn(&Link) -> f64, most: f64, unit: Unit) -> Svg {
    let mut bands: BTreeMap<(bool, i64, u32), Vec<&Link>> = BTreeMap::new();
    for link in links {
        // In the order that a packet meets them: up the tiers, then down.
        let is_downward = link.to_tier < link.from_tier;
        let step = if is_downward { -i64::from(link.from_tier) } else { link.from_tier.into() };
        bands.entry((is_downward, step, link.to_tier)).or_default().push(link);
    }
    let mut svg = Svg::default();
    for band in bands.values() {
        let merged = band.len().div_ceil((CELLS / bands.len()).max(1));
        svg.text((0.0, svg.bottom + LINE / 2.0), Anchor::Start, &band_title(band, merged));
        let cells = band.len().div_ceil(merged);
        let columns = cells.clamp(16, COLUMNS);
        let (width, top) = (WIDTH / columns as f64, svg.bottom + LINE);
        let height = if cells <= 2 * COLUMNS { 14.0 } else { width };
        let shown = band.chunks(merged).filter_map(|links| hottest(links.iter().copied(), &value));
        for (cell, link) in shown.enumerate() {
            let (x, y) = (width * (cell % columns) as f64, top + height * (cell / columns) as f64);
            let shade = (value(link) / most * (SHADES.len() - 1) as f64).ceil() as usize;
            let tip = format!("{}: {}", link.name(), unit.label(value(link)));
            let area = Area { x, y, width: width - 0.8, height: height - 0.8 };
            svg.rectangle(area, SHADES[shade.min(SHADES.len() - 1)], &tip);
        }
        svg.bottom = top + height * cells.div_ceil(columns) as f64 + 6.0;
    }
    scale(&mut svg, &unit.label(most));
    svg
}

/// Generated fabrics name their devices by tier, as in `spine3`.
pub(super) fn tier_name<'a>(tier: u32, devices: impl Iterator<Item = &'a str>) -> String {
    let mut stems =
        devices.map(|name| name.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default());
    match stems.next().unwrap_or_default() {
        _ if tier == 0 => "NIC".to_owned(),
        first if (1..=8).contains(&first.len()) && stems.all(|stem| stem == first) => {
            first.to_owned()
        }
        _ => format!("tier {tier}"),
    }
}

fn band_title(band: &[&Link], merged: usize) -> String {
    let from = tier_name(band[0].from_tier, band.iter().map(|link| &*link.from.0));
    let to = tier_name(band[0].to_tier, band.iter().map(|link| &*link.to.0));
    let links = human::counted(band.len() as u64, "link");
    let merging = if merged > 1 { format!(", worst of each {merged}") } else { String::new() };
    format!("{from} → {to}: {links}{merging}")
}

fn scale(svg: &mut Svg, most: &str) {
    const SWATCH: f64 = 18.0;
    let middle = svg.bottom + LINE / 2.0 + 2.0;
    svg.text((0.0, middle), Anchor::Start, "0");
    for (index, shade) in SHADES.iter().enumerate() {
        let x = 14.0 + SWATCH * index as f64;
        svg.rectangle(Area { x, y: middle - 5.0, width: SWATCH, height: 10.0 }, shade, "");
    }
    svg.text((20.0 + SWATCH * SHADES.len() as f64, middle), Anchor::Start, most);
    svg.bottom += LINE + 2.0;
}
