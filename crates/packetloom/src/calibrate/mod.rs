//! Fits a scenario's `[library]` to the output of nccl-tests.
//!
//! Simulating every row for every trial would take hours. So the search runs on quick estimates
//! ([`fit`]), the rows are simulated at the point that it finds ([`bench`]), each estimate is
//! corrected by what its simulation showed, and the search goes on from there. What is reported is
//! always simulated.

mod bench;
mod fit;
mod logs;
mod parameters;

use std::num::NonZeroU32;
use std::path::PathBuf;

use packetloom_collectives::{Choice, LibraryConfig, Operation};
use packetloom_report::{Calibration, CalibrationRow, Status};
use packetloom_units::Rate;
use serde_json::json;

use crate::command::Environment;
use crate::{Document, Result, Scenario};
use bench::Bench;
use fit::{Doubt, Fit, NOTICEABLE, Point};
use logs::Run;
use parameters::PARAMETERS;

/// How often the rows are simulated for the best candidate, at the most.
const ROUNDS: usize = 3;
/// A fit that is worse than this in the median gets a warning.
const POOR: f64 = 0.2;

/// Logs that have been read, and the scenario that is to be fitted to them.
pub(crate) struct Problem {
    document: Document,
    runs: Vec<Run>,
    /// The rates that the NICs may have, if the scenario leaves that to the logs.
    rates: Vec<Rate>,
    pub warnings: Vec<String>,
}

/// One way to set what cannot be varied smoothly: the NICs' rate, `nvls` and `ll128`.
struct Candidate<'a> {
    /// Its place among the benches, which is that among the rates.
    place: usize,
    bench: &'a Bench<'a>,
    choices: Vec<Choice>,
    fit: Fit,
    point: Point,
    /// What it must gain in order to be taken, as it departs from the scenario.
    handicap: f64,
    best: Option<Trial>,
}

struct Trial {
    point: Point,
    rows: Vec<CalibrationRow>,
    cost: f64,
}

impl Problem {
    pub fn new(
        mut document: Document,
        logs: &[PathBuf],
        stated: (Option<Operation>, Option<NonZeroU32>),
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let runs = logs::read(logs, stated, &mut warnings)?;
        let rates = logs::complete(&mut document, &runs, &mut warnings)?;
        Ok(Self { document, runs, rates, warnings })
    }

    /// Calls `started` with the scenario's files once no input can be at fault, and `progress` with
    /// the share that is done.
    pub fn solve(
        &self,
        (env, threads): (&Environment, usize),
        started: impl FnOnce(&[PathBuf]) -> Result<()>,
        progress: impl Fn(f64),
    ) -> Result<Calibration> {
        let at_rate = |rate: Option<&Rate>| {
            let mut document = self.document.clone();
            rate.iter().try_for_each(|rate| document.set(&format!("topology.link_rate={rate}")))?;
            Bench::new(document, &self.runs, env)
        };
        let rates = self.rates.iter().map(Some).chain(self.rates.is_empty().then_some(None));
        let benches = rates.map(at_rate).collect::<Result<Vec<_>>>()?;
        started(&Scenario::resolve(&self.with_a_job(&benches[0])?, &env.registry)?.input_files())?;

        let mut candidates = Vec::new();
        for (place, bench) in benches.iter().enumerate() {
            candidates.extend(Candidate::all_of(place, bench, threads)?);
        }
        // The estimates may be too rough to tell the first two apart.
        candidates.sort_by(|a, b| a.cost().total_cmp(&b.cost()));
        let near = 1.15 * candidates[0].cost() + NOTICEABLE;
        let close = candidates.iter().take(2).filter(|candidate| candidate.cost() <= near).count();
        let mut status = Status::Complete;
        for round in 0..close + ROUNDS - 1 {
            progress(round as f64 / (close + ROUNDS - 1) as f64);
            if round == close {
                candidates[..close].sort_by(|a, b| a.cost().total_cmp(&b.cost()));
            }
            if !candidates[if round < close { round } else { 0 }].improve((env, threads))? {
                status = Status::Interrupted;
                break;
            }
        }
        let mut calibration = self.result(&candidates, env)?;
        calibration.status = status;
        Ok(calibration)
    }

    /// A scenario that had no job gets the largest run, at its largest size up to 256 MiB.
    fn with_a_job(&self, bench: &Bench<'_>) -> Result<Document> {
        let mut document = bench.document.clone();
        let largest = self.runs.iter().max_by_key(|run| run.shape.ranks);
        if let Some(run) = largest.filter(|_| !document.has("job") && !document.has("replay")) {
            let size =
                run.rows.iter().rfind(|(size, _)| size.get() <= 1 << 28).unwrap_or(&run.rows[0]).0;
            let (operation, ranks) = (run.shape.operation, run.shape.ranks);
            document.keep_one_collective();
            for setting in
                [format!("collective={operation}"), format!("gpus={ranks}"), format!("size={size}")]
            {
                document.set_as(&run.origin, &format!("job.{setting}"))?;
            }
        }
        Ok(document)
    }

    fn result(&self, candidates: &[Candidate<'_>], env: &Environment) -> Result<Calibration> {
        let chosen = &candidates[0];
        let Some(trial) = &chosen.best else { return Ok(Calibration::new(Vec::new())) };
        let (config, mut result) =
            (chosen.fit.rounded(&trial.point), Calibration::new(trial.rows.clone()));
        let mut document = self.with_a_job(chosen.bench)?;
        result.parameters.extend(bench::set(&mut document, &config, &chosen.bench.config)?);
        let scenario = Scenario::resolve(&document, &env.registry)?;
        (result.scenario, result.setup) = (scenario.to_toml(), scenario.description(false));
        result.setup.retain(|title, _| !["Jobs", "Placement"].contains(&title.as_str()));
        if let Some(rate) = self.rates.get(chosen.place) {
            result.parameters.insert("topology.link_rate".into(), json!(rate));
        }

        // A key that is left to its default is listed with that value.
        let mut values = config;
        for (parameter, _) in &chosen.fit.free {
            let value = (parameter.get)(&config, chosen.bench.gpu);
            (parameter.set)(&mut values, (1e6 * value).round() / 1e6);
        }
        let values = json!(values);
        let mut note = |key: &str, doubt: Option<&str>| {
            let name = format!("library.{key}");
            match doubt {
                Some(doubt) => _ = result.undetermined.insert(name, doubt.into()),
                None => _ = result.parameters.insert(name, values[key].clone()),
            }
        };
        for parameter in &PARAMETERS {
            let index = chosen.fit.free.iter().position(|(free, _)| free.key == parameter.key);
            let doubt = index.map_or(Some("no run uses it"), |index| {
                chosen.fit.doubt(&trial.point, index).map(|doubt| match doubt {
                    Doubt::NoEffect => "the times hardly depend on it",
                    Doubt::Compensated => "other keys can make up for it",
                })
            });
            note(parameter.key, doubt);
        }
        for (key, is_on) in SWITCHES {
            let rivals = candidates.iter().filter(|other| {
                is_on(&other.fit.rounded(&other.point)) != is_on(&config)
                    && other.choices != chosen.choices
            });
            let gain = rivals.map(|other| other.cost() - other.handicap).reduce(f64::min);
            let doubt = match gain.map(|cost| cost - (chosen.cost() - chosen.handicap)) {
                None => Some("no run would use it"),
                Some(gain) => (gain < NOTICEABLE).then_some("the times fit as well either way"),
            };
            note(key, doubt);
        }

        result.warnings = self.warnings.clone();
        result.warnings.extend(self.runs.iter().find_map(|run| run.contradicts(chosen.bench.gpu)));
        let has_gap = chosen.fit.free.iter().any(|(free, _)| free.key == "p2p_gap");
        if has_gap && result.undetermined.contains_key("library.p2p_gap") {
            result.warnings.push(
                "the logs do not show what each peer of an all-to-all costs, so a small one on many \
                 servers can be several times too fast; add a log of it on eight servers or more"
                    .into(),
            );
        }
        if chosen.bench.config.ll128 && !config.ll128 && trial.rows.iter().all(|row| row.hosts == 1)
        {
            result.warnings.push(
                "one server's times turned `library.ll128` off, which makes calls of a few MiB on \
                 several servers much slower; add a log of two servers to confirm it"
                    .into(),
            );
        }
        if result.median_error > POOR {
            result.warnings.push(
                "the fit is poor: check the scenario's servers, NICs and rates against the cluster"
                    .into(),
            );
        }
        Ok(result)
    }
}

/// The keys of `[library]` that a cluster may have turned off.
type Switch = (&'static str, fn(&LibraryConfig) -> bool);
const SWITCHES: [Switch; 2] = [("nvls", |it| it.nvls), ("ll128", |it| it.ll128)];

impl<'a> Candidate<'a> {
    /// Those of `bench` that differ in what is chosen for some row, each fitted by its estimates.
    fn all_of(place: usize, bench: &'a Bench<'a>, threads: usize) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for (keeps_nvls, keeps_ll128) in
            [(true, true), (false, true), (true, false), (false, false)]
        {
            let mut config = bench.config;
            (config.nvls, config.ll128) = (config.nvls && keeps_nvls, config.ll128 && keeps_ll128);
            let (choices, calls) = bench.plan(&config, threads)?;
            if all.iter().all(|known| known.choices != choices) {
                let fit = Fit::new(calls, bench.measured(), config, bench.gpu);
                let departures = place + usize::from(!keeps_nvls) + usize::from(!keeps_ll128);
                let (point, handicap) = (fit.search(), 2.0 * NOTICEABLE * departures as f64);
                all.push(Self { place, bench, choices, fit, point, handicap, best: None });
            }
        }
        Ok(all)
    }

    fn cost(&self) -> f64 {
        self.fit.cost(&self.point) + self.handicap
    }

    /// Simulates its point, unless that promises nothing, and moves on from there. Returns false if
    /// it is interrupted.
    fn improve(&mut self, means: (&Environment, usize)) -> Result<bool> {
        if self
            .best
            .as_ref()
            .is_some_and(|best| self.fit.cost(&self.point) > best.cost - NOTICEABLE / 4.0)
        {
            return Ok(true);
        }
        let (point, config) = (self.point.clone(), self.fit.rounded(&self.point));
        let planned = (&self.choices[..], self.fit.calls());
        let Some(rows) = self.bench.simulate(&config, planned, means)? else { return Ok(false) };
        let misfits = rows.iter().map(|row| fit::misfit(row.time_us, row.measured_us));
        let cost = misfits.sum::<f64>() + self.fit.distance(&point);
        self.fit.correct(&config, &Vec::from_iter(rows.iter().map(|row| row.time_us / 1e6)));
        self.point = self.fit.refine(point.clone());
        if self.best.as_ref().is_none_or(|best| cost < best.cost) {
            self.best = Some(Trial { point, rows, cost });
        }
        Ok(true)
    }
}
