//! `topology.yaml`: a list of named topologies, of which one is the cluster's default.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::Record;
use crate::input::quoted;
use crate::{Result, Source, Warning};

/// Whether `line` is one that only such a file has.
pub(crate) fn is_yaml(line: &str) -> bool {
    let key = line.trim_start_matches(['-', '[', '{', ' ', '\t', '"', '\'']);
    let is_name = ["topology:", "topology\":", "topology':"].iter().any(|it| key.starts_with(it));
    is_name && key.len() < line.len() || ["switches:", "blocks:"].contains(&key)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Topology {
    topology: String,
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Tree>,
    block: Option<Blocks>,
    #[serde(rename = "flat")]
    _flat: Option<IgnoredAny>,
    #[serde(rename = "ring")]
    _ring: Option<IgnoredAny>,
    #[serde(rename = "torus3d")]
    _torus: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tree {
    #[serde(default)]
    switches: Vec<Switch>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    switch: Spanned<String>,
    children: Option<String>,
    nodes: Option<String>,
    #[serde(rename = "link_speed")]
    _link_speed: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Blocks {
    block_sizes: Option<Vec<Spanned<u32>>>,
    #[serde(default)]
    blocks: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Block {
    block: Spanned<String>,
    nodes: Option<String>,
}

/// The records of the default topology, or else of the first tree or list of blocks.
pub(super) fn records(source: &Source, warnings: &mut Vec<Warning>) -> Result<Vec<Record>> {
    let mut topologies: Vec<Topology> = serde_saphyr::from_str(source.text()).map_err(|error| {
        let message = format!("in Slurm's topology.yaml: {}", error.without_snippet());
        match error.location() {
            Some(at) => source.error_at(at.line() as usize, message),
            None => source.error(message),
        }
    })?;
    topologies.sort_by_key(|topology| !topology.cluster_default);
    let mut usable =
        topologies.iter().map(|it| (it, it.records(source))).filter(|it| !it.1.is_empty());
    let (chosen, records) = usable.next().ok_or_else(|| {
        source.error(
            "expected a tree or a block topology; flat, ring and torus3d ones have no switches",
        )
    })?;
    if topologies.len() > 1 {
        let why =
            if chosen.cluster_default { "a default" } else { "the first tree or list of blocks" };
        let (count, name) = (topologies.len(), quoted(&chosen.topology));
        warnings.push(
            source.warning(format!("of its {count} topologies only {name} is read, as {why}")),
        );
    }
    Ok(records)
}

impl Topology {
    fn records(&self, source: &Source) -> Vec<Record> {
        let record = |line: u64, pairs: &[(&'static str, Option<&String>)]| {
            let given = pairs.iter().filter_map(|&(key, value)| Some((key, value?.clone())));
            let pairs = given.filter(|(_, value)| !value.is_empty()).collect();
            Record { pairs, ..Record::new(source, line as usize) }
        };
        let mut records = Vec::new();
        for Switch { switch, children, nodes, .. } in self.tree.iter().flat_map(|it| &it.switches) {
            let pairs = [
                ("SwitchName", Some(&switch.value)),
                ("Switches", children.as_ref()),
                ("Nodes", nodes.as_ref()),
            ];
            records.push(record(switch.referenced.line(), &pairs));
        }
        for Block { block, nodes } in self.block.iter().flat_map(|it| &it.blocks) {
            let pairs = [("BlockName", Some(&block.value)), ("Nodes", nodes.as_ref())];
            records.push(record(block.referenced.line(), &pairs));
        }
        if let Some(sizes @ [first, ..]) =
            self.block.as_ref().and_then(|it| it.block_sizes.as_deref())
        {
            let list = Vec::from_iter(sizes.iter().map(|size| size.value.to_string())).join(",");
            records.push(record(first.referenced.line(), &[("BlockSizes", Some(&list))]));
        }
        records
    }
}
