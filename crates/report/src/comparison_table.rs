//! A comparison as people read it.

use std::fmt;

use packetloom_units::Time;

use crate::{Comparison, ComparisonRow, Estimate, TextTable, human};

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(first) = self.rows.first() else { return Ok(()) };
        for metric in first.metrics.keys() {
            let (headings, rows) = self.table(metric);
            let labels = self.label_headings().len();
            let mut table = TextTable::new(&headings)
                .with_text_columns((1..=labels).chain([headings.len() - 1]));
            rows.iter().for_each(|row| table.row(row));
            writeln!(f, "{table}")?;
        }
        self.findings().iter().try_for_each(|finding| writeln!(f, "{finding}"))
    }
}

impl Comparison {
    /// What the numbers allow one to say, in plain sentences.
    pub fn findings(&self) -> Vec<String> {
        let Some(first) = self.rows.first() else { return Vec::new() };
        let mut findings = Vec::from_iter(self.unlike_work().or_else(|| self.winner()));
        findings.extend(self.rows.iter().find_map(|row| row.fidelity?.caveat()));
        let is_by_flows = self.approximate && self.command != "run";
        let by_flows = "Approximate: links are shared at modelled rates, and not packet by packet.";
        findings.extend(self.scaling().or(is_by_flows.then(|| by_flows.to_owned())));
        findings.push(match first.runs.len() {
            1 => "With one seed, a difference may be luck: --seeds 5 gives intervals.".to_owned(),
            seeds => {
                format!("± is a 95% interval over {seeds} seeds; differences are paired by seed.")
            }
        });
        findings.extend(self.luck_of_the_schedule().filter(|_| first.runs.len() > 1));
        if self.missing_runs() > 0 {
            let runs = human::counted(self.missing_runs() as u64, "run");
            findings
                .push(format!("{runs} to go. With --out, the same command carries on from here."));
        }
        findings
    }

    fn luck_of_the_schedule(&self) -> Option<String> {
        let runs = self.rows.iter().flat_map(|row| &row.runs);
        Some(match runs.filter_map(|run| run.jitter_s).reduce(f64::max)? {
            0.0 => "It leaves out the luck of the schedule, as `replay.jitter` is 0.".to_owned(),
            most => format!(
                "It includes the luck of the schedule: each seed delays the arrivals by up to {}.",
                human::time(Time::from_secs_f64(most))
            ),
        })
    }

    fn scaling(&self) -> Option<String> {
        let first = self.rows.first()?;
        let Some(other) = self.rows.iter().find(|row| row.scale != first.scale) else {
            let is_replay = self.command == "replay";
            return if is_replay { first.scale.caveat_of_replay() } else { first.scale.caveat() };
        };
        let [first, other] =
            [first, other].map(|row| format!("{} for {}", row.scale.0, self.title(row)));
        Some(format!(
            "Approximate, and not the same work: message sizes and compute times are scaled by {first}, and by {other}."
        ))
    }

    /// A cluster that skips the large jobs of a log would seem to be the fastest.
    fn unlike_work(&self) -> Option<String> {
        let first = self.rows.first()?;
        self.rows.iter().find_map(|row| {
            let counts = row.runs.iter().zip(&first.runs);
            let mut counts = counts.filter_map(|(own, base)| own.job_count.zip(base.job_count));
            let (own, base) = counts.find(|(own, base)| own != base)?;
            let (row, first, own) =
                (self.title(row), self.title(first), human::counted(own, "job"));
            Some(format!(
                "No row wins, as they ran different jobs: {row} ran {own}, and {first} ran {base}."
            ))
        })
    }

    /// A row's name in a sentence.
    pub(crate) fn title(&self, row: &ComparisonRow) -> String {
        let scenario = self.needs_scenario_column().then(|| row.scenario.clone());
        let values = row.values.iter().map(|(key, value)| format!("{key}={value}"));
        scenario.into_iter().chain(values).collect::<Vec<_>>().join(" ")
    }

    fn winner(&self) -> Option<String> {
        let (first, best) = (self.rows.first()?, self.rows.iter().min_by_key(|row| row.rank)?);
        let (metric, estimate) = best.metrics.first().filter(|_| self.rows.len() > 1)?;
        let is_tied = self.rows.iter().filter(|row| row.rank == best.rank).count() > 1;
        let place = if is_tied { "shares first place" } else { "ranks first" };
        let caveat = match estimate.is_significant() {
            Some(false) if best != first => {
                format!(", but not significantly ahead of {}", self.title(first))
            }
            _ => String::new(),
        };
        let mean = quantity(metric, estimate.mean?);
        let order = match (self.highest_first, metric.ends_with("_ns")) {
            (true, _) => "the highest",
            (false, true) => "the lowest",
            (false, false) => "the lowest; --highest-first reverses that",
        };
        Some(format!("{} {place} by {metric}, at {mean} ({order}){caveat}.", self.title(best)))
    }

    /// The headings and the ranked rows of one metric's table.
    pub(crate) fn table(&self, metric: &str) -> (Vec<String>, Vec<Vec<String>>) {
        let mut ranked: Vec<(usize, &ComparisonRow)> = self.rows.iter().enumerate().collect();
        ranked.sort_by_key(|(_, row)| row.rank);
        let estimate_of =
            |row: &ComparisonRow| row.metrics.get(metric).copied().unwrap_or_default();
        let baseline = self.rows.first().and_then(|first| estimate_of(first).mean);
        let rows = ranked.into_iter().map(|(index, row)| {
            let estimate = estimate_of(row);
            let mean = estimate
                .mean
                .map_or("-".to_owned(), |mean| with_interval(metric, mean, estimate.ci95));
            let change =
                if index == 0 { "baseline".to_owned() } else { change(metric, estimate, baseline) };
            let note = note(row, estimate.is_significant().filter(|_| index > 0));
            [vec![row.rank.to_string()], self.labels(row), vec![mean, change, note]].concat()
        });
        let last = [metric, "difference", ""].map(str::to_owned).to_vec();
        ([vec!["#".to_owned()], self.label_headings(), last].concat(), rows.collect())
    }

    /// What tells `row` from the others.
    pub(crate) fn label(&self, row: &ComparisonRow) -> String {
        self.labels(row).join(", ")
    }

    fn labels(&self, row: &ComparisonRow) -> Vec<String> {
        let scenario = self.needs_scenario_column().then_some(&row.scenario);
        scenario.into_iter().chain(row.values.values()).cloned().collect()
    }

    fn label_headings(&self) -> Vec<String> {
        let scenario = self.needs_scenario_column().then(|| "scenario".to_owned());
        scenario
            .into_iter()
            .chain(self.rows.iter().take(1).flat_map(|row| row.values.keys().cloned()))
            .collect()
    }

    fn needs_scenario_column(&self) -> bool {
        let ends = self.rows.first().zip(self.rows.last());
        ends.is_some_and(|(first, last)| first.values.is_empty() || first.scenario != last.scenario)
    }
}

fn change(metric: &str, estimate: Estimate, baseline: Option<f64>) -> String {
    let Some(delta) = estimate.delta else { return "-".to_owned() };
    match baseline.filter(|&baseline| baseline > 0.0) {
        Some(baseline) => {
            let interval =
                estimate.delta_ci95.map(|half| format!(" ± {:.1}%", 100.0 * half / baseline));
            format!("{:+.1}%{}", 100.0 * delta / baseline, interval.unwrap_or_default())
        }
        None => {
            let sign = if delta < 0.0 { "-" } else { "+" };
            sign.to_owned() + &with_interval(metric, delta.abs(), estimate.delta_ci95)
        }
    }
}

fn note(row: &ComparisonRow, is_significant: Option<bool>) -> String {
    let doubt = (is_significant == Some(false)).then(|| "not significant".to_owned());
    let incomplete = (row.incomplete > 0)
        .then(|| format!("{} of {} incomplete", row.incomplete, row.runs.len()));
    let skipped = row.runs.iter().filter_map(|run| run.skipped).max().filter(|&rows| rows > 0);
    let skipped = skipped.map(|rows| format!("{} skipped", human::counted(rows, "job")));
    doubt.into_iter().chain(incomplete).chain(skipped).collect::<Vec<_>>().join("; ")
}

pub(crate) fn with_interval(metric: &str, mean: f64, half_width: Option<f64>) -> String {
    let interval = half_width.map(|half| format!(" ± {}", quantity(metric, half)));
    quantity(metric, mean) + &interval.unwrap_or_default()
}

/// A field's name ends with its unit.
pub(crate) fn is_nanoseconds(metric: &str) -> bool {
    metric.split('.').any(|part| part.ends_with("_ns")) && !metric.ends_with(".count")
}

pub(crate) fn is_seconds(metric: &str) -> bool {
    metric.ends_with("_s") && !metric.ends_with("_per_s")
}

pub(crate) fn quantity(metric: &str, value: f64) -> String {
    if is_nanoseconds(metric) {
        human::time(Time::from_ns(1).scaled(value))
    } else if is_seconds(metric) {
        human::number((value * 1e3).round() / 1e3) + " s"
    } else {
        human::number(value)
    }
}
