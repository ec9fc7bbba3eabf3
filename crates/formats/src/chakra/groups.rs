//! Which ranks each process group holds. A group's name is local to a rank's file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use packetloom_collectives::{CommunicatorId, Rank, ScheduleBuilder, ScheduleError};
use serde::Deserialize;

use super::nodes::{Kind, RankFile};
use crate::input::quoted;
use crate::natural::natural_key;
use crate::{Result, Source, Warning};

/// With no rank listed, a group holds them all.
type Members = Rc<[Rank]>;
type Definitions = BTreeMap<String, Members>;

/// A group as one rank sees it.
pub(super) struct Group {
    pub members: Members,
    /// If the rank calls a collective of it.
    pub communicator: Option<CommunicatorId>,
}

/// One rank's groups by name. A node that names none means all ranks.
pub(super) type RankGroups<'a> = BTreeMap<Option<&'a str>, Group>;

pub(super) struct Groups {
    everyone: Members,
    /// For each file, the groups that its nodes name.
    defined: Vec<Definitions>,
    /// For a lone file: all the groups that are like one of its own.
    copies: BTreeMap<Members, Vec<Vec<Rank>>>,
    /// By members, and by place among a rank's groups that have those same members.
    communicators: BTreeMap<(Members, usize), CommunicatorId>,
}

/// An entry of the list that PyTorch puts in a metadata node.
#[derive(Deserialize)]
struct Listed {
    pg_name: String,
    ranks: Vec<Rank>,
    #[serde(default)]
    group_size: u32,
}

impl Groups {
    /// From the rank's own metadata nodes, else from the JSON file, else from another rank's
    /// metadata, else from the ranks that use each name.
    pub fn read(
        json: Option<&Path>,
        files: &[RankFile],
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let shared = json.map(parse_file).transpose()?.unwrap_or_default();
        let own = files.iter().map(|file| Ok(metadata(file)?.0)).collect::<Result<Vec<_>>>()?;
        let mut anywhere = BTreeMap::<&str, BTreeSet<&Members>>::new();
        for (name, members) in own.iter().flatten() {
            anywhere.entry(name).or_default().insert(members);
        }
        let mut defined = vec![Definitions::new(); files.len()];
        let mut users = BTreeMap::<&str, Vec<Rank>>::new();
        for (rank, file) in (0..).zip(files) {
            for name in names_in(file).into_iter().flatten() {
                let holds_it = |members: &&Members| members.is_empty() || members.contains(&rank);
                let elsewhere = || anywhere.get(name)?.iter().copied().find(holds_it);
                match own[rank as usize].get(name).or(shared.get(name)).or_else(elsewhere) {
                    Some(members) => {
                        _ = defined[rank as usize].insert(name.into(), members.clone())
                    }
                    None => users.entry(name).or_default().push(rank),
                }
            }
        }
        if let Some((name, ranks)) = users.first_key_value() {
            let (count, name) = (users.len(), quoted(name));
            let message = format!(
                "{count} groups, such as {name}, are not defined in a comm_group.json; \
                 each is taken to be the ranks that use it"
            );
            warnings.push(files[ranks[0] as usize].error(message).into_warning());
        }
        for (name, ranks) in users {
            let members = Members::from(ranks);
            for &rank in members.iter() {
                defined[rank as usize].insert(name.into(), members.clone());
            }
        }
        Ok(Self::new(files.len() as u32, defined))
    }

    /// For a file that stands for `ranks` ranks. An evenly spaced group repeats over them, and one
    /// that spanned the captured job grows with it, as the replicas of a model do.
    pub fn of_lone(
        json: Option<&Path>,
        file: &RankFile,
        ranks: u32,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let mut known = json.map(parse_file).transpose()?.unwrap_or_default();
        let (own, largest) = metadata(file)?;
        known.extend(own);
        let spans = known.values().filter_map(|members| spacing(members)).map(|(_, span)| span);
        let captured = spans.fold(largest, u32::max);
        let (mut groups, mut unknown) = (Self::new(ranks, vec![Definitions::new()]), 0);
        let names = names_in(file);
        for name in names.iter().flatten() {
            let members = known.get(*name);
            let shape = members.and_then(|members| spacing(members));
            let shape =
                shape.map(|(step, span)| (step, if span == captured { ranks } else { span }));
            match shape
                .filter(|&(step, span)| ranks.is_multiple_of(span) && span.is_multiple_of(step))
            {
                Some((step, span)) => {
                    let firsts = (0..ranks).filter(|rank| rank % span < step);
                    let group =
                        |first: Rank| (first..first + span).step_by(step as usize).collect();
                    let copies: Vec<Vec<Rank>> = firsts.map(group).collect();
                    groups.defined[0].insert(name.to_string(), copies[0][..].into());
                    groups.copies.insert(copies[0][..].into(), copies);
                }
                None => unknown += u32::from(members.is_none_or(|members| !members.is_empty())),
            }
        }
        if unknown > 0 && (names.len() > 1 || !known.is_empty()) {
            let message = format!(
                "{unknown} of its process groups are not listed, or do not repeat evenly over \
                 {ranks} ranks; each is taken to span them all"
            );
            warnings.push(file.error(message).into_warning());
        }
        Ok(groups)
    }

    fn new(ranks: u32, defined: Vec<Definitions>) -> Self {
        let (copies, communicators) = Default::default();
        Self { everyone: (0..ranks).collect(), defined, copies, communicators }
    }

    /// The groups of the file with this `index`. Those that are new are added to `builder`.
    pub fn of_file<'a>(
        &mut self,
        index: usize,
        file: &'a RankFile,
        builder: &mut ScheduleBuilder,
    ) -> Result<RankGroups<'a>> {
        let collectives =
            file.nodes.iter().filter(|node| matches!(node.kind, Kind::Collective { .. }));
        let called: BTreeSet<_> = collectives.map(|node| node.group.as_deref()).collect();
        let (mut groups, mut alike) = (RankGroups::new(), BTreeMap::<Members, usize>::new());
        for name in names_in(file) {
            let listed = name.and_then(|name| self.defined[index].get(name));
            let members =
                listed.filter(|listed| !listed.is_empty()).unwrap_or(&self.everyone).clone();
            let mut communicator = None;
            if called.contains(&name) {
                let place =
                    *alike.entry(members.clone()).and_modify(|seen| *seen += 1).or_default();
                let id = self.communicator(name, (members.clone(), place), builder);
                communicator = Some(id.map_err(|error| file.error(error.to_string()))?);
            }
            groups.insert(name, Group { members, communicator });
        }
        Ok(groups)
    }

    fn communicator(
        &mut self,
        name: Option<&str>,
        key: (Members, usize),
        builder: &mut ScheduleBuilder,
    ) -> Result<CommunicatorId, ScheduleError> {
        if let Some(&known) = self.communicators.get(&key) {
            return Ok(known);
        }
        let copies = self.copies.get(&key.0).cloned().unwrap_or_else(|| vec![key.0.to_vec()]);
        let id = builder.communicator(name.unwrap_or("world"), copies)?;
        self.communicators.insert(key, id);
        Ok(id)
    }
}

/// The names that the file's communication uses, in the order in which PyTorch gives them out.
fn names_in(file: &RankFile) -> Vec<Option<&str>> {
    let nodes = file.nodes.iter().filter(|node| node.communicates());
    let mut names = Vec::from_iter(BTreeSet::from_iter(nodes.map(|node| node.group.as_deref())));
    names.sort_by_cached_key(|name| name.map(natural_key));
    names
}

/// If `members` are evenly spaced: the step between two, and that times their number.
fn spacing(members: &[Rank]) -> Option<(u32, u32)> {
    let step = members.get(1).map_or(Some(1), |second| second.checked_sub(members[0]))?;
    let is_even = members.array_windows().all(|[a, b]| b.checked_sub(*a) == Some(step));
    let span = step.checked_mul(members.len() as u32)?;
    (is_even && span > 0).then_some((step, span))
}

/// The groups that the file's metadata nodes list, and the size of the largest.
fn metadata(file: &RankFile) -> Result<(Definitions, u32)> {
    let (mut definitions, mut largest) = (Definitions::new(), 0);
    for text in &file.group_lists {
        for group in parse_list(text).map_err(|problem| file.error(problem))? {
            largest = largest.max(group.group_size);
            definitions.extend(canonical(&group.pg_name).map(|name| (name, group.ranks.into())));
        }
    }
    Ok((definitions, largest))
}

/// A group's name, unless it is empty. Some tools write group `1` as `1.0`.
pub(super) fn canonical(name: &str) -> Option<String> {
    let name = name.trim();
    let number = name.strip_suffix(".0").filter(|number| number.parse::<u64>().is_ok());
    (!name.is_empty()).then(|| number.unwrap_or(name).to_owned())
}

fn parse_file(path: &Path) -> Result<Definitions> {
    let source = Source::open(path)?;
    let groups: BTreeMap<String, Vec<Rank>> =
        serde_json::from_str(source.text()).map_err(|error| {
            let expected = r#"expected groups of ranks, such as {"1": [0, 2], "2": [1, 3]}"#;
            source.error_at(error.line().max(1), format!("{expected}: {error}"))
        })?;
    Ok(groups
        .into_iter()
        .filter_map(|(name, ranks)| Some((canonical(&name)?, ranks.into())))
        .collect())
}

/// The list is JSON inside Python's spelling of a list of one string: `['…']`.
fn parse_list(text: &str) -> Result<Vec<Listed>, String> {
    let json = text.get(2..text.len().saturating_sub(2)).unwrap_or_default();
    let listed =
        serde_json::from_str(json).or_else(|_| serde_json::from_str(&json.replace("\\\"", "\"")));
    listed.map_err(|error| format!("expected a list of process groups in a metadata node: {error}"))
}
