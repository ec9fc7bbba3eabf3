//! A topology's domains as a Slurm `topology.conf`.

use std::io::{self, Write};

use packetloom_topology::{Domains, Topology};

use crate::hostlist;

/// Writes a tree with a switch for each domain, from the racks up. Slurm needs only to know which
/// hosts are near each other, so the switches of one domain are merged.
pub fn slurm(topology: &Topology, out: &mut dyn Write) -> io::Result<()> {
    let domains = topology.domains();
    let levels = domains.levels();
    // The level of the whole cluster would join roots that the file kept apart.
    let roots = domains.switch_table().into_iter().flat_map(|table| &table.parents);
    let has_one_root = roots.filter(|parents| parents.is_empty()).count() <= 1;
    let count = levels.len() - usize::from(!has_one_root);
    for (index, level) in levels.iter().enumerate().take(count).skip(Domains::RACK_LEVEL) {
        for domain in 0..level.count() {
            let (key, members): (_, Vec<_>) = if index == Domains::RACK_LEVEL {
                let name = |&host| plain(&topology.host_name(host));
                ("Nodes", level.hosts(domain).iter().map(name).collect())
            } else {
                let name = |child| format!("{}{child}", plain(levels[index - 1].name()));
                ("Switches", domains.children(index, domain).into_iter().map(name).collect())
            };
            let name = plain(level.name());
            writeln!(out, "SwitchName={name}{domain} {key}={}", hostlist::compress(&members))?;
        }
        if level.count() == 1 {
            break;
        }
    }
    Ok(())
}

/// The name without the characters that mean something in the file.
fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_")
}
