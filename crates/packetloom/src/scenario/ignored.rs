//! Tables and keys that were written, and that another key leaves without effect.

use packetloom_collectives::Operation;
use packetloom_fabric::config::{RoutingConfig, SwitchConfig};
use packetloom_placement::mccs::FlowAssignment;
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
            let why = format!("`{table}.{key}` is {chosen}");
            for &choice in choices {
                // A stored scenario spells out every table, with its defaults.
                let is_idle = *chosen != choice
                    && self.document.has(&format!("{table}.{choice}"))
                    && differs(&keys[choice], &defaults[choice]);
                ignored.extend(sentences([(is_idle, &format!("[{table}.{choice}]"), &why)]));
            }
        }
        ignored.extend(sentences(self.idle_keys()));
        ignored.extend(
            self.document.has("prices").then(|| self.price_warning(&self.cost())).flatten(),
        );
        ignored
    }

    /// Tables and keys that need another key.
    fn idle_keys(&self) -> [Rule<'_>; 7] {
        let switch = &self.switch;
        let marks = switch.marks(self.congestion_control.model.feedback().is_read());
        let is_generated = |replay: &super::Replay| matches!(replay.log, Some(Log::Acme(_)));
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
                switch.ecn.min.or(switch.ecn.max).is_some() && !marks,
                "[switch.ecn]",
                "`switch.ecn.enabled` is not true",
            ),
            (
                self.document.has("replay.acme") && !self.replay.as_ref().is_some_and(is_generated),
                "[replay.acme]",
                "`replay.log` is not \"acme\"",
            ),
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
            (mccs.is_active() && lacks_collectives, "[mccs]", "no job calls a collective"),
            (
                self.replay.as_ref().is_some_and(has_idle_depth),
                "`replay.backfill_depth`",
                "`replay.scheduler` is \"fifo\"",
            ),
        ]
    }

    /// Those, and the tables that `command` does not read.
    pub(crate) fn ignored_by(&self, command: &str, is_stored: bool) -> Vec<String> {
        let watch = &self.watch;
        let is_watching = !watch.links.is_empty() || !watch.flows.is_empty() || watch.ranks > 0;
        let rules = [
            (self.replay.is_some() && command != "replay", "[replay]", "only `replay` reads it"),
            (
                !self.outages.is_empty() && command != "replay",
                "`fault.host`",
                "only `replay` and `place` read it",
            ),
            (
                !self.compute.is_empty() && command == "replay",
                "`fault.compute_slowdown` or `server.compute_jitter`",
                "only `run` and `loads` delay compute",
            ),
            (
                command == "replay" && !self.fidelity().is_exact(),
                "`fidelity`",
                "a replay has `replay.fidelity`",
            ),
            (
                command == "replay"
                    && self.general.sampled_above != packetloom_hybrid::SAMPLED_ABOVE,
                "`sampled_above`",
                "a replay chooses the level of each set of jobs",
            ),
            (
                is_watching && !(command == "run" && is_stored),
                "[watch]",
                "only `run --out` stores what it sees",
            ),
        ];
        self.ignored_tables().into_iter().chain(sentences(rules)).collect()
    }
}

/// Whether something that was written has no effect, its name, and why.
type Rule<'a> = (bool, &'a str, &'a str);

fn sentences<const N: usize>(rules: [Rule<'_>; N]) -> impl Iterator<Item = String> {
    let idle = rules.into_iter().filter(|&(is_idle, ..)| is_idle);
    idle.map(|(_, name, why)| format!("{name} has no effect, because {why}"))
}

/// Whether any key of the resolved `table` has another value than its default.
fn differs(table: &Value, defaults: &Value) -> bool {
    table.as_object().into_iter().flatten().any(|(key, value)| *value != defaults[key])
}
