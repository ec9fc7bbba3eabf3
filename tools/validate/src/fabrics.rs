//! Public descriptions of real and generated fabrics hold what independent parsers counted in them.

use std::path::Path;

use packetloom::Document;
use packetloom_formats::{TopologyOptions, read_topology};

use crate::samples::compare;
use crate::simulate::complete;
use crate::{Result, Table};

/// Hosts, NICs, switches and cables. A subtraction takes out of the file's own count what is not
/// part of the fabric: NVLinks, and aggregation nodes with their cables. An addition is what the
/// reader supplies: a root for Slurm's blocks, and a host for each of 69 unnamed adapters.
const FABRICS: [(&str, [u64; 4]); 14] = [
    ("ns3-topology/simai_spectrumx_128.txt", [128 / 8, 128, 72, 768 - 128]),
    ("ns3-topology/simai_spectrumx_9216.txt", [9216 / 8, 9216, 136, 23_040 - 9216]),
    ("ns3-topology/simai_hpn_dualplane_1024.txt", [1024 / 8, 1024, 144, 4096 - 1024]),
    ("ns3-topology/simai_railonly_1024.txt", [1024 / 8, 1024, 32, 2096 - 1024]),
    ("ibnetdiscover/nvidia_dgx_ndr.txt", [122 + 69, 582 - 40, 40, 1114 - 40]),
    ("ibnetdiscover/avakas_0000.txt", [281, 281, 25, 569]),
    ("ibnetdiscover/plafrim_0000.txt", [125, 125, 9, 201]),
    ("ibnetdiscover/ports_mode_fragment.txt", [3, 3, 4, 4]),
    ("slurm-topology/slurm_testcase6.conf", [40, 40, 7, 40 + 4]),
    ("slurm-topology/topograph_block.conf", [96, 96, 12 + 1, 96 + 12]),
    ("slurm-topology/topograph_tree.conf", [96, 96, 19, 96 + 18]),
    ("slurm-topology/site_tara.conf", [10, 10, 5, 10 + 4]),
    ("slurm-topology/site_circe.conf", [79, 79, 5, 79 + 1]),
    ("cluster-csv/lingjun_topo.csv", [847, 847, 119 + 3 + 1, 847 + 119 + 3]),
];

/// On every adapter, with 1 KiB for each rank's share.
const ALLREDUCE: &str = r#"
preset = "infiniband"
job = [{ gpus = 542, collective = "allreduce", algorithm = "ring", channels = 1, size = "542KiB" }]
"#;

pub fn check(folder: &Path, table: &mut Table) -> Result {
    compare(&folder.join("data"), table, "hosts, NICs, switches, cables", &FABRICS, |path| {
        let fabric = read_topology(path, &TopologyOptions::default())?.value;
        let cables = fabric.link_count() / 2;
        Ok([fabric.host_count(), fabric.nic_count(), fabric.switch_count(), cables].map(u64::from))
    });
    table.case("allreduce on nvidia_dgx_ndr.txt", |table| {
        let mut document = Document::parse("allreduce", ALLREDUCE)?;
        document.set_topology(&folder.join("data").join(FABRICS[4].0).to_string_lossy())?;
        let totals = complete(&document, 1)?.totals;
        table.equal("bytes delivered", 2 * (542 - 1) * 542 * 1024, totals.payload_bytes_delivered);
        Ok(())
    });
    Ok(())
}
