//! `packetloom loads`.

use std::io::{self, Write};

use packetloom_report::Cell::{Number, Text};
use packetloom_report::{Cell, CsvFile, LoadsSummary};
use packetloom_topology::{LinkId, Topology};

use super::Environment;
use crate::run::{HOSTS_FILE, write_hosts};
use crate::{Document, LoadsResults, Plan, Result, Scenario};

const LINKS_FILE: &str = "links.csv";

/// Works out link loads and job times in the flow-level model, on one thread and with no packets.
pub fn loads(scenario: Document, env: &Environment) -> Result<LoadsSummary> {
    let scenario = Scenario::resolve(&scenario, &env.registry)?;
    let plan = Plan::new(&scenario)?;
    let folder = env.folder_with(&scenario, &[LINKS_FILE, HOSTS_FILE])?;
    env.warn(scenario.ignored_by("loads", false));
    let loads = plan.loads()?;
    env.warn(&loads.summary.warnings);
    env.deliver(&loads.summary, folder, |folder| {
        folder.write(LINKS_FILE, |file| write_links(&scenario.topology, &loads, file))?;
        folder.write(HOSTS_FILE, |file| write_hosts(&scenario.topology, 1, file))
    })?;
    Ok(loads.summary)
}

fn write_links(
    topology: &Topology,
    loads: &LoadsResults,
    output: &mut dyn Write,
) -> io::Result<()> {
    let columns =
        ["from", "to", "cable", "load", "payload_bytes", "rate_gbps", "from_tier", "to_tier"];
    let mut file = CsvFile::new(output, &columns)?;
    for (link, id) in loads.links().zip((0..).map(LinkId)) {
        let port = topology.link(id);
        file.row(&[
            Text(&link.from),
            Text(&link.to),
            Number(&link.cable),
            Number(&link.load),
            Cell::optional(&link.payload_bytes),
            Number(&port.rate.as_gbps_f64()),
            Number(&topology.tier(topology.link_source(id).0)),
            Number(&topology.tier(port.peer)),
        ])?;
    }
    file.finish()
}
