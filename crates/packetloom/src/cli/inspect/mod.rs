//! `packetloom inspect`: one file for each kind of input.

mod exports;
mod flow_sizes;
mod job_log;
mod scenario;
mod topology;
mod trace;

use std::path::Path;

use packetloom_formats::{Content, Format};
use packetloom_report::human;
use serde_json::Value;

use super::options::ScenarioOptions;
use super::{Exit, terminal};
use crate::error::{Error, Result};
use crate::{Document, Registry, examples};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  packetloom inspect fat-tree:radix=16,oversubscription=2
  packetloom inspect traces/pipeline.goal --json")]
pub(super) struct Args {
    /// A file of any format that Packetloom reads, or a topology as KIND:key=value,…
    #[arg(value_name = "FILE|T", value_hint = clap::ValueHint::AnyPath)]
    input: String,
    /// The file's format, if its content does not tell.
    #[arg(long)]
    format: Option<Format>,
    /// Set a scenario key that the file leaves open, such as server.gpus=8.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print one JSON document in place of the list.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    topology: topology::Options,
}

pub(super) fn execute(args: &Args, registry: &Registry) -> Result<Exit> {
    let content = args.content()?;
    if !args.set.is_empty() && !matches!(content, Content::Topology | Content::Scenario) {
        terminal::warn(["--set has no effect, because this is neither a topology nor a scenario"]);
    }
    let facts = match content {
        Content::Topology => return topology::execute(args, registry),
        _ if args.topology.is_used() => {
            return Err(Error::input(
                "prices and exports need a topology, which this input is not",
            ));
        }
        Content::Trace => trace::facts(args)?,
        Content::JobLog => job_log::facts(args)?,
        Content::FlowSizes => flow_sizes::facts(args)?,
        Content::Scenario => scenario::facts(args, registry)?,
        _ => {
            return Err(Error::input(format!(
                "{}: this kind of file cannot be inspected",
                args.input
            )));
        }
    };
    if args.json { terminal::print_json(&facts) } else { terminal::print(listing(&facts)) }
}

impl Args {
    fn content(&self) -> Result<Content> {
        let path = Path::new(&self.input);
        match self.format {
            Some(format) => Ok(format.content()),
            None if self.input.to_lowercase().ends_with(".toml")
                || self.input.starts_with(examples::PREFIX) =>
            {
                Ok(Content::Scenario)
            }
            None if path.exists() => match Format::of_path(path) {
                Err(_) if Document::open(path).is_ok_and(|keys| !keys.is_empty()) => {
                    Ok(Content::Scenario)
                }
                format => Ok(format.map_err(Error::input)?.content()),
            },
            None => Ok(Content::Topology),
        }
    }

    /// The options of a run that has nothing but this input.
    fn options(&self) -> ScenarioOptions {
        ScenarioOptions { format: self.format, set: self.set.clone(), ..ScenarioOptions::default() }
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
