//! `packetloom collective`: one collective over a range of sizes, as nccl-tests measures it.

use std::num::NonZeroU32;
use std::path::PathBuf;

use packetloom_collectives::Operation;
use packetloom_units::Bytes;
use serde::Deserialize;
use serde::de::value::StrDeserializer;

use super::options::{OutputOptions, ScenarioOptions, Threads};
use super::{Exit, terminal};
use crate::command::{self, CollectiveOptions};
use crate::{Registry, Result};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom collective allreduce --gpus 16 --algorithm tree -b 8 -e 16M -f 4
  packetloom collective alltoall example:h100-infiniband --gpus 32 -b 1M -e 64M")]
pub(super) struct Args {
    /// allreduce, allgather, reduce-scatter, alltoall, broadcast, reduce, gather, scatter or sendrecv.
    #[arg(value_parser = parse_operation)]
    operation: Operation,
    /// A scenario: its fabric is used, and the settings of its first collective job.
    #[arg(value_name = "SCENARIO")]
    file: Option<PathBuf>,
    /// The number of ranks [default: that job's, or every GPU]
    #[arg(long, value_name = "N")]
    gpus: Option<NonZeroU32>,
    /// The algorithm [default: that job's, or auto]
    #[arg(long, value_name = "A")]
    algorithm: Option<String>,
    /// The smallest size. K, M and G are powers of 1,024 [default: 1M]
    #[arg(short = 'b', long, value_name = "SIZE", value_parser = parse_size)]
    minbytes: Option<Bytes>,
    /// The largest size [default: 64M]
    #[arg(short = 'e', long, value_name = "SIZE", value_parser = parse_size)]
    maxbytes: Option<Bytes>,
    /// Multiply the size by this from one row to the next.
    #[arg(short = 'f', long, value_name = "F", default_value_t = 2, value_parser = clap::value_parser!(u64).range(2..))]
    stepfactor: u64,
    /// Add this to the size instead.
    #[arg(short = 'i', long, value_name = "SIZE", value_parser = parse_size, conflicts_with = "stepfactor")]
    stepbytes: Option<Bytes>,
    /// Calls at each size, back to back; the time is their mean.
    #[arg(short = 'n', long, value_name = "N", default_value_t = NonZeroU32::MIN)]
    iters: NonZeroU32,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    scenario: ScenarioOptions,
    #[command(flatten)]
    output: OutputOptions,
}

pub(super) fn execute(args: Args, registry: Registry) -> Result<Exit> {
    let env = terminal::environment(registry, &args.threads, &args.output);
    let scenario = args.file.as_ref().map(command::open).transpose()?.unwrap_or_default();
    let overrides = args.scenario.overrides();
    let Args {
        operation, gpus, algorithm, minbytes, maxbytes, stepfactor, stepbytes, iters, ..
    } = args;
    let options = CollectiveOptions {
        operation,
        gpus,
        algorithm,
        minbytes,
        maxbytes,
        stepfactor,
        stepbytes,
        iters,
        overrides,
    };
    Ok(command::collective(scenario, options, &env)?.status.exit_status())
}

/// Also takes the names of nccl-tests' programs, such as `all_reduce_perf`.
fn parse_operation(name: &str) -> Result<Operation, serde::de::value::Error> {
    let letters = name.to_ascii_lowercase().replace(['_', '-'], "");
    let name = letters.trim_end_matches("perf").replace("reducescatter", "reduce-scatter");
    Operation::deserialize(StrDeserializer::new(&name))
}

/// A size as nccl-tests writes it, or as a scenario does.
fn parse_size(text: &str) -> Result<Bytes, packetloom_units::UnitError> {
    match text.chars().next_back() {
        Some('0'..='9') => format!("{text}B").parse(),
        Some('k' | 'K' | 'm' | 'M' | 'g' | 'G') => {
            format!("{}iB", text.to_ascii_uppercase()).parse()
        }
        _ => text.parse(),
    }
}
