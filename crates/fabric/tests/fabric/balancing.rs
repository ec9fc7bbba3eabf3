//! Eight flows over eight uplinks.

use std::sync::Arc;

use packetloom_collectives::{Flow, Start};
use packetloom_fabric::Outcome;
use packetloom_fabric::balance::{Adaptive, BalancerModel, Ecmp, Flowlet, Spray};
use packetloom_units::{Bytes, Rate, Time};

use crate::bench::*;
use crate::faults::{on_link, payload_between};

const PACKETS: u64 = 4096;

fn fabric(balancer: impl BalancerModel + 'static) -> Setup {
    let mut setup = leaf_spine(2, 8, 8);
    setup.models.balancer = Arc::new(balancer);
    setup
}

/// Against a lone flow.
fn slowdown(setup: &Setup) -> f64 {
    let outcome = complete(setup, (0..8).map(|src| flow(src, src + 8, PACKETS * MTU)));
    assert_eq!(outcome.totals.retransmitted_packets, 0);
    ratio(finish(&outcome), closed_form(PACKETS, 4))
}

fn with_a_slow_uplink(mut setup: Setup) -> Setup {
    setup.faults.push(on_link("leaf0", "spine0", |fault| fault.rate = Some(Rate::from_gbps(100))));
    setup
}

fn uplinks_used(setup: &Setup, outcome: &Outcome) -> usize {
    let is_used =
        |spine: &u32| payload_between(setup, outcome, "leaf0", &format!("spine{spine}")) > 0;
    (0..8).filter(is_used).count()
}

#[test]
fn spraying_and_adaptive_routing_come_within_5_percent_of_line_rate() {
    for slowdown in [slowdown(&fabric(Spray::default())), slowdown(&fabric(Adaptive::default()))] {
        assert!((1.0..1.05).contains(&slowdown), "{slowdown}");
    }
}

#[test]
fn ecmp_uses_as_many_uplinks_as_chance_gives() {
    for (queue_pairs, expected) in [(1, 5.25), (2, 7.06)] {
        let mut ecmp = Ecmp::default();
        ecmp.queue_pairs = queue_pairs;
        let mut setup = fabric(ecmp);
        let used = (0..400).map(|seed| {
            setup.seed = seed;
            uplinks_used(&setup, &complete(&setup, (0..8).map(|src| flow(src, src + 8, 2))))
        });
        let mean = used.sum::<usize>() as f64 / 400.0;
        assert!((mean - expected).abs() < 0.12, "{mean} with {queue_pairs} queue pairs");
    }
}

#[test]
fn seven_uplinks_take_eight_sevenths_of_the_time() {
    for mut setup in [fabric(Spray::default()), fabric(Adaptive::default())] {
        setup.faults.push(on_link("leaf0", "spine0", |fault| fault.down = true));
        let slowdown = slowdown(&setup);
        // The path's latency, in both times, takes a little off the ratio.
        assert!((1.14..1.2).contains(&slowdown), "{slowdown}");
    }
}

#[test]
fn a_quarter_rate_uplink_holds_up_blind_spraying_but_not_adaptive_routing() {
    let blind = slowdown(&with_a_slow_uplink(fabric(Spray::default())));
    let adaptive = slowdown(&with_a_slow_uplink(fabric(Adaptive::default())));
    assert!((3.8..4.2).contains(&blind), "{blind}");
    assert!((1.10..1.15).contains(&adaptive), "{adaptive}");
}

#[test]
fn recycling_good_paths_avoids_the_slow_uplink() {
    let mut spray = Spray::default();
    spray.recycle = true;
    let mut setup = with_a_slow_uplink(fabric(spray));
    (setup.nic.ack_every, setup.nic.window) = (Some(1), Some(Bytes::new(150 * MTU)));
    let slowdown = slowdown(&setup);
    assert!((1.10..1.25).contains(&slowdown), "{slowdown}");
}

#[test]
fn a_flowlet_moves_only_after_a_gap() {
    let setup = fabric(Flowlet::default());
    let bursts = |gap: u64| {
        let burst = |index| {
            let mut burst =
                Flow::new(0, 8, Bytes::new(8 * MTU), Start::At(Time::from_us(index * gap)));
            burst.shared_connection = Some(0);
            burst
        };
        complete(&setup, (0..60).map(burst))
    };
    let (close, apart) = (bursts(10), bursts(20));
    assert_eq!((uplinks_used(&setup, &close), close.counters.get("flowlet", "flowlets")), (1, 1));
    assert_eq!((uplinks_used(&setup, &apart), apart.counters.get("flowlet", "flowlets")), (8, 60));
}
