//! Where each job sits: columns of hosts, each filled by the jobs that have them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::page::Figure;
use super::stored::Name;
use super::svg::{Anchor, Area, COLOURS, FAINT, GREY, LINE, Svg, WIDTH};
use super::tiers::BOXES;
use crate::human;

/// The most columns in the plot, and in one row of it.
const STACKS: usize = 512;
const COLUMNS: usize = 64;
/// After the coloured jobs come all the other jobs, and then the free hosts.
const OTHER: usize = COLOURS.len();
const FREE: usize = OTHER + 1;

/// A row of `hosts.csv`.
#[derive(Deserialize)]
pub(super) struct Host {
    host: u32,
    pub(super) name: Name,
    pub(super) rack: u32,
}

/// Which jobs have which hosts.
pub(super) struct Owners<'a> {
    coloured: Vec<&'a str>,
    of_host: HashMap<u32, Vec<usize>>,
}

impl<'a> Owners<'a> {
    /// Of `jobs` with their hosts, those that are named in `coloured` get colours, in that order.
    pub(super) fn new(
        jobs: impl Iterator<Item = (&'a str, &'a [u32])>,
        coloured: Vec<&'a str>,
    ) -> Self {
        let mut of_host = HashMap::<_, Vec<_>>::new();
        for (name, hosts) in jobs {
            let owner = coloured.iter().position(|&own| own == name).unwrap_or(OTHER).min(OTHER);
            hosts.iter().for_each(|&host| of_host.entry(host).or_default().push(owner));
        }
        Self { coloured, of_host }
    }

    /// A colour and a name.
    fn key(&self, owner: usize) -> (&'static str, &'a str) {
        match owner {
            OTHER => (GREY, "other jobs"),
            FREE => (FAINT, "free"),
            _ => (COLOURS[owner], self.coloured[owner]),
        }
    }

    /// How many of `hosts` each owner has. Jobs on one host have even shares of it.
    fn shares<'h>(&self, hosts: impl IntoIterator<Item = &'h Host>) -> BTreeMap<usize, f64> {
        let mut shares = BTreeMap::new();
        for host in hosts {
            let owners = self.of_host.get(&host.host).map_or(&[FREE][..], Vec::as_slice);
            owners
                .iter()
                .for_each(|&it| *shares.entry(it).or_default() += 1.0 / owners.len() as f64);
        }
        shares
    }

    /// Fills `area` from its floor.
    pub(super) fn draw_stack(&self, svg: &mut Svg, area: Area, hosts: &[&Host]) {
        let place = match hosts {
            [] => return,
            [only] => only.name.0.clone(),
            [first, .., last] => format!("{} to {}", first.name.0, last.name.0),
        };
        let mut y = area.y + area.height;
        for (owner, share) in self.shares(hosts.iter().copied()) {
            let ((colour, name), height) =
                (self.key(owner), area.height * share / hosts.len() as f64);
            y -= height;
            let tip = format!("{place}: {name}, {}", human::counted(share.ceil() as u64, "host"));
            svg.rectangle(Area { y, height, ..area }, colour, &tip);
        }
    }

    pub(super) fn draw_legend(&self, svg: &mut Svg, hosts: &[Host]) {
        svg.legend(self.shares(hosts).into_keys().map(|owner| self.key(owner)));
    }

    /// A column for each rack, if the drawing of the tiers has no room for that.
    pub(super) fn figure(&self, hosts: &[Host]) -> Option<Figure> {
        let racks = BTreeSet::from_iter(hosts.iter().map(|host| host.rack));
        let racks = Some(Vec::from_iter(racks)).filter(|racks| racks.len() > BOXES)?;
        let merged = racks.len().div_ceil(STACKS);
        let mut stacks = vec![Vec::new(); racks.len().div_ceil(merged)];
        for host in hosts {
            stacks[racks.partition_point(|&rack| rack < host.rack) / merged].push(host);
        }
        let mut svg = Svg::default();
        let merging = if merged > 1 { format!(", {merged} in a column") } else { String::new() };
        svg.text(
            (0.0, LINE / 2.0),
            Anchor::Start,
            &(human::counted(racks.len() as u64, "rack") + &merging),
        );
        let (columns, rows) = (stacks.len().min(COLUMNS), stacks.len().div_ceil(COLUMNS));
        let (pitch, full) = (WIDTH / columns as f64, (150.0 / rows as f64).max(32.0));
        let tallest = stacks.iter().map(Vec::len).max().unwrap_or(1);
        for (index, stack) in stacks.iter().enumerate() {
            let height = full * stack.len() as f64 / tallest as f64;
            let (x, floor) = (
                pitch * (index % columns) as f64,
                LINE + (full + 4.0) * (index / columns + 1) as f64,
            );
            self.draw_stack(
                &mut svg,
                Area { x, y: floor - height, width: pitch * 0.86, height },
                stack,
            );
        }
        svg.bottom = LINE + (full + 4.0) * rows as f64 + 2.0;
        self.draw_legend(&mut svg, hosts);
        let caption = "A job that is in several racks sends through their uplinks.";
        Some(Figure::new("Where each job sits", caption, &svg))
    }
}
