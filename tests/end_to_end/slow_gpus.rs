//! Slow GPUs, and jitter in compute.

use crate::sandbox::{SAMPLED, Sandbox, assert_mentions, assert_near, number};

/// Eight ranks that compute for 5 ms and then meet, four times.
fn with_fault(fault: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let job = "{ collective = 'allreduce', size = '8KiB', compute = '5ms', iterations = 4 }";
    let fabric = "topology = { kind = 'star', hosts = 4 }\nserver.gpus = 2";
    sandbox.write("job.toml", format!("{fabric}\njob = [{job}]\nfault = [{fault}]"));
    sandbox
}

/// At the packet, hybrid and flow levels.
fn times(sandbox: &Sandbox, keys: &str) -> [f64; 3] {
    let run = |level| sandbox.json(&format!("run job.toml {SAMPLED} --fidelity {level} {keys}"));
    let flow = sandbox.json(&format!("loads job.toml {keys}"));
    [&run("packet")["makespan_ns"], &run("hybrid")["makespan_ns"], &flow["jobs"][0]["time_ns"]]
        .map(number)
}

/// Checks the milliseconds that `fault` and `keys` add at each level.
fn assert_adds(fault: &str, keys: &str, milliseconds: f64, share: f64) {
    let [healthy, slow] = [times(&with_fault(""), ""), times(&with_fault(fault), keys)];
    for (healthy, slow) in healthy.into_iter().zip(slow) {
        assert_near(&(slow - healthy).into(), milliseconds * 1e6, share);
    }
}

#[test]
fn one_slow_gpu_slows_the_compute_of_a_synchronous_job_as_much_at_every_level() {
    assert_adds("{ host = 2, gpu = 1, compute_slowdown = 1.2 }", "", 0.2 * 20.0, 0.03);
    // At half speed from 1 to 4 ms, and a quarter from 2 to 3.
    let slow = |factor, at, until| {
        format!(
            "{{ host = 'host1', compute_slowdown = {factor}, at = '{at}ms', until = '{until}ms' }},"
        )
    };
    assert_adds(&(slow(2, 1, 4) + &slow(4, 2, 3)), "", 0.5 + 0.75 + 0.5, 0.03);
}

#[test]
fn explain_names_the_slow_host() {
    let sandbox = with_fault("{ host = 'host2', gpu = 1, compute_slowdown = 1.2 }");
    for level in ["packet", "hybrid"] {
        let result = sandbox.json(&format!("run job.toml --explain {SAMPLED} --fidelity {level}"));
        let limit = &result["jobs"][0]["limited_by"];
        assert_eq!([&limit["cause"], &limit["host"]], ["straggler", "host2"]);
        assert_near(&limit["gain_ns"], 4e6, 0.03);
    }
    let printed = sandbox.exits(0, "run job.toml --explain --set server.compute_jitter=0.15");
    assert_mentions(
        &printed.stdout,
        &["limited by jitter", "also had a straggler", "GPU 1 of host2"],
    );
}

#[test]
fn under_jitter_a_job_waits_for_the_slowest_draw_which_follows_the_seed() {
    let (sandbox, keys) =
        (with_fault(""), "--set server.compute_jitter=0.1 --set job.iterations=300");
    let [packet, hybrid, flow] = times(&sandbox, keys);
    // The mean of the largest of n exponential draws is the n-th harmonic number.
    let harmonic: f64 = (1..=8).map(|n| 1.0 / f64::from(n)).sum();
    assert_near(&packet.into(), 300.0 * 5e6 * (1.0 + 0.1 * harmonic), 0.03);
    [hybrid, flow].into_iter().for_each(|time| assert_near(&time.into(), packet, 0.01));
    let again = |more| number(&sandbox.json(&format!("run job.toml {keys} {more}"))["makespan_ns"]);
    assert_eq!(again("--threads 2"), packet);
    assert_ne!(again("--seed 2"), packet);
}

#[test]
fn a_slowdown_that_cannot_be_meant_is_refused() {
    for (fault, phrase) in [
        ("host = 1, compute_slowdown = 0.2", "1.2 for 20%"),
        ("host = 1, gpu = 2, compute_slowdown = 2", "host1 has GPUs 0 to 1"),
        ("host = 1, down = true, compute_slowdown = 2", "not both"),
        ("switch = 'leaf0', compute_slowdown = 2", "needs a `host`"),
    ] {
        with_fault(&format!("{{ {fault} }}")).refuses("run job.toml", &["job.toml:4", phrase]);
    }
}
