//! Facts about the output of nccl-tests.

use std::fmt;
use std::path::Path;

use packetloom_collectives::Operation;
use packetloom_formats::{Format, Source, nccl_tests};
use packetloom_report::{BandwidthRow, TextTable, human};
use serde::Serialize;

use crate::command::Environment;
use crate::{Error, Result};

/// Facts about the output of nccl-tests.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MeasurementFacts {
    /// Its format's name.
    pub format: &'static str,
    /// Its runs, in order.
    pub runs: Vec<MeasuredRun>,
}

/// One run. What the log does not show is absent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MeasuredRun {
    /// The line of its first row.
    pub line: usize,
    /// The operation.
    pub collective: Option<Operation>,
    /// Its ranks.
    pub gpus: Option<u32>,
    /// Their servers.
    pub hosts: Option<u32>,
    /// What it calls its first GPU.
    pub device: Option<String>,
    /// Each size above zero, out of place. `busbw_GBps` is 0 if the ranks are unknown.
    pub rows: Vec<BandwidthRow>,
}

pub(super) fn inspect(path: &Path, env: &Environment) -> Result<MeasurementFacts> {
    let parsed = Source::open(path).and_then(|source| nccl_tests::read(&source));
    let parsed = parsed.map_err(Error::input)?;
    env.warn(&parsed.warnings);
    let facts = |run: nccl_tests::Run| {
        let factor = run.operation.zip(run.ranks).map_or(0.0, |(it, ranks)| it.bus_factor(ranks));
        let rows = run.rows.iter().map(|&(size, time)| BandwidthRow::new(size, time, factor));
        MeasuredRun {
            line: run.line,
            collective: run.operation,
            gpus: run.ranks,
            hosts: run.hosts.map(|(hosts, _)| hosts),
            rows: rows.collect(),
            device: run.device,
        }
    };
    let runs = parsed.value.into_iter().map(facts).collect();
    Ok(MeasurementFacts { format: Format::NcclTests.name(), runs })
}

impl fmt::Display for MeasurementFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn known(value: Option<impl ToString>) -> String {
            value.map_or("?".into(), |value| value.to_string())
        }
        let mut table = TextTable::new([
            "collective",
            "device",
            "GPUs",
            "servers",
            "line",
            "sizes",
            "from",
            "to",
            "least µs",
            "most busbw GB/s",
        ])
        .with_text_columns([1]);
        for run in &self.runs {
            let rows = || run.rows.iter();
            let busbw = rows().map(|row| row.bus_bandwidth).reduce(f64::max).filter(|&it| it > 0.0);
            table.row([
                known(run.collective),
                known(run.device.as_ref()),
                known(run.gpus),
                known(run.hosts),
                run.line.to_string(),
                run.rows.len().to_string(),
                known(run.rows.first().map(|row| human::bytes(row.size_bytes))),
                known(run.rows.last().map(|row| human::bytes(row.size_bytes))),
                known(rows().map(|row| row.time_us).reduce(f64::min).map(human::number)),
                known(busbw.map(human::number)),
            ]);
        }
        write!(f, "{table}")
    }
}
