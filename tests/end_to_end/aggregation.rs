//! In-network jobs and `dps`, from the scenario to the results.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

const TWO_JOBS: &str = "
    topology = { kind = 'leaf-spine', leaves = 4, spines = 1, hosts_per_leaf = 4 }
    aggregation.trees = 1
    [[job]]
    name = 'a'
    count = 2
    gpus = 6
    collective = 'allreduce'
    algorithm = 'in-network'
    size = '1MiB'
    step_latency = '0us'";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("two.toml", TWO_JOBS);
    sandbox
}

#[test]
fn a_fallback_shows_in_the_table_the_json_and_the_explanation() {
    let sandbox = sandbox();
    let table = sandbox.exits(0, "run two.toml --out out").stdout;
    assert_mentions(&table, &["a-1 fell back to its hosts: spine0 has no room for another tree."]);
    assert_eq!(sandbox.rows("out/slots.csv").len(), 3);
    let jobs = &sandbox.json("run two.toml --explain")["jobs"];
    assert_eq!([0, 1].map(|job| number(&jobs[job]["aggregation"]["aggregated_share"])), [1.0, 0.0]);
    assert_eq!(jobs[1]["limited_by"]["cause"], "aggregation-slots");
    assert_eq!(jobs[1]["limited_by"]["shared_with"], json!(["a-0"]));
}

#[test]
fn a_slow_unit_is_named_and_a_fast_one_is_not() {
    let cause = |rate| {
        let settings = format!("--set job.count=1 --set aggregation.rate={rate}");
        let result =
            sandbox().json(&format!("run two.toml --explain --set preset=infiniband {settings}"));
        result["jobs"][0]["limited_by"]["cause"].clone()
    };
    assert_eq!(cause("200Gbps"), "aggregation-rate");
    assert_ne!(cause("10Tbps"), "aggregation-rate");
}

#[test]
fn dps_keeps_off_the_switches_whose_memory_is_taken() {
    let fallbacks = |policy| {
        let run = format!("run two.toml --set topology.spines=2 --set placement.policy={policy}");
        sandbox().json(&run)["jobs"][1]["aggregation"]["fallbacks"].as_array().unwrap().len()
    };
    assert_eq!([fallbacks("first-fit"), fallbacks("dps")], [1, 0]);
}

#[test]
fn dps_keeps_off_the_links_that_running_jobs_load() {
    let sandbox = Sandbox::new();
    let scenario = "
        topology = { kind = 'leaf-spine', leaves = 4, spines = 1, hosts_per_leaf = 4 }
        placement = { policy = 'dps', occupied = [10, 11, 14, 15] }
        job = [
            { hosts = [0, 4], collective = 'allreduce', algorithm = 'ring', size = '4KiB' },
            { gpus = 4, collective = 'allreduce', algorithm = 'in-network', size = '4KiB' },
        ]";
    sandbox.write("busy.toml", scenario);
    assert_eq!(sandbox.json("run busy.toml")["jobs"][1]["hosts"], json!([8, 9, 12, 13]));
}

#[test]
fn a_training_job_sums_its_gradients_on_every_rail_at_any_thread_count() {
    let run = "run example:training --scale 0.0001 --set job.llama.algorithm=in-network \
        --set job.llama.training.zero=0 --set aggregation.check=true";
    let sandbox = Sandbox::new();
    let [one, two] = [1, 2].map(|threads| sandbox.json(&format!("{run} --threads {threads}")));
    assert_eq!((&one["jobs"], &one["aggregation"]), (&two["jobs"], &two["aggregation"]));
    let job = &one["jobs"][0]["aggregation"];
    assert!(number(&job["trees"]) >= 8.0 && number(&job["checked_packets"]) > 0.0, "{job}");
    assert_eq!(number(&job["aggregated_share"]), 1.0);
}

#[test]
fn bad_settings_are_refused_with_their_key() {
    for (setting, phrase) in [
        ("switches=['core*']", "\"core*\", which is no switch"),
        ("slot_size=8KiB", "from 1B to nic.mtu"),
        ("slots_per_job=0", "must be from 1"),
        ("style=sharpe", "sharp"),
        ("timeout=0us", "above zero"),
    ] {
        sandbox().refuses(&format!("run two.toml --set \"aggregation.{setting}\""), &[phrase]);
    }
}

const ONE_JOB: &str = "
    preset = 'infiniband'
    topology = { kind = 'leaf-spine', leaves = 4, spines = 8, hosts_per_leaf = 8 }
    job = [{ gpus = 32, collective = 'allreduce', algorithm = 'in-network', size = '16MiB' }]";

#[test]
fn atp_alone_is_within_an_eighth_of_sharp_under_every_preset() {
    let sandbox = Sandbox::new();
    sandbox.write("one.toml", ONE_JOB);
    for preset in ["infiniband", "roce", "ultra-ethernet"] {
        let [atp, sharp] = ["atp", "sharp"].map(|style| {
            let run = format!("run one.toml --set preset={preset} --set aggregation.style={style}");
            number(&sandbox.json(&run)["makespan_ns"])
        });
        assert!(atp <= 420e3 && atp <= 1.125 * sharp, "{preset}: {atp} against {sharp}");
    }
}

#[test]
fn a_flap_costs_a_sum_its_length_and_a_return_shows_in_the_results() {
    let sandbox = Sandbox::new();
    let flap = |place| {
        let fault = format!("fault = [{{ {place}, at = '50us', until = '350us', down = true }}]");
        sandbox.write("flap.toml", format!("{ONE_JOB}\n{fault}"));
        "run flap.toml --set job.size=1MiB --set job.iterations=12"
    };
    let result = sandbox.json(flap("link = ['host3', 'leaf0']"));
    assert_eq!(result["jobs"][0]["aggregation"]["aggregated_share"], 1.0);
    assert!(number(&result["makespan_ns"]) < 1e6, "{}", result["makespan_ns"]);

    let run = format!("{} --set aggregation.switches=['spine0']", flap("switch = 'spine0'"));
    assert_mentions(&sandbox.exits(0, &run).stdout, &["1 of 1", "It had a tree from"]);
    let fallback = &sandbox.json(&run)["jobs"][0]["aggregation"]["fallbacks"][0];
    assert!(number(&fallback["until_ns"]) > 350e3, "{fallback}");
}

/// Its gradients are sharded, so it calls only reduce-scatters and allgathers.
const ZERO: &str = "
    scale = 0.001
    topology = { kind = 'star', hosts = 4 }
    [[job]]
    name = 'z'
    algorithm = 'in-network'
    training = { model = 'llama3-8b', layers = 1, vocabulary = 128, microbatches = 1, zero = 1 }";

#[test]
fn reduce_scatters_are_summed_in_training_and_the_flow_level_agrees() {
    let sandbox = sandbox();
    sandbox.write("zero.toml", ZERO);
    for gpus in [1, 2] {
        let settings = format!("--set server.gpus={gpus} --set job.gpus={}", 4 * gpus);
        let result =
            sandbox.json(&format!("run zero.toml {settings} --set aggregation.check=true"));
        let job = &result["jobs"][0]["aggregation"];
        assert!(job["aggregated_share"] == 1.0 && number(&job["checked_packets"]) > 0.0, "{job}");
        assert_eq!(job["trees"], gpus);
    }
    let one = "two.toml --set job.count=1 --set job.collective=reduce-scatter --set job.size=24MiB";
    let by_packets = number(&sandbox.json(&format!("run {one}"))["makespan_ns"]);
    assert_near(&sandbox.json(&format!("loads {one}"))["jobs"][0]["time_ns"], by_packets, 0.03);
}

#[test]
fn an_algorithm_or_a_table_that_nothing_uses_is_named() {
    let sandbox = sandbox();
    sandbox.write("zero.toml", ZERO);
    sandbox.write("log.csv", "name,arrival_s,gpus,duration_s\na,0,4,100\n");
    let said = |command: &str| sandbox.json(command)["warnings"].to_string();
    for command in ["run", "loads"] {
        let zero = format!("{command} zero.toml --set job.gpus=4");
        assert!(!said(&zero).contains("never uses"));
        let lacking = said(&format!("{zero} --set job.algorithm=tree"));
        assert_mentions(
            &lacking,
            &["never uses its algorithm, `tree`: that has no", "reduce-scatter"],
        );
        let local = said(&format!("{zero} --set server.gpus=4"));
        assert_mentions(
            &local,
            &["`in-network`: no reduce-scatter of its ranks leaves a scale-up"],
        );
        let table = said(&format!("{zero} --set job.algorithm=ring --set aggregation.style=sharp"));
        assert!(table.contains("[aggregation] has no effect") && !table.contains("never uses"));
    }
    assert!(!said("run two.toml").contains("no effect"));
    assert_mentions(&said("replay log.csv --scenario two.toml"), &["[aggregation] has no effect"]);

    sandbox.exits(0, "run zero.toml --set job.gpus=4 --set job.algorithm=ring --out out");
    assert!(!said("run out/scenario.toml").contains("no effect"));
}
