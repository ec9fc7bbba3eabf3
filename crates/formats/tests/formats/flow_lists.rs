use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use packetloom_collectives::{Message, Milestone, Rank, Transport};
use packetloom_formats::htsim::StartUnit;
use packetloom_formats::{TopologyOptions, Trace, TraceOptions, parse_topology};
use packetloom_units::{Bytes, Time};

use crate::examples::*;

/// A network in which a flow arrives after 10 µs and is acknowledged 1 µs later.
#[derive(Default)]
struct FixedDelays {
    now: Time,
    rank: Rank,
    events: BinaryHeap<Reverse<(Time, Rank, Event)>>,
    sent: Vec<(Message, Time)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Start,
    Received(usize),
    Acked(u64),
    Wake(u64),
    Notified(u64),
}

impl Transport for FixedDelays {
    fn now(&self) -> Time {
        self.now
    }

    fn send(&mut self, message: Message, token: u64) {
        let (arrival, ack) = (self.now + Time::from_us(10), self.now + Time::from_us(11));
        self.events.push(Reverse((arrival, message.dst, Event::Received(self.sent.len()))));
        self.events.push(Reverse((ack, message.src, Event::Acked(token))));
        self.sent.push((message, self.now));
    }

    fn wake_at(&mut self, time: Time, token: u64) {
        self.events.push(Reverse((time, self.rank, Event::Wake(token))));
    }

    fn notify(&mut self, rank: Rank, token: u64) {
        self.events.push(Reverse((self.now, rank, Event::Notified(token))));
    }

    fn reach(&mut self, _: Milestone) {}
}

/// When each flow of a list starts over [`FixedDelays`], in microseconds after its job.
pub fn starts(text: &str) -> Vec<f64> {
    let (workload, origin) = (trace(text).workload, Time::from_ms(3));
    let mut programs: Vec<_> = (0..workload.ranks()).map(|rank| workload.program(rank)).collect();
    let mut network = FixedDelays::default();
    network.events.extend((0..workload.ranks()).map(|rank| Reverse((origin, rank, Event::Start))));
    while let Some(Reverse((now, rank, event))) = network.events.pop() {
        (network.now, network.rank) = (now, rank);
        let program = &mut programs[rank as usize];
        match event {
            Event::Start => program.on_start(&mut network),
            Event::Received(index) => program.on_received(&{ network.sent[index].0 }, &mut network),
            Event::Acked(token) => program.on_acked(token, &mut network),
            Event::Wake(token) => program.on_wake(token, &mut network),
            Event::Notified(token) => program.on_notified(token, &mut network),
        }
    }
    assert!(programs.iter().all(|program| program.is_finished()));
    network.sent.sort_by_key(|(message, _)| message.row);
    network.sent.iter().map(|&(_, start)| (start - origin).as_us_f64()).collect()
}

#[test]
fn a_pull_priority_is_named_as_ignored() {
    let text = source("Nodes 2\nConnections 1\n0->1 start 0 size 1 prio 3");
    let warnings = Trace::parse(&text, &TraceOptions::default()).unwrap().warnings;
    assert!(warnings[0].to_string().starts_with("f:3: prio is ignored"));
}

#[test]
fn a_barrier_waits_for_all_and_a_multishot_starts_one_at_a_time() {
    assert_eq!(starts(MATRIX), [0.0, 0.0, 5.0, 15.0, 26.0, 37.0]);
}

#[test]
fn triggers_reach_other_ranks_and_fire_once() {
    let matrix = "Nodes 4\nConnections 4\nTriggers 1\ntrigger id 9 oneshot\n\
        0->1 start 2 size 1 send_done_trigger 9\n0->1 start 0.5 size 1 send_done_trigger 9\n\
        3->0 start 0 trigger 9 size 1\n2->0 trigger 9 size 1 prio 3 addon";
    assert_eq!(starts(matrix), [2.0, 0.5, 11.5, 11.5]);
    assert_eq!(starts(&matrix.replace("oneshot", "multishot")), [2.0, 0.5, 11.5, 13.0]);
}

#[test]
fn only_msg_joins_flows_into_one_connection() {
    let matrix = "Nodes 2\nConnections 4\n0->1 id 1 msg start 0 size 1\n0->1 id 1 start 0 size 1\n\
        0->1 id 1 msg 2 start 0 size 1\n0->1 id 2 start 0 size 1 msg";
    let found: Vec<_> =
        messages(&trace(matrix)).iter().map(|m| (m.connection, m.closes_connection)).collect();
    assert_eq!(found, [(0, false), (1, true), (0, false), (2, false)]);
}

#[test]
fn an_endless_flow_is_flagged_and_not_counted() {
    let trace = trace("Nodes 2\nConnections 2\n0->1 start 0 size -1\n1->0 start 0 size 5000000000");
    assert!(trace.is_endless);
    assert_eq!(trace.message_bytes, Bytes::new(5_000_000_000));
}

#[test]
fn start_times_that_suggest_the_other_unit_are_warned_of() {
    let warnings = |start: &str, unit| {
        let mut options = TraceOptions::default();
        options.start_unit = unit;
        let matrix = format!("Nodes 2\nConnections 1\n0->1 start {start} size 1");
        Trace::parse(&source(&matrix), &options).unwrap().warnings.len()
    };
    let picoseconds = Some(StartUnit::Picoseconds);
    assert_eq!([warnings("16", None), warnings("16000000", None)], [0, 1]);
    assert_eq!([warnings("16", picoseconds), warnings("16000000", picoseconds)], [1, 0]);
}

#[test]
fn a_broken_matrix_is_refused_at_its_line() {
    let check = |old, new, expected| check_refused(MATRIX, old, new, expected);
    check(
        "Connections 6",
        "Connections 7",
        "f:3: expected 7 connections as declared here, found 6",
    );
    check("Nodes 4", "Nodes 99999999999", "f:2: expected a count (the limit is");
    check("3->0", "4->0", "f:7: expected a node number below 4, found 4");
    check("start 5", "begin 5", "f:7: expected id, size, start");
    check("start 5 ", "", "f:7: expected a start time or a trigger");
    check("id 6 trigger 2", "id 6 trigger 3", "f:10: trigger 3 is not defined");
    check(
        "count 3",
        "count 4",
        "f:8: this flow can never start: it waits for activation 4 of trigger 1",
    );
    check("size 500000", "size 0", "f:8: this flow can never start");
    check(
        "id 1 start 0",
        "id 1 trigger 2",
        "f:5: this flow can never start: its trigger is in a cycle, where each waits for the next: 2 -> 1 -> 2",
    );
}

#[test]
fn a_failure_names_an_uplink_of_the_topology() {
    let topology = parse_topology(&source(FAT_TREE), &TopologyOptions::default()).unwrap().value;
    let ends = |failure: &str| {
        let link = trace(&format!("Failures 1\n{MATRIX}failure {failure}")).failed_uplinks[0]
            .link(&topology)?;
        Ok([topology.link_source(link).0, topology.link(link).peer]
            .map(|end| topology.name(end))
            .join(" "))
    };
    assert_eq!(ends("switch_type AGG switch_id 3 link_id 2"), Ok("spine3 core5".into()));
    assert_eq!(
        ends("switch_type CORE switch_id 0 link_id 0"),
        Err("CORE switch 0 has no uplink 0".to_owned())
    );
}

#[test]
fn ns3_flows_start_exactly_and_stop_at_the_declared_count() {
    assert_eq!(starts(NS3_FLOWS), [0.0, 0.0, 50.0, 100.0]);
    assert_eq!(trace(NS3_FLOWS).lead_in, Time::from_secs(2));
    assert_eq!(trace(NS3_FLOWS).workload.compute_bound(2).critical_path, Time::from_us(100));
    assert_eq!(trace(&format!("{NS3_FLOWS}src dst priority port size start")).messages, 4);
    assert_eq!(trace("1\n0 1 3 777 2.0").message_bytes, Bytes::new(777));
    check_refused(NS3_FLOWS, "4\n", "5\n", "f:1: expected 5 flows as declared here, found 4");
    check_refused(NS3_FLOWS, "100 2000000 2.0", "1000 2.0 9.5", "f:2: expected \"src dst priority");
}

#[test]
fn ns3_flows_on_an_ns3_topology_use_its_node_ids() {
    let mut options = TraceOptions::default();
    options.topology =
        Some(Arc::new(parse_topology(&source(EDGES), &TopologyOptions::default()).unwrap().value));
    let trace = Trace::parse(&source(NS3_FLOWS), &options).unwrap().value;
    assert_eq!((messages(&trace)[0].src, messages(&trace)[0].dst), (0, 3));
    assert_eq!(trace.node_ids, [2, 3, 4, 5, 6, 7]);
    let error = Trace::parse(&source("1\n1 2 3 100 1 0"), &options).err().unwrap();
    assert_eq!(error.to_string(), "f:2: expected a host, but node 1 is a switch");
}
