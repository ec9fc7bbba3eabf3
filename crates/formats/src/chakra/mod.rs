//! Chakra execution traces: a folder with one graph of operations for each rank.

mod calls;
mod folder;
mod groups;
mod nodes;
mod order;
mod wire;

use std::collections::BTreeMap;
use std::path::Path;

use packetloom_collectives::{Rank, ScheduleBuilder, Script};

use crate::trace::unmatched;
use crate::{Error, Format, Parsed, Result, Trace, TraceOptions, Warning};
use folder::Folder;
use groups::{Groups, RankGroups};
use nodes::{Kind, RankFile};

/// Reads the folder at `path`, or one rank's file. A lone file stands for every rank of the job.
pub(crate) fn read(path: &Path, options: &TraceOptions) -> Result<Parsed<Trace>> {
    let folder = Folder::open(path)?;
    let files = folder.ranks.iter().map(|file| RankFile::read(file)).collect::<Result<Vec<_>>>()?;
    let name = path.display().to_string();
    let mut warnings = quirks(&name, &files);

    let (ranks, mut groups) = if let [lone] = &files[..] {
        let ranks = stand_in_ranks(lone, options, &mut warnings)?;
        (ranks, Groups::of_lone(folder.groups.as_deref(), lone, ranks, &mut warnings)?)
    } else {
        (files.len() as u32, Groups::read(folder.groups.as_deref(), &files, &mut warnings)?)
    };
    let mut builder = ScheduleBuilder::new(ranks);
    for (rank, file) in (0..).zip(&files) {
        let groups = groups.of_file(rank as usize, file, &mut builder)?;
        let script = script(file, rank, &groups, &mut warnings)?;
        let sharers: Vec<Rank> = if files.len() == 1 { (0..ranks).collect() } else { vec![rank] };
        builder.assign(&sharers, script).map_err(|error| file.error(error.to_string()))?;
    }
    let schedule = builder.build().map_err(|error| Error::in_file(&name, error.to_string()))?;
    let counts = schedule.counts();
    warnings.extend(unmatched(counts).map(|message| Error::in_file(&name, message).into_warning()));
    if let count @ 1.. = counts.uneven_collectives {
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
    if options.gpus.is_none() {
        let message =
            format!("this is a single rank's file, taken to stand for {ranks}; set the job's gpus");
        warnings.push(file.error(message).into_warning());
    }
    Ok(ranks)
}

fn script(
    file: &RankFile,
    rank: Rank,
    groups: &RankGroups,
    warnings: &mut Vec<Warning>,
) -> Result<Script> {
    let (mut script, mut ops) = (Script::default(), Vec::new());
    for node in &file.nodes {
        let op = node.op(rank, groups).map_err(|problem| file.error_at(node.id, problem))?;
        ops.push(script.add(op));
    }
    for (&later, needs) in ops.iter().zip(order::of(file, warnings)?) {
        needs.into_iter().for_each(|earlier| script.requires(later, ops[earlier]));
    }
    Ok(script)
}

/// One warning for each way in which the trace is read less than literally.
fn quirks(name: &str, files: &[RankFile]) -> Vec<Warning> {
    let mut counts = BTreeMap::<_, u64>::new();
    for quirk in files.iter().flat_map(|file| &file.nodes).flat_map(|node| &node.quirks) {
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
        add("control_dependencies", node.control.len() as u64);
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
