//! The published steps, each as the keys of a scenario.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use packetloom::Document;
use packetloom::collectives::Gpu;
use packetloom::collectives::training::{Iteration, Recompute, Training};

use crate::Result;

/// Each source's name and file.
pub const SOURCES: [(&str, &str); 8] = [
    ("dgxc", "dgxc"),
    ("nanotron", "nanotron_h100"),
    ("megascale", "megascale"),
    ("korthikanti", "korthikanti_a100"),
    ("megatron", "megatron_weak_scaling"),
    ("llm-foundry", "llm_foundry_fsdp"),
    ("llama3", "llama3_405b"),
    ("deepseek", "deepseek_v3_h800"),
];

/// The columns that are keys of `[job.training]`, with those keys.
const KEYS: [(&str, &str); 19] = [
    ("layers", "layers"),
    ("hidden", "hidden"),
    ("ffn", "ffn"),
    ("heads", "heads"),
    ("kv_heads", "kv_heads"),
    ("vocab", "vocabulary"),
    ("seq", "sequence"),
    ("experts", "experts"),
    ("top_k", "top_k"),
    ("global_batch", "global_batch"),
    ("micro_batch", "microbatch_size"),
    ("tp", "tp"),
    ("pp", "pp"),
    ("vpp", "vpp"),
    ("cp", "cp"),
    ("ep", "ep"),
    ("etp", "etp"),
    ("zero_stage", "zero"),
    ("sequence_parallel", "sequence_parallel"),
];

/// Runs that agree in these columns differ only in their size.
const SERIES: [&str; 7] =
    ["model", "gpu", "precision", "recompute", "zero_stage", "framework", "source"];

#[derive(Clone)]
pub struct Row {
    pub source: &'static str,
    pub name: String,
    pub series: String,
    pub gpus: u32,
    pub cluster: Cluster,
    pub training: Training,
    /// The same without what we know of its framework beyond the columns.
    pub plain: Training,
    pub states_recompute: bool,
    pub seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub gpu: Gpu,
    pub gpus_per_server: u32,
    pub servers_per_domain: u32,
    pub nic_gbps: u32,
    pub preset: &'static str,
}

/// A line of a CSV file, by its columns' names.
pub struct Record(HashMap<String, String>);

impl Record {
    pub fn all(path: &Path) -> Result<Vec<Self>> {
        let mut reader = csv::Reader::from_path(path)?;
        reader.deserialize().map(|record| Ok(Self(record?))).collect()
    }

    /// Empty if the source leaves it out.
    pub fn text(&self, column: &str) -> &str {
        self.0.get(column).map_or("", String::as_str)
    }

    pub fn number(&self, column: &str) -> Result<f64> {
        self.text(column).parse().map_err(|_| format!("no number in `{column}`").into())
    }
}

/// Every row that states enough to be scored.
pub fn read(folder: &Path) -> Result<Vec<Row>> {
    let is_scored = |record: &Record| {
        let doubts = ["do not score", "too uncertain to score", "expert layout not given"];
        !doubts.iter().any(|doubt| record.text("note").contains(doubt))
    };
    let mut rows = Vec::new();
    for (source, file) in SOURCES {
        let records = Record::all(&folder.join(format!("reference/training/{file}.csv")))?;
        for (line, record) in (2..).zip(records).filter(|(_, record)| is_scored(record)) {
            let name = format!("{source}:{line}");
            rows.push(
                Row::new(source, &name, &record).map_err(|error| format!("{name}: {error}"))?,
            );
        }
    }
    Ok(rows)
}

impl Row {
    fn new(source: &'static str, name: &str, record: &Record) -> Result<Self> {
        let (cluster, keys) = (Cluster::of(record)?, stated_keys(source, record)?);
        let gpus = record.number("gpus")? as u32;
        let training = |keys: &str| -> Result<Training> {
            let mut training: Training = toml::from_str(keys)?;
            training.gpu = cluster.gpu;
            // A source that does not say is taken to recompute the least that lets it fit.
            for more in [Recompute::Selective, Recompute::Full] {
                let Iteration { memory, capacity, .. } = training.iteration(Some(gpus))?;
                if record.text("recompute").is_empty() && memory > capacity {
                    training.recompute = more;
                }
            }
            Ok(training)
        };
        let own: &[&str] = match source {
            "nanotron" => &["tp", "micro_batch"],
            "megascale" => &["global_batch"],
            "llm-foundry" => &["seq"],
            _ => &[],
        };
        let mut series = Vec::from_iter(SERIES.iter().chain(own).map(|column| record.text(column)));
        series.extend(Some(record.text("note")).filter(|&note| note == "strong scaling"));
        let mut full = training(&(keys.clone() + framework_keys(source, record)))?;
        if source == "nanotron" {
            // Its ZeRO-1 allreduces the gradients.
            full.zero = 0;
        }
        Ok(Self {
            source,
            name: name.into(),
            series: series.join(" "),
            gpus,
            cluster,
            training: full,
            plain: training(&keys)?,
            states_recompute: !record.text("recompute").is_empty(),
            seconds: record.number("derived_step_time_s")?,
        })
    }

    /// On a rail-optimised fabric with no oversubscription.
    pub fn scenario(&self) -> Result<Document> {
        let servers = self.gpus / self.cluster.gpus_per_server;
        let text =
            self.cluster.tables(&format!("kind = 'rail'\nradix = 64\nservers = {servers}"))?
                + &format!("[[job]]\ngpus = {}\n[job.training]\n", self.gpus)
                + &toml::to_string(&self.training)?;
        Ok(Document::parse(&self.name, &text)?)
    }
}

fn stated_keys(source: &str, record: &Record) -> Result<String> {
    let model = match record.text("model") {
        "deepseek-v3" => "deepseek-v3",
        name if name.contains("405b") => "llama3-405b",
        name if name.starts_with("gpt") || name.starts_with("mpt") => "gpt3-175b",
        _ => "llama3-8b",
    };
    let mut keys = format!("model = '{model}'\ngated = {}\n", record.text("mlp") == "gated");
    for (column, key) in KEYS.into_iter().filter(|(column, _)| !record.text(column).is_empty()) {
        writeln!(keys, "{key} = {}", record.text(column))?;
    }
    let mut state = |holds: bool, key: &str, value: &dyn std::fmt::Display| {
        keys += &if holds { format!("{key} = {value}\n") } else { String::new() };
    };
    let (recompute, note) = (record.text("recompute"), record.text("note"));
    state(!recompute.is_empty(), "recompute", &format!("'{recompute}'"));
    state(record.text("precision") == "fp8", "precision", &"'fp8'");
    state(record.text("ffn").is_empty(), "ffn", &(4.0 * record.number("hidden")?));
    state(record.text("tied_embeddings") == "true", "tied", &true);
    state(record.text("fsdp_mixed_precision") == "PURE", "fp32_gradients", &false);
    state(note.contains("DualPipe"), "schedule", &"'dualpipe'");
    state(note.contains("TP PP DP overlap"), "tp_overlap", &true);
    // Both interleave and do not say by how much. We take a stage for each layer, as Llama 3 has.
    let layers_each = (record.number("layers")? / record.number("pp")?).ceil();
    state(matches!(source, "llama3" | "megatron"), "vpp", &layers_each);
    // Without these the optimiser's state would not fit, or the overlap would not exist.
    let is_sharded =
        matches!(source, "dgxc" | "megatron") || record.text("framework") == "MegaScale";
    state(is_sharded && record.text("zero_stage").is_empty(), "zero", &1);
    let blocks = source == "korthikanti"
        || record.text("framework") == "Megatron-LM"
        || (source == "nanotron" && record.text("zero_stage") == "1");
    state(blocks, "overlap", &false);
    Ok(keys)
}

/// What a framework does in all its runs, though no column says so.
fn framework_keys(source: &str, record: &Record) -> &'static str {
    match (source, record.text("framework")) {
        (_, "NeMo") => "tp_overlap = true\nfp32_gradients = false\ndispatch = 'alltoall'\n",
        (_, "MaxText") => "fp32_gradients = false\n",
        ("nanotron", _) => "host_time = '4.3ms'\n",
        _ => "",
    }
}

impl Cluster {
    fn of(record: &Record) -> Result<Self> {
        let gpu = match record.text("gpu") {
            "GB200" => Gpu::Gb200,
            "H800" => Gpu::H800,
            name if name.starts_with("H100") => Gpu::H100,
            name if name.starts_with('A') => Gpu::A100,
            other => return Err(format!("unknown GPU `{other}`").into()),
        };
        let gpus_per_server = record.number("gpus_per_node").unwrap_or(8.0);
        let line_rate = record.number("network_gbps_per_gpu").unwrap_or(400.0);
        // EFA is far from its line rate, so it gets the rate that the row's own allreduce reached.
        let reached = record.number("allreduce_busbw_GBps").map(|it| 8.0 * it / gpus_per_server);
        Ok(Self {
            gpu,
            gpus_per_server: gpus_per_server as u32,
            servers_per_domain: if gpu == Gpu::Gb200 { 16 } else { 1 },
            nic_gbps: reached.map_or(line_rate, |it| (it / 10.0).round() * 10.0).min(line_rate)
                as u32,
            preset: if matches!(record.text("network"), "InfiniBand" | "") {
                "infiniband"
            } else {
                "roce"
            },
        })
    }

    /// A scenario with no job, given the keys of its `topology`.
    pub fn tables(&self, topology: &str) -> Result<String> {
        let Self { gpus_per_server, servers_per_domain, nic_gbps, preset, .. } = self;
        let gpu = toml::Value::try_from(self.gpu)?;
        Ok(format!(
            "preset = '{preset}'\n[topology]\n{topology}\nlink_rate = '{nic_gbps}Gbps'\n\
             [server]\ngpu = {gpu}\ngpus = {gpus_per_server}\n\
             [scale_up]\nhosts = {servers_per_domain}\n"
        ))
    }
}
