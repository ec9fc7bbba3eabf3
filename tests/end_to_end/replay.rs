//! Replays through the command line, at each fidelity.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number, repository};

const REPLAY: &str = "replay log.csv --scenario cluster.toml";

/// Jobs that are dealt over two racks with one uplink each, and so share it for a while.
fn contended() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "log.csv",
        "name,arrival_s,gpus,duration_s\na,0,2,100\nb,40,2,20\nc,45,2,50\nd,200,1,5\n",
    );
    sandbox.write(
        "cluster.toml",
        "preset = 'infiniband'
        topology = { kind = 'leaf-spine', leaves = 2, spines = 1, hosts_per_leaf = 4, link_rate = '100Gbps' }
        placement.policy = 'spread'
        replay.iterations = 12
        replay.traffic = [{ comm_fraction = 0.5, collective = 'allreduce', algorithm = 'ring', size = '1MiB' }]",
    );
    sandbox
}

fn without_engine(mut summary: Value) -> Value {
    summary["engine"].take();
    summary
}

#[test]
fn the_three_fidelities_agree_on_jobs_that_share_an_uplink() {
    let sandbox = contended();
    let [flow, sampled, packet] = ["flow", "sampled", "packet"]
        .map(|level| sandbox.json(&format!("{REPLAY} --fidelity {level}")));
    assert!(number(&flow["mean_network_slowdown"]) > 1.2);
    assert_eq!(flow["mean_jct_s"], sampled["mean_jct_s"]);
    assert_near(&packet["mean_jct_s"], number(&flow["mean_jct_s"]), 0.03);
    assert_eq!(
        [&flow, &sampled, &packet].map(|summary| &summary["approximate"]),
        [true, true, false]
    );
    assert_eq!(
        (&flow["packet_measurements"], &flow["flow_vs_packet_error"]),
        (&0.into(), &Value::Null)
    );
    assert!(number(&sampled["packet_measurements"]) > 1.0);
    assert!(number(&sampled["flow_vs_packet_error"]) < 0.05);
}

#[test]
fn a_short_iteration_agrees_with_one_eight_times_as_long() {
    let sandbox = contended();
    let [short, long] = ["250us", "2ms"].map(|time| {
        sandbox.json(&format!("{REPLAY} --fidelity packet --set replay.iteration_time={time}"))
    });
    assert_near(&short["p99_network_slowdown"], number(&long["p99_network_slowdown"]), 0.03);
}

/// Four rings on one uplink, each with the `columns` of its row in `rows`.
fn four_rings(columns: &str, rows: [&str; 4]) -> Sandbox {
    let sandbox = contended();
    let rows: String = rows.iter().map(|row| format!("0,2,3600,{row}\n")).collect();
    sandbox.write("log.csv", format!("arrival_s,gpus,duration_s,{columns}\n{rows}"));
    sandbox
}

#[test]
fn jobs_of_different_periods_meet_as_a_closed_queue_says_and_their_moment_reruns() {
    let sandbox = four_rings("comm_fraction", ["0.3"; 4]);
    for level in ["flow", "hybrid", "packet"] {
        let options =
            format!("--fidelity {level} --set replay.iterations=24 --moment 10 --out {level}");
        // Mean-value analysis gives 1.38, and in step they would take 1.9.
        let slowdown = sandbox.json(&format!("{REPLAY} {options}"))["mean_network_slowdown"].take();
        assert_near(&slowdown, 1.38, 0.04);
        let run = sandbox.json(&format!("run {level}/moment.toml --explain"));
        let rerun: f64 = (0..4).map(|job| number(&run["jobs"][job]["slowdown"]) / 4.0).sum();
        assert_near(&slowdown, rerun, 0.04);
    }
}

#[test]
fn jobs_of_one_stated_period_that_start_together_stay_in_step() {
    // Each sends for 338 µs of 1,127.
    let sandbox = four_rings("size,compute", ["4MiB,789us"; 4]);
    for level in ["flow", "packet"] {
        let summary = sandbox.json(&format!("{REPLAY} --fidelity {level}"));
        // Exactly in step they take 1.9 times as long, and out of step 1.38.
        assert!((1.65..1.91).contains(&number(&summary["mean_network_slowdown"])), "{summary}");
    }
}

#[test]
fn the_check_finds_what_the_flow_level_misses_and_says_what_it_left_out() {
    // Pauses spread from the root of a reduce to a ring that shares only an uplink with room to spare.
    let sandbox = Sandbox::new();
    sandbox.write(
        "log.csv",
        "arrival_s,gpus,duration_s,hosts,collective,algorithm,comm_fraction
        0,8,100,\"host[10,0,11-16]\",reduce,direct,1
        0,2,100,\"host[1,17]\",allreduce,ring,0.8",
    );
    sandbox.write(
        "cluster.toml",
        "topology = { kind = 'leaf-spine', leaves = 2, spines = 1, hosts_per_leaf = 10, uplink_rate = '800Gbps' }
        switch = { flow_control = 'pfc', pfc = { pause_above = '200KB', resume_below = '150KB' } }
        placement.policy = 'as-logged'
        replay.iterations = 6",
    );
    let sampled = sandbox.json(&format!("{REPLAY} --out sampled --moment 1"));
    sandbox.json(&format!("{REPLAY} --fidelity packet --out packet --moment 1"));
    let [flow, packet] = ["sampled", "packet"].map(|folder| {
        let moment =
            std::fs::read_to_string(sandbox.path(&format!("{folder}/moment.toml"))).unwrap();
        let slowdowns =
            moment.lines().filter_map(|line| line.strip_prefix("#   ")?.split(' ').next());
        Vec::from_iter(slowdowns.map(|text| text.parse::<f64>().unwrap()))
    });
    let victim = 1.0 - flow[1] / packet[1];
    assert!(victim > 0.5, "{flow:?} against {packet:?}");
    assert_near(&sampled["flow_vs_packet_worst"], victim, 0.01);
    assert!(number(&sampled["flow_vs_packet_error"]) > 0.1);
    assert_eq!(sampled["flow_vs_packet_coverage"], 1.0);
    assert_mentions(&sampled["warnings"].to_string(), &["not to be trusted"]);

    let unchecked = sandbox.exits(0, &format!("{REPLAY} --set replay.sample_hops=1000")).stdout;
    assert_mentions(&unchecked, &["flow-level model alone", "Not checked: 100.0%"]);
}

#[test]
fn a_log_states_its_own_traffic() {
    let columns = "comm_fraction,collective,model,tp,layers";
    let sandbox =
        four_rings(columns, ["0,,,,", "1,alltoall,,,", ",,llama3-8b,2.0,4", "1,,resnet50,,"]);
    let summary = sandbox.json(&format!("{REPLAY} --fidelity flow --out out --moment 1"));
    assert_eq!(summary["jobs_with_traffic"], 4);
    assert_mentions(&summary["warnings"].to_string(), &["log.csv:5", "resnet50"]);
    assert_eq!(sandbox.rows("out/jobs.csv")[0]["network_slowdown"], "1");
    let moment = std::fs::read_to_string(sandbox.path("out/moment.toml")).unwrap();
    assert_mentions(&moment, &["\"alltoall\"", "tp = 2", "layers = 4", "\"allreduce\""]);
    assert_eq!(moment.matches("[[job]]").count(), 3);

    let good = ",,,,";
    four_rings(columns, [good, "30,,,,", good, good]).refuses(REPLAY, &["log.csv:3", "0 to 1"]);
    four_rings(columns, [good, good, ",alltoal,,,", good])
        .refuses(REPLAY, &["log.csv:4", "alltoal"]);
    four_rings(columns, [",,llama3-8b,4,", good, good, good])
        .refuses(REPLAY, &["log.csv:2", "has 2 GPUs"]);
}

#[test]
fn a_pattern_iterates_at_every_level() {
    let sandbox = four_rings("pattern,comm_fraction", ["shift,0.3"; 4]);
    for level in ["flow", "hybrid", "packet"] {
        let summary = sandbox.json(&format!("{REPLAY} --fidelity {level}"));
        assert_near(&summary["mean_network_slowdown"], 1.38, 0.06);
    }
}

#[test]
fn a_dry_run_counts_the_sets_that_would_be_measured() {
    let sandbox = contended();
    let forecast = |level| sandbox.json(&format!("{REPLAY} --dry-run --fidelity {level}"));
    let (flow, packet) = (forecast("flow"), forecast("packet"));
    assert_eq!([&flow["job_count"], &flow["sets"], &flow["packet_hops"]], [4, 0, 0]);
    // a; a and b; all three; a and c; and a again.
    assert_eq!(packet["sets"], 4);
    assert!(number(&packet["packet_hops"]) > 1e5 && number(&packet["wall_s"]) > 0.0);
}

#[test]
fn seeds_of_a_comparison_move_the_schedule_and_skipped_jobs_show() {
    let sandbox = contended();
    sandbox.write("log.csv", "arrival_s,gpus,duration_s\n0,8,1000\n1,8,400\n2,8,3000\n3,9,5\n");
    let compare = "compare cluster.toml --command replay --seeds 6 --set replay.log=log.csv \
                   --set replay.fidelity=flow --set placement.policy=first-fit";
    let interval = |options| {
        number(
            &sandbox.json(&format!("{compare} {options}"))["rows"][0]["metrics"]["mean_jct_s"]["ci95"],
        )
    };
    assert!(interval("") > 100.0);
    assert!(interval("--set replay.jitter=0s") < 1e-6);
    assert_mentions(&sandbox.exits(0, compare).stdout, &["luck of the schedule", "1 job skipped"]);
}

#[test]
fn a_log_gives_priorities_and_a_fault_takes_a_host_away() {
    let sandbox = contended();
    sandbox.write("log.csv", "arrival_s,gpus,duration_s,priority\n0,8,5000,-1\n100,8,100,3\n");
    let replay = format!(
        "{REPLAY} --fidelity flow --set placement.policy=first-fit --set replay.preempt=true"
    );
    let fault = "--set 'fault=[{host=host3,down=true,at=2500s,until=3000s}]'";
    let summary = sandbox.json(&format!("{replay} {fault} --out out --moment 4000"));
    assert_eq!([&summary["preemptions"], &summary["job_failures"]], [1, 1]);
    // It had saved 100 s when preempted, and 1,800 s more by the failure.
    assert_near(&summary["makespan_s"], 3000.0 + 60.0 + 3100.0, 1e-9);
    assert_eq!(sandbox.rows("out/jobs.csv")[0]["restarts"], "2");
    assert!(!sandbox.read("out/moment.toml").contains("host3"));
    assert_eq!(
        sandbox.json("replay --scenario out/scenario.toml")["makespan_s"],
        summary["makespan_s"]
    );
    sandbox.refuses(&format!("{replay} --set 'fault=[{{host=host9,down=true}}]'"), &["`host9`"]);
    sandbox.refuses(&format!("{replay} --set 'fault=[{{host=host3}}]'"), &["down = true"]);
}

#[test]
fn threads_and_the_cache_change_no_result() {
    let sandbox = contended();
    let replay = |options: &str| sandbox.json(&format!("{REPLAY} --fidelity packet {options}"));
    let (first, parallel) = (replay("--threads 1 --out out"), replay("--threads 3"));
    let again = replay("--threads 1 --out out");
    assert_eq!(first["engine"]["simulated"], first["packet_measurements"]);
    assert_eq!(again["engine"]["simulated"], 0);

    // What an interrupted replay leaves: some measurements, and perhaps a damaged one.
    let mut kept =
        std::fs::read_dir(sandbox.path("out/cache")).unwrap().map(|entry| entry.unwrap().path());
    std::fs::remove_file(kept.next().unwrap()).unwrap();
    std::fs::write(kept.next().unwrap(), "{\"sec").unwrap();
    let resumed = replay("--threads 1 --out out");
    assert_eq!(resumed["engine"]["simulated"], 2);
    assert_eq!(replay("--threads 1 --out out --set nic.mtu=2KiB")["engine"]["cached"], 0);
    for other in [parallel, again, resumed] {
        assert_eq!(without_engine(other), without_engine(first.clone()));
    }
}

#[test]
fn a_moment_runs_as_a_scenario_and_the_rows_replay_as_logged() {
    let sandbox = contended();
    let first = sandbox.json(&format!("{REPLAY} --fidelity flow --out out --moment 50"));
    assert_eq!(sandbox.json("loads out/moment.toml")["max_load"], 3.0);
    let run = sandbox.json("run out/moment.toml --scale 0.01");
    assert_eq!(run["jobs"][1]["hosts"], serde_json::json!([1, 5]));
    assert_eq!(
        without_engine(sandbox.json("replay --scenario out/scenario.toml")),
        without_engine(first.clone())
    );
    let logged = sandbox
        .json("replay out/jobs.csv --scenario out/scenario.toml --set placement.policy=as-logged");
    assert_eq!(logged["mean_jct_s"], first["mean_jct_s"]);
}

#[test]
fn mccs_pins_paths_and_orders_rings() {
    let sandbox = contended();
    let slowdown = |options: &str| {
        number(&sandbox.json(&format!("{REPLAY} {options}"))["p99_network_slowdown"])
    };
    let colliding = "--set topology.spines=3 --fidelity packet";
    let worst_hashed =
        (1..4).map(|seed| slowdown(&format!("{colliding} --seed {seed}"))).fold(0.0, f64::max);
    assert!(worst_hashed > 1.1);
    assert!(slowdown(&format!("{colliding} --set mccs.flow_assignment=fair")) < 1.02);

    sandbox.write("log.csv", "name,arrival_s,gpus,duration_s\na,0,8,100\n");
    assert!(slowdown("--fidelity flow") > 2.0);
    assert_eq!(slowdown("--fidelity flow --set mccs.rings=locality"), 1.0);
}

#[test]
fn connections_are_dealt_over_the_ports_of_a_nic_as_in_a_run() {
    let sandbox = Sandbox::new();
    sandbox.write("log.csv", "name,arrival_s,gpus,duration_s\na,0,4,100\n");
    sandbox.write(
        "cluster.toml",
        "topology = { kind = 'rail', servers = 4, radix = 4, planes = 2 }
        replay.traffic = [{ collective = 'allreduce', algorithm = 'ring', channels = 4, size = '1MiB' }]",
    );
    for seed in 1..=6 {
        let options = format!("--fidelity flow --seed {seed} --out replay{seed} --moment 1");
        let replay = sandbox.json(&format!("{REPLAY} {options}"));
        sandbox.exits(0, &format!("run replay{seed}/moment.toml --out run{seed}"));
        let links = sandbox.rows(&format!("run{seed}/links.csv"));
        let most_bytes = |at_host: bool| {
            let is_at_host = |ends: [&String; 2]| ends.iter().any(|end| end.starts_with("host"));
            let rows = links.iter().filter(|row| is_at_host([&row["from"], &row["to"]]) == at_host);
            rows.map(|row| row["payload_bytes"].parse().unwrap()).fold(0.0, f64::max)
        };
        // All links have one rate, and every port of a NIC is full.
        let peak = most_bytes(false) / most_bytes(true);
        assert_near(&replay["mean_peak_uplink_load"], peak, 1e-6);
    }
}

#[test]
fn in_network_jobs_replay_under_dps() {
    let sandbox = contended();
    sandbox.write("log.csv", "name,arrival_s,gpus,duration_s\na,0,3,100\nb,10,3,50\nc,20,2,50\n");
    let replay = |options: &str| {
        let traffic =
            "--set replay.traffic.collective=allreduce --set replay.traffic.algorithm=in-network";
        sandbox.json(&format!("{REPLAY} {traffic} --fidelity packet {options}"))
    };
    let dps = replay("--set placement.policy=dps");
    assert_eq!(dps["job_count"], 3);
    assert!(number(&dps["packet_measurements"]) > 0.0);
    assert!(number(&dps["mean_jct_s"]) < 0.9 * number(&replay("")["mean_jct_s"]));
}

#[test]
fn a_sacct_export_replays_as_observed() {
    let sandbox = Sandbox::new();
    let log = repository().join("traces/jobs.sacct");
    let replay = format!(
        "replay '{}' --topology leaf-spine:leaves=2,spines=2,hosts_per_leaf=8 --set server.gpus=8 \
         --fidelity flow --set replay.durations=observed --set placement.policy=",
        log.display()
    );
    let logged = sandbox.json(&format!("{replay}as-logged"));
    assert_near(&logged["mean_jct_s"], (93_600.0 + 3600.0) / 2.0, 1e-3);
    assert!(number(&sandbox.json(&format!("{replay}torbinpack"))["mean_jct_s"]) < 0.7 * 48_600.0);
    assert_mentions(
        &sandbox.exits(0, &format!("{replay}spread")).stdout,
        &["Skipped 1 row: no GPUs"],
    );
}

#[test]
fn bad_replays_are_refused() {
    let sandbox = contended();
    sandbox.refuses("replay --scenario cluster.toml", &["no job log"]);
    sandbox.refuses(&format!("{REPLAY} --load 0"), &["`load` must be"]);
    sandbox.refuses(&format!("{REPLAY} --set replay.traffic.comm_fraction=30"), &["from 0 to 1"]);
    sandbox
        .refuses(&format!("{REPLAY} --set placement.policy=as-logged"), &["no hosts in the log"]);
    sandbox.refuses("replay acme:job=5 --scenario cluster.toml", &["job"]);
    sandbox.write("log.csv", "name,arrival_s,gpus,duration_s\na,0,9,100\n");
    sandbox.refuses(REPLAY, &["larger than the cluster"]);
}

/// The summary of a replay on `topology` in which jobs send nothing.
fn scheduled(topology: &str, log: &str, options: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("topology.conf", topology);
    sandbox.write("log", log);
    sandbox.json(&format!(
        "replay log --topology topology.conf --fidelity flow \
         --set replay.traffic.comm_fraction=0 {options}"
    ))
}

#[test]
fn jobs_wait_as_slurm_makes_them() {
    let wait = |topology: &str, jobs: &str, key: &str| {
        let log = format!("arrival_s,gpus,duration_s\n{jobs}");
        scheduled(topology, &log, &format!("--set {key}"))["mean_wait_s"].take()
    };
    let (star, jobs) = ("SwitchName=s Nodes=n[0-3]", "0,3,600\n1,2,600\n2,4,600\n3,1,6000");
    assert_eq!(wait(star, jobs, "replay.scheduler=backfill"), 898.5);
    assert_eq!(wait(star, jobs, "replay.scheduler=easy"), 1650.0);

    let blocks: String = (0..4).map(|b| format!("BlockName=b{b} Nodes=n{b}[0-3]\n")).collect();
    let jobs = "0,5,100\n1,5,100\n2,6,100";
    assert_near(&wait(&blocks, jobs, "placement.policy=slurm-block"), 98.0 / 3.0, 1e-9);

    let roots = "SwitchName=east Nodes=n[0-3]\nSwitchName=west Nodes=n[4-7]";
    for key in ["placement.policy=slurm-tree", "placement.policy=first-fit"] {
        assert_near(&wait(roots, "0,3,100\n0,3,100\n0,2,100\n0,5,100", key), 100.0 / 3.0, 1e-9);
    }
}

#[test]
fn logs_hold_jobs_back_and_spread_them_as_they_say() {
    let racks = "SwitchName=a Nodes=n0\nSwitchName=b Nodes=n1\nSwitchName=top Switches=a,b";
    let replay = |log| scheduled(racks, log, "--set server.gpus=8");
    let sacct = replay(
        "JobID|Submit|Eligible|Elapsed|NNodes|AllocTRES
        1|2025-01-01T00:00:00|2025-01-01T00:00:00|01:00:00|2|gres/gpu=2
        2|2025-01-01T00:00:00|2025-01-01T01:00:00|01:00:00|2|gres/gpu=4",
    );
    assert_eq!([&sacct["makespan_s"], &sacct["mean_racks_per_job"]], [7200.0, 2.0]);
    let swf = replay(
        "1 0 -1 100 1 -1 -1 1 100 -1 1 1 1 -1 1 -1 -1 -1
        2 0 -1 100 1 -1 -1 1 100 -1 1 1 1 -1 1 -1 1 10",
    );
    assert_eq!([&swf["makespan_s"], &swf["mean_wait_s"]], [210.0, 0.0]);
}

#[test]
fn a_stored_replay_needs_no_included_file() {
    let sandbox = contended();
    sandbox.write("leaves.conf", "SwitchName=a Nodes=n[0-3]\nSwitchName=b Nodes=n[4-7]");
    sandbox.write("topology.conf", "Include leaves.conf\nSwitchName=top Switches=a,b");
    let first = sandbox.json(&format!(
        "{REPLAY} --topology topology.conf --fidelity flow --set replay.scheduler=backfill --out out"
    ));
    std::fs::remove_file(sandbox.path("leaves.conf")).unwrap();
    assert_eq!(
        sandbox.json("replay --scenario out/scenario.toml")["mean_jct_s"],
        first["mean_jct_s"]
    );
}
