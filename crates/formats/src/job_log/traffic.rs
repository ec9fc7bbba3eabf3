//! The columns in which a table of jobs says what they send. They are a job's keys in a scenario.

use std::collections::HashMap;

use packetloom_replay::log::{LoggedJob, LoggedTraffic};

use super::is_unset;
use crate::Result;
use crate::input::{Column, Header, Row};

/// A column has the last part of its key for a name. None names a file.
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "collective", "pattern", "algorithm", "size", "compute", "channels", "chunk", "protocol",
    "step_latency", "skew", "training.model", "training.layers", "training.hidden", "training.ffn",
    "training.heads", "training.kv_heads", "training.vocabulary", "training.sequence",
    "training.experts", "training.top_k", "training.tp", "training.pp", "training.dp",
    "training.ep", "training.microbatches", "training.microbatch_size", "training.zero",
    "training.bucket", "training.overlap", "training.gpu_flops", "training.forward",
    "training.backward",
];

pub(super) struct TrafficColumns {
    comm_fraction: Option<Column>,
    keys: Vec<(&'static str, Column)>,
    /// The distinct values of those that the rows have had.
    pub kinds: Vec<LoggedTraffic>,
    places: HashMap<Vec<(&'static str, String)>, usize>,
}

impl TrafficColumns {
    pub fn of(header: &Header) -> Self {
        let column = |&key: &&'static str| Some((key, header.column(&[key.rsplit('.').next()?])?));
        Self {
            comm_fraction: header.column(&["comm_fraction"]),
            keys: KEYS.iter().filter_map(column).collect(),
            kinds: Vec::new(),
            places: HashMap::new(),
        }
    }

    /// Gives `job` what its `row` says. An empty cell says nothing.
    pub fn read(&mut self, row: &Row, job: &mut LoggedJob) -> Result<()> {
        if let Some(column) = self.comm_fraction.filter(|&column| !is_unset(row.text(column))) {
            const SHARE: &str = "a share from 0 to 1";
            let share = Some(row.float(column, SHARE)?).filter(|share| (0.0..=1.0).contains(share));
            job.comm_fraction = Some(share.ok_or_else(|| row.expected(column, SHARE))?);
        }
        let cells = self.keys.iter().map(|&(key, column)| (key, row.text(column)));
        // A data frame writes a column of whole numbers that has gaps as `8.0`.
        let cells = cells.filter(|(_, cell)| !is_unset(cell));
        let keys = Vec::from_iter(
            cells.map(|(key, cell)| (key, cell.strip_suffix(".0").unwrap_or(cell).to_owned())),
        );
        if !keys.is_empty() {
            job.traffic = Some(*self.places.entry(keys).or_insert_with_key(|keys| {
                self.kinds.push(LoggedTraffic::new(row.line, keys.clone()));
                self.kinds.len() - 1
            }));
        }
        Ok(())
    }
}
