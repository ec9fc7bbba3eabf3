//! `packetloom inspect`.

mod exports;
mod facts;
mod measurements;
mod topology;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use packetloom_formats::{Content, Format};
use packetloom_report::human;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Environment, Example, Overrides};
use crate::{Document, Error, Result, Scenario};

pub use facts::{FlowSizeFacts, JobLogFacts, ModelFacts, ScenarioFacts, TraceFacts};
pub use measurements::{MeasuredRun, MeasurementFacts};
pub use topology::{DomainLevel, TopologyFacts};

const NO_TOPOLOGY: &str = "prices and exports need a topology, which this input is not";

/// How to [`inspect()`] an input. The paths are only for a topology.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
#[non_exhaustive]
pub struct InspectOptions {
    /// The file's format, if its content does not tell.
    #[cfg_attr(feature = "cli", arg(long))]
    pub format: Option<Format>,
    /// Set a scenario key that the file leaves open, such as server.gpus=8.
    #[cfg_attr(feature = "cli", arg(long, value_name = "KEY=VALUE"))]
    pub set: Vec<String>,
    /// A price list like topologies/prices.toml, in place of that one.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", help_heading = "For a topology"))]
    pub prices: Option<PathBuf>,
    /// Write a drawing.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", help_heading = "For a topology"))]
    pub svg: Option<PathBuf>,
    /// Write a Graphviz graph.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", help_heading = "For a topology"))]
    pub dot: Option<PathBuf>,
    /// Write an edge list for the ns-3 RDMA model.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", help_heading = "For a topology"))]
    pub ns3: Option<PathBuf>,
    /// Write the placement domains as a Slurm topology.conf.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", help_heading = "For a topology"))]
    pub slurm: Option<PathBuf>,
}

/// Facts about an input of any kind.
#[derive(Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Inspection {
    /// A topology.
    Topology(Box<TopologyFacts>),
    /// A trace.
    Trace(TraceFacts),
    /// A job log.
    JobLog(JobLogFacts),
    /// A distribution of flow sizes.
    FlowSizes(FlowSizeFacts),
    /// The output of nccl-tests.
    Measurements(MeasurementFacts),
    /// A model's `config.json`.
    Model(ModelFacts),
    /// A scenario.
    Scenario(ScenarioFacts),
}

/// Finds facts about a file of any known format, `example:NAME`, or `KIND:key=value,…`.
pub fn inspect(input: String, options: InspectOptions, env: &Environment) -> Result<Inspection> {
    let (path, format) = (Path::new(&input), options.format);
    let content = format.map_or_else(|| content_of(&input), |format| Ok(format.content()))?;
    if !options.set.is_empty() && !matches!(content, Content::Topology | Content::Scenario) {
        env.warn(["--set has no effect, because this is neither a topology nor a scenario"]);
    }
    Ok(match content {
        Content::Topology => {
            let scenario = options.resolve(Document::default(), Some(input.clone()), env)?;
            Inspection::Topology(Box::new(topology::inspect(&scenario, &options)?))
        }
        _ if options.needs_topology() => return Err(Error::input(NO_TOPOLOGY)),
        Content::Trace => Inspection::Trace(facts::of_trace(path, format, env)?),
        Content::JobLog => Inspection::JobLog(facts::of_job_log(path, format, env)?),
        Content::FlowSizes => Inspection::FlowSizes(facts::of_flow_sizes(path, env)?),
        Content::Measurements => Inspection::Measurements(measurements::inspect(path, env)?),
        Content::Model => Inspection::Model(facts::of_model(path, env)?),
        Content::Scenario => inspect_scenario(super::open(path)?, options, env)?,
        _ => return Err(Error::input(format!("{input}: this kind of file cannot be inspected"))),
    })
}

/// The same for a scenario that is in no file.
pub fn inspect_scenario(
    scenario: Document,
    options: InspectOptions,
    env: &Environment,
) -> Result<Inspection> {
    if options.needs_topology() {
        return Err(Error::input(NO_TOPOLOGY));
    }
    Ok(Inspection::Scenario(facts::of_scenario(options.resolve(scenario, None, env)?)))
}

impl InspectOptions {
    fn needs_topology(&self) -> bool {
        self.prices.is_some() || self.exports().next().is_some()
    }

    fn resolve(
        &self,
        mut document: Document,
        topology: Option<String>,
        env: &Environment,
    ) -> Result<Scenario> {
        let (format, set) = (self.format, self.set.clone());
        Overrides { topology, format, set, ..Overrides::default() }.apply(&mut document)?;
        let scenario = Scenario::resolve(&document, &env.registry)?;
        env.warn(scenario.ignored_tables().iter().chain(scenario.warnings()));
        Ok(scenario)
    }
}

fn content_of(input: &str) -> Result<Content> {
    let path = Path::new(input);
    if input.to_lowercase().ends_with(".toml") || input.starts_with(Example::PREFIX) {
        return Ok(Content::Scenario);
    } else if !path.exists() {
        return Ok(Content::Topology);
    }
    match Format::of_path(path) {
        Err(_) if Document::open(path).is_ok_and(|keys| !keys.is_empty()) => Ok(Content::Scenario),
        format => Ok(format.map_err(Error::input)?.content()),
    }
}

impl Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topology(facts) => facts.fmt(f),
            Self::Measurements(facts) => facts.fmt(f),
            _ => f.write_str(&listing(&json!(self))),
        }
    }
}

/// A line for each fact. Those in an inner table have a dotted name.
fn listing(facts: &Value) -> String {
    let mut lines = Vec::new();
    flatten("", facts, &mut lines);
    let width = lines.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    lines.iter().map(|(name, value)| format!("{name:<width$}  {value}\n")).collect()
}

fn flatten(name: &str, value: &Value, lines: &mut Vec<(String, String)>) {
    let inner = |part: &str| format!("{name}.{part}").trim_start_matches('.').to_owned();
    let text = match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(key, field)| flatten(&inner(key), field, lines));
        }
        Value::Array(items) => {
            return items
                .iter()
                .enumerate()
                .for_each(|(at, item)| flatten(&inner(&at.to_string()), item, lines));
        }
        Value::Null => return,
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Number(number) if number.is_f64() => {
            human::number(number.as_f64().unwrap_or_default())
        }
        other => other.to_string(),
    };
    lines.push((name.to_owned(), text));
}
