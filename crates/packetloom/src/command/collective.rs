//! `packetloom collective`: one collective over a range of sizes, as nccl-tests measures it.

use std::num::NonZeroU32;

use packetloom_collectives::Operation;
use packetloom_report::{BandwidthRow, Bandwidths, Status, Summary};
use packetloom_units::Bytes;

use super::{Environment, Overrides};
use crate::{Control, Document, Error, Plan, Result, Scenario};

const MOST_ROWS: usize = 10_000;

/// What [`collective()`] measures. The sizes are named as in nccl-tests.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
#[non_exhaustive]
pub struct CollectiveOptions {
    /// allreduce, allgather, reduce-scatter, alltoall, broadcast, reduce, gather, scatter or sendrecv.
    #[cfg_attr(feature = "cli", arg(value_parser = parse_operation))]
    pub operation: Operation,
    /// The number of ranks [default: that job's, or every GPU]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub gpus: Option<NonZeroU32>,
    /// The algorithm [default: that job's, or auto]
    #[cfg_attr(feature = "cli", arg(long, value_name = "A"))]
    pub algorithm: Option<String>,
    /// The smallest size. K, M and G are powers of 1,024 [default: 1M]
    #[cfg_attr(feature = "cli", arg(short = 'b', long, value_name = "SIZE", value_parser = parse_size))]
    pub minbytes: Option<Bytes>,
    /// The largest size [default: 64M]
    #[cfg_attr(feature = "cli", arg(short = 'e', long, value_name = "SIZE", value_parser = parse_size))]
    pub maxbytes: Option<Bytes>,
    /// Multiply the size by this from one row to the next.
    #[cfg_attr(feature = "cli", arg(short = 'f', long, value_name = "F", default_value_t = 2, value_parser = clap::value_parser!(u64).range(2..)))]
    pub stepfactor: u64,
    /// Add this to the size instead.
    #[cfg_attr(feature = "cli", arg(short = 'i', long, value_name = "SIZE", value_parser = parse_size, conflicts_with = "stepfactor"))]
    pub stepbytes: Option<Bytes>,
    /// Calls at each size, back to back; the time is their mean.
    #[cfg_attr(feature = "cli", arg(short = 'n', long, value_name = "N", default_value_t = NonZeroU32::MIN))]
    pub iters: NonZeroU32,
    /// Applied once the scenario is reduced to one job.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub overrides: Overrides,
}

/// Measures one collective over a range of sizes, on the fabric of `scenario` and with the
/// settings of its first collective job.
pub fn collective(
    scenario: Document,
    options: CollectiveOptions,
    env: &Environment,
) -> Result<Bandwidths> {
    let (document, sizes) = (options.apply(scenario)?, options.sizes()?);
    let at_size = |size: Bytes| {
        let mut document = document.clone();
        document.set_as("-b", &format!("job.size={size}"))?;
        Scenario::resolve(&document, &env.registry)
    };
    let first = at_size(sizes[0])?;
    let warnings = Plan::new(&first)?.prepare(&Control::default())?.warnings();
    let folder = env.folder_with(&first, &[])?;
    env.monitor().started()?;
    env.warn(first.ignored_by("collective", false).iter().chain(&warnings));
    env.warn(env.idle_cache(first.fidelity().is_exact()));

    let cache = env.measurements();
    let control = Control {
        threads: env.threads,
        cache: cache.as_deref(),
        interrupt: Some(&env.cancel),
        ..Control::default()
    };
    let mut table = Bandwidths::new(options.operation.to_string(), first.jobs[0].gpus, warnings);
    (table.scale, table.approximate) = (first.scale(), first.is_approximate());
    (table.fidelity, table.version) = (first.fidelity(), env!("CARGO_PKG_VERSION").to_owned());
    let total = sizes.iter().copied().sum::<Bytes>();
    let mut done = 0.0;
    for size in sizes {
        env.monitor().progress(done / total.get().max(1) as f64, &size);
        let scenario = at_size(size)?;
        let plan = Plan::new(&scenario)?;
        let summary = plan.run(&control)?.summary;
        if summary.status != Status::Complete {
            table.status = summary.status;
            let cause = summary.stuck.as_deref().unwrap_or(summary.status.name());
            env.monitor().unfinished(&format!("{size} did not finish: {cause}"));
            table.stuck = summary.stuck;
            break;
        }
        table.rows.push(options.row(size.scaled(first.general.scale), &plan, &summary));
        done += size.get() as f64;
    }
    env.deliver(&table, folder, |_| Ok(()))?;
    Ok(table)
}

impl CollectiveOptions {
    /// One call of `operation` at each size, doubling from 1MiB to 64MiB.
    pub fn new(operation: Operation) -> Self {
        let (gpus, algorithm, minbytes, maxbytes, stepbytes, overrides) = Default::default();
        let (stepfactor, iters) = (2, NonZeroU32::MIN);
        Self {
            operation,
            gpus,
            algorithm,
            minbytes,
            maxbytes,
            stepfactor,
            stepbytes,
            iters,
            overrides,
        }
    }

    fn apply(&self, mut document: Document) -> Result<Document> {
        if self.overrides.trace.is_some() {
            return Err(Error::input("`collective` replays no trace").help("use `run --trace`"));
        }
        document.keep_one_collective();
        self.overrides.apply(&mut document)?;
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

    fn row(&self, size: Bytes, plan: &Plan<'_>, summary: &Summary) -> BandwidthRow {
        let time = summary.makespan_ns.0 / self.iters.get().into();
        let mut row =
            BandwidthRow::new(size, time, self.operation.bus_factor(summary.jobs[0].gpus));
        let planned = plan.jobs[0].workload.as_planned();
        if let Some(choice) = planned.and_then(|it| Some(it.choice(it.first_call()?))) {
            row.algorithm = choice.algorithm.map(String::from);
            (row.protocol, row.channels) =
                (Some(choice.protocol.to_string()), Some(choice.channels));
        }
        row
    }
}

/// Also takes the names of nccl-tests' programs, such as `all_reduce_perf`.
#[cfg(feature = "cli")]
pub(super) fn parse_operation(name: &str) -> Result<Operation, serde::de::value::Error> {
    let letters = name.to_ascii_lowercase().replace(['_', '-'], "");
    let name = letters.trim_end_matches("perf").replace("reducescatter", "reduce-scatter");
    serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(&name))
}

/// A size as nccl-tests writes it, or as a scenario does.
#[cfg(feature = "cli")]
fn parse_size(text: &str) -> Result<Bytes, packetloom_units::UnitError> {
    match text.chars().next_back() {
        Some('0'..='9') => format!("{text}B").parse(),
        Some('k' | 'K' | 'm' | 'M' | 'g' | 'G') => {
            format!("{}iB", text.to_ascii_uppercase()).parse()
        }
        _ => text.parse(),
    }
}
