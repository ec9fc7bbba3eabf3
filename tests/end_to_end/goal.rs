//! GOAL schedules take the time that LogGOPSim's rules give them.

use crate::sandbox::{Sandbox, assert_mentions, assert_near, number};

const RUN: &str = "run ideal.toml --trace s.goal";

fn with_ranks(ranks: &[&str]) -> Sandbox {
    let block = |(rank, text): (usize, &&str)| {
        format!("rank {rank} {{\n{}\n}}\n", text.replace("; ", "\n"))
    };
    let blocks: String = ranks.iter().enumerate().map(block).collect();
    let sandbox = Sandbox::new();
    sandbox.write("s.goal", format!("num_ranks {}\n{blocks}", ranks.len()));
    sandbox
}

#[test]
fn a_send_above_the_eager_limit_ends_when_its_receive_is_matched() {
    for (bytes, receive, milliseconds) in [
        (65_535, "from 0 tag 3", 1.0),
        (65_536, "from 0 tag 3", 2.0),
        (1 << 20, "from 0 tag 3", 2.0),
        (1 << 20, "from -1 tag -1", 2.0),
    ] {
        let sandbox = with_ranks(&[
            &format!("s: send {bytes}b to 1 tag 3; c: calc 1000000; c requires s"),
            &format!("c: calc 1000000; r: recv {bytes}b {receive}; r requires c"),
        ]);
        let result = sandbox.json(&format!("{RUN} --threads 1 --out out"));
        assert_near(&result["makespan_ns"], milliseconds * 1e6, 0.002);
        assert_eq!(sandbox.rows("out/flows.csv").len(), 1);
        if bytes > 65_535 {
            assert_near(&sandbox.json(&format!("{RUN} --scale 0.5"))["makespan_ns"], 1e6, 0.002);
        }
        assert_eq!(sandbox.json(&format!("{RUN} --threads 2"))["jobs"], result["jobs"]);
    }
}

#[test]
fn each_sender_waits_for_its_own_receive_at_any_scale() {
    let sandbox = with_ranks(&[
        "a: recv 100000b from 1; c: calc 1000000; b: recv 100000b from 1; c requires a; b requires c",
        "a: send 100000b to 0; b: send 100000b to 0; x: calc 1500000 cpu 1; y: calc 1000000; \
         x requires a; y requires b",
    ]);
    assert_near(&sandbox.json(RUN)["makespan_ns"], 2e6, 0.005);
    assert_near(&sandbox.json(&format!("{RUN} --scale 0.5"))["makespan_ns"], 1e6, 0.005);
}

#[test]
fn large_sends_that_each_come_before_the_other_ones_receive_are_stuck() {
    let rank = |peer| format!("s: send 70000b to {peer}; r: recv 70000b from {peer}; r requires s");
    let printed = with_ranks(&[&rank(1), &rank(0)]).exits(3, RUN);
    assert_mentions(&(printed.stdout + &printed.stderr), &["waits in `s: send 70000b` for rank 1"]);
}

#[test]
fn a_send_goes_ahead_of_a_calc_that_is_ready_with_it() {
    let receiver = "r: recv 8b from 0; c: calc 1000000; c requires r";
    for sender in ["calc 1000000; send 8b to 1", "send 8b to 1; calc 1000000"] {
        assert_near(&with_ranks(&[sender, receiver]).json(RUN)["makespan_ns"], 1e6, 0.005);
    }
}

#[test]
fn sends_by_different_nics_overlap_where_a_gpu_has_them() {
    let sandbox = with_ranks(&[
        "send 1048576b to 1 nic 0; send 1048576b to 1 nic 1",
        "recv 1048576b from 0; recv 1048576b from 0",
    ]);
    assert_eq!(
        number(&sandbox.json(&format!("{RUN} --set server.nics=2"))["makespan_ns"]),
        23_053.44
    );
    assert_mentions(&sandbox.exits(0, RUN).stderr, &["sends by nic 1, but a GPU has 1 NIC"]);
}
