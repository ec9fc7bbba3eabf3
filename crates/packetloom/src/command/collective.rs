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
#[non_exhaustive]
pub struct CollectiveOptions {
    /// The collective.
    pub operation: Operation,
    /// The number of ranks. By default that of the scenario's job, or every GPU.
    pub gpus: Option<NonZeroU32>,
    /// By default that job's algorithm, or `auto`.
    pub algorithm: Option<String>,
    /// The smallest size; 1MiB by default.
    pub minbytes: Option<Bytes>,
    /// The largest size; 64MiB by default.
    pub maxbytes: Option<Bytes>,
    /// Multiplies the size from one row to the next.
    pub stepfactor: u64,
    /// Is added to the size instead.
    pub stepbytes: Option<Bytes>,
    /// Calls at each size, back to back; the time is their mean.
    pub iters: NonZeroU32,
    /// Applied once the scenario is reduced to one job.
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
    let folder = env.folder(&[], &first.input_files())?;
    env.monitor().started()?;
    env.warn(first.ignored_by("collective", false).iter().chain(&warnings));

    let control =
        Control { threads: env.threads, interrupt: Some(&env.cancel), ..Control::default() };
    let mut table = Bandwidths::new(options.operation.to_string(), first.jobs[0].gpus, warnings);
    (table.scale, table.approximate) = (first.scale(), first.scale().is_scaled());
    let total = sizes.iter().copied().sum::<Bytes>();
    let mut done = 0.0;
    for size in sizes {
        env.monitor().progress(done / total.get().max(1) as f64, &size);
        let summary = Plan::new(&at_size(size)?)?.run(&control)?.summary;
        if summary.status != Status::Complete {
            table.status = summary.status;
            let cause = summary.stuck.as_deref().unwrap_or(summary.status.name());
            env.monitor().unfinished(&format!("{size} did not finish: {cause}"));
            break;
        }
        table.rows.push(options.row(size.scaled(first.general.scale), &summary));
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

    fn row(&self, size: Bytes, summary: &Summary) -> BandwidthRow {
        let time = summary.makespan_ns.0 / self.iters.get().into();
        BandwidthRow::new(size, time, self.operation.bus_factor(summary.jobs[0].gpus))
    }
}
