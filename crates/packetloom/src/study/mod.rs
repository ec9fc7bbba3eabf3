//! Evaluations of the five published systems. Each has a file here, and a line in [`STUDIES`].

mod dps;
mod grid;
mod mccs;
mod placement_routing;
mod torbinpack;
mod zettafly;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use packetloom_kernel::par_map;
use packetloom_replay::log::JobLog;
use packetloom_report::{ReplaySummary, Status, Study, Summary};

use self::grid::Grid;
use crate::error::{Error, Result};
use crate::{Control, Document, Plan, Registry, ReplayControl, ReplayPlan, Scenario};

pub(crate) const STUDIES: [Design; 5] =
    [torbinpack::DESIGN, placement_routing::DESIGN, dps::DESIGN, mccs::DESIGN, zettafly::DESIGN];

/// One study.
pub(crate) struct Design {
    pub name: &'static str,
    pub question: &'static str,
    pub method: &'static str,
    /// Unless the user asks for others.
    pub seeds: u32,
    pub takes_log: bool,
    /// Adds its tables and findings.
    pub run: fn(&Runner, &mut Study) -> Result<()>,
}

/// Makes the runs of a study.
pub(crate) struct Runner<'a> {
    pub registry: &'a Registry,
    pub seeds: u32,
    /// The user's own.
    pub log: Option<&'a JobLog>,
    pub threads: usize,
    pub interrupt: &'a AtomicBool,
    /// Called with the number of runs done and the number in all.
    pub on_progress: &'a (dyn Fn(usize, usize) + Sync),
}

impl Runner<'_> {
    /// Has `measure` give some figures for each row, column and seed. Once the study is
    /// interrupted, the rest are left out.
    fn grid<R: Sync, C: Sync>(
        &self,
        rows: &[(String, R)],
        columns: &[(&str, C)],
        measure: impl Fn(&R, &C, u64) -> Result<Vec<f64>> + Sync,
    ) -> Result<Grid> {
        let (cells, done) = (rows.len() * columns.len(), AtomicUsize::new(0));
        let runs = cells * self.seeds as usize;
        let figures = par_map(self.threads, 0..runs, |run| {
            let (row, column) =
                (&rows[run % cells / columns.len()].1, &columns[run % columns.len()].1);
            let is_wanted = || !self.interrupt.load(Relaxed);
            let figures = is_wanted().then(|| measure(row, column, 1 + (run / cells) as u64));
            (self.on_progress)(done.fetch_add(1, Relaxed) + 1, runs);
            figures.filter(|_| is_wanted()).transpose()
        });
        Ok(Grid {
            rows: rows.iter().map(|row| row.0.clone()).collect(),
            columns: columns.iter().map(|column| column.0.to_owned()).collect(),
            figures: figures.into_iter().collect::<Result<_>>()?,
        })
    }

    /// `document` with `seed`, changed as by `--set` with each of `settings`.
    fn scenario(&self, mut document: Document, settings: &[&str], seed: u64) -> Result<Scenario> {
        settings.iter().try_for_each(|setting| document.set(setting))?;
        document.set(&format!("seed={seed}"))?;
        Scenario::resolve(&document, self.registry)
    }

    fn run(&self, scenario: &Scenario) -> Result<Summary> {
        let control =
            Control { threads: Some(1), interrupt: Some(self.interrupt), ..Control::default() };
        let summary = Plan::new(scenario)?.run(&control)?.summary;
        summary.stuck.clone().map_or(Ok(summary), |cause| Err(Error::failure(cause)))
    }

    fn replay(&self, scenario: &Scenario, log: JobLog) -> Result<ReplaySummary> {
        let control = ReplayControl { interrupt: Some(self.interrupt), ..ReplayControl::default() };
        let path = (!log.traffic.is_empty()).then_some("the log".as_ref());
        let summary = ReplayPlan::with_log(scenario, log, path, Vec::new())?.run(&control)?.summary;
        match summary.status {
            Status::Stuck => Err(Error::failure(summary.stuck.unwrap_or_default())),
            _ => Ok(summary),
        }
    }
}

/// "a; b", or "none".
fn list(items: impl IntoIterator<Item = String>) -> String {
    Some(Vec::from_iter(items).join("; ")).filter(|text| !text.is_empty()).unwrap_or("none".into())
}
