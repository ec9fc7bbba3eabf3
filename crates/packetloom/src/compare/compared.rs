//! The commands whose results can be compared.

use std::path::Path;
use std::str::FromStr;
use std::sync::atomic::AtomicBool;

use packetloom_report::Fidelity;
use serde_json::Value;

use super::Screen;
use crate::{Control, Error, Plan, ReplayControl, ReplayPlan, Result, Scenario};

/// A command whose results can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compared {
    /// The packet or the hybrid level, ranked by `makespan_ns` by default.
    #[default]
    Run,
    /// The flow level, ranked by `max_load` by default.
    Loads,
    /// A job log, ranked by `mean_jct_s` by default.
    Replay,
}

/// How to make one run of a comparison.
pub(super) struct RunSettings<'a> {
    pub(super) threads: usize,
    pub(super) interrupt: &'a AtomicBool,
    pub(super) cache: Option<&'a Path>,
    /// Whether a metric needs each job's time alone.
    pub(super) times_alone: bool,
    /// Whether one needs the rest of what `--explain` adds.
    pub(super) explains: bool,
    pub(super) screen: Option<Screen>,
}

impl Compared {
    pub(crate) const ALL: [Self; 3] = [Self::Run, Self::Loads, Self::Replay];

    pub(crate) fn name(self) -> &'static str {
        ["run", "loads", "replay"][self as usize]
    }

    pub(crate) fn default_metric(self) -> &'static str {
        ["makespan_ns", "max_load", "mean_jct_s"][self as usize]
    }

    /// The `fidelity` of `scenario`, if this command reads it.
    pub(crate) fn fidelity(self, scenario: &Scenario) -> Option<Fidelity> {
        (self == Self::Run).then(|| scenario.fidelity())
    }

    /// What the command prints with `--json`.
    pub(super) fn result(self, scenario: &Scenario, settings: &RunSettings<'_>) -> Result<Value> {
        let &RunSettings { threads, interrupt, cache, times_alone, explains, screen } = settings;
        let interrupt = Some(interrupt);
        let result = match self {
            Self::Run if let Some(screen) = screen => {
                let control = Control { threads: Some(threads), interrupt, ..Control::default() };
                return screen.result(scenario, times_alone, &control);
            }
            Self::Run => {
                let control = Control {
                    threads: Some(threads),
                    interrupt,
                    cache,
                    records_links: explains,
                    ..Control::default()
                };
                let plan = Plan::new(scenario)?;
                let mut results = plan.run(&control)?;
                if explains {
                    plan.explain(&mut results, &control)?;
                } else if times_alone {
                    plan.time_alone(&mut results, &control)?;
                }
                serde_json::to_value(results.summary)
            }
            Self::Loads => serde_json::to_value(Plan::new(scenario)?.loads()?.summary),
            Self::Replay => {
                let control = ReplayControl { threads, interrupt, ..ReplayControl::default() };
                serde_json::to_value(ReplayPlan::new(scenario)?.run(&control)?.summary)
            }
        };
        result.map_err(Error::failure)
    }
}

impl FromStr for Compared {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|command| command.name() == name);
        found.ok_or_else(|| Error::input(format!("expected run, loads or replay, found `{name}`")))
    }
}
