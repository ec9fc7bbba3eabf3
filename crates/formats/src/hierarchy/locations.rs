//! Tables with a row per host that gives its rack, and perhaps its pod and core group.

use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use super::Hierarchy;
use crate::input::{Table, quoted};
use crate::natural::natural_key;
use crate::{Result, Source, Warning};

const HOST: [&str; 6] = ["host", "hostname", "node", "ip", "name", "server"];
/// The names of each level's column, from the top down. Only the last is required.
const LEVELS: [&[&str]; 3] =
    [&["dsw", "core", "zone"], &["psw", "pod", "spine"], &["asw", "tor", "leaf", "rack"]];

/// A rack's name can repeat between pods, so a switch is named by its whole path: `G6/P10/S14`.
pub(super) fn read(source: &Source) -> Result<Hierarchy> {
    let (mut rows, unused_columns) = rows(source)?;
    rows.sort_by(|a, b| {
        a.path.iter().map(|p| natural_key(p)).cmp(b.path.iter().map(|p| natural_key(p)))
    });
    let mut hierarchy = Hierarchy::default();
    let mut level = Vec::new();
    for rack in rows.chunk_by(|a, b| a.path == b.path) {
        let hosts = rack.iter().map(|row| row.host.clone()).collect();
        level.push((&rack[0].path[..], hierarchy.add_switch(rack[0].path.join("/"), hosts)));
    }
    for depth in (1..rows.first().map_or(0, |row| row.path.len())).rev() {
        let add_parent = |children: &[(&[String], u32)]| {
            let parent = hierarchy.add_switch(children[0].0[..depth].join("/"), Vec::new());
            children
                .iter()
                .for_each(|&(_, child)| hierarchy.switches[child as usize].parents.push(parent));
            parent
        };
        let families = || level.chunk_by(|a, b| a.0[..depth] == b.0[..depth]);
        level = families().map(|children| children[0].0).zip(families().map(add_parent)).collect();
    }
    hierarchy.warnings.extend(unused_columns.into_iter().chain(look_alikes(source, &hierarchy)));
    hierarchy.add_root();
    hierarchy.find_levels().expect("paths form a tree");
    Ok(hierarchy)
}

/// A slip in typing makes a rack or a pod of its own, which nothing else would show.
fn look_alikes(source: &Source, hierarchy: &Hierarchy) -> Option<Warning> {
    let mut spellings = FxHashMap::default();
    hierarchy.switches.iter().rev().find_map(|switch| {
        let plain: String = switch.name.nfkc().collect();
        let parts = plain.split('/').map(|part| part.trim_end_matches('.').to_lowercase());
        let other = spellings.insert(parts.collect::<Vec<_>>(), &switch.name)?;
        let [a, b] = [other, &switch.name].map(|name| quoted(name));
        Some(source.warning(format!("{a} and {b} look alike, but are taken as two switches")))
    })
}

struct Location {
    host: String,
    path: Vec<String>,
}

fn rows(source: &Source) -> Result<(Vec<Location>, Option<Warning>)> {
    let table = Table::find(source, |header| {
        header.names.len() > 1 && LEVELS.iter().any(|names| header.column(names).is_some())
    });
    let table = table.ok_or_else(|| source.error("expected a header such as host,pod,rack"))?;
    let host = table.require(&HOST)?;
    let upper = LEVELS[..2].iter().filter(|names| table.header.column(names).is_some());
    let columns =
        upper.chain([&LEVELS[2]]).map(|names| table.require(names)).collect::<Result<Vec<_>>>()?;
    let (mut locations, mut seen) = (Vec::<Location>::new(), FxHashMap::default());
    for row in table.rows() {
        let row = row?;
        let cell = |column| match row.text(column) {
            "" => Err(row.expected(column, "a name")),
            text => Ok(text.to_owned()),
        };
        let location = Location {
            host: cell(host)?,
            path: columns.iter().copied().map(cell).collect::<Result<_>>()?,
        };
        match seen.insert(location.host.clone(), (row.line, location.path.clone())) {
            None => locations.push(location),
            Some((_, path)) if path == location.path => {}
            Some((line, _)) => {
                return Err(row.error(format!(
                    "expected one place for this host, but line {line} has another"
                )));
            }
        }
    }
    Ok((locations, table.unused_columns(&[])))
}
