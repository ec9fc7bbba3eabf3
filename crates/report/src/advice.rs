//! What `packetloom place` found.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{TextTable, human};

/// Where one more job should go.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Advice {
    /// The version of Packetloom that made it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// The placement policy.
    pub policy: String,
    /// `flow`, `hybrid` or `packet`.
    pub fidelity: String,
    /// The job's GPUs.
    pub gpus: u32,
    /// What jobs were taken to send, a line for each class of sizes.
    pub traffic: Vec<String>,
    /// The place to take.
    #[serde(flatten)]
    pub best: Choice,
    /// The next best places, the better first.
    pub alternatives: Vec<Choice>,
    /// What was printed as warnings.
    pub warnings: Vec<String>,
}

/// One place for a job, and what would come of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Choice {
    /// The hosts in Slurm's form, for `sbatch --nodelist`.
    pub hostlist: String,
    /// Their names, in rank order.
    pub hosts: Vec<String>,
    /// The racks that they span.
    pub racks: u32,
    /// The job's running time there, over its time alone and ideally placed.
    pub slowdown: f64,
    /// The GPU-hours that each hour of it would lose to the network, its neighbours' included.
    pub gpus_lost: f64,
    /// The running jobs with which it would share a link.
    pub neighbours: Vec<Neighbour>,
}

/// A running job that a new one would meet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its name or number.
    pub name: String,
    /// Its GPUs.
    pub gpus: u32,
    /// Its slowdown now.
    pub slowdown_before: f64,
    /// Its slowdown beside the new job.
    pub slowdown_after: f64,
}

impl Neighbour {
    /// From its parts.
    pub fn new(name: &str, gpus: u32, slowdown_before: f64, slowdown_after: f64) -> Self {
        Self { name: name.to_owned(), gpus, slowdown_before, slowdown_after }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (best, times) = (&self.best, |slowdown: f64| format!("{slowdown:.3}×"));
        let [gpus, hosts, racks] = [
            (self.gpus.into(), "GPU"),
            (best.hosts.len() as u64, "host"),
            (best.racks.into(), "rack"),
        ]
        .map(|(count, noun)| human::counted(count, noun));
        writeln!(f, "{}\n", best.hostlist)?;
        writeln!(
            f,
            "{gpus} on {hosts} in {racks}, by {}, with a slowdown of {}.",
            self.policy,
            times(best.slowdown)
        )?;
        if best.neighbours.is_empty() {
            writeln!(f, "It shares no link with a running job.")?;
        } else {
            let mut table = TextTable::new(["neighbour", "GPUs", "before", "after"]);
            for it in &best.neighbours {
                let name = it.name.replace(char::is_control, " ");
                table.row([
                    name,
                    it.gpus.to_string(),
                    times(it.slowdown_before),
                    times(it.slowdown_after),
                ]);
            }
            write!(f, "\n{table}")?;
        }
        if !self.alternatives.is_empty() {
            let headings = ["choice", "slowdown", "neighbours", "GPUs lost", "hosts"];
            let mut table = TextTable::new(headings).with_text_columns([4]);
            for (rank, it) in (1..).zip([best].into_iter().chain(&self.alternatives)) {
                let (neighbours, lost) =
                    (it.neighbours.len().to_string(), format!("{:.2}", it.gpus_lost));
                table.row([
                    rank.to_string(),
                    times(it.slowdown),
                    neighbours,
                    lost,
                    it.hostlist.clone(),
                ]);
            }
            write!(f, "\n{table}")?;
        }
        writeln!(f, "\nTimed at the {} level.", self.fidelity)?;
        self.traffic.iter().try_for_each(|class| writeln!(f, "Assumed traffic {class}."))
    }
}
