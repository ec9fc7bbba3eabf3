//! The windowed kernel against the one-queue reference.

mod gossip;
mod processes;
mod projection;

use std::ops::ControlFlow;

use gossip::Gossip;
use packetloom_kernel::{Ending, Finished, Options, run, run_reference};
use packetloom_units::Time;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Shares even the thinnest window, and weighs the load after nearly every one.
fn eager(threads: usize) -> Options {
    let mut options = Options::default();
    (options.threads, options.thin_window, options.events_per_rebalance) = (threads, 0, 2);
    options
}

fn run_gossip(model: &Gossip, options: &Options) -> Finished<Gossip> {
    run(model, &model.delays(), model.controls(), options, &mut |_| ControlFlow::Continue(()))
}

fn outcome(finished: Finished<Gossip>) -> (Ending, u64, Vec<(u32, u64)>) {
    let mut digests = finished.stats.concat();
    digests.sort_unstable();
    (finished.ending, finished.progress.events, digests)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 240,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_thread_count_equals_one_queue(
        seed: u64,
        nodes in 2..40u32,
        group_size in 1..5u32,
        has_sides: bool,
        lookahead in prop::sample::select(vec![4, 1000, 1 << 26]),
        stop_after in prop::option::of(1..60u64),
        threads in 1..6usize,
        thin_window in prop::sample::select(vec![0, 0, 1, 10]),
    ) {
        let lookahead = Time::from_ps(lookahead);
        let group_size = if has_sides { 1 } else { group_size };
        let model = Gossip { seed, nodes, group_size, has_sides, lookahead, ..Gossip::default() };
        let mut options = eager(threads);
        options.thin_window = thin_window;
        options.stop_at = stop_after.map_or(options.stop_at, |windows| lookahead * windows);
        let expected = run_reference(&model, &model.delays(), model.controls(), options.stop_at);
        prop_assert_eq!(outcome(run_gossip(&model, &options)), outcome(expected));
    }
}

#[test]
fn crowded_inboxes_keep_the_order() {
    let model = Gossip { nodes: 3, rumours: 600, energy: 3000, ..Gossip::default() };
    let expected = run_reference(&model, &model.delays(), model.controls(), Time::MAX);
    assert_eq!(outcome(run_gossip(&model, &eager(2))), outcome(expected));
}

#[test]
fn idle_time_and_idle_nodes_cost_no_windows() {
    let early = Gossip { start: Time::from_ms(1), nodes: 2, ..Gossip::default() };
    let late = Gossip { start: Time::from_secs(1000), idle_nodes: 100_000, ..early };
    let (early, late) = (run_gossip(&early, &eager(1)), run_gossip(&late, &eager(1)));
    assert_eq!(late.progress.windows, early.progress.windows);
    assert_eq!(late.stats[0].len(), early.stats[0].len(), "idle nodes are never built");
}

#[test]
fn load_on_a_few_nodes_is_shared_out() {
    let model = Gossip { idle_nodes: 100, energy: 500, ..Gossip::default() };
    let finished = run_gossip(&model, &eager(2));
    assert!(finished.progress.rebalances > 0);
}

#[test]
fn the_caller_can_end_a_run() {
    let model = Gossip { energy: u32::MAX, ..Gossip::default() };
    let mut stop = |_: &_| ControlFlow::Break(());
    let finished = run(&model, &model.delays(), model.controls(), &Options::default(), &mut stop);
    assert_eq!(finished.ending, Ending::Interrupted);
}

#[test]
#[should_panic(expected = "sooner than the lookahead")]
fn sending_into_the_window_is_an_error() {
    run_gossip(&Gossip { cheats: true, ..Gossip::default() }, &eager(1));
}

#[test]
fn a_panic_on_any_thread_ends_the_run() {
    let model = Gossip { cheats: true, ..Gossip::default() };
    assert!(std::panic::catch_unwind(|| run_gossip(&model, &eager(4))).is_err());
}
