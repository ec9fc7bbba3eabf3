//! The published runs, and a scenario for each from its servers' data sheets.

use std::num::NonZeroU32;
use std::path::Path;

use packetloom::Document;
use packetloom::collectives::Operation;
use packetloom::command::{self, CollectiveOptions, Environment};
use packetloom::formats::nccl_tests::operation_named;
use packetloom::units::Bytes;
use serde::Deserialize;

use crate::Result;

/// A call of more bytes than this on all its ranks together runs at the hybrid level.
const MOST_AT_PACKET_LEVEL: u64 = 4 << 30;
/// So does any call of more ranks.
const MOST_RANKS_AT_PACKET_LEVEL: u32 = 256;

/// By the start of a run's name: the GPU, how many there are, the NICs and their Gb/s, the servers of
/// a scale-up domain, and whether it has an NVSwitch. An MI300X is taken for an H100 without one.
const SERVERS: [(&str, &str, u32, u32, u32, u32, bool); 9] = [
    ("h100", "h100", 8, 8, 400, 1, true),
    ("h200", "h200", 8, 8, 400, 1, true),
    ("b200", "b200", 8, 8, 400, 1, true),
    ("gb200", "gb200", 4, 4, 400, 18, true),
    ("mi300x", "h100", 8, 8, 400, 1, false),
    ("a100_oci", "a100", 8, 16, 100, 1, true),
    ("a100_azure", "a100", 8, 8, 200, 1, true),
    ("a100_polaris", "a100", 4, 2, 200, 1, false),
    ("gh200", "h100", 4, 4, 200, 1, false),
];

#[derive(Deserialize)]
pub struct Run {
    #[serde(rename = "run")]
    pub name: String,
    pub collective: String,
    pub nodes: u32,
    pub ranks: u32,
    network: String,
    sharp: String,
    settings: String,
    source: String,
    /// Each size with its time in µs.
    #[serde(skip)]
    pub rows: Vec<(Bytes, f64)>,
}

#[derive(Deserialize)]
struct Point {
    run: String,
    size_bytes: u64,
    time_us: Option<f64>,
    #[serde(rename = "busbw_GBps")]
    bus_bandwidth: f64,
}

pub fn read(folder: &Path) -> Result<Vec<Run>> {
    let open = |name| csv::Reader::from_path(folder.join("reference/nccl").join(name));
    let mut runs = open("runs.csv")?.deserialize().collect::<csv::Result<Vec<Run>>>()?;
    for point in open("points.csv")?.deserialize() {
        let Point { run, size_bytes, time_us, bus_bandwidth } = point?;
        let run = runs.iter_mut().find(|it| it.name == run).ok_or("a point of no run")?;
        // Some sources give only the bandwidth.
        let size = Bytes::new(size_bytes);
        run.rows.push((size, time_us.unwrap_or(run.bus_bandwidth(size, 1.0) / bus_bandwidth)));
    }
    Ok(runs)
}

pub fn named<'a>(runs: &'a [Run], name: &str) -> Result<&'a Run> {
    Ok(runs.iter().find(|run| run.name == name).ok_or(format!("there is no run {name}"))?)
}

impl Run {
    fn operation(&self) -> Operation {
        operation_named(&self.collective).unwrap_or(Operation::Allreduce)
    }

    /// In GB/s.
    pub fn bus_bandwidth(&self, size: Bytes, microseconds: f64) -> f64 {
        self.operation().bus_factor(self.ranks) * size.get() as f64 / microseconds / 1e3
    }

    /// Slingshot and EFA have plug-ins of their own, for which NCCL's figures were not made.
    pub fn is_on_verbs_or_nvlink(&self) -> bool {
        self.nodes == 1 || !["Slingshot", "EFA"].iter().any(|name| self.network.contains(name))
    }

    /// Who published it.
    pub fn source(&self) -> &str {
        self.source.trim_start_matches("github.com/").split('/').next().unwrap_or_default()
    }

    /// The table lacks those of one run. Its source had them in `manifests/nccl-tests/kueue/
    /// BM.GPU.GB200-v3.4.yaml` from 9 January to 19 April 2026, and the run is of 16 January.
    fn settings(&self) -> &str {
        match &*self.name {
            "gb200_oci_32n" => "NCCL_NVLS_ENABLE=0 NCCL_BUFFSIZE=16777216",
            _ => &self.settings,
        }
    }

    pub fn scenario(&self) -> Result<Document> {
        self.scenario_for(self.nodes)
    }

    /// Its servers on rails, with the settings that its source states. No source states its switches.
    pub fn scenario_for(&self, servers: u32) -> Result<Document> {
        let server = SERVERS.iter().find(|server| self.name.starts_with(server.0));
        let &(_, gpu, gpus, nics, gbps, most, has_switch) =
            server.ok_or("its servers are unknown")?;
        let (servers, in_domain) = (servers.max(2), self.nodes / self.nodes.div_ceil(most));
        let settings = self.settings();
        let nvls =
            has_switch && !self.sharp.contains("disabled") && !settings.contains("NVLS_ENABLE=0");
        let mut text = format!(
            "preset = 'infiniband'\n\
             topology = {{ kind = 'rail', servers = {servers}, link_rate = '{gbps}Gbps', link_latency = '500ns' }}\n\
             server = {{ gpu = '{gpu}', gpus = {gpus}, nics = {nics} }}\n\
             scale_up.hosts = {in_domain}\nrouting.balance = 'adaptive'\nlibrary.nvls = {nvls}\n\
             [[job]]\ncollective = '{}'\ngpus = {}\n",
            self.operation(),
            self.ranks
        );
        for (setting, key) in [
            ("NCCL_ALGO=Ring", "algorithm = 'ring'\n"),
            ("NCCL_MIN_CTAS=24", "channels = 24\n"),
            ("NCCL_BUFFSIZE=16777216", "chunk = '2MiB'\n"),
        ] {
            text += if settings.contains(setting) { key } else { "" };
        }
        Ok(Document::parse(&self.name, &text)?)
    }

    /// The time of one call of `size` on the cluster of `document`, in µs.
    pub fn simulate(&self, document: &Document, size: Bytes) -> Result<f64> {
        let (mut document, mut options) =
            (document.clone(), CollectiveOptions::new(self.operation()));
        (options.minbytes, options.maxbytes) = (Some(size), Some(size));
        options.gpus = NonZeroU32::new(self.ranks);
        let is_large = self.nodes > 1 && size.get() * u64::from(self.ranks) > MOST_AT_PACKET_LEVEL;
        if is_large || self.ranks > MOST_RANKS_AT_PACKET_LEVEL {
            document.set("fidelity=hybrid")?;
        }
        let table = command::collective(document, options, &one_thread())?;
        Ok(table.rows.first().ok_or(format!("{size} did not finish"))?.time_us)
    }

    /// Of the simulated time of each of `rows`, as a share of the measured one.
    pub fn errors(&self, document: &Document, rows: &[(Bytes, f64)]) -> Result<Vec<f64>> {
        rows.iter().map(|&(size, time)| Ok(self.simulate(document, size)? / time - 1.0)).collect()
    }

    /// So many of its rows as nccl-tests prints them.
    pub fn log(&self, rows: &[(Bytes, f64)]) -> String {
        let mut text = format!("# Collective test starting: {}_perf\n", self.collective);
        for rank in 0..self.ranks {
            let host = rank / (self.ranks / self.nodes);
            text += &format!("#  Rank {rank} Group 0 Pid 1 on node{host} device 0 [0x00]\n");
        }
        for &(size, time) in rows {
            let (bytes, bus) = (size.get(), self.bus_bandwidth(size, time));
            let timing = format!("{time:.2} {:.2} {bus:.2} 0", bytes as f64 / time / 1e3);
            text += &format!("{bytes} {} float sum -1 {timing} {timing}\n", bytes / 4);
        }
        text
    }
}

pub fn one_thread() -> Environment {
    let mut env = Environment::default();
    env.threads = Some(1);
    env
}
