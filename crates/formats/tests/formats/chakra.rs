//! Chakra traces.

use std::collections::BTreeMap;
use std::path::Path;

use packetloom_formats::{Parsed, Result, Trace, TraceOptions, read_trace};
use packetloom_units::{Purpose, Random, Time};

use crate::examples::messages;

pub fn bytes_by_peer(trace: &Trace, src: u32) -> Vec<(u32, u64)> {
    let mut totals = BTreeMap::new();
    for message in messages(trace).iter().filter(|message| message.src == src) {
        *totals.entry(message.dst).or_default() += message.bytes.get();
    }
    Vec::from_iter(totals)
}

pub fn for_gpus(gpus: Option<u32>) -> TraceOptions {
    let mut options = TraceOptions::default();
    options.gpus = gpus;
    options
}

fn varint(value: u64) -> Vec<u8> {
    match value >> 7 {
        0 => vec![value as u8],
        rest => [vec![value as u8 | 0x80], varint(rest)].concat(),
    }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn record(content: &[u8]) -> Vec<u8> {
    [&varint(content.len() as u64), content].concat()
}

fn nested(field: u64, content: &[u8]) -> Vec<u8> {
    [varint(field << 3 | 2), record(content)].concat()
}

fn attribute(name: &str, value: Vec<u8>) -> Vec<u8> {
    nested(10, &[nested(1, name.as_bytes()), value].concat())
}

fn node(id: u64, node_type: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    record(&[number(1, id), number(3, node_type), fields.concat()].concat())
}

fn compute(id: u64, microseconds: u64, field: Vec<u8>) -> Vec<u8> {
    node(id, 4, &[number(7, microseconds), field])
}

fn collective(id: u64, comm_type: u64, size: u64, group: &str) -> Vec<u8> {
    let fields = [
        attribute("comm_type", number(9, comm_type)),
        attribute("comm_size", number(17, 2 * size)),
        attribute("pg_name", nested(29, group.as_bytes())),
    ];
    node(id, 7, &fields)
}

fn file(nodes: &[Vec<u8>]) -> Vec<u8> {
    [record(&nested(1, b"0.0.4")), nodes.concat()].concat()
}

fn read(files: &[Vec<u8>], groups: Option<&str>, gpus: Option<u32>) -> Result<Parsed<Trace>> {
    let folder = tempfile::tempdir().unwrap();
    for (rank, bytes) in files.iter().enumerate() {
        std::fs::write(folder.path().join(format!("t.{rank}.et")), bytes).unwrap();
    }
    if let Some(json) = groups {
        std::fs::write(folder.path().join("comm_group.json"), json).unwrap();
    }
    read_trace(folder.path(), &for_gpus(gpus))
}

fn refusal(files: &[Vec<u8>]) -> String {
    read(files, None, None).err().unwrap().message
}

#[test]
fn chakra_groups_come_from_a_file_from_metadata_or_from_their_users() {
    let list = br#"['[{"pg_name": "1", "ranks": [0, 2]}, {"pg_name": "2", "ranks": [1, 3]}]']"#;
    let metadata = node(9, 1, &[nested(8, &nested(1, list))]);
    let json = r#"{"1": [0, 2], "2": [1, 3]}"#;
    for (json, metadata, warnings) in
        [(Some(json), vec![], 0), (None, metadata, 0), (None, vec![], 1)]
    {
        let allgather = |group| file(&[metadata.clone(), collective(0, 2, 1000, group)]);
        let parsed = read(&["1.0", "2", "1", "2"].map(allgather), json, None).unwrap();
        assert_eq!(bytes_by_peer(&parsed.value, 0), [(2, 1000)]);
        assert_eq!(parsed.warnings.len(), warnings);
    }
}

#[test]
fn chakra_ranks_that_disagree_on_a_size_get_a_warning() {
    let parsed =
        read(&[100, 800].map(|size| file(&[collective(0, 0, size, "")])), None, None).unwrap();
    assert!(parsed.warnings[0].to_string().contains("different sizes for 1 collectives"));
    assert_eq!(bytes_by_peer(&parsed.value, 0), [(1, 800)]);
}

#[test]
fn chakra_ranks_sort_by_number_and_send_to_their_peers() {
    let end = |node_type, key, peer| {
        let size = attribute("comm_size", number(13, 100 + peer));
        node(node_type, node_type, &[attribute(key, number(7, peer)), size])
    };
    let ring = |rank: u64| {
        file(&[end(5, "comm_dst", (rank + 1) % 12), end(6, "comm_src", (rank + 11) % 12)])
    };
    let trace = read(&Vec::from_iter((0..12).map(ring)), None, None).unwrap().value;
    assert_eq!((bytes_by_peer(&trace, 10), trace.messages), (vec![(11, 111)], 12));
    assert!(refusal(&[ring(0)]).starts_with("it sends to or receives from other ranks"));
}

#[test]
fn a_lone_chakra_rank_stands_for_the_job_and_a_launch_is_compute() {
    let launch = node(1, 7, &[number(7, 30), attribute("is_cpu_op", number(27, 1))]);
    let trace = read(&[file(&[launch, collective(2, 7, 4000, "")])], None, Some(4)).unwrap().value;
    assert_eq!((trace.collectives, bytes_by_peer(&trace, 3)), (4, vec![(0, 3000)]));
    assert_eq!(trace.workload.compute_bound(3).critical_path, Time::from_us(30));
}

fn on_cpu() -> Vec<u8> {
    attribute("is_cpu_op", number(27, 1))
}

fn on_stream(stream: u64) -> Vec<u8> {
    attribute("stream", number(9, stream))
}

fn inputs(text: &str) -> Vec<u8> {
    nested(8, &nested(1, text.as_bytes()))
}

fn listing(groups: &[(&str, &[u32])]) -> Vec<u8> {
    let entry =
        |(name, ranks): &(&str, &[u32])| format!(r#"{{"pg_name": "{name}", "ranks": {ranks:?}}}"#);
    node(
        99,
        1,
        &[inputs(&format!("['[{}]']", Vec::from_iter(groups.iter().map(entry)).join(", ")))],
    )
}

/// The microseconds that a rank computes in all and before it communicates, and the warnings.
fn timing(nodes: &[Vec<u8>]) -> ([u64; 2], String) {
    let parsed = read(&[file(nodes)], None, Some(2)).unwrap();
    let bound = parsed.value.workload.compute_bound(0);
    let warnings = parsed.warnings.iter().map(ToString::to_string).collect();
    ([bound.critical_path, bound.silent].map(|time| time.as_ps() / 1_000_000), warnings)
}

fn allreduce_with(field: Vec<u8>) -> Vec<u8> {
    node(2, 7, &[attribute("comm_type", number(9, 0)), attribute("comm_size", number(9, 8)), field])
}

#[test]
fn control_dependencies_count_unless_they_form_a_cycle() {
    let kernel = compute(1, 5, vec![]);
    for field in [4, 5] {
        assert_eq!(
            timing(&[kernel.clone(), allreduce_with(number(field, 1))]),
            ([5, 5], "".into())
        );
    }
    let (times, warnings) = timing(&[kernel, allreduce_with(nested(4, &[1, 2, 77]))]);
    assert!(times == [5, 5] && warnings.contains("2 ctrl_deps name their own node or an absent"));
    let (times, warnings) = timing(&[compute(1, 5, number(4, 2)), allreduce_with(number(5, 1))]);
    assert!(times == [5, 5] && warnings.contains("its ctrl_deps form a cycle"));

    let older = [compute(0, 5, vec![]), compute(1, 7, [number(4, 0), on_cpu()].concat())].concat();
    let trace = read(&[older], None, Some(1)).unwrap().value;
    assert_eq!(trace.workload.compute_bound(0).critical_path, Time::from_us(12));
}

#[test]
fn a_stream_runs_one_node_at_a_time_in_the_order_of_their_launch() {
    let pair = |a, b| timing(&[compute(1, 5, a), compute(2, 7, b)]).0[0];
    assert_eq!(pair(on_stream(7), on_stream(7)), 12);
    assert_eq!(pair(on_stream(7), on_stream(8)), 7);
    assert_eq!(pair(vec![], vec![]), 12);
    assert_eq!(pair([on_stream(0), on_cpu()].concat(), on_stream(0)), 7);
    assert_eq!(pair([on_stream(7), number(5, 2)].concat(), on_stream(7)), 12);

    let before =
        |stream| timing(&[compute(1, 5, on_stream(7)), allreduce_with(on_stream(stream))]).0[1];
    assert_eq!([7, 8].map(before), [5, 0]);
    let late = compute(1, 5, [on_stream(7), number(5, 0)].concat());
    assert_eq!(timing(&[compute(0, 100, on_cpu()), late, compute(2, 50, on_stream(7))]).0[0], 105);
}

#[test]
fn a_groups_name_is_local_to_its_file() {
    let rank =
        |name, ranks: &[u32]| file(&[listing(&[(name, ranks)]), collective(0, 0, 100, name)]);
    let files = [rank("1", &[0, 1]), rank("1", &[0, 1]), rank("1", &[2, 3]), rank("7", &[2, 3])];
    let trace = read(&files, Some(r#"{"1": [0, 2]}"#), None).unwrap().value;
    assert_eq!([0, 2].map(|rank| bytes_by_peer(&trace, rank)), [[(1, 100)], [(3, 100)]]);
}

#[test]
fn a_lone_ranks_groups_repeat_over_the_job() {
    let groups = listing(&[("1", &[0, 1]), ("2", &[0, 2])]);
    let lone = file(&[groups, collective(0, 2, 10, "1"), collective(1, 2, 100, "2")]);
    let sent = |gpus| {
        bytes_by_peer(&read(std::slice::from_ref(&lone), None, Some(gpus)).unwrap().value, 3)
    };
    assert_eq!(sent(4), [(1, 100), (2, 10)]);
    assert_eq!(sent(8), [(2, 10), (5, 300)]);
}

#[test]
fn a_peer_or_a_root_comes_from_the_group_or_from_the_call_that_launched_it() {
    let end = |node_type, ranks: &[u32], call: &str, peer: u32| {
        let arguments = inputs(&format!("[[[4, 5, 0, 25, 4, 'cuda:0']], '<Object>', {peer}, 0]"));
        let kernel = [
            number(4, 2),
            attribute("comm_type", number(9, 5)),
            attribute("comm_size", number(9, 100)),
            attribute("pg_name", nested(29, b"1")),
        ];
        file(&[
            listing(&[("1", ranks)]),
            compute(1, 1, [nested(2, call.as_bytes()), arguments, on_cpu()].concat()),
            compute(2, 1, [number(4, 1), on_cpu()].concat()),
            node(3, node_type, &kernel),
        ])
    };
    let sent =
        |files: &[Vec<u8>], rank| bytes_by_peer(&read(files, None, None).unwrap().value, rank);
    let idle = || file(&[]);
    assert_eq!(sent(&[end(6, &[0, 2], "", 0), idle(), end(5, &[0, 2], "", 0)], 2), [(0, 100)]);
    let three = [1, 2, 3];
    let called = |send| [idle(), end(5, &three, send, 2), idle(), end(6, &three, "c10d::recv_", 0)];
    assert_eq!(sent(&called("c10d::send"), 1), [(3, 100)]);
    assert!(refusal(&called("other")).starts_with("node 3: expected its peer"));

    let broadcast = [(); 2].map(|()| end(7, &[0, 1], "c10d::broadcast_", 1));
    assert_eq!([0, 1].map(|rank| sent(&broadcast, rank)), [vec![], vec![(0, 100)]]);
}

#[test]
fn what_is_estimated_or_ignored_is_named() {
    let load = node(1, 2, &[attribute("tensor_size", number(13, 33_500_000))]);
    let (times, warnings) =
        timing(&[load, allreduce_with(attribute("comm_priority", number(9, 1)))]);
    assert_eq!(times[0], 10);
    assert!(warnings.contains("1 nodes state no duration") && warnings.contains("comm_priority"));
    let ends = ["comm_src", "comm_dst", "comm_size"].map(|name| attribute(name, number(9, 1)));
    assert!(refusal(&[file(&[node(1, 5, &ends)]), file(&[])]).contains("rank 1 as its own end"));
}

#[test]
fn a_broken_chakra_trace_is_refused_with_its_cause() {
    let (good, cyclic) = (compute(1, 1, vec![]), compute(2, 1, nested(5, &[1, 2])));
    let check = |nodes: &[&[u8]], expected| {
        let refusal = refusal(&[file(&[nodes.concat()])]);
        assert!(refusal.starts_with(expected), "{refusal}");
    };
    check(&[&good, &cyclic], "rank 0 has a dependency cycle: `node 2` requires `node 2`");
    check(&[&good, &good], "two nodes have the id 1");
    check(&[&good[..3]], "expected a Chakra record at byte 8, but the file ends too soon");
    check(&[&collective(4, 12, 1, "")], "node 4: expected a comm_type from 0 to 9");
    let uneven = [file(&[collective(0, 0, 1, "")]), file(&[])];
    assert_eq!(
        refusal(&uneven),
        "in group `world`, rank 0 calls 1 collectives, but rank 1 calls 0"
    );
    let no_trace = read_trace(Path::new("src"), &TraceOptions::default()).err().unwrap();
    assert!(no_trace.message.starts_with("expected a Chakra trace"));
}

#[test]
fn no_damage_crashes_the_chakra_reader() {
    let clean =
        file(&[compute(0, 9, vec![]), compute(1, 9, number(5, 0)), collective(2, 2, 1 << 20, "0")]);
    let outcomes = (0..300).map(|round| {
        let (mut random, mut bytes) = (Random::new(round, Purpose::Faults, 0), clean.clone());
        bytes[random.below(clean.len() as u64) as usize] = random.next_u64() as u8;
        read(&[clean.clone(), bytes], None, None).map(|parsed| messages(&parsed.value))
    });
    assert!((1..300).contains(&outcomes.filter(Result::is_ok).count()));
}
