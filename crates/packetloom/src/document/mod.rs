//! A scenario as it was written, before anything in it is checked.

mod deserializer;
mod node;
mod overrides;
mod single_job;
mod suggest;
mod table;
mod unused;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use packetloom_formats::{Format, Warning, ns3, record_inputs};
use packetloom_units::Bytes;

use crate::error::{Error, Origin, Result, Source};
use node::{Entries, Entry, Node, Value};
use overrides::OptionText;

pub(crate) use overrides::{LISTS, split_outside_brackets};
pub(crate) use suggest::suggestion;
pub(crate) use table::{Finished, Resolved, Table};

/// The longest scenario. One that pins each of a million hosts takes half of it.
const LONGEST: Bytes = Bytes::from_mib(16);

/// The keys of a scenario, from a file and from the command line. Later settings win.
///
/// Every key remembers where it was written, so an error found later can show the line.
#[derive(Clone, Debug, Default)]
pub struct Document {
    entries: Entries,
    files: Vec<PathBuf>,
    /// From translating another tool's file.
    pub(crate) warnings: Vec<String>,
}

impl Document {
    /// The name of the job that [`Document::set_trace`] adds.
    pub(crate) const TRACE_JOB: &str = "trace";

    /// Reads a scenario file, or a config file of the ns-3 RDMA model. Paths in it are relative to its folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (document, read) = record_inputs(|| Self::read(path.as_ref()));
        Ok(Self { files: read.into_iter().map(|file| file.path).collect(), ..document? })
    }

    fn read(path: &Path) -> Result<Self> {
        let file = packetloom_formats::Source::open(path).map_err(Error::input)?;
        let directory = path.parent().unwrap_or(path).to_owned();
        let source = Source {
            name: file.name().into(),
            text: file.text().into(),
            directory: directory.clone(),
        };
        Self::from_source(source).or_else(|error| match Format::of(&file) {
            _ if file.name().ends_with(".toml") => Err(error),
            Ok(Format::Ns3Config) => Self::from_ns3_config(&file, directory),
            Ok(format) => Err(not_a_scenario(path, format)),
            Err(_) => Err(error),
        })
    }

    fn from_ns3_config(file: &packetloom_formats::Source, directory: PathBuf) -> Result<Self> {
        let parsed = ns3::config_as_scenario(file, &directory).map_err(Error::input)?;
        let name = format!("{} as a scenario", file.name());
        let document = Self::from_source(Source { name, text: parsed.value, directory })?;
        // Warnings are stored with the results, which hold no absolute path.
        let short = crate::scenario::short_name(file.name().as_ref());
        let shorten = |warning: &Warning| warning.to_string().replace(file.name(), &short);
        Ok(Self { warnings: parsed.warnings.iter().map(shorten).collect(), ..document })
    }

    /// Parses `text`, which messages call `name`. Paths are relative to the working directory.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        Self::from_source(Source { name: name.into(), text: text.into(), directory: "".into() })
    }

    fn from_source(source: Source) -> Result<Self> {
        if source.text.len() as u64 > LONGEST.get() {
            return Err(Error::input(format!("{}: a scenario is at most {LONGEST}", source.name)));
        }
        Ok(Self { entries: node::parse(&Arc::new(source))?, ..Self::default() })
    }

    /// Does what `--set` does, with a setting such as `job.train.size=64MiB`.
    pub fn set(&mut self, setting: &str) -> Result<()> {
        self.set_as("--set", setting)
    }

    /// As [`Document::set`], for a setting that came from another `option`.
    pub(crate) fn set_as(&mut self, option: &str, setting: &str) -> Result<()> {
        OptionText::new(option, setting).apply(&mut self.entries, 0)
    }

    /// Sets `key` to exactly `text`, such as a path, however it might otherwise be read.
    pub(crate) fn set_text(&mut self, option: &str, key: &str, text: &str) -> Result<()> {
        OptionText::new(option, text).assign_to(&mut self.entries, key)
    }

    /// Replaces `[topology]` with a file, or with `KIND:key=value,…`.
    pub fn set_topology(&mut self, topology: &str) -> Result<()> {
        let typed = OptionText::new("--topology", topology);
        let table = Entry::new(Value::Table(typed.to_topology()?), &typed.origin());
        self.entries.insert("topology".to_owned(), table);
        Ok(())
    }

    /// Adds a job that replays the file at `path`, or gives that job another file.
    pub fn set_trace(&mut self, path: &str) -> Result<()> {
        let typed = OptionText::new("--trace", path);
        let origin = typed.origin();
        let jobs = self.entries.entry("job".to_owned());
        let jobs = &mut jobs.or_insert_with(|| Entry::new(Value::List(vec![]), &origin)).node;
        let Value::List(jobs) = &mut jobs.value else {
            return Err(jobs.origin.error("`job` is a list of tables: start each with [[job]]"));
        };
        let is_trace_job = |&at: &usize| overrides::item_name(jobs, "job", at) == Self::TRACE_JOB;
        let index = (0..jobs.len()).find(is_trace_job).unwrap_or(jobs.len());
        if index == jobs.len() {
            let name = Entry::new(Value::Text(Self::TRACE_JOB.to_owned()), &origin);
            jobs.push(Node { value: Value::Table([("name".to_owned(), name)].into()), origin });
        }
        if let Value::Table(job) = &mut jobs[index].value {
            job.insert("trace".to_owned(), typed.as_text_entry());
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether the dotted `key` was written.
    pub fn has(&self, key: &str) -> bool {
        node::has(&self.entries, key)
    }

    /// The file that it was read from, and any that were read to translate that.
    pub(crate) fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Where a dotted key has its value, or else where its table starts.
    pub(crate) fn origin(&self, key: &str) -> Origin {
        node::along(&self.entries, key).last().map(|node| node.origin.clone()).unwrap_or_default()
    }

    /// The top-level table, ready to be read.
    pub(crate) fn to_table(&self) -> Table {
        Table::new(String::new(), self.entries.clone(), Origin::default())
    }
}

fn not_a_scenario(path: &Path, format: Format) -> Error {
    Error::input(format!("{}: expected a scenario in TOML, found {format}", path.display()))
        .help("give a trace with --trace and a topology with --topology")
}
