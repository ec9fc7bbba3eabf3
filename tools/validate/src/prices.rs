//! Three whole fabrics of 64-port switches, beside Table 3 of arXiv:2505.09343.

use std::path::Path;

use packetloom::{Document, Registry, Scenario};

use crate::{Result, Table};

/// A name; servers of eight GPUs and the keys of `rail`; then the published endpoints, switches,
/// links between switches, and dollars for an endpoint. The first is the base of the ratios.
const FABRICS: [(&str, &str, [u32; 3], f64); 3] = [
    ("two tiers", "servers=256", [2048, 96, 2048], 4390.0),
    ("eight planes", "servers=2048,rail_only=true", [16_384, 768, 16_384], 4390.0),
    ("three tiers", "servers=8192", [65_536, 5120, 131_072], 7500.0),
];

pub fn check(_: &Path, table: &mut Table) -> Result {
    let base = fabric(FABRICS[0].1)?.cost().cost_per_endpoint;
    for (index, (name, keys, counts, dollars)) in FABRICS.into_iter().enumerate() {
        table.case(name, |table| {
            let scenario = fabric(keys)?;
            let (topology, each) = (scenario.topology(), scenario.cost().cost_per_endpoint);
            let nics = topology.nic_count();
            let found = [nics, topology.switch_count(), topology.link_count() / 2 - nics];
            table.equal("endpoints, switches, links", format!("{counts:?}"), format!("{found:?}"));
            if index > 0 {
                let measure = "cost of an endpoint, over two tiers'";
                table.near(measure, dollars / FABRICS[0].3, each / base, 0.15);
            }
            Ok(())
        });
    }
    Ok(())
}

fn fabric(keys: &str) -> Result<Scenario> {
    let mut document = Document::parse("fabric", "server.gpus = 8")?;
    document.set_topology(&format!("rail:radix=64,{keys}"))?;
    Ok(Scenario::resolve(&document, &Registry::default())?)
}
