//! Fat trees of two or three tiers (`.topo`), wired and numbered as htsim does it.

use std::ops::Range;

use packetloom_topology::{Builder, Cable, NicId, Settings, SwitchId, Topology};
use packetloom_units::{Bytes, Rate, Time};

use crate::input::{Line, lower_case};
use crate::topology::server_count;
use crate::{Parsed, Result, Source, Warning, limits};

pub(crate) fn read(source: &Source, settings: &Settings) -> Result<Parsed<Topology>> {
    let (header, blocks) = read_blocks(source)?;
    let (nodes, pod_size) = (header.require("Nodes")?, header.require("Podsize")?);
    let depth = header.require("Tiers")?;
    if !(2..=3).contains(&depth) || blocks.len() as u64 != depth {
        return Err(header.error(
            "Tiers",
            format!(
                "expected 2 or 3 tiers and a block for each, found {depth} and {} blocks",
                blocks.len()
            ),
        ));
    }
    let pods = header.divide("Podsize", nodes, pod_size, "pods")?;
    if depth == 2 && pods > 1 {
        return Err(header.error(
            "Podsize",
            format!("expected Podsize {nodes}: with two tiers nothing joins one pod to another"),
        ));
    }
    let mut warnings = Vec::new();
    let tiers = count_switches(&blocks, nodes, pods, &mut warnings)?;

    let mut builder = Builder::new(settings);
    builder.add_hosts(server_count(source, nodes as u32, settings)?);
    wire(&mut builder, &tiers, pods as u32);
    let topology = builder.build().map_err(|error| source.error(error.message))?;
    Ok(Parsed::new(topology, warnings))
}

const HEADER_KEYS: &[&str] = &["Nodes", "Tiers", "Podsize"];
const TIER_KEYS: &[&str] = &[
    "Downlink_speed_Gbps",
    "Downlink_Latency_ns",
    "Radix_Down",
    "Radix_Up",
    "Switch_Latency_ns",
    "Oversubscribed",
    "Bundle",
    "Queue_Up",
    "Queue_Down",
];

/// The header, or the lines under one `Tier N`.
struct Block<'a> {
    opening: Line<'a>,
    values: Vec<(&'static str, u64, Line<'a>)>,
}

/// The header, and the tiers from the bottom up.
fn read_blocks(source: &Source) -> Result<(Block<'_>, Vec<Block<'_>>)> {
    let lines = source.lines_without_comments('#');
    let opening = lines.clone().next().ok_or_else(|| source.error("the file is empty"))?;
    let mut header = Block { opening, values: Vec::new() };
    let mut tiers: Vec<(u64, Block)> = Vec::new();
    for line in lines {
        let mut words = line.words();
        let (word, value) = (words.word("a keyword")?, words.word("a number")?);
        words.end()?;
        let among =
            |keys: &[&'static str]| keys.iter().copied().find(|key| key.eq_ignore_ascii_case(word));
        match (among(HEADER_KEYS), among(TIER_KEYS), tiers.last_mut()) {
            (Some(key), ..) => header.set(key, value, line)?,
            (_, Some(key), Some((_, tier))) => tier.set(key, value, line)?,
            _ if lower_case(word) == "tier" => {
                tiers.push((
                    line.integer(value, "a tier's number")?,
                    Block { opening: line, values: Vec::new() },
                ));
            }
            (.., None) => return Err(line.expected("Nodes, Tiers, Podsize or Tier", word)),
            _ => return Err(line.expected(&format!("Tier, {}", TIER_KEYS.join(", ")), word)),
        }
    }
    tiers.sort_by_key(|tier| tier.0);
    if let Some(((_, block), number)) =
        tiers.iter().zip(0..).find(|(tier, number)| tier.0 != *number)
    {
        return Err(block.opening.expected(&format!("Tier {number}"), block.opening.text));
    }
    Ok((header, tiers.into_iter().map(|tier| tier.1).collect()))
}

impl<'a> Block<'a> {
    /// Speeds are kept in Mb/s and latencies in picoseconds, so that they may have decimals.
    fn set(&mut self, key: &'static str, word: &str, line: Line<'a>) -> Result<()> {
        let value = match key {
            "Downlink_Latency_ns" | "Switch_Latency_ns" => {
                line.scaled(word, 1000, "nanoseconds")?
            }
            "Queue_Up" | "Queue_Down" => line.integer(word, "a size in bytes")?,
            "Downlink_speed_Gbps" => line.scaled(word, 1000, "a speed")?,
            _ => line.count(word, "a count", limits::NODES)?.into(),
        };
        let may_be_zero = key.ends_with("_ns") || key.starts_with("Queue") || key == "Radix_Up";
        if !may_be_zero && !(1..1 << 32).contains(&value) {
            return Err(line.expected(&format!("{key} above zero and within reason"), word));
        }
        if self.get(key).is_some() {
            return Err(line.error(format!("{key} is given twice")));
        }
        self.values.push((key, value, line));
        Ok(())
    }

    fn get(&self, key: &str) -> Option<u64> {
        self.values.iter().find(|entry| entry.0 == key).map(|entry| entry.1)
    }

    fn require(&self, key: &str) -> Result<u64> {
        self.get(key)
            .ok_or_else(|| self.opening.error(format!("expected a line \"{key} N\" in this block")))
    }

    fn error(&self, key: &str, message: String) -> crate::Error {
        let entry = self.values.iter().find(|entry| entry.0 == key);
        entry.map_or(self.opening, |entry| entry.2).error(message)
    }

    /// A quotient that must be whole, or else `key` is blamed.
    fn divide(&self, key: &str, total: u64, parts: u64, what: &str) -> Result<u64> {
        if total.is_multiple_of(parts) && total / parts <= limits::CABLES {
            return Ok(total / parts);
        }
        let found = total as f64 / parts as f64;
        Err(self.error(
            key,
            format!(
                "expected a whole number of {what}, up to {}; this {key} gives {found}",
                limits::CABLES
            ),
        ))
    }
}

struct Tier {
    switches: u32,
    radix_down: u32,
    /// Parallel cables to each switch below.
    bundle: u32,
    downlink: Cable,
    latency: Option<Time>,
    buffer: Option<Bytes>,
}

fn count_switches(
    blocks: &[Block],
    nodes: u64,
    pods: u64,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Tier>> {
    let (mut tiers, mut downlinks) = (Vec::<Tier>::new(), nodes);
    for (level, block) in blocks.iter().enumerate() {
        let (speed, radix_down) =
            (block.require("Downlink_speed_Gbps")?, block.require("Radix_Down")?);
        let switches = block.divide("Radix_Down", downlinks, radix_down, "switches")?;
        // A switch is joined to each switch below it in its pod, and a core to one in each pod.
        let below = match level {
            0 => radix_down,
            1 => u64::from(tiers[0].switches) / pods,
            _ => pods,
        };
        let peers = if level == 2 { u64::from(tiers[1].switches) / pods } else { pods };
        block.divide("Radix_Down", switches, peers, "switches for each pod or switch below")?;
        let bundle = block.divide("Radix_Down", radix_down, below, "links to each switch below")?;
        if block.get("Bundle").unwrap_or(1) != bundle {
            let message = format!(
                "the radixes give {bundle} links to each switch below, so that is the Bundle used"
            );
            warnings.push(block.error("Bundle", message).into_warning());
        }
        downlinks = match blocks.get(level + 1) {
            Some(above) => count_uplinks(block, above, downlinks * speed, switches)?,
            None => 0,
        };
        let queues =
            |key, ports: u64| block.get(key).map(|size| Bytes::new(size).saturating_mul(ports));
        let buffer = queues("Queue_Down", radix_down)
            .into_iter()
            .chain(queues("Queue_Up", downlinks / switches));
        tiers.push(Tier {
            switches: switches as u32,
            radix_down: radix_down as u32,
            bundle: bundle as u32,
            downlink: Cable::new(
                Rate::from_mbps(speed),
                Time::from_ps(block.require("Downlink_Latency_ns")?),
            ),
            latency: block.get("Switch_Latency_ns").map(Time::from_ps),
            buffer: Some(buffer.sum()).filter(|&total| total > Bytes::ZERO),
        });
    }
    Ok(tiers)
}

/// The uplinks of a tier whose downlinks carry `capacity` Mb/s in all.
fn count_uplinks(block: &Block, above: &Block, capacity: u64, switches: u64) -> Result<u64> {
    let each = above.require("Downlink_speed_Gbps")? * block.get("Oversubscribed").unwrap_or(1);
    let uplinks = block.divide("Oversubscribed", capacity, each, "uplinks")?;
    let stated = block.require("Radix_Up")?;
    if stated * switches != uplinks {
        let implied = uplinks as f64 / switches as f64;
        return Err(block.error("Radix_Up", format!(
            "expected Radix_Up {implied}, which the speeds, Radix_Down and Oversubscribed give, found {stated}"
        )));
    }
    Ok(uplinks)
}

fn wire(builder: &mut Builder, tiers: &[Tier], pods: u32) {
    let names = ["leaf", "spine", "core"];
    let ids: Vec<_> =
        tiers.iter().zip(names).map(|(tier, name)| add_switches(builder, tier, name)).collect();
    for nic in 0..tiers[0].switches * tiers[0].radix_down {
        builder.connect(NicId(nic), SwitchId(nic / tiers[0].radix_down), tiers[0].downlink);
    }
    let mut join = |level: usize, lower: u32, upper: u32| {
        let (lower, upper) = (ids[level - 1].start + lower, ids[level].start + upper);
        (0..tiers[level].bundle)
            .for_each(|_| builder.connect(SwitchId(lower), SwitchId(upper), tiers[level].downlink));
    };
    let (leaves_per_pod, spines_per_pod) = (tiers[0].switches / pods, tiers[1].switches / pods);
    for leaf in 0..tiers[0].switches {
        let first = leaf / leaves_per_pod * spines_per_pod;
        (first..first + spines_per_pod).for_each(|spine| join(1, leaf, spine));
    }
    let cores = tiers.get(2).map_or(0, |tier| tier.switches);
    for spine in 0..tiers[1].switches {
        (spine % spines_per_pod..cores)
            .step_by(spines_per_pod as usize)
            .for_each(|core| join(2, spine, core));
    }
}

fn add_switches(builder: &mut Builder, tier: &Tier, name: &str) -> Range<u32> {
    let ids = builder.add_switches(name, tier.switches);
    for switch in ids.clone().map(SwitchId) {
        tier.latency.inspect(|&latency| builder.set_switch_latency(switch, latency));
        tier.buffer.inspect(|&buffer| builder.set_switch_buffer(switch, buffer));
    }
    ids
}
