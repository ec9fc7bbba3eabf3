//! The commands as functions. None prints, reads the command line or catches a signal.
//!
//! Each takes its inputs by value, and returns what the command prints with `--json`. An
//! [`Environment`] holds the models, the folder for results, and the means to follow and cancel it.

mod calibrate;
mod collective;
mod compare;
mod examples;
mod inspect;
mod loads;
mod models;
mod output;
mod overrides;
mod place;
mod replay;
mod report;
pub(crate) mod run;
mod search;
mod study;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use crate::catalog::KeyGroup;
pub use crate::compare::{Compared, Shard};
pub use calibrate::{CalibrateOptions, calibrate};
pub use collective::{CollectiveOptions, collective};
pub use compare::{CompareOptions, compare};
pub use examples::{Example, example, examples};
pub use inspect::{
    DomainLevel, FlowSizeFacts, InspectOptions, Inspection, JobLogFacts, MeasuredRun,
    MeasurementFacts, ModelFacts, ScenarioFacts, TopologyFacts, TraceFacts, inspect,
    inspect_scenario,
};
pub use loads::loads;
pub use models::{ModelList, models, schema};
pub use output::Output;
pub use overrides::{Overrides, open};
pub use place::{PlaceOptions, place};
pub use replay::{ReplayOptions, dry_replay, replay};
pub use report::report;
pub use run::{RunOptions, dry_run, run};
pub use search::{SearchOptions, search};
pub use study::{StudyList, StudyOptions, studies, study};

use crate::{Registry, Result};

const MEASUREMENTS: &str = "measurements";

/// What every command needs besides its inputs.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Environment {
    /// The models that a scenario may name.
    pub registry: Arc<Registry>,
    /// By default as many as the machine has and the work can keep busy.
    pub threads: Option<usize>,
    /// The folder in which results are stored, as by `--out`.
    pub out: Option<PathBuf>,
    /// The folder in which measurements are kept, as by `--cache`; by default one in `out`.
    pub cache: Option<PathBuf>,
    /// Once set, the command ends with partial results and the status `interrupted`. Use a new
    /// one for each command: [`compare()`] sets it to end its other runs when one fails.
    pub cancel: Arc<AtomicBool>,
    /// Hears of progress and warnings.
    pub monitor: Option<Arc<dyn Monitor>>,
}

/// Follows a command, from any of its threads. Each method does nothing by default.
pub trait Monitor: Send + Sync {
    /// The inputs are checked, and work that can be cancelled begins. An error ends the command.
    fn started(&self) -> Result<()> {
        Ok(())
    }

    /// About `share` of the work is done, from 0 to 1. It may be called every few milliseconds.
    fn progress(&self, _share: f64, _detail: &dyn Display) {}

    /// Something about the inputs that the user should know.
    fn warning(&self, _text: &str) {}

    /// Why a part of the work did not finish.
    fn unfinished(&self, _text: &str) {}

    /// The result, before it is stored, so that a long run is not lost to a full disk. If this
    /// fails, the command stores the result and then returns the error.
    fn result(&self, _result: &dyn Output) -> Result<()> {
        Ok(())
    }
}

impl Monitor for () {}

impl Environment {
    fn monitor(&self) -> &dyn Monitor {
        self.monitor.as_deref().unwrap_or(&())
    }

    fn warn(&self, warnings: impl IntoIterator<Item = impl Display>) {
        warnings.into_iter().for_each(|warning| self.monitor().warning(&warning.to_string()));
    }

    /// Where the hybrid level keeps its measurements. They are no part of the results, so a later
    /// run into the same folder finds them.
    fn measurements(&self) -> Option<PathBuf> {
        self.cache.clone().or_else(|| Some(self.out.as_ref()?.join(MEASUREMENTS)))
    }

    /// A warning if a cache is given for runs that measure nothing.
    fn idle_cache(&self, is_exact: bool) -> Option<&'static str> {
        let text = "--cache has no effect, because only the hybrid level keeps measurements";
        (is_exact && self.cache.is_some()).then_some(text)
    }

    fn threads_or_all(&self) -> usize {
        self.threads.unwrap_or_else(packetloom_kernel::cores).max(1)
    }
}

/// A binding runs a command on another thread, so its inputs and results must be `Send`.
const _: () = {
    use crate::report::{Bandwidths, Comparison, Forecast, LoadsSummary, ReplaySummary, Summary};
    const fn is_send<T: Send + Sync + 'static>() {}
    is_send::<(Environment, crate::Document, Overrides, crate::Error)>();
    is_send::<(RunOptions, CompareOptions, ReplayOptions, CollectiveOptions, InspectOptions)>();
    is_send::<(Summary, Forecast, Comparison, LoadsSummary, ReplaySummary, Bandwidths)>();
    is_send::<(CalibrateOptions, crate::report::Calibration)>();
    is_send::<(Inspection, ModelList, Example)>();
};
