//! Chakra execution traces: a folder with one graph of operations for each rank.

mod folder;
mod groups;
mod nodes;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;

use packetloom_collectives::{Rank, ScheduleBuilder, Script};
use rustc_hash::FxHashMap;

use crate::{Error, Format, Parsed, Result, Trace, TraceOptions, Warning};
use folder::Folder;
use groups::Groups;
use nodes::{Kind, Node, RankFile};

/// Reads the folder at `path`, or one rank's file. A lone file stands for every rank of the job.
pub(crate) fn read(path: &Path, options: &TraceOptions) -> Result<Parsed<Trace>> {
    let folder = Folder::open(path)?;
    let files = folder.ranks.iter().map(|file| RankFile::read(file)).collect::<Result<Vec<_>>>()?;
    let name = path.display().to_string();
    let mut warnings = quirks(&name, &files);

    let (ranks, mut groups) = if let [lone] = &files[..] {
        let ranks = stand_in_ranks(lone, options, &mut warnings)?;
        (ranks, Groups::everyone(ranks))
    } else {
        (files.len() as u32, Groups::read(folder.groups.as_deref(), &files, &mut warnings)?)
    };
    let mut builder = ScheduleBuilder::new(ranks);
    for (rank, file) in (0..).zip(&files) {
        let script = script(file, &mut groups, &mut builder, &mut warnings)?;
        let sharers: Vec<Rank> = if files.len() == 1 { (0..ranks).collect() } else { vec![rank] };
        builder.assign(&sharers, script).map_err(|error| file.error(error.to_string()))?;
    }
    let schedule = builder.build().map_err(|error| Error::in_file(&name, error.to_string()))?;
    if let count @ 1.. = schedule.counts().uneven_collectives {
        let message =
            format!("the ranks state different sizes for {count} collectives; the largest is used");
        warnings.push(Error::in_file(&name, message).into_warning());
    }
    let trace =
        Trace::of_schedule(&name, Format::Chakra, Parsed::new(schedule, warnings), options)?;
    Ok(trace.map(|trace| Trace { facts: facts(&files), ..trace }))
}

/// How many ranks a lone file stands for.
fn stand_in_ranks(
    file: &RankFile,
    options: &TraceOptions,
    warnings: &mut Vec<Warning>,
) -> Result<u32> {
    if file.nodes.iter().any(|node| matches!(node.kind, Kind::Send { .. } | Kind::Receive { .. })) {
        return Err(file.error(
            "it sends to or receives from other ranks, so it cannot stand for them; \
             name a folder that holds every rank's file",
        ));
    }
    let ranks = options.open_rank_count(1);
    let mut warn = |message: String| warnings.push(file.error(message).into_warning());
    if options.gpus.is_none() {
        warn(format!(
            "this is a single rank's file, taken to stand for {ranks}; set the job's gpus"
        ));
    }
    let mut named = file.nodes.iter().filter_map(Node::group);
    if named.next().is_some_and(|first| named.any(|other| other != first)) {
        warn("it uses several process groups, but each is taken to span all ranks".into());
    }
    Ok(ranks)
}

fn script(
    file: &RankFile,
    groups: &mut Groups,
    builder: &mut ScheduleBuilder,
    warnings: &mut Vec<Warning>,
) -> Result<Script> {
    let (mut script, mut ops) = (Script::default(), FxHashMap::default());
    for node in &file.nodes {
        let op = node.op(groups, builder).map_err(|problem| file.error_at(node.id, problem))?;
        if ops.insert(node.id, script.add(op)).is_some() {
            return Err(file.error(format!("two nodes have the id {}", node.id)));
        }
    }
    let mut absent = 0;
    for node in &file.nodes {
        for id in &node.dependencies {
            match ops.get(id) {
                Some(&earlier) => script.requires(ops[&node.id], earlier),
                None => absent += 1,
            }
        }
    }
    if absent > 0 {
        let message = format!("{absent} dependencies name nodes that are absent, and are ignored");
        warnings.push(file.error(message).into_warning());
    }
    Ok(script)
}

/// One warning for each way in which the trace is read less than literally.
fn quirks(name: &str, files: &[RankFile]) -> Vec<Warning> {
    let mut counts = BTreeMap::<_, u64>::new();
    for quirk in files.iter().flat_map(|file| &file.nodes).filter_map(|node| node.quirk) {
        *counts.entry(quirk).or_default() += 1;
    }
    let warn =
        |(quirk, count)| Error::in_file(name, format!("{count} nodes {quirk}")).into_warning();
    counts.into_iter().map(warn).collect()
}

/// The counts of the files as they are, before a lone one is copied.
fn facts(files: &[RankFile]) -> BTreeMap<String, u64> {
    let mut facts = BTreeMap::from([("rank_files".to_owned(), files.len() as u64)]);
    let mut add = |name: &str, amount: u64| {
        let total = facts.entry(name.to_owned()).or_default();
        *total = total.saturating_add(amount);
    };
    for node in files.iter().flat_map(|file| &file.nodes) {
        add("nodes", 1);
        add("dependencies", node.dependencies.len() as u64);
        let (kind, bytes) = match &node.kind {
            Kind::Compute { duration, .. } => {
                add("compute_nodes", 1);
                add("compute_us", duration.as_ps() / 1_000_000);
                continue;
            }
            Kind::Launch(_) => ("launch".to_owned(), None),
            Kind::Other(_) => ("other".to_owned(), None),
            Kind::Send { bytes, .. } => ("send".to_owned(), Some(bytes)),
            Kind::Receive { bytes, .. } => ("receive".to_owned(), Some(bytes)),
            Kind::Collective { operation, input, .. } => {
                (operation.to_string().replace('-', "_"), Some(input))
            }
        };
        add(&format!("{kind}_nodes"), 1);
        if let Some(bytes) = bytes {
            add(&format!("{kind}_bytes"), bytes.get());
        }
    }
    facts
}
