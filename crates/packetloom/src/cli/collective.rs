//! `packetloom collective`: one collective over a range of sizes, as nccl-tests measures it.

use std::num::NonZeroU32;
use std::path::PathBuf;

use packetloom_collectives::Operation;
use packetloom_report::{BandwidthRow, Bandwidths, Status, Summary};
use packetloom_units::Bytes;
use serde::Deserialize;
use serde::de::value::StrDeserializer;

use super::Exit;
use super::options::{OutputOptions, ScenarioOptions, Threads};
use super::terminal::{self, Progress};
use crate::error::{Error, Result};
use crate::{Control, Document, Plan, Registry, Scenario};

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

const MOST_ROWS: usize = 10_000;

pub(super) fn execute(args: &Args, registry: &Registry) -> Result<Exit> {
    let (document, sizes) = (args.document()?, args.sizes()?);
    let at_size = |size: Bytes| {
        let mut document = document.clone();
        document.set_as("-b", &format!("job.size={size}"))?;
        Scenario::resolve(&document, registry)
    };
    let first = at_size(sizes[0])?;
    let warnings = Plan::new(&first)?.prepare(&Control::default())?.warnings();
    let folder = args.output.folder(&[], &first.input_files())?;
    let interrupt = terminal::catch_interrupts()?;
    terminal::warn(first.ignored_by("collective", false).iter().chain(&warnings));

    let control = Control {
        threads: args.threads.chosen(),
        interrupt: Some(&interrupt),
        ..Control::default()
    };
    let mut table = Bandwidths::new(args.operation.to_string(), first.jobs[0].gpus, warnings);
    (table.scale, table.approximate) = (first.scale(), first.scale().is_scaled());
    let (bar, total) = (Progress::new(), sizes.iter().copied().sum::<Bytes>());
    let mut done = 0.0;
    for size in sizes {
        bar.iter().for_each(|bar| bar.show(done / total.get().max(1) as f64, size));
        let summary = Plan::new(&at_size(size)?)?.run(&control)?.summary;
        if summary.status != Status::Complete {
            table.status = summary.status;
            let cause = summary.stuck.as_deref().unwrap_or(summary.status.name());
            terminal::note(format_args!("{size} did not finish: {cause}"));
            break;
        }
        table.rows.push(args.row(size.scaled(first.general.scale), &summary));
        done += size.get() as f64;
    }
    drop(bar);
    args.output.deliver(&table, folder, |_| Ok(()))?;
    Ok(table.status.exit_status())
}

impl Args {
    fn document(&self) -> Result<Document> {
        if self.scenario.trace.is_some() {
            return Err(Error::input("`collective` replays no trace").help("use `run --trace`"));
        }
        let mut document = ScenarioOptions::default().document(self.file.as_deref())?;
        document.keep_one_collective();
        self.scenario.apply(&mut document)?;
        document.set_as("OPERATION", &format!("job.collective={}", self.operation))?;
        document.set_as("-n", &format!("job.iterations={}", self.iters))?;
        if let Some(gpus) = self.gpus {
            document.set_as("--gpus", &format!("job.gpus={gpus}"))?;
        }
        if let Some(algorithm) = &self.algorithm {
            document.set_as("--algorithm", &format!("job.algorithm={algorithm}"))?;
        }
        Ok(document)
    }

    fn sizes(&self) -> Result<Vec<Bytes>> {
        let first =
            self.minbytes.unwrap_or(Bytes::from_mib(1).min(self.maxbytes.unwrap_or(Bytes::MAX)));
        let last = self.maxbytes.unwrap_or(Bytes::from_mib(64).max(first));
        let next = |&size: &Bytes| {
            let next = match self.stepbytes {
                Some(step) => size.saturating_add(step),
                None => size.saturating_mul(self.stepfactor).max(Bytes::new(1)),
            };
            (size < next && next <= last).then_some(next)
        };
        let sizes: Vec<_> = std::iter::successors(Some(first), next).take(MOST_ROWS + 1).collect();
        if first > last {
            Err(Error::input(format!("-b {first} is above -e {last}")))
        } else if sizes.len() > MOST_ROWS {
            Err(Error::input(format!("that makes more than {MOST_ROWS} sizes")).help("raise -i"))
        } else {
            Ok(sizes)
        }
    }

    fn row(&self, size: Bytes, summary: &Summary) -> BandwidthRow {
        let time = summary.makespan_ns.0 / self.iters.get().into();
        BandwidthRow::new(size, time, self.operation.bus_factor(summary.jobs[0].gpus))
    }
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
