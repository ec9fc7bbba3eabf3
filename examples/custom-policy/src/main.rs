//! The `packetloom` command with one more placement policy.
//!
//! ```sh
//! cargo run --release -p custom-policy -- compare example:replay --command replay \
//!     --vary placement.policy=torbinpack,whole-racks --set replay.fidelity=flow
//! ```

use std::process::ExitCode;

use packetloom::Registry;
use packetloom::placement::{Cluster, Decision, PlacementModel, Policy, Request};
use packetloom::topology::HostId;
use packetloom::units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

fn main() -> ExitCode {
    packetloom::main(registry())
}

fn registry() -> Registry {
    Registry::default().with_placement::<WholeRacks>("whole-racks")
}

/// Starts a job that spans servers only in racks where nothing else runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct WholeRacks {
    /// How long a job waits for such racks before it takes any hosts.
    patience: Time,
}

impl Default for WholeRacks {
    fn default() -> Self {
        Self { patience: Time::from_secs(600) }
    }
}

impl PlacementModel for WholeRacks {
    fn policy(&self, _cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        Box::new(self.clone())
    }
}

impl Policy for WholeRacks {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let gpus = request.gpus;
        if gpus <= cluster.server_gpus() {
            return cluster.hosts().find_map(|host| cluster.take_from(host, gpus)).into();
        }
        let racks = cluster.domains().racks();
        let is_empty = |hosts: &&[HostId]| hosts.iter().all(|&host| cluster.is_idle(host));
        let empty = (0..racks.count()).map(|rack| racks.hosts(rack)).filter(is_empty);
        match (cluster.take(empty.flatten().copied(), gpus), request.waited) {
            (Some(gpus), _) => Decision::Place(gpus),
            (None, Some(waited)) if waited < self.patience => {
                Decision::Wait(self.patience - waited)
            }
            (None, _) => cluster.take(cluster.hosts(), gpus).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use packetloom::{Document, Plan, Scenario};

    #[test]
    fn each_job_gets_a_rack_of_its_own() {
        let text = "topology = { kind = 'leaf-spine', leaves = 2, spines = 1, hosts_per_leaf = 4 }
            placement.policy = 'whole-racks'
            job = [{ count = 2, gpus = 2, collective = 'allreduce' }]";
        let document = Document::parse("example", text).unwrap();
        let scenario = Scenario::resolve(&document, &super::registry()).unwrap();
        let jobs = Plan::new(&scenario).unwrap().loads().unwrap().summary.jobs;
        assert_eq!([&jobs[0].hosts, &jobs[1].hosts], [&[0, 1], &[4, 5]]);
    }
}
