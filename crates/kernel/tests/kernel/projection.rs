//! The projected speed-ups, against loads whose best speed-up is plain.

use std::ops::ControlFlow;

use packetloom_kernel::{
    Context, Control, Delays, Factory, Finished, Model, Node, NodeId, Options, run,
};
use packetloom_units::Time;

use crate::gossip::Rumour;

const WINDOW: Time = Time::from_us(1);

/// Nodes that only keep time. The function gives the events of a node in a window.
#[derive(Clone, Copy)]
struct Clocks(fn(u32, u64) -> u64);

struct Clock {
    model: Clocks,
    id: u32,
}

impl Model for Clocks {
    type Message = Rumour;
    type Signal = ();
    type Stats = ();
}

impl Factory<Clocks> for Clocks {
    type Node = Clock;

    fn build(&self, id: NodeId) -> Box<Clock> {
        Box::new(Clock { model: *self, id: id.0 })
    }

    fn retire(&self, _: Box<Clock>, (): &mut ()) {}

    fn retire_message(&self, _: NodeId, _: Rumour, (): &mut ()) {}
}

impl Node<Clocks> for Clock {
    fn on_arrival(&mut self, _: &mut Rumour, _: &mut Context<Clocks>) {}

    /// The token is how many events the window has left.
    fn on_timer(&mut self, token: u32, context: &mut Context<Clocks>) {
        if token > 0 {
            return context.set_timer(context.now(), token - 1);
        }
        let coming = context.now().as_ps() / WINDOW.as_ps() + 1;
        let mut loads = (coming..coming + 8).map(|window| (window, self.model.0(self.id, window)));
        if let Some((window, events)) = loads.find(|&(_, events)| events > 0) {
            context.set_timer(WINDOW * window, events as u32 - 1);
        }
    }

    fn on_signal(&mut self, (): (), context: &mut Context<Clocks>) {
        self.on_timer(0, context);
    }
}

/// Runs the first `busy` of `nodes` for so many `windows`.
fn run_clocks(
    model: Clocks,
    busy: u32,
    nodes: u32,
    windows: u64,
    threads: usize,
) -> Finished<Clocks> {
    let start = |node| Control { node: NodeId(node), time: Time::ZERO, signal: () };
    let mut options = Options::default();
    (options.threads, options.stop_at) = (threads, WINDOW * windows);
    // Keeps the measurements close, so that a short run has soon settled.
    (options.thin_window, options.events_per_rebalance) = (4, 4);
    let (delays, controls) = (Delays::new(nodes, WINDOW), (0..busy).map(start).collect());
    run(&model, &delays, controls, &options, &mut |_| ControlFlow::Continue(()))
}

#[track_caller]
fn check(finished: &Finished<Clocks>, expected: [f64; 3], tolerance: f64) {
    let projected = &finished.profile.projected_speedups;
    assert_eq!(Vec::from_iter(projected.iter().map(|pair| pair.0)), [8, 32, 64]);
    for (&(_, speedup), expected) in projected.iter().zip(expected) {
        assert!((speedup / expected - 1.0).abs() <= tolerance, "{projected:?}, not {expected}");
    }
}

#[test]
fn an_even_load_gains_every_thread_however_many_measured_it() {
    for threads in [1, 3] {
        check(&run_clocks(Clocks(|_, _| 2), 128, 128, 200, threads), [8.0, 32.0, 64.0], 1e-9);
    }
}

#[test]
fn nodes_are_not_divided() {
    // The busiest thread has 13, 4 or 2 of the 100.
    check(&run_clocks(Clocks(|_, _| 1), 100, 100, 200, 1), [100.0 / 13.0, 25.0, 50.0], 1e-9);
}

#[test]
fn one_node_in_each_window_gains_nothing() {
    let in_turn = Clocks(|node, window| if window % 8 == u64::from(node) { 50 } else { 0 });
    check(&run_clocks(in_turn, 8, 8, 2000, 1), [1.0; 3], 0.001);
}

#[test]
fn thin_windows_gain_nothing() {
    check(&run_clocks(Clocks(|_, _| 1), 3, 3, 200, 1), [1.0; 3], 1e-9);
}

#[test]
fn a_hot_node_is_the_limit() {
    // It has a quarter of the events.
    let hot = Clocks(|node, _| if node == 40 { 32 } else { 1 });
    check(&run_clocks(hot, 97, 97, 3000, 1), [4.0; 3], 0.01);
}

#[test]
fn a_busy_corner_is_shared_out_once_it_has_been_measured() {
    // One thread has all of it until the third measurement, when that has cost as much as moving
    // 5,000 nodes would. Weighings are 16 windows of 256 events apart.
    let (events, alone) = (64.0 * 4.0 * 4000.0, 3.0 * 16.0 * 256.0);
    let expected = [8.0, 32.0, 64.0].map(|threads| events / (alone + (events - alone) / threads));
    check(&run_clocks(Clocks(|_, _| 4), 64, 5000, 4000, 1), expected, 0.02);
}

#[test]
fn sampling_does_not_lock_on_to_a_rhythm() {
    // Even windows have 64 events on 64 nodes, and odd ones 64 on the first.
    let uneven = Clocks(|node, window| match (window % 2, node) {
        (0, _) => 1,
        (_, 0) => 64,
        _ => 0,
    });
    // The first node gets a thread to itself, and the busiest of the rest has 9, 3 or 1.
    let expected = [9.0, 3.0, 1.0].map(|busiest| 128.0 / (64.0 + busiest));
    check(&run_clocks(uneven, 64, 64, 60_000, 1), expected, 0.2);
}
