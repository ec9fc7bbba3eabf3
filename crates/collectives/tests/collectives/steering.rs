//! Plans that change while a job runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use packetloom_collectives::algorithms::Ring;
use packetloom_collectives::{
    Call, CollectiveJob, Layout, Library, Operation, PlannedSchedule, Steering, Tuning, Window,
};
use packetloom_units::{Bytes, Time};

use crate::network::{Network, Record};

fn rings() -> PlannedSchedule {
    let mut job = CollectiveJob::new(Call::new(Operation::Allreduce, Bytes::new(1_000_003)));
    job.iterations = 8;
    let library = Library::new(Arc::new(Ring::default()), Tuning::default());
    job.schedule(6).unwrap().plan(&Layout::packed(6, 2), &library).unwrap()
}

#[test]
fn every_rank_turns_its_ring_at_the_same_collective() {
    for seed in 0..50 {
        let turn = |turn: u64| {
            let mut steering = Steering::default();
            steering.is_reversed = turn % 2 == 1;
            (Time::from_us(turn * (300 + 7 * seed)), Arc::new(steering))
        };
        let network = Network { jitter: Time::from_us(40), seed, ..Network::USUAL };
        let outcome = network.run_steered(&rings(), &[1, 2, 3].map(turn));
        outcome.completed();
        let mut collectives = BTreeMap::<_, (u64, BTreeSet<_>)>::new();
        for sent in outcome.sent() {
            let (bytes, hops) = collectives.entry(sent.tag).or_default();
            *bytes += sent.data().get();
            hops.insert((sent.dst / 2 + 3 - sent.src / 2) % 3);
        }
        assert!(collectives.values().all(|(bytes, hops)| (*bytes, hops.len()) == (10_000_030, 2)));
        assert_eq!(collectives.len(), 8);
        assert!(collectives.values().any(|(_, hops)| hops.contains(&2)));
    }
}

#[test]
fn nothing_is_sent_outside_the_window() {
    let mut steering = Steering::default();
    steering.window = Window::new(Time::from_us(100), Time::from_us(30), Time::from_us(50));
    let outcome = Network::USUAL.run(&rings().steered(Arc::new(steering)));
    outcome.completed();
    let sends = outcome.log.iter().filter(|(_, record)| matches!(record, Record::Sent(_)));
    let phases = BTreeSet::from_iter(sends.map(|(time, _)| time.as_ps() / 1_000_000 % 100));
    assert_eq!((phases.first(), phases.last() < Some(&50)), (Some(&30), true));
}
