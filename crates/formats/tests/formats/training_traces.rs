//! SimAI workloads and Chakra traces.

use std::collections::BTreeMap;
use std::path::Path;

use packetloom_formats::{Parsed, Result, Trace, TraceOptions, read_trace};
use packetloom_units::{Purpose, Random, Time};

use crate::examples::{SIMAI, check_refused, messages, source, trace};

fn bytes_by_peer(trace: &Trace, src: u32) -> Vec<(u32, u64)> {
    let mut totals = BTreeMap::new();
    for message in messages(trace).iter().filter(|message| message.src == src) {
        *totals.entry(message.dst).or_default() += message.bytes.get();
    }
    Vec::from_iter(totals)
}

fn for_gpus(gpus: Option<u32>) -> TraceOptions {
    let mut options = TraceOptions::default();
    options.gpus = gpus;
    options
}

#[test]
fn a_simai_rank_talks_to_its_tensor_pipeline_and_data_peers() {
    let trace = trace(SIMAI);
    let (tensor, pipeline, data) = (16 * 524_288 + 4096, 4 * 3 * 262_144, 8_388_608);
    assert_eq!(bytes_by_peer(&trace, 0), [(1, tensor), (2, pipeline), (4, data)]);
    assert_eq!(bytes_by_peer(&trace, 7), [(3, data), (5, pipeline), (6, tensor)]);
    assert_eq!((trace.messages, trace.collectives), (8 * 12, 8 * 18));
    assert_eq!((trace.facts["rows"], trace.facts["fwd_allreduce_calls"]), (10, 9));
}

#[test]
fn simai_expert_groups_are_neighbouring_replicas() {
    let text = "HYBRID_TRANSFORMER model_parallel_NPU_group: 2 ep: 2 all_gpus: 8\n1\n\
        moe -1 1 ALLTOALL_EP 10000 1 NONE 0 1 ALLGATHER_DP_EP 600 1";
    assert_eq!(bytes_by_peer(&trace(text), 1), [(3, 5000), (5, 300)]);
}

#[test]
fn an_older_simai_file_takes_its_size_from_the_job() {
    let text = source("MICRO\n1\ntest -1 1 NONE 0 1 NONE 0 1 ALLTOALL 4096 1");
    let read = |gpus| Trace::parse(&text, &for_gpus(gpus)).unwrap();
    assert_eq!(bytes_by_peer(&read(Some(4)).value, 0), [(1, 1024), (2, 1024), (3, 1024)]);
    assert!(read(None).warnings[0].to_string().starts_with("f:1: there is no all_gpus"));
}

#[test]
fn a_broken_simai_file_is_refused_at_its_line() {
    let check = |old, new, expected| check_refused(SIMAI, old, new, expected);
    check("all_gpus: 8", "all_gpus: 6", "f:1: 6 GPUs are not a multiple of tp × pp × ep");
    check("pp: 2", "pp: 0", "f:1: expected at least 1 after pp");
    check("\n10\n", "\n11\n", "f:2: expected 11 rows, found 10");
    check("ALLREDUCE\t8388608", "SUM\t8388608", "f:3: expected NONE or a collective");
    check("8388608\t100", "8388608", "f:3: expected an update time");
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

#[test]
fn chakra_control_dependencies_count_only_in_the_older_variant() {
    let after_gpu_work = |field| {
        let on_cpu = [number(field, 0), attribute("is_cpu_op", number(27, 1))].concat();
        [compute(0, 5, vec![]), compute(1, 7, on_cpu)]
    };
    let length = |bytes| {
        read(&[bytes], None, Some(1)).unwrap().value.workload.compute_bound(0).critical_path
    };
    assert_eq!(length(file(&after_gpu_work(5))), Time::from_us(12));
    assert_eq!(length(file(&after_gpu_work(4))), Time::from_us(7));
    assert_eq!(length(after_gpu_work(4).concat()), Time::from_us(12));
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
