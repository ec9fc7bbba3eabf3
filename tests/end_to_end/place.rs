//! `packetloom place`, and the policy that it uses.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

const PLACE: &str = "place cluster.toml --running running";

/// Four racks of three hosts, with one uplink each.
fn cluster(running: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("running", running);
    sandbox.write(
        "cluster.toml",
        "preset = 'infiniband'
        topology = { kind = 'leaf-spine', leaves = 4, spines = 1, hosts_per_leaf = 3, link_rate = '100Gbps' }
        replay.traffic = [{ comm_fraction = 0.5, collective = 'allreduce', algorithm = 'ring', size = '1MiB' }]",
    );
    sandbox
}

#[test]
fn a_job_goes_beside_the_neighbour_that_it_costs_the_least_and_a_run_agrees() {
    let sandbox = cluster(
        "name,hosts,comm_fraction\nbusy,\"host[0-1,3-4]\",0.9\ncalm,\"host[6-7,9-10]\",0.2\n",
    );
    let advice = sandbox.json(&format!("{PLACE} --nodes 2 --out out"));
    assert_eq!(
        (&advice["hostlist"], &advice["hosts"]),
        (&json!("host[8,11]"), &json!(["host8", "host11"]))
    );
    let neighbour = &advice["neighbours"][0];
    assert_eq!((&neighbour["name"], &neighbour["slowdown_before"]), (&json!("calm"), &json!(1.0)));
    // Of two jobs on one link, each loses the product of their shares of it.
    assert_near(&advice["slowdown"], 1.1, 0.01);
    assert_near(&neighbour["slowdown_after"], 1.1, 0.01);
    assert!(number(&advice["alternatives"][0]["gpus_lost"]) > 2.0 * number(&advice["gpus_lost"]));

    let run = sandbox.json("run out/moment.toml --explain");
    assert_near(&run["jobs"][0]["slowdown"], number(&neighbour["slowdown_after"]), 0.03);
    assert_near(&run["jobs"][1]["slowdown"], number(&advice["slowdown"]), 0.03);
    let printed = sandbox.exits(0, &format!("{PLACE} --nodes 2")).stdout;
    assert_eq!(printed.lines().next(), Some("host[8,11]"));
}

#[test]
fn squeue_is_read_with_its_pending_jobs_and_shared_or_draining_hosts() {
    let sandbox =
        cluster("JOBID NODELIST\n17 host[0-3]\n18_[1,4-9] \n19 (Priority)\n20 host3\n21 host4\n");
    let advice = sandbox.json(&format!("{PLACE} --gpus 3 --drained host[4,7]"));
    assert_eq!((&advice["hostlist"], &advice["slowdown"]), (&json!("host[9-11]"), &json!(1.0)));
    assert_eq!(advice["neighbours"], json!([]));
    assert!(!advice["alternatives"].to_string().contains("host7"));
    let first_fit = sandbox.json(&format!("{PLACE} --gpus 2 --set placement.policy=first-fit"));
    assert_eq!(first_fit["hostlist"], "host[5-6]");
    assert_eq!(cluster("").json(&format!("{PLACE} --gpus 12"))["hostlist"], "host[0-11]");
}

#[test]
fn what_cannot_be_placed_is_refused_with_the_reason() {
    let sandbox = cluster("17 host[0-3]\n");
    sandbox.refuses(
        &format!("{PLACE} --gpus 8 --drained host11"),
        &["needs 8 GPUs", "only 7", "drained"],
    );
    sandbox.refuses(&format!("{PLACE} --gpus 99"), &["needs 99 GPUs", "only 8"]);
    sandbox.refuses(&format!("{PLACE} --gpus 1 --drained gpu1"), &["--drained", "`gpu1`"]);
    cluster("17 host0\n18 cpu[1-2]\n")
        .refuses(&format!("{PLACE} --gpus 1"), &["running:2", "`cpu1`"]);
    cluster("17 gpu train R host0\n")
        .refuses(&format!("{PLACE} --gpus 1"), &["running:1", "squeue -o"]);
    let twice = cluster("name,hosts,gpus\na,host0,1\nb,host0,1\n");
    twice.refuses(&format!("{PLACE} --gpus 1"), &["running:3", "host0"]);
    assert_mentions(&sandbox.exits(2, PLACE).stderr, &["--gpus"]);
}

#[test]
fn least_slowdown_loses_no_more_than_the_policies_that_it_draws_on() {
    let rows = Sandbox::new().json(
        "compare example:replay --command replay --seeds 2 --set replay.fidelity=flow --metric gpu_hours_lost \
         --vary placement.policy=least-slowdown,torbinpack,slurm-tree,first-fit",
    )["rows"]
        .take();
    let lost = |row: usize| number(&rows[row]["metrics"]["gpu_hours_lost"]["mean"]);
    assert!((1..4).all(|other| lost(0) < lost(other)), "{rows}");
}

/// Two jobs that each send for a share `f` of one period overlap for `f²` of it on average, and
/// that part takes twice as long. In step they would lose `f`.
#[test]
fn jobs_of_one_period_are_not_taken_to_be_in_step() {
    let sandbox = cluster("17 host[0,3]\n");
    let traffic = "collective=allreduce,algorithm=ring,size=64MiB,compute=12.8ms";
    let options = format!("--set replay.traffic=[{{{traffic}}}] --drained host[2,5-11] --gpus 2");
    let advice = sandbox.json(&format!("{PLACE} {options}"));
    assert_near(&advice["slowdown"], 1.0 + 0.3 * 0.3, 0.02);
    assert_near(&advice["neighbours"][0]["slowdown_after"], 1.0 + 0.3 * 0.3, 0.02);
}

#[test]
fn a_rack_with_a_slow_uplink_is_worse_than_ideal_and_one_with_none_is_not_used() {
    let sandbox = cluster("name,hosts\n");
    let slow = "--set fault=[{link=[leaf0,spine0],rate=50Gbps}]";
    assert_eq!(sandbox.json(&format!("{PLACE} {slow} --gpus 6"))["slowdown"], 1.0);
    let forced = sandbox.json(&format!("{PLACE} {slow} --gpus 6 --drained host[6-11]"));
    assert_near(&forced["slowdown"], 1.5, 0.01);

    let dead = "--set fault=[{switch=leaf0,down=true}]";
    assert_eq!(sandbox.json(&format!("{PLACE} {dead} --gpus 1"))["hostlist"], "host3");
    assert_eq!(sandbox.json(&format!("{PLACE} {dead} --gpus 9"))["hostlist"], "host[3-11]");
    sandbox.refuses(&format!("{PLACE} {dead} --gpus 10"), &["only 9"]);
    sandbox.write("log.csv", "arrival_s,gpus,duration_s\n0,9,10\n");
    let replay =
        sandbox.json(&format!("replay log.csv --scenario cluster.toml {dead} --fidelity flow"));
    assert_eq!(replay["job_count"], 1);
}

#[test]
fn a_job_may_be_named_total() {
    let sandbox = cluster("name,hosts\ntotal,host[0-8]\nTotal,9\n");
    assert_eq!(sandbox.json(&format!("{PLACE} --gpus 3"))["hostlist"], "host[9-11]");
}

#[test]
fn the_policy_says_how_long_it_held_the_queue_and_holds_no_job_that_may_preempt() {
    let sandbox = cluster("");
    let log = "name,arrival_s,gpus,duration_s,priority\na,0,5,900,1\nb,0,5,900,1\nc,100,2,60,4294901759\n";
    sandbox.write("log.csv", log);
    let replay = "replay log.csv --scenario cluster.toml --fidelity flow --set placement.policy=least-slowdown";
    let patient = sandbox.json(replay);
    assert_near(&patient["queue_held_s"], 3.0 * number(&patient["mean_wait_s"]), 1e-6);
    assert!(number(&patient["queue_held_s"]) >= 800.0);
    assert_eq!(sandbox.json(&format!("{replay} --set replay.preempt=true"))["mean_wait_s"], 0.0);
}
