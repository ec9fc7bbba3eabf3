//! The `mrc` preset: sets of static paths over planes.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_near, number};

const BYTES: u64 = 32 << 20;
/// The nanoseconds that those take at 400 Gb/s, with their headers.
const SENDING: f64 = BYTES as f64 * (4254.0 / 4096.0) / 50.0;

/// One flow between two leaves, on the `fabric` and with the `faults`.
fn flow(fabric: &str, faults: &str) -> Value {
    let sandbox = Sandbox::with_flows([(0, 1, BYTES)]);
    sandbox.write("mrc.toml", format!("preset = 'mrc'\nfault = [{faults}]"));
    let topology = format!("leaf-spine:leaves=2,hosts_per_leaf=1,{fabric}");
    sandbox.json(&format!("run mrc.toml --trace flows.csv --topology {topology}"))
}

#[test]
fn a_full_permutation_spreads_so_evenly_that_nothing_is_trimmed() {
    let sandbox = Sandbox::new();
    let job = "job = [{ collective = 'sendrecv', size = '8MiB' }]";
    sandbox.write("mrc.toml", format!("preset = 'mrc'\nplacement.policy = 'spread'\n{job}"));
    let fabric = "leaf-spine:leaves=2,spines=16,hosts_per_leaf=16,planes=4,link_rate=100Gbps";
    let result = sandbox.json(&format!("run mrc.toml --topology {fabric} --out stored"));
    assert_eq!(result["network"]["trims"], 0);
    let rows = sandbox.rows("stored/links.csv");
    let uplinks = rows.iter().filter(|row| row["to"].starts_with("spine"));
    for row in uplinks {
        assert_near(&row["payload_bytes"].parse::<f64>().unwrap().into(), f64::from(2 << 20), 0.03);
    }
}

#[test]
fn senders_leave_dead_paths_with_no_timeout_and_no_help_from_routing() {
    for spines in [8, 2] {
        let fault = "{ link = ['leaf1', 'spine1'], down = true, at = '100us' }";
        let result = flow(&format!("spines={spines}"), fault);
        assert!(number(&result["counters"]["path-set"]["retired"]) >= f64::from(256 / spines));
        assert_eq!(result["network"]["timeouts"], 0, "{spines}");
        let allowed = if spines == 8 { 100e3 } else { 400e3 };
        assert!(number(&result["makespan_ns"]) < SENDING + allowed, "{result}");
    }
}

#[test]
fn a_dead_plane_costs_its_share_of_the_rate_and_is_used_again_once_it_is_back() {
    let (planes, dead) =
        ("planes=4,link_rate=100Gbps", "switch = 'leaf0', down = true, at = '1us'");
    let lasting = flow(planes, &format!("{{ {dead} }}"));
    assert_near(&lasting["makespan_ns"], SENDING * 4.0 / 3.0, 0.1);
    let mended = flow(planes, &format!("{{ {dead}, until = '100us' }}"));
    assert!(number(&mended["makespan_ns"]) < 0.9 * number(&lasting["makespan_ns"]));
}

#[test]
fn marked_paths_rest_and_the_last_hop_marks_none() {
    let slow = flow("spines=2", "{ link = ['leaf0', 'spine1'], rate = '100Gbps' }");
    assert!(number(&slow["counters"]["path-set"]["rested"]) > 0.0);
    assert!(number(&slow["makespan_ns"]) < 1.4 * SENDING, "an even spread takes twice as long");
    let last_hop = &flow("spines=8", "{ link = ['leaf1', 'host1'], rate = '25Gbps' }")["network"];
    assert!(last_hop["ecn_marks"] == 0 && number(&last_hop["trims"]) > 0.0);
}

#[test]
fn the_faster_levels_agree_with_packets_though_routes_never_converge() {
    let sandbox = Sandbox::new();
    let exact = number(&sandbox.json("run example:mrc")["makespan_ns"]);
    assert_near(
        &sandbox.json("run example:mrc --fidelity hybrid --set sampled_above=0")["makespan_ns"],
        exact,
        0.05,
    );
    assert_near(&sandbox.json("loads example:mrc")["jobs"][0]["time_ns"], exact, 0.05);
}
