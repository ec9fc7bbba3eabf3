use packetloom_collectives::{FlowSizes, Message, OpenLoop, Pattern};
use packetloom_formats::flow_sizes;
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};

use crate::examples::{SIZES, check_refused, source};

fn sizes(text: &str) -> FlowSizes {
    flow_sizes::read(&source(text)).unwrap().value
}

fn random() -> Random {
    Random::new(1, Purpose::Traffic, 0)
}

fn flows(traffic: &OpenLoop, ranks: u32, rate: Rate) -> Vec<Message> {
    let mut flows = Vec::new();
    traffic
        .workload(ranks, rate, &mut random())
        .unwrap()
        .listed_flows(&mut |flow| flows.push(*flow));
    flows
}

#[test]
fn each_dialect_has_its_mean_and_its_samples_agree() {
    for (text, mean) in [
        ("0 0\n100 50\n300 100", 125.0),
        ("size,cdf\n0,0\n100,0.5\n300,1", 125.0),
        ("0;0\n100;0,5\n300;1", 125.0),
        ("100 1 0.5\n300 1 1", 150.0),
        ("200\n100 0.5\n300 1", 200.0),
    ] {
        let (sizes, mut random) = (sizes(text), random());
        assert_eq!(sizes.mean(), mean, "{text}");
        let total: Bytes = (0..50_000).map(|_| sizes.sample(&mut random)).sum();
        assert!((total.get() as f64 / 50_000.0 / mean - 1.0).abs() < 0.01, "{text}");
    }
}

#[test]
fn a_distribution_must_rise_to_its_whole() {
    check_refused(
        SIZES,
        "10000 70",
        "10000 30",
        "f:4: expected a size and a probability of at least",
    );
    check_refused(
        SIZES,
        "4000000 100\n",
        "",
        "f:6: expected the last cumulative probability to be 1 or 100",
    );
}

#[test]
fn every_pattern_offers_its_load() {
    let (rate, duration) = (Rate::from_gbps(100), Time::from_ms(100));
    for (pattern, links) in [
        (Pattern::Permutation, 8.0),
        (Pattern::Incast, 1.0),
        (Pattern::Uniform, 8.0),
        (Pattern::Poisson, 8.0),
    ] {
        let mut traffic = OpenLoop::new(pattern);
        (traffic.sizes, traffic.load, traffic.duration) =
            (Some(sizes("0 0\n100000 1")), Some(0.3), Some(duration));
        let flows = flows(&traffic, 8, rate);
        let offered: Bytes = flows.iter().map(|flow| flow.bytes).sum();
        let load = offered.get() as f64 / rate.bytes_in(duration).get() as f64 / links;
        assert!((load - 0.3).abs() < 0.006, "{pattern:?}: {load}");
        assert!(flows.iter().all(|flow| flow.src != flow.dst && flow.row < Some(duration.as_ps())));
        assert!(flows.is_sorted_by_key(|flow| (flow.row, flow.src)));
    }
}

#[test]
fn a_permutation_reaches_every_rank_once() {
    for ranks in [2, 3, 64] {
        let flows = flows(&OpenLoop::new(Pattern::Permutation), ranks, Rate::from_gbps(1));
        let mut receivers: Vec<_> = flows.iter().map(|flow| flow.dst).collect();
        receivers.sort_unstable();
        assert!(receivers.into_iter().eq(0..ranks));
    }
}

#[test]
fn too_many_flows_are_refused_before_they_are_made() {
    let mut traffic = OpenLoop::new(Pattern::Poisson);
    traffic.duration = Some(Time::from_secs(86_400));
    let refusal = traffic.workload(64, Rate::from_gbps(400), &mut random()).err();
    assert!(refusal.unwrap().contains("limit"));
}
