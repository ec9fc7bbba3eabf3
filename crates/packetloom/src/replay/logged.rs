//! The traffic that a log states for its own jobs, laid over the class of each.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexSet;
use packetloom_replay::log::{JobLog, LoggedJob};
use serde_json::json;

use super::programs::{Class, Programs};
use crate::Document;
use crate::document::Resolved;
use crate::error::{Error, Result};
use crate::scenario::{self, short_name};

/// The keys that each make a job one of their kind.
const KINDS: [&str; 3] = ["collective", "pattern", "training"];
const MODEL: &str = "training.model";

impl Programs {
    /// Adds a class for each kind of traffic in `log`, which was read from `path`. Returns warnings.
    pub fn add_logged(&mut self, log: &JobLog, path: &Path) -> Result<Vec<String>> {
        let (assumed, mut made) = (self.classes.len(), BTreeMap::new());
        let (mut warnings, mut first_label) = (IndexSet::new(), None);
        for job in &log.jobs {
            let min_gpus = |&class: &usize| self.classes[class].read.keys.min_gpus;
            let base =
                (0..assumed).filter(|class| min_gpus(class) <= job.size).max_by_key(min_gpus);
            if let Some(kind) = job.traffic.filter(|&kind| !made.contains_key(&(kind, base))) {
                let (traffic, base_class) =
                    (&log.traffic[kind], base.map(|base| &self.classes[base]));
                let mut class = self.read_logged(job, &traffic.keys, base_class);
                let (training, others): (Vec<_>, Vec<_>) =
                    traffic.keys.iter().cloned().partition(|(key, _)| key.starts_with("training."));
                // Logs have long had a column `model` that only labels a job.
                if let (Err(_), [(MODEL, label)]) = (&class, &training[..]) {
                    class = self.read_logged(job, &others, base_class);
                    first_label.get_or_insert((traffic.line, label.clone()));
                }
                let at_line = |error: Error| {
                    let (path, line, problem) = (path.display(), traffic.line, error.message());
                    Error::input(format!(
                        "{path}:{line}: the traffic of job \"{}\": {problem}",
                        job.name
                    ))
                    .help(
                        error
                            .advice()
                            .unwrap_or("a column with the name of a job's key is read as that key"),
                    )
                };
                made.insert((kind, base), self.classes.len());
                self.classes.push(class.map_err(at_line)?);
            }
            let class = job.traffic.map(|kind| made[&(kind, base)]).or(base);
            if job.comm_fraction > Some(0.0)
                && class.is_some_and(|it| self.classes[it].read.traffic.has_period())
            {
                warnings.insert(scenario::Class::OWN_COMPUTE.to_owned());
            }
        }
        warnings.extend(first_label.map(|(line, label)| {
            format!(
                "{}:{line}: `model` is taken as a mere label where, like {label:?}, it is no preset \
                 or stands beside a `collective`",
                short_name(path)
            )
        }));
        Ok(Vec::from_iter(warnings))
    }

    fn read_logged(
        &self,
        job: &LoggedJob,
        keys: &[(&str, String)],
        base: Option<&Class>,
    ) -> Result<Class> {
        let inherited = base.map(|base| inherited(base, keys)).unwrap_or_default();
        let mut document =
            Document::parse("its class", &toml::to_string(&inherited).map_err(Error::failure)?)?;
        keys.iter().try_for_each(|(key, value)| document.set(&format!("{key}={value}")))?;
        let mut table = document.to_table();
        table.default_to("min_gpus", "0");
        let read =
            scenario::Class::read(&mut table, Some(job.size), &mut self.context(&mut Vec::new()))?;
        Ok(Class::new(read, job.traffic, table.finish()?.resolved))
    }
}

/// The keys of `base` that still hold for a job that states `keys`.
fn inherited(base: &Class, keys: &[(&str, String)]) -> Resolved {
    let changes_kind = keys.iter().any(|(key, value)| {
        let table = key.split('.').next().unwrap_or(key);
        KINDS.contains(&table)
            && base.keys.get(table).is_none_or(|own| own.is_string() && own != value)
    });
    let mut inherited = if changes_kind { Resolved::new() } else { base.keys.clone() };
    inherited.insert("min_gpus".into(), base.read.keys.min_gpus.into());
    // A class that sends nothing does not silence a job that says what it sends.
    let share = base.read.keys.comm_fraction.filter(|&share| share > 0.0 || keys.is_empty());
    inherited.extend(share.map(|share| ("comm_fraction".into(), json!(share))));
    inherited
}
