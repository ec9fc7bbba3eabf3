//! SimAI workloads.

use packetloom_formats::Trace;
use packetloom_units::Time;

use crate::chakra::{bytes_by_peer, for_gpus};
use crate::examples::{SIMAI, check_refused, source, trace};

const AICB: &str = "HYBRID_TRANSFORMER_FWD_IN_BCKWD";
/// A microsecond of compute and a collective in each pass.
const ROW: &str = "l -1 1000 ALLREDUCE 10000 1000 ALLREDUCE 200 1000 ALLREDUCE 40 0";

/// What rank 0 of `gpus` sends, how long it computes, and the warnings.
fn read(header: &str, rows: &[&str], gpus: u32) -> (u64, Time, String) {
    let text = format!("{header}\n{}\n{}", rows.len(), rows.join("\n"));
    let parsed = Trace::parse(&source(&text), &for_gpus(Some(gpus))).unwrap();
    let bytes = bytes_by_peer(&parsed.value, 0).iter().map(|(_, bytes)| bytes).sum();
    let warnings = parsed.warnings.iter().map(ToString::to_string).collect();
    (bytes, parsed.value.workload.compute_bound(0).critical_path, warnings)
}

#[test]
fn a_simai_rank_talks_to_its_tensor_pipeline_and_data_peers() {
    let trace = trace(SIMAI);
    let (tensor, pipeline, data) = (16 * 524_288 + 4096, 4 * 3 * 524_288, 8_388_608);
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

#[test]
fn inference_passes_each_transfer_whole_and_only_forward() {
    let row = "l -1 1000 NONE 0 1000 NONE 0 0 NONE 0 100";
    for (mode, messages, microseconds) in [(0, 4, 2), (1, 2, 1)] {
        let keys =
            format!("model_parallel_NPU_group: 2 pp: 2 all_gpus: 4 mode: {mode} pp_comm: 500.0");
        let trace = trace(&format!("{AICB} {keys}\n1\n{row}"));
        assert_eq!((trace.messages, trace.message_bytes.get()), (messages, messages * 500));
        assert_eq!(trace.workload.compute_bound(0).critical_path, Time::from_us(microseconds));
    }
}

#[test]
fn the_update_time_follows_every_collective_that_runs() {
    let row = "l -1 0 ALLREDUCE 4096 0 ALLREDUCE 4096 0 ALLREDUCE 4096 1000";
    for (tp, gpus, updates) in [(1, 1, 0), (1, 2, 1), (2, 2, 2), (2, 4, 3)] {
        let (_, time, warnings) =
            read(&format!("{AICB} model_parallel_NPU_group: {tp}"), &[row], gpus);
        assert_eq!(time, Time::from_us(updates));
        assert_eq!(warnings.contains("send nothing"), updates < 3);
    }
}

#[test]
fn each_policy_runs_its_own_columns() {
    for (policy, bytes, microseconds) in [
        ("DATA", 2 * 40, 5),
        ("MODEL", 2 * 10_000 + 200, 6),
        ("DISTRIBUTED_INFERENCE", 2 * 10_000, 2),
    ] {
        let (sent, time, warnings) = read(policy, &[ROW; 2], 2);
        assert_eq!((sent, time), (bytes, Time::from_us(microseconds)), "{policy}");
        assert!(warnings.contains("send nothing"));
    }
    let small = |policy| {
        let row = "l -1 0 ALLREDUCE 4 0 NONE 0 0 NONE 0 0";
        read(&format!("{policy} model_parallel_NPU_group: 2"), &[row], 2).0
    };
    assert_eq!([AICB, "HYBRID_TRANSFORMER"].map(small), [4096, 4]);
    check_refused(SIMAI, AICB, "HYBRID_DLRM", "f:1: the policy HYBRID_DLRM is not supported");
    check_refused(SIMAI, AICB, "HYBRID_NEW", "f:1: expected a policy");
}

#[test]
fn a_checkpoint_runs_its_rows_forward_again() {
    let keys = "model_parallel_NPU_group: 2 checkpoints: 2 0 3 checkpoint_initiates: 2 2 4";
    let (bytes, time, _) = read(&format!("{AICB} {keys}"), &[ROW; 5], 2);
    assert_eq!((bytes, time), ((5 + 3) * 10_000 + 5 * 200, Time::from_us(15 + 3)));
    check_refused(
        SIMAI,
        "initiates: 0",
        "initiates: 1 4",
        "f:1: expected a checkpoint before row 4",
    );
    check_refused(SIMAI, "checkpoints: 0", "checkpoints: 1 10", "f:1: expected checkpoints among");
}

#[test]
fn what_has_no_effect_is_named() {
    let row = "l -1 0 NONE 0 0 NONE 0 0 ALLTOALL_EP 100 0";
    let warnings = |keys: &str, row: &str| read(&format!("{AICB} {keys}"), &[row], 4).2;
    assert_eq!(warnings("expert_parallel_npu_group: 2", row), "");
    assert!(warnings("ep: 2 pp: 2", row).contains("there is no pp_comm"));
    assert!(warnings("ep: 2 pp_comm: 8", row).contains("pp_comm is ignored"));
    assert!(warnings("ep: 2", &row.replace("-1", "3")).contains("the second column is ignored"));
}
