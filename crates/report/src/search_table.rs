//! A search as people read it.

use std::fmt;

use crate::comparison_table::{quantity, with_interval};
use crate::{Candidate, Search, TextTable, human};

const SHOWN_ROWS: usize = 8;
/// A smaller margin prints as none.
const LEAST_SHOWN: f64 = 5e-4;

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let best = &self.rows[..self.rows.len().min(SHOWN_ROWS)];
        let front = if self.front.len() > 1 { &self.front[..] } else { &[] };
        for (title, rows) in [(self.ranking_title(), best), (self.front_title(), front)] {
            if !rows.is_empty() && self.missing_runs == 0 {
                let (headings, cells) = self.table(rows);
                let (labels, last) = (self.labels(&rows[0]).len(), headings.len() - 1);
                let mut table =
                    TextTable::new(headings).with_text_columns((0..labels).chain([last]));
                cells.iter().for_each(|row| table.row(row));
                writeln!(f, "{title}:\n{table}")?;
            }
        }
        if self.rows.len() > SHOWN_ROWS && self.missing_runs == 0 {
            writeln!(f, "The first table has the best {SHOWN_ROWS}; --json and --out have all.")?;
        }
        writeln!(f, "{}", self.counts())?;
        self.reasons().iter().try_for_each(|reason| writeln!(f, "  {reason}"))?;
        self.findings().iter().try_for_each(|finding| writeln!(f, "{finding}"))
    }
}

impl Search {
    /// What was asked, as a heading.
    pub(crate) fn question(&self) -> String {
        let end = if self.highest_first { "highest" } else { "lowest" };
        let limits = self.limits.join(" and ");
        let limits = if limits.is_empty() { limits } else { format!(" with {limits}") };
        format!("The {end} {}{limits}", self.objective)
    }

    pub(crate) fn ranking_title(&self) -> String {
        format!("{}, the confirmed first", self.question())
    }

    pub(crate) fn front_title(&self) -> String {
        format!("The front of cost against {}", self.speed)
    }

    /// What became of the combinations.
    pub(crate) fn counts(&self) -> String {
        let dropped: usize = self.dropped.iter().map(|dropped| dropped.count).sum();
        let levels = self.evaluated.iter().map(|(level, count)| {
            let verb = if level == Self::FLOW { "screened" } else { "confirmed" };
            format!("{} {verb} at the {level} level", human::count(*count as u64))
        });
        let dropped = format!("{} dropped", human::count(dropped as u64));
        let all = human::counted(self.candidates as u64, "combination");
        format!("Of {all}: {}.", human::list(&Vec::from_iter(levels.chain([dropped]))))
    }

    /// A line for each kind of reason to drop one.
    pub(crate) fn reasons(&self) -> Vec<String> {
        let line = |it: &crate::Dropped| match it.count {
            1 => format!("1 dropped: {}", it.reason),
            count => {
                format!("{} dropped, the first because {}", human::count(count as u64), it.reason)
            }
        };
        self.dropped.iter().map(line).collect()
    }

    /// What the numbers allow one to say, in plain sentences.
    pub fn findings(&self) -> Vec<String> {
        if self.missing_runs > 0 {
            let runs = human::counted(self.missing_runs as u64, "run");
            return vec![format!(
                "No winner yet: at least {runs} to go. With --out, the same command carries on from here."
            )];
        }
        let Some(best) = &self.best else { return vec![self.why_no_winner()] };
        let value = best.mean(&self.objective).map(|mean| quantity(&self.objective, mean));
        let (title, value) = (self.title(best), value.unwrap_or_default());
        let mut findings = vec![format!("{title} wins, with {} at {value}.", self.objective)];
        findings.extend(self.lead());
        let caveat = self.rows.iter().find_map(|row| row.scale.caveat());
        findings.extend(caveat.map(|caveat| caveat + " At full size another candidate may win."));
        if self.rows.iter().any(|row| !row.is_confirmed()) {
            findings.push(format!(
                "Approximate: within the flow level's likely error, no candidate that was only screened beats the winner by more than {}%.",
                (1e4 * self.tolerance).round() / 100.0
            ));
        }
        if !self.front_is_settled {
            findings.push("Below the winner's cost, some that were only screened may beat the front: a limit on cost settles that.".into());
        }
        if self.seeds == 1 && self.objective == self.speed {
            findings.push(
                "With one seed, the interval leaves out the luck of the hash: --seeds 3 adds it."
                    .into(),
            );
        }
        findings
    }

    fn why_no_winner(&self) -> String {
        let has_value = |row: &Candidate| row.mean(&self.objective).is_some();
        if self.rows.is_empty() || self.rows.iter().any(has_value) && !self.limits.is_empty() {
            "No candidate meets the limits.".to_owned()
        } else {
            format!("No candidate ran to its end with a value for {}.", self.objective)
        }
    }

    fn lead(&self) -> Option<String> {
        let (second, margin, error) = (self.runner_up.as_ref()?, self.margin?, self.margin_error?);
        if margin == 0.0 && self.objective != self.speed {
            let (second, speed) = (self.title(second), &self.speed);
            return Some(format!("It ties with {second}, and is no worse in {speed}."));
        }
        let caveat = if margin > error.max(LEAST_SHOWN) { "" } else { ", so the two may be equal" };
        let (second, margin, error) = (self.title(second), 100.0 * margin, 100.0 * error);
        Some(format!("It leads {second} by {margin:.1}% ± {error:.1}%{caveat}."))
    }

    /// A candidate's name in a sentence.
    pub(crate) fn title(&self, row: &Candidate) -> String {
        let scenario = self.needs_scenario_column().then(|| row.scenario.clone());
        let values = row.values.iter().map(|(key, value)| format!("{key}={value}"));
        Vec::from_iter(scenario.into_iter().chain(values)).join(" ")
    }

    /// The headings and the cells for `rows`.
    pub(crate) fn table(&self, rows: &[Candidate]) -> (Vec<String>, Vec<Vec<String>>) {
        let mut headings =
            Vec::from_iter(self.needs_scenario_column().then(|| "scenario".to_owned()));
        let names = rows.iter().take(1).flat_map(|row| row.values.keys().chain(row.metrics.keys()));
        headings.extend(names.cloned().chain(["level".to_owned()]));
        let cells = |row: &Candidate| {
            let mut cells = self.labels(row);
            cells.extend(row.metrics.iter().map(|(field, it)| {
                it.mean.map_or("-".to_owned(), |mean| {
                    with_interval(field, mean, it.ci95.filter(|&half| half > 0.0))
                })
            }));
            let note = match row {
                Candidate { incomplete: 1.., .. } => ", incomplete",
                Candidate { meets_limits: false, .. } if !self.limits.is_empty() => {
                    ", beyond a limit"
                }
                Candidate { is_bound: true, .. } => ", at best",
                _ => "",
            };
            cells.push(format!("{}{note}", row.fidelity));
            cells
        };
        (headings, rows.iter().map(cells).collect())
    }

    fn labels(&self, row: &Candidate) -> Vec<String> {
        let scenario = self.needs_scenario_column().then_some(&row.scenario);
        scenario.into_iter().chain(row.values.values()).cloned().collect()
    }

    fn needs_scenario_column(&self) -> bool {
        let Some(first) = self.rows.first() else { return false };
        first.values.is_empty() || self.rows.iter().any(|row| row.scenario != first.scenario)
    }
}
