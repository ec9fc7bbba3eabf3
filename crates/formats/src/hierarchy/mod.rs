//! Files that say which hosts are under which switches, and nothing about the cables.
//!
//! One can stand for a whole fabric, or give the placement domains of another.

mod cabling;
mod locations;
mod slurm;

use std::path::Path;

pub use cabling::Cabling;
use packetloom_topology::{Domains, HostId, SwitchTable, Topology};
use rustc_hash::FxHashMap;
pub(crate) use slurm::is_yaml as is_slurm_yaml;

use crate::input::quoted;
use crate::{Format, Parsed, Result, Source, Warning};

const UNLISTED: &str = "of the topology's hosts are not listed; they share one domain, which the Slurm policies do not use";

/// The domains that a Slurm topology or a table of host locations gives the hosts of
/// `topology`, joined by name. Hosts that the file leaves out share a domain of their own.
pub fn read_domains(path: &Path, topology: &Topology) -> Result<Parsed<Domains>> {
    let source = Source::open(path)?;
    let hierarchy = Hierarchy::read(&source, Format::of(&source)?)?;
    let names = (0..topology.host_count()).map(|host| topology.host_name(HostId(host)));
    let listed: Vec<_> = names.map(|name| hierarchy.find(&name)).collect();
    let found = listed.iter().flatten().count();
    if found == 0 {
        return Err(source.error(format!(
            "none of its hosts, such as {}, is in the topology, whose first host is {}",
            quoted(&hierarchy.hosts[0]),
            quoted(&topology.host_name(HostId(0))),
        )));
    }
    let mismatches = [
        (listed.len() - found, UNLISTED),
        (hierarchy.hosts.len().saturating_sub(found), "of its hosts are not in the topology"),
    ];
    let mismatches = mismatches.iter().filter(|(count, _)| *count > 0);
    let warnings = mismatches.map(|(count, what)| source.warning(format!("{count} {what}")));
    let join = |(name, labels): &Level| {
        let label = |host: &Option<u32>| host.map_or(u32::MAX, |host| labels[host as usize]);
        (name.clone(), listed.iter().map(label).collect())
    };
    let levels: Vec<_> = hierarchy.levels.iter().map(join).collect();
    Ok(Parsed::new(
        Domains::new(topology, &levels).with_switch_table(hierarchy.table(listed.into_iter())),
        hierarchy.warnings.into_iter().chain(warnings).collect(),
    ))
}

/// A level's name, and the label of each host's domain in it.
type Level = (String, Vec<u32>);

/// Hosts under switches, which may be under several others or none.
#[derive(Default)]
pub(crate) struct Hierarchy {
    hosts: Vec<String>,
    host_numbers: FxHashMap<String, u32>,
    switches: Vec<Switch>,
    /// Every switch, each after all those below it.
    bottom_up: Vec<u32>,
    /// From the racks upward.
    levels: Vec<Level>,
    /// The hosts of a block of each level, if the switches stand for blocks.
    block_sizes: Vec<u32>,
    /// Whether the last switch is not in the file, but was added to join the rest.
    has_added_root: bool,
    warnings: Vec<Warning>,
}

#[derive(Default)]
struct Switch {
    name: String,
    hosts: Vec<u32>,
    parents: Vec<u32>,
}

impl Hierarchy {
    pub fn read(source: &Source, format: Format) -> Result<Self> {
        let hierarchy = match format {
            Format::SlurmTopology => slurm::read(source)?,
            Format::HostLocations => locations::read(source)?,
            other => {
                let expected =
                    "a Slurm topology.conf or topology.yaml, or a table of host locations";
                return Err(
                    source.error(format!("expected {expected}, found a file of format {other}"))
                );
            }
        };
        if hierarchy.hosts.is_empty() {
            Err(source.error("the file lists no host"))
        } else {
            Ok(hierarchy)
        }
    }

    /// For a topology whose hosts have these numbers here.
    fn table(&self, hosts: impl Iterator<Item = Option<u32>>) -> SwitchTable {
        let (mut table, (_, leaves)) = (SwitchTable::default(), &self.levels[0]);
        table.parents = self.switches.iter().map(|switch| switch.parents.clone()).collect();
        table.leaf_of_host = hosts.map(|host| Some(leaves[host? as usize])).collect();
        table.block_sizes.clone_from(&self.block_sizes);
        table
    }

    /// The number of the host with this name, with or without its DNS domain.
    fn find(&self, name: &str) -> Option<u32> {
        let short = || self.host_numbers.get(name.split_once('.')?.0);
        self.host_numbers.get(name).or_else(short).copied()
    }

    /// Adds a switch and those of its hosts that are new. Returns its number.
    fn add_switch(&mut self, name: String, hosts: Vec<String>) -> u32 {
        let number = |name: String| {
            *self.host_numbers.entry(name).or_insert_with_key(|name| {
                self.hosts.push(name.clone());
                self.hosts.len() as u32 - 1
            })
        };
        let mut hosts: Vec<u32> = hosts.into_iter().map(number).collect();
        hosts.sort_unstable();
        hosts.dedup();
        self.switches.push(Switch { name, hosts, parents: Vec::new() });
        self.switches.len() as u32 - 1
    }

    fn roots(&self) -> Vec<usize> {
        (0..self.switches.len()).filter(|&index| self.switches[index].parents.is_empty()).collect()
    }

    /// Puts one switch above all that have none, if there are several.
    fn add_root(&mut self) {
        let roots = self.roots();
        if roots.len() > 1 {
            let root = self.add_switch("root".to_owned(), Vec::new());
            roots.into_iter().for_each(|index| self.switches[index].parents.push(root));
            self.has_added_root = true;
        }
    }

    /// Orders the switches and makes a level of each height, in which a host belongs to its first
    /// leaf and a switch to its first parent. Fails with a switch that is above a loop or in one.
    fn find_levels(&mut self) -> Result<(), usize> {
        let heights = self.sort_bottom_up()?;
        let mut labels = vec![0; self.hosts.len()];
        for (leaf, switch) in self.switches.iter().enumerate().rev() {
            switch.hosts.iter().for_each(|&host| labels[host as usize] = leaf as u32);
        }
        let tallest = heights.iter().copied().max().unwrap_or(0).min(MAX_LEVELS);
        for height in 1..=tallest {
            for label in &mut labels {
                let parent = self.switches[*label as usize].parents.first();
                *label =
                    *parent.filter(|&&parent| heights[parent as usize] <= height).unwrap_or(label);
            }
            let usual = ["rack", "pod", "zone"].get(height - 1).map(|&name| name.to_owned());
            self.levels.push((usual.unwrap_or(format!("level{height}")), labels.clone()));
        }
        Ok(())
    }

    /// Returns the height of each switch, which for a leaf is 1.
    fn sort_bottom_up(&mut self) -> Result<Vec<usize>, usize> {
        let mut waiting = vec![0; self.switches.len()];
        self.switches
            .iter()
            .flat_map(|switch| &switch.parents)
            .for_each(|&p| waiting[p as usize] += 1);
        let mut heights = vec![1; waiting.len()];
        let mut ready: Vec<u32> =
            (0..waiting.len() as u32).filter(|&s| waiting[s as usize] == 0).collect();
        while let Some(switch) = ready.pop() {
            self.bottom_up.push(switch);
            for &parent in &self.switches[switch as usize].parents {
                heights[parent as usize] =
                    heights[parent as usize].max(heights[switch as usize] + 1);
                waiting[parent as usize] -= 1;
                ready.extend(Some(parent).filter(|_| waiting[parent as usize] == 0));
            }
        }
        waiting.iter().position(|&children| children > 0).map_or(Ok(heights), Err)
    }
}

/// Levels above this many are taken as one.
const MAX_LEVELS: usize = 16;
