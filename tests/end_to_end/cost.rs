//! The price and power of a fabric.

use serde_json::Value;

use crate::sandbox::{Sandbox, number, repository};

const SMALL: &str = "leaf-spine:leaves=2,spines=1,hosts_per_leaf=3";
/// Six NICs, ten switch ports, six copper cables and two short optical ones.
const SMALL_COST: f64 = 6.0 * 1499.0 + 10.0 * 1090.0 + 6.0 * 150.0 + 2.0 * 790.0;

fn built_in_prices() -> String {
    std::fs::read_to_string(repository().join("topologies/prices.toml")).unwrap()
}

fn count(result: &Value, part: &str) -> u64 {
    let lines = result["bill"].as_array().unwrap().iter().filter(|line| line["part"] == part);
    lines.map(|line| line["count"].as_u64().unwrap()).sum()
}

#[test]
fn every_command_gives_the_cost_that_the_price_list_implies() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", "job = [{ gpus = 2, collective = 'allreduce', size = '1KiB' }]");
    for command in ["inspect", "run job.toml --topology", "loads job.toml --topology"] {
        let result = sandbox.json(&format!("{command} {SMALL}"));
        assert_eq!(number(&result["cost"]), SMALL_COST, "{command}");
        let watts = 6.0 * 25.0 + 10.0 * 11.7 + 6.0 * 0.2 + 2.0 * 16.0;
        assert!((number(&result["power_w"]) - watts).abs() < 1e-9, "{command}");
    }
    let varied = "--vary topology.spines=1,2 --metric cost";
    let rows = &sandbox.json(&format!("compare job.toml --topology {SMALL} {varied}"))["rows"];
    assert_eq!(number(&rows[1]["metrics"]["cost"]["delta"]), 4.0 * 1090.0 + 2.0 * 790.0);
}

#[test]
fn a_scenarios_own_prices_are_used_and_stored_with_its_results() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", built_in_prices().replace("price = 790", "price = 490"));
    sandbox.write("job.toml", "prices = 'mine.toml'\njob = [{ collective = 'allreduce' }]");
    let run = format!("run job.toml --topology {SMALL} --set job.size=1KiB --out stored");
    for command in [&run, &format!("inspect {SMALL} --prices mine.toml")] {
        assert_eq!(number(&sandbox.json(command)["cost"]), SMALL_COST - 600.0, "{command}");
    }
    std::fs::remove_file(sandbox.path("mine.toml")).unwrap();
    assert_eq!(number(&sandbox.json("run stored/scenario.toml")["cost"]), SMALL_COST - 600.0);
}

#[test]
fn a_bad_price_list_is_refused() {
    let (sandbox, prices) = (Sandbox::new(), built_in_prices());
    let line = prices.lines().position(|line| line.starts_with("nic_port")).unwrap() + 1;
    for (from, to, phrase) in [
        ("nic_port", "nic", &*format!("mine.toml:{line}")),
        ("price = 1400", "price = -1400", "`switch_port` at 800Gbps"),
        ("\"200Gbps\"", "\"100Gbps\"", "two rows are for 100Gbps"),
    ] {
        sandbox.write("mine.toml", prices.replacen(from, to, 1));
        sandbox.refuses(&format!("inspect {SMALL} --set prices=mine.toml"), &["mine.toml", phrase]);
    }
}

#[test]
fn an_nvl72_has_copper_to_leaves_of_its_own_and_its_nvlink_is_not_fabric() {
    let sandbox = Sandbox::new();
    let racks = |keys: &str| {
        sandbox.json(&format!(
            "inspect rail:servers=72,{keys} --set server.gpus=4 --set scale_up.hosts=18"
        ))
    };
    let own_leaves = racks("radix=36");
    assert_eq!(count(&own_leaves, "copper_cable"), 288);
    assert_eq!(count(&own_leaves, "short_optical_cable"), 288);
    assert_eq!(count(&own_leaves, "switch_port"), 3 * 288);
    assert_eq!(count(&racks("radix=72"), "copper_cable"), 0);
    // Of the nine leaves of eight trays, three reach into two racks.
    assert_eq!(count(&racks("radix=64,attach=tor"), "copper_cable"), 6 * 32);
}

#[test]
fn the_planes_of_a_nic_are_one_part() {
    let facts = Sandbox::new().json("inspect rail:servers=2,planes=8,link_rate=100Gbps");
    assert_eq!(number(&facts["cost"]), 2.0 * 2248.0 + 16.0 * (187.0 + 60.0));
}
