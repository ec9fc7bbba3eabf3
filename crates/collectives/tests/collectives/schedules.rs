//! Dependencies, streams, matching and communicators.

use packetloom_collectives::{Call, Op, OpId, Operation, Schedule, ScheduleBuilder, Script};
use packetloom_units::{Bytes, Time};

use crate::network::Network;

const BYTE: Bytes = Bytes::new(1);

fn calc(us: u64) -> Op {
    Op::compute(Time::from_us(us))
}

fn chain(ops: impl IntoIterator<Item = Op>) -> Script {
    let mut script = Script::default();
    ops.into_iter().fold(None::<OpId>, |last, op| Some(script.add_after(last, op)));
    script
}

fn schedule<const N: usize>(scripts: [Script; N]) -> Schedule {
    let mut builder = ScheduleBuilder::new(N as u32);
    (0..).zip(scripts).for_each(|(rank, script)| builder.assign(&[rank], script).unwrap());
    builder.build().unwrap()
}

fn microseconds<const N: usize>(scripts: [Script; N]) -> u64 {
    Network::USUAL.run_schedule(&schedule(scripts)).completed().as_ps() / 1_000_000
}

#[test]
fn operations_overlap_unless_a_stream_or_a_dependency_forbids_it() {
    let pair = |streams: [u32; 2], link: fn(&mut Script, OpId, OpId)| {
        let mut script = Script::default();
        let lead_in = script.add(calc(1));
        let first = script.add_after([lead_in], calc(10).on_stream(streams[0]));
        let second = script.add(calc(20).on_stream(streams[1]));
        link(&mut script, second, first);
        microseconds([script])
    };
    assert_eq!(pair([0, 1], |_, _, _| ()), 20);
    assert_eq!(pair([0, 0], |_, _, _| ()), 30);
    assert_eq!(pair([0, 1], Script::irequires), 21);
    assert_eq!(pair([0, 1], Script::requires), 31);
}

#[test]
fn a_small_send_finishes_at_once_and_a_large_one_when_acknowledged() {
    let after =
        |bytes| microseconds([chain([Op::send(1, Bytes::new(bytes), 0), calc(100)]), chain([])]);
    assert_eq!(after(50_000), 100);
    assert_eq!(after(100_000), 2 + 2 + 2 + 100);
}

#[test]
fn receives_match_by_tag_whatever_the_order_of_arrival() {
    let sender = chain([Op::send(1, BYTE, 7), calc(10), Op::send(1, BYTE, 8)]);
    let receive = |tag| Op::receive(Some(0), BYTE, Some(tag));
    assert_eq!(microseconds([sender, chain([receive(8), calc(5), receive(7), calc(1)])]), 18);
}

#[test]
fn a_wildcard_takes_the_oldest_message_and_a_stuck_rank_says_so() {
    let run = |first_sender_delay| {
        let receives =
            [Op::receive(None, BYTE, None), Op::receive(Some(1), BYTE, None).named("l2")];
        let scripts = [
            chain([calc(50)].into_iter().chain(receives)),
            chain([calc(first_sender_delay), Op::send(0, BYTE, 3)]),
            chain([calc(10), Op::send(0, BYTE, 4)]),
        ];
        Network::USUAL.run_schedule(&schedule(scripts)).stuck
    };
    assert!(run(20).is_empty());
    assert!(run(5)[0].starts_with("rank 0 waits in `l2: recv 1b` for rank 1 (its wildcard"));
}

#[test]
fn a_receive_with_no_send_names_its_operation_and_its_peer() {
    let receiver = chain([Op::receive(Some(0), Bytes::new(4096), Some(9)).named("l2")]);
    let stuck = Network::USUAL.run_schedule(&schedule([chain([]), receiver])).stuck;
    assert_eq!(stuck, ["rank 1 waits in `l2: recv 4096b tag 9` for rank 0"]);
}

#[test]
fn a_cycle_is_refused_by_name() {
    let mut script = Script::default();
    let [bystander, a, b] = ["x", "a", "b"].map(|name| script.add(calc(1).named(name)));
    script.requires(bystander, a);
    script.requires(a, b);
    script.irequires(b, a);
    let error = ScheduleBuilder::new(1).assign(&[0], script).unwrap_err();
    assert_eq!(error.to_string(), "rank 0 has a dependency cycle: `a` requires `b` requires `a`");
    assert_eq!(error.op(), Some(a));
}

#[test]
fn a_peer_that_does_not_exist_is_refused() {
    let error = ScheduleBuilder::new(4).assign(&[0, 2], chain([Op::send(2, BYTE, 0)])).unwrap_err();
    assert_eq!(error.to_string(), "`send 1b` of rank 2 names rank 4, but the ranks are 0 to 3");
}

#[test]
fn a_chain_of_a_million_operations_needs_no_stack() {
    let ops = (0..1_000_000).map(|index| calc(u64::from(index % 100_000 == 0)));
    assert_eq!(microseconds([chain(ops)]), 10);
}

#[test]
fn listed_flows_are_the_sends_in_row_order() {
    let scripts = [1, 0].map(|peer| chain([1, 2].map(|size| Op::send(peer, Bytes::new(size), 0))));
    let layout = packetloom_collectives::Layout::one_per_host(2);
    let workload = schedule(scripts).repeated(2).workload(&layout, &Default::default()).unwrap();
    let mut listed = Vec::new();
    workload.listed_flows(&mut |message| listed.push(*message));
    let mut sent: Vec<_> = Network::USUAL.run(&*workload).sent().copied().collect();
    sent.sort_by_key(|message| message.row);
    assert_eq!(listed, sent);
    assert!(listed.iter().map(|message| message.row).eq((0..8).map(Some)));
}

#[test]
fn collectives_match_within_their_communicator() {
    let mut builder = ScheduleBuilder::new(8);
    let upper = builder.communicator("upper", vec![vec![4, 5, 6, 7]]).unwrap();
    let world = builder.communicator("world", vec![(0..8).collect()]).unwrap();
    let call = |group, operation| Op::collective(group, Call::new(operation, Bytes::from_mib(8)));
    let both = [call(upper, Operation::Allreduce), call(world, Operation::Allgather)];
    builder.assign(&[0, 1, 2, 3], chain([both[1].clone()])).unwrap();
    builder.assign(&[4, 5, 6, 7], chain(both)).unwrap();
    let schedule = builder.build().unwrap();
    assert_eq!(schedule.counts().collectives, 12);
    let outcome = Network::USUAL.run_schedule(&schedule);
    outcome.completed();
    assert_eq!([0, 7].map(|rank| outcome.bytes_from(rank) >> 20), [7, 12 + 7]);
}

#[test]
fn ranks_that_disagree_on_a_collective_are_refused() {
    let mut builder = ScheduleBuilder::new(2);
    let world = builder.communicator("1", vec![vec![0, 1]]).unwrap();
    for (rank, operation) in [(0, Operation::Allreduce), (1, Operation::ReduceScatter)] {
        builder
            .assign(&[rank], chain([Op::collective(world, Call::new(operation, BYTE))]))
            .unwrap();
    }
    assert_eq!(
        builder.build().unwrap_err().to_string(),
        "in group `1`, rank 0 calls allreduce as its collective number 1, but rank 1 calls reduce-scatter"
    );
}
