//! Which ranks each process group holds.

use std::collections::BTreeMap;
use std::path::Path;

use packetloom_collectives::{CommunicatorId, Rank, ScheduleBuilder};
use serde::Deserialize;

use super::nodes::{Node, RankFile};
use crate::input::quoted;
use crate::{Result, Source, Warning};

pub(super) struct Groups {
    ranks: u32,
    /// A name that is not here, or has no members here, stands for all ranks.
    members: BTreeMap<String, Vec<Rank>>,
    /// Each with its number of members.
    communicators: BTreeMap<Option<String>, (CommunicatorId, u64)>,
}

/// An entry of the list that PyTorch puts in a metadata node.
#[derive(Deserialize)]
struct Listed {
    pg_name: String,
    ranks: Vec<Rank>,
}

impl Groups {
    pub fn everyone(ranks: u32) -> Self {
        Self { ranks, members: BTreeMap::new(), communicators: BTreeMap::new() }
    }

    /// From the JSON file, else from metadata nodes, else from the ranks that use each name.
    pub fn read(
        json: Option<&Path>,
        files: &[RankFile],
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let mut members = BTreeMap::new();
        let mut define =
            |name: &str, ranks| members.extend(canonical(name).map(|name| (name, ranks)));
        for file in files {
            for text in &file.group_lists {
                let listed = parse_list(text).map_err(|problem| file.error(problem))?;
                listed.into_iter().for_each(|group| define(&group.pg_name, group.ranks));
            }
        }
        for (name, ranks) in json.map(parse_file).transpose()?.into_iter().flatten() {
            define(&name, ranks);
        }

        let mut users = BTreeMap::<&str, Vec<Rank>>::new();
        for (rank, file) in (0..).zip(files) {
            for name in file.nodes.iter().filter_map(Node::group) {
                let ranks = users.entry(name).or_default();
                ranks.extend((ranks.last() != Some(&rank)).then_some(rank));
            }
        }
        users.retain(|name, _| !members.contains_key(*name));
        if let Some((name, ranks)) = users.first_key_value() {
            let (count, name) = (users.len(), quoted(name));
            let message = format!(
                "{count} groups, such as {name}, are not defined in a comm_group.json; \
                 each is taken to be the ranks that use it"
            );
            warnings.push(files[ranks[0] as usize].error(message).into_warning());
        }
        members.extend(users.into_iter().map(|(name, ranks)| (name.to_owned(), ranks)));
        Ok(Self { members, ..Self::everyone(files.len() as u32) })
    }

    /// The communicator of the group `name`, or of all ranks, and its number of members.
    pub fn communicator(
        &mut self,
        name: Option<&str>,
        builder: &mut ScheduleBuilder,
    ) -> Result<(CommunicatorId, u64), String> {
        let key = name.map(str::to_owned);
        if let Some(&known) = self.communicators.get(&key) {
            return Ok(known);
        }
        let listed = name.and_then(|name| self.members.get(name)).filter(|ranks| !ranks.is_empty());
        let ranks = listed.cloned().unwrap_or_else(|| (0..self.ranks).collect());
        let size = ranks.len() as u64;
        let id = builder.communicator(name.unwrap_or("world"), vec![ranks]);
        let entry = (id.map_err(|error| error.to_string())?, size);
        self.communicators.insert(key, entry);
        Ok(entry)
    }
}

/// A group's name, unless it is empty. Some tools write group `1` as `1.0`.
pub(super) fn canonical(name: &str) -> Option<String> {
    let name = name.trim();
    let number = name.strip_suffix(".0").filter(|number| number.parse::<u64>().is_ok());
    (!name.is_empty()).then(|| number.unwrap_or(name).to_owned())
}

fn parse_file(path: &Path) -> Result<BTreeMap<String, Vec<Rank>>> {
    let source = Source::open(path)?;
    serde_json::from_str(source.text()).map_err(|error| {
        let expected = r#"expected groups of ranks, such as {"1": [0, 2], "2": [1, 3]}"#;
        source.error_at(error.line().max(1), format!("{expected}: {error}"))
    })
}

/// The list is JSON inside Python's spelling of a list of one string: `['…']`.
fn parse_list(text: &str) -> Result<Vec<Listed>, String> {
    let json = text.get(2..text.len().saturating_sub(2)).unwrap_or_default();
    let listed =
        serde_json::from_str(json).or_else(|_| serde_json::from_str(&json.replace("\\\"", "\"")));
    listed.map_err(|error| format!("expected a list of process groups in a metadata node: {error}"))
}
