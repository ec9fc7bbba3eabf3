//! Several processes, played by threads, against the one-queue reference.

use std::ops::ControlFlow;

use packetloom_kernel::{Ending, Finished, Options, imitate_processes, run_across, run_reference};
use packetloom_units::{Time, mix};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{eager, gossip::Gossip, outcome};

/// The process `impatient` ends the run as soon as it is asked.
fn run_parts(
    model: &Gossip,
    options: &Options,
    count: usize,
    impatient: Option<usize>,
) -> Vec<Finished<Gossip>> {
    imitate_processes(count, |processes| {
        let stops = impatient == Some(processes.rank());
        let mut watch =
            |_: &_| if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        run_across(processes, model, &model.delays(), model.controls(), options, &mut watch)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_process_count_equals_one_queue(
        seed: u64,
        nodes in 2..40u32,
        group_size in 1..5u32,
        stop_after in prop::option::of(1..60u64),
        count in 2..5usize,
        threads in 1..4usize,
        has_guess: bool,
        has_sides: bool,
    ) {
        let group_size = if has_sides { 1 } else { group_size };
        let model = Gossip { seed, nodes, group_size, has_sides, ..Gossip::default() };
        let mut options = eager(threads);
        options.stop_at = stop_after.map_or(options.stop_at, |windows| model.lookahead * windows);
        if has_guess {
            let guess = |node| (mix(seed ^ u64::from(node)) % 4).pow(3);
            options.expected_loads = (0..nodes).map(guess).collect();
        }
        let mut parts = run_parts(&model, &options, count, None);
        let mut whole = parts.remove(0);
        for mut part in parts {
            prop_assert_eq!(part.ending, whole.ending);
            prop_assert_eq!(part.progress.events, whole.progress.events);
            whole.stats.append(&mut part.stats);
        }
        let expected = run_reference(&model, &model.delays(), model.controls(), options.stop_at);
        prop_assert_eq!(outcome(whole), outcome(expected));
    }
}

#[test]
fn processes_divide_the_expected_load_and_build_only_their_own_nodes() {
    let model = Gossip { nodes: 8, idle_nodes: 92, ..Gossip::default() };
    let mut options = eager(1);
    options.expected_loads = [vec![1; 8], vec![0; 92]].concat();
    let built = |part: &Finished<Gossip>| Vec::from_iter(part.stats[0].iter().map(|node| node.0));
    let built: Vec<_> = run_parts(&model, &options, 2, None).iter().map(built).collect();
    assert_eq!(built, [[0, 1, 2, 3], [4, 5, 6, 7]]);
}

#[test]
fn a_process_with_nothing_to_do_can_end_the_run() {
    let model = Gossip { idle_nodes: 100, rumours: 100, energy: u32::MAX, ..Gossip::default() };
    let parts = run_parts(&model, &Options::default(), 2, Some(1));
    assert!(parts.iter().all(|part| part.ending == Ending::Interrupted));
    assert!(Time::ZERO < parts[0].progress.now && parts[0].progress.now == parts[1].progress.now);
}

#[test]
fn a_panic_in_one_process_ends_them_all() {
    let model = Gossip { cheats: true, idle_nodes: 100, ..Gossip::default() };
    assert!(std::panic::catch_unwind(|| run_parts(&model, &eager(2), 3, None)).is_err());
}
