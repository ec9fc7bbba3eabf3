//! What was simulated, in words, from the stored scenario.

use indexmap::{IndexMap, IndexSet};
use toml::{Table, Value};

use super::Result;
use super::page::Fact;
use super::stored::Stored;
use super::svg::shortened;
use crate::{Description, human};

const FILE: &str = "scenario.toml";
/// The most jobs or faults that are listed.
const LINES: usize = 8;
const LONGEST_VALUE: usize = 60;

/// A folder's scenario. Without one it has nothing to say.
pub(super) struct Setup(Table);

/// One of its tables, if it is there.
#[derive(Clone, Copy)]
struct Keys<'a>(Option<&'a Table>);

/// The fabric, the transport, the jobs and the faults of a `scenario` in TOML, as lines under their
/// titles. The jobs of a replay are its log.
pub fn describe(scenario: &str, is_replay: bool) -> Description {
    let setup = Setup(scenario.parse().unwrap_or_default());
    let [placement, replay] = ["placement", "replay"].map(|it| setup.root().table(it));
    let facts = match is_replay {
        true => setup.of_cluster(
            Vec::from_iter(setup.log()),
            joined([placement.text("policy"), replay.say("scheduler", "from a {} queue")]),
        ),
        false => setup.of_jobs(None, |_| None),
    };
    let level = replay.text("fidelity").filter(|_| is_replay).map(|name| level(&name));
    facts
        .into_iter()
        .chain(level)
        .filter(|it| !it.lines.is_empty())
        .map(|it| (it.label, it.lines))
        .collect()
}

pub(super) fn described(description: &Description) -> impl Iterator<Item = Fact> {
    description.iter().map(|(label, lines)| Fact::new(label, lines.iter().cloned()))
}

impl Setup {
    pub(super) fn read(stored: &Stored<'_>) -> Result<Self> {
        stored.text(FILE)?.parse().map(Self).map_err(|error| stored.error(FILE, error))
    }

    fn root(&self) -> Keys<'_> {
        Keys(Some(&self.0))
    }

    /// Of a scenario with jobs of its own. `gpus_of` knows a job's size from its name.
    pub(super) fn of_jobs(
        &self,
        counts: Option<String>,
        gpus_of: impl Fn(&str) -> Option<u32>,
    ) -> [Fact; 6] {
        let ([fabric, servers], [jobs, placement]) = (self.hardware(counts), self.jobs(gpus_of));
        [fabric, servers, self.transport(), jobs, placement, self.faults()]
    }

    /// Of a cluster that runs these `jobs`, with their `placement`.
    pub(super) fn of_cluster(&self, jobs: Vec<String>, placement: Option<String>) -> [Fact; 6] {
        let ([fabric, servers], placement) =
            (self.hardware(None), Fact::new("Placement", placement));
        [fabric, servers, self.transport(), Fact::new("Jobs", jobs), placement, self.faults()]
    }

    /// Of one job's collective, which is called as `calls` says.
    pub(super) fn of_collective(&self, calls: String) -> [Fact; 6] {
        let [_, placement] = self.jobs(|_| None);
        self.of_cluster(vec![calls], placement.lines.into_iter().next())
    }

    pub(super) fn seed(&self) -> Option<u64> {
        self.root().count("seed")
    }

    /// The fabric, with a line of `counts` if they are known, and its servers.
    fn hardware(&self, counts: Option<String>) -> [Fact; 2] {
        let [topology, server, scale_up] =
            ["topology", "server", "scale_up"].map(|it| self.root().table(it));
        let mut unsaid = vec!["kind"];
        if topology.count("sites") == Some(1) {
            unsaid.extend(["sites", "site_latency"]);
        }
        let shape =
            topology.text("kind").map(|kind| format!("{kind}: {}", topology.listed(&unsaid)));
        let shape = shape.or(topology.say("file", "read from {}"));
        let gpu = server.text("gpu").map_or(String::new(), |model| model.to_uppercase() + " ");
        let gpus = server.count("gpus").map(|gpus| human::counted(gpus, &(gpu + "GPU")) + " each");
        let is_joined =
            server.count("gpus").unwrap_or(1) * scale_up.count("hosts").unwrap_or(1) > 1;
        let servers = joined([
            gpus,
            server.count("nics").map(|nics| human::counted(nics, "NIC")),
            scale_up.say("rate", "scale-up at {} a GPU").filter(|_| is_joined),
            scale_up.counted_above_one("hosts", "server").map(|servers| servers + " in a domain"),
        ]);
        [Fact::new("Fabric", shape.into_iter().chain(counts)), Fact::new("Servers", servers)]
    }

    fn transport(&self) -> Fact {
        let [switch, nic, routing] = ["switch", "nic", "routing"].map(|it| self.root().table(it));
        let control = nic.say("congestion_control", "{} congestion control");
        let line = joined([
            self.root().say("preset", "the {} preset"),
            switch.say("model", "{} switches"),
            switch.say("flow_control", "{} flow control"),
            control.map(|words| words.replace("none ", "no ")),
            nic.say("recovery", "{} recovery"),
            routing
                .text("balance")
                .zip(routing.text("paths"))
                .map(|(how, paths)| format!("{how} over {paths} paths")),
            nic.say("mtu", "{} packets"),
        ]);
        Fact::new("Transport", line)
    }

    fn jobs(&self, gpus_of: impl Fn(&str) -> Option<u32>) -> [Fact; 2] {
        let jobs = self.root().tables("job");
        let mut lines = at_most(&jobs, |job| {
            let name = job.text("name").unwrap_or_default();
            let gpus = gpus_of(&name).or_else(|| gpus_of(&format!("{name}-0")));
            let gpus = gpus.map(u64::from).or(job.count("gpus"));
            let copies = job.count("count").filter(|&count| count > 1);
            let copies = copies.map_or(String::new(), |count| format!(" × {count}"));
            let parts = joined([
                traffic(job),
                gpus.map(|gpus| format!("on {}", human::counted(gpus, "GPU"))),
                job.counted_above_one("iterations", "iteration"),
                job.unless_zero("start").map(|start| format!("from {start}")),
            ]);
            format!("{name}{copies}: {}", parts.unwrap_or_default())
        });
        let scale = self.root().text("scale").filter(|scale| scale != "1");
        lines.extend(
            scale.map(|scale| format!("with all sizes and compute times multiplied by {scale}")),
        );
        let policy = self.root().table("placement").text("policy");
        // With no policy, a trace may keep its own GPU numbers.
        let policy = policy
            .or(jobs.iter().all(|job| job.get("trace").is_none()).then(|| "first-fit".into()));
        let placement = match jobs.iter().filter(|job| job.text("hosts").is_some()).count() {
            0 => policy.filter(|_| !jobs.is_empty()),
            pinned if pinned == jobs.len() => Some("every job is pinned to its hosts".into()),
            _ => joined([
                Some("some jobs are pinned".into()),
                policy.map(|it| it + " for the others"),
            ]),
        };
        [Fact::new("Jobs", lines), Fact::new("Placement", placement)]
    }

    /// The log of a replay.
    pub(super) fn log(&self) -> Option<String> {
        let replay = self.root().table("replay");
        let log = replay.text("log")?;
        let rescaled = replay.say("load", ", with its arrivals rescaled to a load of {}");
        Some(match replay.table(&log) {
            Keys(None) => format!("the log {log}{}", rescaled.unwrap_or_default()),
            generator => format!("a generated {log} log: {}", generator.listed(&[])),
        })
    }

    fn faults(&self) -> Fact {
        let mut lines = at_most(&self.root().tables("fault"), |fault| {
            let link = fault.say("link", "link {}").map(|ends| ends.replace(", ", " – "));
            let place = link.or(fault.say("switch", "switch {}")).or(fault.say("host", "host {}"));
            let start = fault.unless_zero("at").unwrap_or("the start".into());
            let until = fault.say("until", " until {}").unwrap_or_default();
            let effect = fault.listed(&["link", "switch", "host", "at", "until"]);
            format!("{}: {effect}, from {start}{until}", place.unwrap_or_default())
        });
        if lines.is_empty() && !self.0.is_empty() {
            lines.push("none".into());
        }
        Fact::new("Faults", lines)
    }
}

/// The scenarios and the varied keys of some `rows`.
pub(super) fn variants<'a>(
    rows: impl Iterator<Item = (&'a String, &'a IndexMap<String, String>)>,
) -> [Fact; 2] {
    let (mut scenarios, mut varied) = (IndexSet::new(), IndexMap::<_, IndexSet<_>>::new());
    for (scenario, values) in rows {
        scenarios.insert(scenario);
        values.iter().for_each(|(key, value)| _ = varied.entry(key).or_default().insert(value));
    }
    let listed = |values: IndexSet<&String>| human::list(&Vec::from_iter(values));
    let varied = varied.into_iter().map(|(key, values)| format!("{key}: {}", listed(values)));
    [
        Fact::new("Scenarios", (!scenarios.is_empty()).then(|| listed(scenarios))),
        Fact::new("Varied", varied),
    ]
}

/// The level of detail, by the name that results give it.
pub(super) fn level(name: &str) -> Fact {
    let meaning = match name {
        "packet" => ": every packet is simulated",
        "hybrid" => ", which is approximate: of a large run, only samples run as packets",
        "sampled" => ", which is approximate: the flow level, with samples checked at a finer one",
        "flow" => ", which is approximate: links are shared fairly, and there are no packets",
        _ => "",
    };
    Fact::new("Level", [format!("{name}{meaning}")])
}

pub(super) fn version(version: &str, seed: Option<u64>) -> Fact {
    let seed = seed.map_or(String::new(), |seed| format!(", with seed {seed}"));
    Fact::new("Version", [format!("Packetloom {version}{seed}")])
}

fn traffic(job: Keys<'_>) -> Option<String> {
    let (training, size) = (job.table("training"), job.say("size", " of {}").unwrap_or_default());
    let algorithm = job.text("algorithm").filter(|name| name != "auto").map(|name| name + " ");
    let split = ["tp", "cp", "pp", "vpp", "dp", "ep"].map(|key| {
        training.count(key).filter(|&ways| ways > 1).map(|ways| format!("{key} {ways}"))
    });
    let collective =
        job.text("collective").map(|name| algorithm.unwrap_or_default() + &name + &size);
    joined([
        collective.or(job.say("pattern", "{} traffic").map(|pattern| pattern + &size)),
        job.say("load", "at load {}"),
        job.unless_zero("compute").map(|time| format!("after {time} of compute")),
        job.say("trace", "the trace {}"),
        training.0.and(training.say("model", "training {}").or(Some("training".into()))),
        joined(split),
        training
            .count("microbatches")
            .filter(|&count| count > 1)
            .map(|count| format!("{count} microbatches")),
        training.say("layers", "{} layers"),
        training.say("global_batch", "batches of {}"),
        training.text("schedule"),
        training.text("precision"),
    ])
}

fn joined(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", ")).filter(|text| !text.is_empty())
}

fn at_most(tables: &[Keys<'_>], line: impl Fn(Keys<'_>) -> String) -> Vec<String> {
    let rest = tables.len().saturating_sub(LINES);
    let rest = (rest > 0).then(|| format!("and {rest} more, which {FILE} lists"));
    tables.iter().copied().take(LINES).map(line).chain(rest).collect()
}

impl<'a> Keys<'a> {
    fn get(self, key: &str) -> Option<&'a Value> {
        self.0?.get(key)
    }

    fn table(self, key: &str) -> Self {
        Self(self.get(key).and_then(Value::as_table))
    }

    fn tables(self, key: &str) -> Vec<Self> {
        let items = self.get(key).and_then(Value::as_array).into_iter().flatten();
        items.map(|item| Self(item.as_table())).collect()
    }

    fn count(self, key: &str) -> Option<u64> {
        u32::try_from(self.get(key)?.as_integer()?).ok().map(u64::from)
    }

    fn counted_above_one(self, key: &str, noun: &str) -> Option<String> {
        self.count(key).filter(|&count| count > 1).map(|count| human::counted(count, noun))
    }

    fn text(self, key: &str) -> Option<String> {
        self.get(key).map(|value| shortened(&plain(value), LONGEST_VALUE))
    }

    fn unless_zero(self, key: &str) -> Option<String> {
        self.text(key).filter(|quantity| quantity.contains(|c| matches!(c, '1'..='9')))
    }

    /// `phrase`, with the key's value for its `{}`.
    fn say(self, key: &str, phrase: &str) -> Option<String> {
        self.text(key).map(|value| phrase.replace("{}", &value))
    }

    /// Each key and its value, but for those that are off and the `known` ones.
    fn listed(self, known: &[&str]) -> String {
        let keys = self.0.into_iter().flatten().filter(|(key, _)| !known.contains(&key.as_str()));
        let pairs = keys.map(|(key, value)| match value {
            Value::Boolean(is_on) => is_on.then(|| key.replace('_', " ")),
            _ => Some(format!(
                "{} {}",
                key.replace('_', " "),
                self.text(key).filter(|it| !it.is_empty())?
            )),
        });
        joined(pairs).unwrap_or_default()
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim_start_matches("inputs/").to_owned(),
        Value::Float(number) => number.to_string(),
        Value::Array(items) => {
            Vec::from_iter(items.iter().take(LONGEST_VALUE).map(plain)).join(", ")
        }
        other => other.to_string(),
    }
}
