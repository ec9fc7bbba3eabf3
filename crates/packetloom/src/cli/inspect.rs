//! `packetloom inspect`.

use std::path::PathBuf;

use packetloom_formats::Format;

use super::options::{OutputOptions, Threads};
use super::{Exit, terminal};
use crate::command::{self, InspectOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom inspect fat-tree:radix=16,oversubscription=2
  packetloom inspect traces/pipeline.goal --json")]
pub(super) struct Args {
    /// A file of any format that Packetloom reads, or a topology as KIND:key=value,…
    #[arg(value_name = "FILE|T", value_hint = clap::ValueHint::AnyPath)]
    input: String,
    /// The file's format, if its content does not tell.
    #[arg(long)]
    format: Option<Format>,
    /// Set a scenario key that the file leaves open, such as server.gpus=8.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print one JSON document in place of the list.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    topology: TopologyOptions,
}

#[derive(clap::Args)]
#[group(id = "topology-options")]
#[command(next_help_heading = "For a topology")]
struct TopologyOptions {
    /// A price list like topologies/prices.toml, in place of that one.
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// Write a drawing.
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Write a Graphviz graph.
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
    /// Write an edge list for the ns-3 RDMA model.
    #[arg(long, value_name = "FILE")]
    ns3: Option<PathBuf>,
    /// Write the placement domains as a Slurm topology.conf.
    #[arg(long, value_name = "FILE")]
    slurm: Option<PathBuf>,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let Args { input, format, set, json, topology } = args;
    let TopologyOptions { prices, svg, dot, ns3, slurm } = topology;
    let env =
        terminal::environment(registry, &Threads::default(), &OutputOptions { json, out: None });
    let options = InspectOptions { format, set, prices, svg, dot, ns3, slurm };
    terminal::print_as(json, &command::inspect(input, options, &env)?)
}
