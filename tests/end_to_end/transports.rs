//! Presets, patterns and ns-3's files, through the command.

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number, repository};

fn example(name: &str) -> String {
    repository().join(name).display().to_string()
}

#[test]
fn each_preset_acts_by_its_own_mechanism_and_spraying_wins_a_permutation() {
    let sandbox = Sandbox::new();
    let run = |scenario: &str, preset: &str| {
        sandbox.json(&format!("run '{}' --set preset={preset}", example(scenario)))
    };
    let presets = [("infiniband", "credit_stalls"), ("roce", "cnps"), ("ultra-ethernet", "trims")];
    for (preset, own) in presets {
        let network = &run("scenarios/incast.toml", preset)["network"];
        assert!(
            presets.iter().all(|&(_, count)| (network[count] != 0) == (count == own)),
            "{preset}: {network}"
        );
        assert!(network["drops"] == 0 && network["timeouts"] == 0, "{preset}: {network}");
    }
    let [infiniband, roce, sprayed] =
        presets.map(|(preset, _)| number(&run("scenarios/transports.toml", preset)["makespan_ns"]));
    assert!(2.0 * sprayed < infiniband.min(roce), "{infiniband} {roce} {sprayed}");
}

#[test]
fn poisson_traffic_offers_its_load_and_its_warm_up_is_not_measured() {
    let sandbox = Sandbox::new();
    sandbox.write("sizes.txt", "0 0\n20000 100\n");
    assert_eq!(sandbox.json("inspect sizes.txt")["mean_bytes"], 10_000.0);
    sandbox.write_ideal_with("load.toml", "[[job]]\npattern = 'poisson'\nsizes = 'sizes.txt'\nload = 0.25\nduration = '2ms'\nwarmup = '100us'");
    let summary = sandbox.json("run load.toml --out out");
    assert_near(&summary["network"]["payload_bytes_delivered"], 16.0 * 0.25 * 50e9 * 2e-3, 0.03);
    let flows = sandbox.rows("out/flows.csv");
    let warm = flows.iter().filter(|flow| flow["start_ns"].parse::<f64>().unwrap() >= 1e5).count();
    assert!(warm < flows.len());
    assert_eq!(summary["jobs"][0]["completion_ns"]["count"], warm);
    sandbox.refuses("run load.toml --set job.warmup=2ms", &["shorter than `duration`"]);
    sandbox.refuses("run load.toml --set job.size=1MB", &["not both"]);
    sandbox.refuses("run load.toml --set job.load=30", &["1 is the line rate"]);
}

#[test]
fn a_stopped_pattern_has_rows_for_just_the_flows_that_fell_due() {
    let sandbox = Sandbox::new();
    let job = "[[job]]\npattern = 'poisson'\nsize = '16KiB'\nstart = '5us'\nduration = '100us'";
    sandbox.write_ideal_with("load.toml", job);
    sandbox.json("run load.toml --out whole");
    let stopped = sandbox.json("run load.toml --set stop_at=20us --out part");
    let starts =
        |file| Vec::from_iter(sandbox.rows(file).iter().map(|row| row["start_ns"].clone()));
    let mut due = starts("whole/flows.csv");
    due.retain(|start| start.parse::<f64>().unwrap() <= 20_000.0);
    assert_eq!(starts("part/flows.csv"), due);
    let rows = sandbox.rows("part/flows.csv");
    let undelivered = rows.iter().filter(|row| row["delivered_ns"].is_empty()).count();
    assert!(0 < undelivered && undelivered < due.len());
    assert_eq!(stopped["network"]["flows_unfinished"], undelivered);
}

#[test]
fn an_ns3_config_runs_as_it_is_and_leaves_fct_txt() {
    let sandbox = Sandbox::new();
    let read = |name| std::fs::read_to_string(example(name)).unwrap();
    sandbox.write("topologies/dumbbell.txt", read("topologies/dumbbell.txt"));
    sandbox.write("traces/dumbbell-flows.txt", "2\n2 5 3 100 1000 2.0\n6 3 4 200 1000 2.001");
    sandbox.write("mix/config.txt", read("scenarios/ns3-dumbbell.txt") + "QLEN_MON_FILE qlen.txt");
    assert_mentions(
        &sandbox.exits(0, "run mix/config.txt --out out").stderr,
        &["not honoured: QLEN_MON_FILE"],
    );
    // 8 µs of cable, and 1,090 + 88 bytes over three links.
    assert_eq!(
        sandbox.read("out/fct.txt"),
        "0b000201 0b000501 10000 100 1000 2000000000 8282 8323\n\
         0b000601 0b000301 10000 200 1000 2001000000 8282 8323\n"
    );
    sandbox.exits(0, "run out/scenario.toml --out again");
    assert_eq!(sandbox.read("again/fct.txt"), sandbox.read("out/fct.txt"));
}
