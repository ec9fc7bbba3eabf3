//! Where each job sits: a column for each rack, filled from the floor by the jobs in it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::svg::{Anchor, Area, COLOURS, FAINT, GREY, LINE, Svg, WIDTH};
use crate::{JobSummary, human};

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
    rack: u32,
}

/// Each of `coloured` gets its colour; the rest of `jobs` are grey.
pub(super) fn draw(hosts: &[Host], jobs: &[JobSummary], coloured: &[&JobSummary]) -> Svg {
    let owners = jobs.iter().map(|job| (OTHER, job)).chain(coloured.iter().copied().enumerate());
    let owner_of: BTreeMap<u32, usize> =
        owners.flat_map(|(owner, job)| job.hosts.iter().map(move |&host| (host, owner))).collect();
    let racks = hosts.iter().map(|host| host.rack as usize + 1).max().unwrap_or(1);
    let merged = racks.div_ceil(STACKS);
    let mut stacks = vec![[0u64; FREE + 1]; racks.div_ceil(merged)];
    for host in hosts {
        stacks[host.rack as usize / merged][owner_of.get(&host.host).copied().unwrap_or(FREE)] += 1;
    }
    let mut keys: Vec<(&str, &str)> =
        COLOURS.into_iter().zip(coloured.iter().map(|job| &*job.name)).collect();
    keys.resize(OTHER, ("", ""));
    keys.extend([(GREY, "other jobs"), (FAINT, "free")]);

    let mut svg = Svg::default();
    let merging = if merged > 1 { format!(", {merged} in a column") } else { String::new() };
    svg.text((0.0, LINE / 2.0), Anchor::Start, &(human::counted(racks as u64, "rack") + &merging));
    draw_stacks(&mut svg, &stacks, &keys, merged);
    let is_used = |&owner: &usize| stacks.iter().any(|stack| stack[owner] > 0);
    svg.legend((0..=FREE).filter(is_used).map(|owner| keys[owner]));
    svg
}

fn draw_stacks(svg: &mut Svg, stacks: &[[u64; FREE + 1]], keys: &[(&str, &str)], merged: usize) {
    let (columns, rows) = (stacks.len().clamp(8, COLUMNS), stacks.len().div_ceil(COLUMNS));
    let (width, height) = (WIDTH / columns as f64, (150.0 / rows as f64).max(32.0));
    let tallest = stacks.iter().map(|stack| stack.iter().sum::<u64>()).max().unwrap_or(1);
    for (index, stack) in stacks.iter().enumerate() {
        let mut y = LINE + (height + 4.0) * (index / columns + 1) as f64;
        for (&hosts, (colour, name)) in stack.iter().zip(keys).filter(|(hosts, _)| **hosts > 0) {
            let height = height * hosts as f64 / tallest as f64;
            y -= height;
            let tip = format!("rack {}: {name}, {}", index * merged, human::counted(hosts, "host"));
            let x = width * (index % columns) as f64;
            svg.rectangle(Area { x, y, width: width * 0.86, height }, colour, &tip);
        }
    }
    svg.bottom = LINE + (height + 4.0) * rows as f64 + 2.0;
}
