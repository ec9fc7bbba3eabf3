//! The fabric as rows of switches, tier above tier, over its hosts and their jobs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::heat_map::{Link, tier_name};
use super::job_map::{Host, Owners};
use super::page::Figure;
use super::svg::{Anchor, Area, INK, LINE, Svg, WIDTH};
use crate::human;

/// The most boxes in a row.
pub(super) const BOXES: usize = 32;
/// The most tiers of switches that are drawn.
const TIERS: usize = 6;
/// Room on the left for the names of the rows.
const LEFT: f64 = 96.0;
const BOX_HEIGHT: f64 = 14.0;
const PITCH: f64 = 66.0;
const HOSTS_HEIGHT: f64 = 52.0;
const CABLE: &str = "#7b8794";

/// A fabric's devices, tier by tier. Tier 0 has the NICs.
pub(super) struct Tiers<'a> {
    links: &'a [Link],
    hosts: &'a [Host],
    names: Vec<Vec<&'a str>>,
    /// Each device's tier and its index there.
    devices: HashMap<&'a str, (usize, usize)>,
}

/// A row of the drawing.
struct Row {
    /// For each device, its box.
    box_of: Vec<usize>,
    boxes: usize,
    top: f64,
}

impl<'a> Tiers<'a> {
    /// `None` for results that do not have these.
    pub(super) fn new(links: &'a [Link], hosts: &'a [Host]) -> Option<Self> {
        let (mut names, mut devices) = (vec![Vec::new(); TIERS + 1], HashMap::new());
        for link in links {
            let tier = TIERS.min(link.from_tier as usize);
            devices.entry(link.from.0.as_str()).or_insert_with(|| {
                names[tier].push(link.from.0.as_str());
                (tier, names[tier].len() - 1)
            });
        }
        names.truncate(names.iter().rposition(|tier| !tier.is_empty())? + 1);
        (!hosts.is_empty()).then_some(Self { links, hosts, names, devices })
    }

    /// Its parts, in words.
    pub(super) fn counts(&self) -> String {
        let switches = switches(self.devices.len() - self.names[0].len());
        let [hosts, nics, cables] = [
            (self.hosts.len(), "host"),
            (self.names[0].len(), "NIC"),
            (self.links.len() / 2, "cable"),
        ]
        .map(|(count, noun)| human::counted(count as u64, noun));
        format!("{hosts}, {nics}, {switches} and {cables}")
    }

    pub(super) fn figure(&self, owners: &Owners<'_>) -> Figure {
        let (columns, caption) = self.columns();
        let rows = self.rows(&columns);
        let mut svg = Svg::default();
        self.draw_cables(&mut svg, &rows);
        for (tier, row) in rows.iter().enumerate().skip(1) {
            self.draw_switches(&mut svg, tier, row);
        }
        let top = rows[0].top;
        svg.text(
            (0.0, top + LINE / 2.0),
            Anchor::Start,
            &human::counted(self.hosts.len() as u64, "host"),
        );
        let mut stacks = vec![Vec::new(); rows[0].boxes];
        self.hosts.iter().zip(&columns).for_each(|(host, &column)| stacks[column].push(host));
        let tallest = stacks.iter().map(Vec::len).max().unwrap_or(1);
        for (column, hosts) in stacks.iter().enumerate() {
            let height = HOSTS_HEIGHT * hosts.len() as f64 / tallest as f64;
            owners.draw_stack(&mut svg, rows[0].area(column, 0.86, height), hosts);
        }
        svg.bottom = top + HOSTS_HEIGHT + 4.0;
        owners.draw_legend(&mut svg, self.hosts);
        let is_merged = self.names[1..].iter().any(|tier| tier.len() > BOXES);
        let merging = if is_merged { " A box may stand for several switches." } else { "" };
        Figure::new("The fabric and its jobs", &format!("{caption}{merging}"), &svg)
    }

    /// The column of each host, and a sentence on what a column is.
    fn columns(&self) -> (Vec<usize>, String) {
        if self.hosts.len() <= BOXES {
            let order =
                BTreeSet::from_iter(self.hosts.iter().enumerate().map(|(at, it)| (it.rack, at)));
            let column = |(at, host): (usize, &Host)| order.range(..(host.rack, at)).count();
            return (
                self.hosts.iter().enumerate().map(column).collect(),
                "Each column is a host.".into(),
            );
        }
        let racks = BTreeSet::from_iter(self.hosts.iter().map(|host| host.rack));
        let merged = racks.len().div_ceil(BOXES);
        let column_of =
            BTreeMap::from_iter(racks.into_iter().zip((0..).map(|at: usize| at / merged)));
        let racks =
            if merged == 1 { "a rack".into() } else { human::counted(merged as u64, "rack") };
        let caption = format!("Each column is {racks}, shared out among the jobs there.");
        (self.hosts.iter().map(|host| column_of[&host.rack]).collect(), caption)
    }

    /// A switch stands above the middle of what it joins below, so that few cables cross.
    fn rows(&self, columns: &[usize]) -> Vec<Row> {
        let by_name =
            HashMap::<_, _>::from_iter(self.hosts.iter().map(|it| it.name.0.as_str()).zip(0..));
        let nics = self.names[0].len();
        // A NIC that a file has named is taken to be in a server like all the others.
        let column = |(nic, name): (usize, &&str)| {
            let host = name.rsplit_once("/nic").map_or(*name, |(host, _)| host);
            columns[by_name.get(host).copied().unwrap_or(nic * columns.len() / nics)]
        };
        let top = |tier: usize| 24.0 + PITCH * (self.names.len() - 1 - tier) as f64;
        let box_of = self.names[0].iter().enumerate().map(column).collect();
        let mut rows = vec![Row {
            box_of,
            boxes: columns.iter().max().map_or(1, |last| last + 1),
            top: top(0),
        }];
        for (tier, names) in self.names.iter().enumerate().skip(1) {
            let mut below = vec![(0.0, 0.0); names.len()];
            for [(_, upper), (_, lower)] in
                self.cables().filter(|[from, to]| from.0 == tier && to.0 + 1 == tier)
            {
                below[upper].0 += rows[tier - 1].box_of[lower] as f64;
                below[upper].1 += 1.0;
            }
            let middle = |&switch: &usize| below[switch].0 / below[switch].1;
            let mut order = Vec::from_iter(0..names.len());
            order.sort_by(|a, b| middle(a).total_cmp(&middle(b)));
            let (merged, mut box_of) = (names.len().div_ceil(BOXES).max(1), vec![0; names.len()]);
            order.iter().enumerate().for_each(|(place, &switch)| box_of[switch] = place / merged);
            rows.push(Row { box_of, boxes: names.len().div_ceil(merged), top: top(tier) });
        }
        rows
    }

    /// The two devices of each link.
    fn cables(&self) -> impl Iterator<Item = [(usize, usize); 2]> {
        let device = |name: &String| self.devices.get(name.as_str()).copied();
        self.links.iter().filter_map(move |link| Some([device(&link.from.0)?, device(&link.to.0)?]))
    }

    fn draw_cables(&self, svg: &mut Svg, rows: &[Row]) {
        let boxes = self.cables().map(|ends| ends.map(|(tier, at)| (tier, rows[tier].box_of[at])));
        let pairs =
            Vec::from_iter(BTreeSet::from_iter(boxes.filter(|[upper, lower]| upper > lower)));
        for band in pairs.chunk_by(|a, b| a[0].0 == b[0].0) {
            let path = String::from_iter(band.iter().map(|&[(upper, from), (lower, to)]| {
                let (x, end, y) =
                    (rows[upper].middle(from), rows[lower].middle(to), rows[lower].top);
                match upper == lower {
                    true => format!(
                        "M{x:.0} {y}Q{:.0} {:.0} {end:.0} {y}",
                        (x + end) / 2.0,
                        y - 12.0 - (x - end) / 12.0
                    ),
                    false => format!("M{x:.1} {}L{end:.1} {y}", rows[upper].top + BOX_HEIGHT),
                }
            }));
            // A thousand cables must still be told from a solid block.
            svg.strokes(&path, CABLE, (6.0 / (band.len() as f64).sqrt()).min(1.0));
        }
    }

    fn draw_switches(&self, svg: &mut Svg, tier: usize, row: &Row) {
        let names = &self.names[tier];
        let mut boxes = vec![Vec::new(); row.boxes];
        names.iter().zip(&row.box_of).for_each(|(name, &place)| boxes[place].push(*name));
        for (place, names) in boxes.iter().enumerate() {
            svg.rectangle(row.area(place, 0.7, BOX_HEIGHT), INK, &human::list(names));
        }
        let middle = row.top + BOX_HEIGHT / 2.0;
        let kind = tier_name(tier as u32, names.iter().copied());
        svg.text(
            (0.0, middle),
            Anchor::Start,
            &format!("{} × {kind}", human::count(names.len() as u64)),
        );
        let down = self
            .links
            .iter()
            .filter(|it| it.from_tier as usize == tier && it.to_tier < it.from_tier);
        let rates = down.filter_map(|link| link.rate_gbps).map(|rate| (rate, rate));
        if let Some((least, most)) = rates.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) {
            let rates = if least < most { format!("{least}–{most}") } else { most.to_string() };
            svg.faint_text((0.0, middle + PITCH / 2.0), &format!("{rates} Gb/s"));
        }
    }
}

impl Row {
    fn middle(&self, place: usize) -> f64 {
        LEFT + (WIDTH - LEFT) * (place as f64 + 0.5) / self.boxes as f64
    }

    /// A box that fills this `share` of its room, unless there are very few.
    fn area(&self, place: usize, share: f64, height: f64) -> Area {
        let width = share * (WIDTH - LEFT) / self.boxes.max(6) as f64;
        Area { x: self.middle(place) - width / 2.0, y: self.top, width, height }
    }
}

fn switches(count: usize) -> String {
    format!("{} switch{}", human::count(count as u64), if count == 1 { "" } else { "es" })
}
