//! The hybrid level against the packet level, and what it promises of threads and the cache.

use std::fs;

use serde_json::Value;

use crate::sandbox::{SAMPLED, Sandbox, assert_mentions, assert_near, number, repository};

/// Pauses spread from a gather's root to a ring that shares only an uplink with room to spare.
const VICTIM: &str = "
    topology = { kind = 'leaf-spine', leaves = 2, spines = 1, hosts_per_leaf = 6, link_rate = '25Gbps', uplink_rate = '50Gbps' }
    switch = { flow_control = 'pfc', pfc = { pause_above = '100KB', resume_below = '80KB' } }
    nic.congestion_control = 'none'
    job = [
        { name = 'gather', hosts = [6, 0, 7, 8, 9], collective = 'gather', size = '160MiB', compute = '15ms', iterations = 6 },
        { name = 'victim', hosts = [1, 10], collective = 'allreduce', algorithm = 'ring', size = '48MiB', compute = '3ms', iterations = 8 },
    ]";

const RINGS: &str = "
    preset = 'infiniband'
    topology = { kind = 'leaf-spine', leaves = 2, spines = 2, hosts_per_leaf = 4, link_rate = '50Gbps' }
    job = [
        { name = 'a', hosts = [0, 4, 1, 5], collective = 'allreduce', algorithm = 'ring', size = '24MiB', compute = '5ms', iterations = 6 },
        { name = 'b', hosts = [2, 6, 3, 7], collective = 'allgather', algorithm = 'ring', size = '40MiB', compute = '11ms', iterations = 4 },
    ]";

const TRAINING: &str = "
    topology = { kind = 'leaf-spine', leaves = 4, spines = 2, hosts_per_leaf = 1 }
    server.gpus = 4
    [[job]]
    gpus = 16
    iterations = 2
    training = { layers = 2, hidden = 1024, ffn = 2048, heads = 8, vocabulary = 512, sequence = 2048, tp = 2, pp = 2, zero = 1 }";

fn duration(job: &Value) -> f64 {
    number(&job["finish_ns"]) - number(&job["start_ns"])
}

/// Runs both levels, and checks that every job's time is within `share` and that the work is the same.
fn agree(scenario: &str, options: &str, share: f64) -> [Value; 2] {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", scenario);
    let [exact, hybrid] = ["packet", "hybrid"].map(|level| {
        sandbox.json(&format!("run jobs.toml {options} {SAMPLED} --fidelity {level}"))
    });
    for (exact, hybrid) in
        exact["jobs"].as_array().unwrap().iter().zip(hybrid["jobs"].as_array().unwrap())
    {
        let error = duration(hybrid) / duration(exact) - 1.0;
        assert!(error.abs() <= share, "{options}: {} is off by {error}", exact["name"]);
        assert!(duration(hybrid) >= 0.99 * number(&hybrid["bound_ns"]), "{options}");
        assert!(number(&hybrid["error_estimate"]) > 0.0);
    }
    let delivered = "payload_bytes_delivered";
    assert_near(&hybrid["network"][delivered], number(&exact["network"][delivered]), 1e-6);
    [exact, hybrid]
}

#[test]
fn it_finds_the_victim_of_pauses_that_fair_sharing_misses() {
    let [exact, hybrid] = agree(VICTIM, "", 0.06);
    assert_eq!(hybrid["network"]["data_packet_hops"], exact["network"]["data_packet_hops"]);
    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", VICTIM);
    let fair = number(&sandbox.json("loads jobs.toml")["jobs"][1]["time_ns"]);
    assert!(duration(&exact["jobs"][1]) > 1.5 * fair);
}

#[test]
fn a_small_run_is_simulated_whole_and_so_are_those_that_explain_it() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", VICTIM);
    let run = |level| format!("run jobs.toml --scale 0.02 --explain --fidelity {level}");
    let [exact, hybrid] = ["packet", "hybrid"].map(|level| sandbox.json(&run(level)));
    for job in 0..2 {
        for field in ["iteration_ns", "solo_ns", "slowdown"] {
            assert_eq!(hybrid["jobs"][job][field], exact["jobs"][job][field], "{field}");
        }
        assert_eq!(hybrid["jobs"][job]["error_estimate"], 0.0);
    }
    assert_eq!(hybrid["engine"]["simulated_packet_hops"], exact["network"]["data_packet_hops"]);
    assert_mentions(&sandbox.exits(0, &run("hybrid")).stdout, &["ran every packet"]);
}

#[test]
fn timeouts_on_a_lossy_link_are_named_or_warned_of() {
    let sandbox = Sandbox::new();
    let lossy = "run example:neighbours --set fault.link=[leaf0,spine0] --set fault.loss=0.01 --fidelity hybrid";
    for (options, sampled, phrase) in [("", false, "crawled"), (SAMPLED, true, "ends in a timeout")]
    {
        let result = sandbox.json(&format!("{lossy} {options}"));
        assert_eq!(result["sampled"], sampled);
        assert_mentions(&result["warnings"].to_string(), &[phrase]);
    }
}

#[test]
fn it_follows_presets_balancers_and_switch_models() {
    for options in [
        "",
        "--set preset=ultra-ethernet",
        "--set routing.balance=adaptive",
        "--set switch.model=input-queued",
        "--set mccs.flow_assignment=fair --set mccs.rings=locality",
        "--set job.a.algorithm=in-network",
        "--set job.a.algorithm=tree --set job.b.collective=alltoall --set job.b.algorithm=direct",
    ] {
        agree(RINGS, &format!("--seed 2 {options}"), 0.05);
    }
}

/// In so few iterations a small error changes which bursts meet, so single seeds are further out.
#[test]
fn over_many_hashes_the_errors_are_small_and_about_as_estimated() {
    let mut errors = Vec::new();
    for seed in 1..=8 {
        let [exact, hybrid] = agree(RINGS, &format!("--seed {seed}"), f64::INFINITY);
        for job in 0..2 {
            let (exact, hybrid) = (&exact["jobs"][job], &hybrid["jobs"][job]);
            let error = (duration(hybrid) / duration(exact) - 1.0).abs();
            assert!(error <= 2.0 * number(&hybrid["error_estimate"]), "seed {seed}: {error}");
            errors.push(error);
        }
    }
    errors.sort_by(f64::total_cmp);
    assert!(errors[errors.len() / 2] < 0.03, "{errors:?}");
}

#[test]
fn a_tree_that_its_hosts_hold_back_is_measured_at_their_pace() {
    let job = "preset = 'infiniband'
               topology = { kind = 'rail', servers = 2, link_rate = '200Gbps' }
               server.gpus = 4
               library = { nic_share = 0.6, nvls = false }
               job = [{ gpus = 8, collective = 'allreduce', algorithm = 'tree', size = '512MiB' }]";
    agree(job, "", 0.05);
}

#[test]
fn ranks_that_run_ahead_gain_what_they_do_with_packets_and_no_more() {
    let job = "topology = { kind = 'leaf-spine', leaves = 4, spines = 2, hosts_per_leaf = 2 }
               job = [{ gpus = 8, collective = 'broadcast', size = '64KiB', compute = '10us', iterations = 40 }]";
    agree(job, "", 0.05);
    agree(job, "--set job.collective=reduce --set job.size=2MiB --set job.compute=0us", 0.05);
    // What early callers send while the last all-to-all runs is counted as sent after it.
    agree(
        job,
        "--set job.collective=alltoall --set job.size=4MiB --set job.skew=1.5 --set job.compute=0us",
        0.15,
    );
}

#[test]
fn a_job_goes_on_for_a_while_after_its_window_closes() {
    let windows =
        "--set mccs.traffic_scheduling=true --set mccs.period=460us --set mccs.window=340us";
    agree(
        include_str!("../../scenarios/mccs-tenants.toml"),
        &format!("--scale 0.02 {windows}"),
        0.15,
    );
}

#[test]
fn it_follows_links_that_slow_down_and_that_fail() {
    let fault = "--set fault.link=[leaf0,spine0] --set fault.at=7ms --set fault.until=40ms";
    agree(RINGS, &format!("--seed 2 {fault} --set fault.rate=10Gbps"), 0.05);
    // A host's only link is down, and its peers wait for a timeout of 4.3 s.
    let outage = format!("{fault} --set fault.link=[host0,leaf0] --set fault.down=true");
    let [exact, _] = agree(RINGS, &outage, 0.1);
    assert!(duration(&exact["jobs"][0]) > 4e9);

    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", RINGS);
    let for_good = "--set fault.link=[host0,leaf0] --set fault.at=7ms --set fault.down=true";
    for fault in [for_good, "--set fault.link=[host0,leaf0] --set fault.loss=1.0"] {
        let stuck =
            sandbox.exits(3, &format!("run jobs.toml {fault} {SAMPLED} --fidelity hybrid --json"));
        assert_mentions(&stuck.stderr, &["job \"a\"", "down"]);
        assert!(number(&stuck.json()["network"]["flows_unfinished"]) > 0.0);
    }
}

#[test]
fn a_training_job_keeps_its_breakdown_its_links_and_its_timeline() {
    // Its collectives last only as long as its ranks are apart when they call them.
    let [exact, hybrid] = agree(TRAINING, "", 0.1);
    let compute = |result: &Value| result["jobs"][0]["breakdown_ns"]["compute"].clone();
    assert_eq!(compute(&hybrid), compute(&exact));
    assert_eq!(hybrid["network"]["scale_up_bytes"], exact["network"]["scale_up_bytes"]);

    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", TRAINING);
    let stored = ["packet", "hybrid"].map(|level| {
        sandbox.exits(
            0,
            &format!("run jobs.toml {SAMPLED} --fidelity {level} --out {level} --watch-ranks 1"),
        );
        let links = sandbox.rows(&format!("{level}/links.csv"));
        let trace = sandbox.read(&format!("{level}/perfetto.json"));
        (
            Vec::from_iter(links.iter().map(|link| link["payload_bytes"].clone())),
            trace.matches("allgather").count(),
        )
    });
    assert!(stored[0] == stored[1] && stored[0].1 > 0);
}

#[test]
fn traces_run_and_their_messages_are_listed() {
    let sandbox = Sandbox::new();
    for trace in ["pipeline.goal", "two-stages.simai.txt"] {
        let trace = format!("--trace '{}'", repository().join("traces").join(trace).display());
        agree("", &trace, 0.05);
    }
    let trace = repository().join("traces/pipeline.goal");
    let flows = ["packet", "hybrid"].map(|level| {
        sandbox.exits(
            0,
            &format!(
                "run --trace '{}' {SAMPLED} --fidelity {level} --out {level}",
                trace.display()
            ),
        );
        let rows = sandbox.rows(&format!("{level}/flows.csv"));
        assert!(rows.iter().all(|row| !row["acked_ns"].is_empty()));
        Vec::from_iter(
            rows.iter().map(|row| ["src", "dst", "bytes", "ideal_ns"].map(|key| row[key].clone())),
        )
    });
    assert!(flows[0] == flows[1] && !flows[0].is_empty());
    sandbox
        .refuses("run example:incast --fidelity hybrid", &["job \"incast\"", "--fidelity packet"]);
}

#[test]
fn the_result_depends_on_neither_threads_nor_the_cache() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", RINGS);
    let run = |options: &str| {
        let mut result = sandbox.json(&format!(
            "run jobs.toml {SAMPLED} --fidelity hybrid --set preset=roce {options}"
        ));
        let engine = result.as_object_mut().unwrap().remove("engine").unwrap();
        (result, number(&engine["simulated_packet_hops"]))
    };
    let (first, simulated) = run("--threads 1");
    assert_eq!(run("--threads 3 --cache kept"), (first.clone(), simulated));
    assert_eq!(run("--cache kept"), (first.clone(), 0.0));

    // As after an interruption, or a full disk: one measurement is missing and one is damaged.
    let mut files = fs::read_dir(sandbox.path("kept")).unwrap().map(|entry| entry.unwrap().path());
    fs::remove_file(files.next().unwrap()).unwrap();
    let damaged = files.next().unwrap();
    fs::write(
        &damaged,
        fs::read_to_string(&damaged).unwrap().replace("\"seconds\":0", "\"seconds\":1"),
    )
    .unwrap();
    let (resumed, again) = run("--cache kept");
    assert!(resumed == first && again > 0.0 && again <= simulated);

    let slower = "--set switch.latency=50us";
    assert_eq!(run(&format!("--cache kept {slower}")), run(slower));
}

#[test]
fn more_iterations_take_no_more_packets() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", VICTIM);
    let [few, many] = [60, 6000].map(|count| {
        let result = sandbox.json(&format!(
            "run jobs.toml {SAMPLED} --fidelity hybrid --set job.*.iterations={count}"
        ));
        (
            number(&result["engine"]["simulated_packet_hops"]),
            number(&result["network"]["data_packet_hops"]),
        )
    });
    assert!(many.0 <= 1.5 * few.0 && many.1 > 1000.0 * many.0, "{few:?} {many:?}");
}

#[test]
fn a_run_that_is_stopped_counts_the_part_that_was_done() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.toml", RINGS);
    let [exact, hybrid] = ["packet", "hybrid"].map(|level| {
        sandbox.json(&format!("run jobs.toml --set stop_at=35ms {SAMPLED} --fidelity {level}"))
    });
    assert!(hybrid["status"] == "time-limit" && hybrid["jobs"][0]["finish_ns"].is_null());
    assert_near(
        &hybrid["network"]["data_packet_hops"],
        number(&exact["network"]["data_packet_hops"]),
        0.05,
    );
}

#[test]
fn explain_names_the_same_neighbour() {
    let [exact, hybrid] = agree(VICTIM, "--explain", 0.06).map(|result| result["jobs"][1].clone());
    assert_near(&hybrid["slowdown"], number(&exact["slowdown"]), 0.06);
    assert_eq!(hybrid["limited_by"]["cause"], exact["limited_by"]["cause"]);
    assert_eq!(hybrid["limited_by"]["shared_with"], exact["limited_by"]["shared_with"]);
}
