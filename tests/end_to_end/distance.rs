//! A sender is at most its receiver's slots ahead, and a connection uses every port of its NIC.

use crate::sandbox::{Sandbox, assert_near, number};

/// Two sites of two hosts, with a round trip of 400 µs between them.
const SITES: &str = "6 2 5
4 5
0 4 400Gbps 1us 0
1 4 400Gbps 1us 0
2 5 400Gbps 1us 0
3 5 400Gbps 1us 0
4 5 400Gbps 200us 0
";
const ROUND_TRIP_NS: f64 = 400e3;

#[test]
fn a_distant_receiver_gets_its_slots_worth_in_each_round_trip() {
    let sandbox = Sandbox::new();
    sandbox.write("sites.txt", SITES);
    sandbox.write(
        "s.toml",
        "preset = 'roce'\njob = [{ hosts = [0, 2], collective = 'broadcast', size = '64MiB' }]",
    );
    let run = |options: &str| sandbox.json(&format!("run s.toml --topology sites.txt {options}"));
    // The last slots' worth takes half a round trip, and its own time at the line rate.
    let expected = |slots_mib: f64| {
        (64.0 / slots_mib - 0.5) * ROUND_TRIP_NS + slots_mib * (1 << 20) as f64 / 50.0
    };
    for (options, slots_mib) in [
        ("", 8.0),
        ("--set job.channels=1", 4.0),
        ("--set job.chunk=1MiB", 16.0),
        ("--set routing.ecmp.queue_pairs=4", 8.0),
        ("--set job.collective=alltoall --set job.size=128MiB", 8.0),
    ] {
        let time = number(&run(options)["makespan_ns"]);
        assert!((1.0..1.05).contains(&(time / expected(slots_mib))), "{options}: {time}");
    }
    let ideal = number(&run("--set job.step_latency=0us")["makespan_ns"]);
    assert!(ideal < 0.6 * expected(8.0), "{ideal}");
}

#[test]
fn a_ring_through_two_sites_is_held_to_its_slots() {
    let sandbox = Sandbox::new();
    sandbox.write("sites.txt", SITES);
    sandbox.write(
        "s.toml",
        "preset = 'roce'\njob = [{ collective = 'allreduce', algorithm = 'ring', size = '64MiB' }]",
    );
    // Each rank sends 96 MiB, 8 MiB at a time.
    let time = number(&sandbox.json("run s.toml --topology sites.txt")["makespan_ns"]);
    assert!((0.97..1.15).contains(&(time / (12.0 * ROUND_TRIP_NS))), "{time}");
}

#[test]
fn queue_pairs_take_the_ports_of_a_nic_in_turn_at_both_levels() {
    let sandbox = Sandbox::with_flows([(0, 1, 16 << 20)]);
    sandbox.write("job.toml", "job = [{ collective = 'sendrecv', size = '16MiB' }]");
    sandbox.write("trace.toml", "job = [{ trace = 'flows.csv' }]");
    for scenario in ["job.toml", "trace.toml"] {
        for (ports, kind) in [(4, "planes=4"), (2, "dual_tor=true")] {
            for seed in 1..=3 {
                let options = format!(
                    "{scenario} --topology rail:servers=2,link_rate=100Gbps,{kind} --seed {seed} \
                     --set routing.ecmp.queue_pairs={ports}"
                );
                let summary = sandbox.json(&format!("run {options}"));
                let bound = number(&summary["jobs"][0]["bound_ns"]);
                assert_near(&summary["makespan_ns"], bound, 0.12);
                assert_near(&sandbox.json(&format!("loads {options}"))["max_load"], 1.0, 0.01);
            }
        }
    }
}

#[test]
fn a_direct_collective_among_few_ranks_uses_every_port() {
    let sandbox = Sandbox::new();
    for collective in ["alltoall", "sendrecv", "gather"] {
        sandbox
            .write("s.toml", format!("job = [{{ collective = '{collective}', size = '32MiB' }}]"));
        let summary =
            sandbox.json("run s.toml --topology rail:servers=2,planes=4,link_rate=100Gbps");
        assert_near(&summary["makespan_ns"], number(&summary["jobs"][0]["bound_ns"]), 0.2);
    }
}
