//! Telling the formats apart by what a file holds, whatever its name.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::input::{Header, Table, quoted};
use crate::{Result, Source, limits};

/// A kind of file that Packetloom reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// An htsim connection matrix, `.cm` or `.tm`.
    HtsimMatrix,
    /// A GOAL schedule in text.
    Goal,
    /// The flow list of the ns-3 RDMA model.
    Ns3Flows,
    /// Packetloom's own flow list.
    FlowCsv,
    /// A folder of Chakra execution traces, or one file of it.
    Chakra,
    /// A SimAI or AICB workload.
    SimaiWorkload,
    /// The edge list of the ns-3 RDMA model.
    Ns3Topology,
    /// SimAI's edge list, which has GPUs and NVSwitches.
    SimaiTopology,
    /// An htsim fat tree, `.topo`.
    HtsimTopology,
    /// Slurm's `topology.conf` or `topology.yaml`, or the output of `scontrol show topology`.
    SlurmTopology,
    /// The output of `ibnetdiscover`, in either layout.
    Ibnetdiscover,
    /// A table of each host's rack, pod and core group.
    HostLocations,
    /// A job log in CSV, in any of its dialects.
    JobCsv,
    /// The Standard Workload Format.
    Swf,
    /// An export from Slurm's `sacct`.
    Sacct,
    /// A cumulative distribution of flow sizes.
    FlowSizes,
    /// A config file of the ns-3 RDMA model.
    Ns3Config,
    /// Packetloom's own computes, sends and collectives with dependencies.
    Workload,
    /// The output of nccl-tests.
    NcclTests,
    /// A Hugging Face `config.json`.
    ModelConfig,
}

/// What the files of a format describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// The traffic of one job.
    Trace,
    /// A fabric, or the hierarchy of its hosts.
    Topology,
    /// Jobs that arrive over time.
    JobLog,
    /// A distribution of flow sizes.
    FlowSizes,
    /// A whole run.
    Scenario,
    /// Times that were measured on a real cluster.
    Measurements,
    /// A transformer's dimensions.
    Model,
}

/// Each format with its name, in the order of the enum.
const FORMATS: [(Format, &str, Content); 20] = [
    (Format::HtsimMatrix, "htsim-cm", Content::Trace),
    (Format::Goal, "goal", Content::Trace),
    (Format::Ns3Flows, "ns3-flows", Content::Trace),
    (Format::FlowCsv, "flow-csv", Content::Trace),
    (Format::Chakra, "chakra", Content::Trace),
    (Format::SimaiWorkload, "simai-workload", Content::Trace),
    (Format::Ns3Topology, "ns3-topology", Content::Topology),
    (Format::SimaiTopology, "simai-topology", Content::Topology),
    (Format::HtsimTopology, "htsim-topo", Content::Topology),
    (Format::SlurmTopology, "slurm-topology", Content::Topology),
    (Format::Ibnetdiscover, "ibnetdiscover", Content::Topology),
    (Format::HostLocations, "host-locations", Content::Topology),
    (Format::JobCsv, "job-csv", Content::JobLog),
    (Format::Swf, "swf", Content::JobLog),
    (Format::Sacct, "sacct", Content::JobLog),
    (Format::FlowSizes, "flow-sizes", Content::FlowSizes),
    (Format::Ns3Config, "ns3-config", Content::Scenario),
    (Format::Workload, "workload", Content::Trace),
    (Format::NcclTests, "nccl-tests", Content::Measurements),
    (Format::ModelConfig, "hf-config", Content::Model),
];

impl Format {
    /// The format of the file or folder at `path`.
    pub fn of_path(path: &Path) -> Result<Self> {
        if Self::is_chakra(path) { Ok(Self::Chakra) } else { Self::of(&Source::open(path)?) }
    }

    /// Chakra's files have no signature, so they go by name.
    pub(crate) fn is_chakra(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.is_dir() || [".et", ".et.gz", ".et.zst"].iter().any(|end| name.ends_with(end))
    }

    /// The format of a text file.
    pub fn of(source: &Source) -> Result<Self> {
        if crate::nccl_tests::is_in(source) {
            return Ok(Self::NcclTests);
        } else if crate::hugging_face::is_in(source) {
            return Ok(Self::ModelConfig);
        }
        let lines = source.lines_without_comments('#').take(limits::TITLE_LINES + 1);
        let lines: Vec<&str> = lines.map(|line| line.text).collect();
        let first = *lines.first().ok_or_else(|| source.error("the file is empty"))?;
        if let Some(format) = by_keyword(&lines).or_else(|| by_header(source)) {
            return Ok(format);
        }
        if let Some(advice) = near_miss(&lines) {
            return Err(source.error(advice));
        }
        by_shape(&lines).ok_or_else(|| {
            source.error(format!(
                "cannot tell the format of a file that starts with {}; name it with --format: {}",
                quoted(first),
                all_names(),
            ))
        })
    }

    /// The name that `--format` takes.
    pub fn name(self) -> &'static str {
        FORMATS[self as usize].1
    }

    /// What files of this format describe.
    pub fn content(self) -> Content {
        FORMATS[self as usize].2
    }

    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        FORMATS.iter().map(|entry| entry.0)
    }
}

fn all_names() -> String {
    Format::all().map(Format::name).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let format = Self::all().find(|format| format.name().eq_ignore_ascii_case(name));
        format.ok_or_else(|| format!("{} is not a format; use {}", quoted(name), all_names()))
    }
}

/// Formats that have a line with a tell-tale first word.
fn by_keyword(lines: &[&str]) -> Option<Format> {
    lines.iter().find_map(|line| {
        let mut words = line.split([' ', '\t', '=']).filter(|word| !word.is_empty());
        let (first, second) = (words.next()?.to_ascii_lowercase(), words.next().unwrap_or(""));
        let has_number = is_number(second);
        Some(match first.as_str() {
            "connections" if has_number => Format::HtsimMatrix,
            "tiers" | "podsize" if has_number => Format::HtsimTopology,
            "num_ranks" if has_number => Format::Goal,
            crate::workload::KEYWORD if is_workload(line) => Format::Workload,
            "topology_file" | "flow_file" | "cc_mode" | "enable_qcn" => Format::Ns3Config,
            "switchname" | "blockname" | "blocksizes" | "ringname" => Format::SlurmTopology,
            "include" if line.split_ascii_whitespace().count() == 2 => Format::SlurmTopology,
            _ if crate::hierarchy::is_slurm_yaml(line) => Format::SlurmTopology,
            "vendid" | "sysimgguid" | "switchguid" | "caguid" => Format::Ibnetdiscover,
            "switch" | "ca" | "sw" if has_number => Format::Ibnetdiscover,
            "dr" if second == "path" => Format::Ibnetdiscover,
            "micro" if second.is_empty() || second.ends_with(':') => Format::SimaiWorkload,
            _ if first.starts_with("hybrid_") => Format::SimaiWorkload,
            _ if line.contains("model_parallel_NPU_group") || line.contains("all_gpus:") => {
                Format::SimaiWorkload
            }
            _ if first.split_once("->").is_some_and(|ends| is_number(ends.0)) => {
                Format::HtsimMatrix
            }
            _ => return None,
        })
    })
}

/// A table's title may start with the same word.
fn is_workload(line: &str) -> bool {
    line.to_ascii_lowercase().trim_end_matches('s').ends_with("rank")
}

/// Tables. One tell-tale column is enough, so that the reader can say which others are missing.
fn by_header(source: &Source) -> Option<Format> {
    const TELL_TALES: [(Format, &[&str]); 4] = [
        (Format::FlowCsv, &["src", "dst", "source", "destination"]),
        (Format::HostLocations, &["asw", "psw", "tor", "rack", "leaf"]),
        (Format::JobCsv, &["arrival_s", "duration_s", "num_gpu", "gpu_num", "submit_time", "gpus"]),
        (Format::Sacct, &["jobid", "jobidraw", "alloctres", "nnodes", "elapsed", "submit"]),
    ];
    let format_of = |header: &Header| {
        let known = TELL_TALES.iter().find(|(_, names)| header.column(names).is_some());
        known.filter(|_| header.names.len() > 1).map(|(format, _)| *format)
    };
    format_of(&Table::find(source, |header| format_of(header).is_some())?.header)
}

/// What to do about a file that is almost in one of the formats.
fn near_miss(lines: &[&str]) -> Option<&'static str> {
    let cells: Vec<&str> = lines[0].split([',', ';']).map(str::trim).collect();
    let words: Vec<&str> = lines[0].split_ascii_whitespace().collect();
    let are_ranks = |cells: &[&str]| cells.iter().all(|cell| cell.parse::<u64>().is_ok());
    if (3..=4).contains(&cells.len()) && are_ranks(&cells[..3]) && cells[2] != "0" {
        Some("expected a header above these rows; for a flow list, add src,dst,bytes")
    } else if words.contains(&"JobID") && lines.get(1).is_some_and(|line| line.starts_with("---")) {
        Some("this is sacct's fixed-width output, which cuts fields short; export with `sacct -P`")
    } else if words[0]
        .parse::<u32>()
        .is_ok_and(|flows| flows > 0 && words.len() as u64 == 1 + 6 * u64::from(flows))
        && lines.len() == 1
    {
        Some(
            "this looks like an ns-3 flow list; put its count, and each flow, on a line of its own",
        )
    } else {
        None
    }
}

/// Formats that are bare numbers, by how many stand on their first lines.
fn by_shape(lines: &[&str]) -> Option<Format> {
    let mut data = lines.iter().filter(|line| line.starts_with(|c: char| c.is_ascii_digit()));
    let mut next_row = || -> Vec<&str> {
        let words = data.next().into_iter().flat_map(|line| line.split([' ', '\t', ',', ';']));
        words.filter(|word| !word.is_empty()).collect()
    };
    let (first, second) = (next_row(), next_row());
    let numbers = |row: &[&str]| row.iter().take_while(|word| is_number(word)).count();
    let is_link = |words: Vec<&str>| words.len() == 5 && numbers(&words) >= 2;
    let has_link = lines.iter().any(|line| is_link(line.split_ascii_whitespace().collect()));
    match (numbers(&first), first.len(), numbers(&second)) {
        _ if ["DATA", "MODEL", "DISTRIBUTED_INFERENCE"].contains(&lines[0]) => {
            Some(Format::SimaiWorkload)
        }
        (18.., ..) => Some(Format::Swf),
        (0, ..) if lines[0].starts_with(';') => Some(Format::Swf),
        (5, 6, _) => Some(Format::SimaiTopology),
        (4, 4, _) | (6, 6, _) if has_link => Some(Format::Ns3Topology),
        (3, 3, 3) if !has_link => Some(Format::FlowSizes),
        (3, 3, _) => Some(Format::Ns3Topology),
        (1, 1, 5..=7) => Some(Format::Ns3Flows),
        (1, 1, 0) if first[0] == "0" => Some(Format::Ns3Flows),
        (1, 1, 2) | (2, 2, 2) => Some(Format::FlowSizes),
        _ => None,
    }
}

fn is_number(word: &str) -> bool {
    word.parse::<f64>().is_ok_and(f64::is_finite)
}
