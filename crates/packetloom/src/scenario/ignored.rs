//! Tables and keys that were written, and that another key leaves without effect.

use packetloom_collectives::Operation;
use packetloom_fabric::config::{RoutingConfig, SwitchConfig};
use packetloom_placement::mccs::{FlowAssignment, Rings};
use packetloom_replay::{ReplaySettings, Scheduler};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Log, Scenario};

impl Scenario {
    /// A sentence for each table that the user wrote and that has no effect. They are no part of
    /// the results, which are the same with and without such a table.
    pub(crate) fn ignored_tables(&self) -> Vec<String> {
        let mut ignored = self.unselected.clone();
        let (switch, routing) = (json!(SwitchConfig::default()), json!(RoutingConfig::default()));
        for (table, key, defaults, choices) in [
            ("switch", "flow_control", switch, &["pfc", "credit", "lossy", "trim"][..]),
            ("routing", "paths", routing, &["ugal"]),
        ] {
            let (keys, chosen) = (&self.resolved[table], &self.resolved[table][key]);
            // A stored scenario spells out every table, with its defaults.
            let is_idle = |&&choice: &&&str| {
                *chosen != choice
                    && self.document.has(&format!("{table}.{choice}"))
                    && differs(&keys[choice], &defaults[choice])
            };
            ignored.extend(choices.iter().filter(is_idle).map(|choice| {
                format!("[{table}.{choice}] has no effect, because `{table}.{key}` is {chosen}")
            }));
        }
        let config = &self.switch;
        let has_curve = config.ecn.min.or(config.ecn.max).is_some();
        if has_curve && !config.marks(self.congestion_control.model.feedback().is_read()) {
            ignored.push(
                "[switch.ecn] has no effect, because `switch.ecn.enabled` is not true".into(),
            );
        }
        let is_generated = |replay: &super::Replay| matches!(replay.log, Some(Log::Acme(_)));
        if self.document.has("replay.acme") && !self.replay.as_ref().is_some_and(is_generated) {
            ignored
                .push("[replay.acme] has no effect, because `replay.log` is not \"acme\"".into());
        }
        let keys = self.idle_keys().into_iter().filter(|&(is_idle, ..)| is_idle);
        ignored.extend(keys.map(|(_, key, why)| format!("{key} has no effect, because {why}")));
        ignored
    }

    /// Keys that need another: whether each is set without it, its name, and what is missing.
    fn idle_keys(&self) -> [(bool, &str, &str); 5] {
        let (mccs, jobs) = (&self.mccs, &self.jobs);
        let heeds_priority = mccs.traffic_scheduling
            || mccs.flow_assignment == FlowAssignment::Priority
            || self.document.has("supervisor");
        let has_idle_root = |job: &Value| {
            job["root"].as_u64() > Some(0)
                && Operation::deserialize(&job["collective"]).is_ok_and(|it| !it.has_root())
        };
        let has_idle_depth = |replay: &super::Replay| {
            replay.settings.scheduler == Scheduler::Fifo
                && replay.settings.backfill_depth != ReplaySettings::default().backfill_depth
        };
        let lacks_collectives = self.replay.is_none()
            && !jobs.is_empty()
            && jobs.iter().all(|job| job.traffic.is_point_to_point());
        [
            (
                self.document.has("topology.format") && !self.document.has("topology.file"),
                "`topology.format`",
                "there is no `file`",
            ),
            (
                !heeds_priority && jobs.iter().any(|job| job.priority != 0),
                "`job.priority`",
                "[mccs] neither assigns flows by priority nor schedules traffic",
            ),
            (
                self.resolved
                    .get("job")
                    .and_then(Value::as_array)
                    .into_iter()
                    .flatten()
                    .any(has_idle_root),
                "`job.root`",
                "that job's collective has no root",
            ),
            (
                (mccs.steers() || mccs.rings == Rings::Locality) && lacks_collectives,
                "[mccs]",
                "no job calls a collective",
            ),
            (
                self.replay.as_ref().is_some_and(has_idle_depth),
                "`replay.backfill_depth`",
                "`replay.scheduler` is \"fifo\"",
            ),
        ]
    }

    /// Those, and the tables that `command` does not read.
    pub(crate) fn ignored_by(&self, command: &str, is_stored: bool) -> Vec<String> {
        let mut ignored = self.ignored_tables();
        if self.replay.is_some() && command != "replay" {
            ignored.push("[replay] has no effect, because only `replay` reads it".into());
        }
        if command == "replay" && !self.fidelity().is_exact() {
            ignored.push("`fidelity` has no effect, because a replay has `replay.fidelity`".into());
        }
        let watch = &self.watch;
        let is_watching = !watch.links.is_empty() || !watch.flows.is_empty() || watch.ranks > 0;
        if is_watching && !(command == "run" && is_stored) {
            ignored
                .push("[watch] has no effect, because only `run --out` stores what it sees".into());
        }
        ignored
    }
}

/// Whether any key of the resolved `table` has another value than its default.
fn differs(table: &Value, defaults: &Value) -> bool {
    table.as_object().into_iter().flatten().any(|(key, value)| *value != defaults[key])
}
