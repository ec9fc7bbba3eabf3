//! The output of nccl-tests, in the forms in which people keep it.

use packetloom_collectives::{Gpu, Operation, Protocol};
use packetloom_formats::nccl_tests::{self, Run};
use packetloom_formats::{Format, Source};
use packetloom_units::{Bytes, Time};

pub const NEW: &str = "\
# nThread 1 nGpus 1 minBytes 0 maxBytes 1073741824 step: 1024(factor) warmup iters: 5
#  Rank  0 Group  0 Pid     71 on a device  0 [0000:18:00] NVIDIA H200
#  Rank  1 Group  0 Pid     72 on a device  1 [0000:2a:00] NVIDIA H200
#  Rank  2 Group  0 Pid     73 on b device  0 [0000:18:00] NVIDIA H200
#  Rank  3 Group  0 Pid     74 on b device  1 [0000:2a:00] NVIDIA H200
#   size   count   type  redop  root    time  algbw  busbw #wrong    time  algbw  busbw #wrong
         0         0  float  sum  -1     0.50   0.00    0.00  0     0.50   0.00    0.00  0
      1024       256  float  sum  -1    20.00   0.05    0.08  0    21.00   0.05    0.07  0
1073741824 268435456  float  sum  -1    10000 107.37  161.06  0    10100 106.31  159.47  0
# Avg bus bandwidth    : 53.7
";

fn read(name: &str, text: &str) -> (Vec<Run>, Vec<String>) {
    let source = Source::from_text(name, text);
    assert_eq!(Format::of(&source), Ok(Format::NcclTests));
    let parsed = nccl_tests::read(&source).unwrap();
    (parsed.value, parsed.warnings.iter().map(ToString::to_string).collect())
}

fn only(text: &str) -> Run {
    let (mut runs, warnings) = read("out.log", text);
    assert_eq!((runs.len(), warnings), (1, vec![]), "{text}");
    runs.remove(0)
}

#[test]
fn a_run_has_its_ranks_hosts_and_times_out_of_place() {
    let run = only(NEW);
    assert_eq!((run.operation, run.ranks), (Some(Operation::Allreduce), Some(4)));
    assert_eq!((run.hosts, run.gpu()), (Some((2, 2)), Some(Gpu::H200)));
    let rows =
        [(Bytes::from_kib(1), Time::from_us(20)), (Bytes::from_mib(1024), Time::from_ms(10))];
    assert_eq!(run.rows, rows);
}

#[test]
fn old_columns_labels_and_noise_give_the_same_run() {
    let labelled = |label: &str| NEW.lines().map(|line| format!("{label}{line}\n")).collect();
    for text in [
        NEW.replace("  -1 ", " ").replace("161.06  0", "161.06  2e-07").replace("Group  0 ", ""),
        labelled("[1,0]<stdout>:"),
        labelled("0: "),
        NEW.replace("-1    10000", "-1a:71:71 [0] NCCL INFO Connected all rings\nmore\n   10000"),
        NEW.replace("      1024", "Warning: 1 more process has sent help message\n      1024"),
    ] {
        let (mut run, expected) = (only(&text), only(NEW));
        run.line = expected.line;
        assert_eq!(run, expected, "{text}");
    }
}

#[test]
fn bare_rows_show_their_collective_and_ranks() {
    use Operation::*;
    for (row, operation, ranks) in [
        (
            "8000000 2000000 float sum -1 40.00 200.00 375.00 0 40.00 200.00 375.00 0",
            Allreduce,
            Some(16),
        ),
        (
            "8000000 250000 float sum -1 40.00 200.00 175.00 0 40.00 200.00 175.00 0",
            ReduceScatter,
            Some(8),
        ),
        (
            "8000000 250000 float 40.00 200.00 175.00 0e+00 40.00 200.00 175.00 0e+00",
            Allgather,
            Some(8),
        ),
        (
            "8000000 250000 float none -1 40.00 200.00 175.00 0 40.00 200.00 175.00 N/A",
            Alltoall,
            Some(8),
        ),
        (
            "8000000 2000000 float none 0 40.00 200.00 200.00 0 40.00 200.00 200.00 0",
            Broadcast,
            None,
        ),
        ("8000000 2000000 float sum 3 40.00 200.00 200.00 0 40.00 200.00 200.00 0", Reduce, None),
        ("8000000 2000000 float sum -1 400.0 20.00 39.96 0 400.0 20.00 39.96 0", Allreduce, None),
    ] {
        let run = only(row);
        assert_eq!((run.operation, run.ranks), (Some(operation), ranks), "{row}");
    }
}

#[test]
fn each_run_of_a_file_has_its_own_program_and_settings() {
    let gather = "8000000 500000 float none -1 40.00 200.00 150.00 N/A 40.00 200.00 150.00 N/A";
    let text = format!(
        "$ mpirun -x NCCL_ALGO=Ring -x NCCL_PROTO=LL128 ./build/all_reduce_perf\n{NEW}{NEW}\
         # Collective test starting: alltoall_perf\n{gather}\n# Collective test concluded: alltoall_perf"
    );
    let (runs, _) = read("all_reduce.log", &text);
    let found = runs.iter().map(|run| (run.operation.unwrap(), run.algorithm, run.protocol));
    let expected = [
        (Operation::Allreduce, Some("ring"), Some(Protocol::Ll128)),
        (Operation::Allreduce, None, None),
        (Operation::Alltoall, None, None),
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!(read("logs/2n_alltoall.txt", gather).0[0].operation, Some(Operation::Alltoall));
}

#[test]
fn rows_that_cannot_be_trusted_are_named() {
    for (text, line) in [
        (NEW.replace("20.00   0.05", "20.00   5.00"), 8),
        (NEW.replace("0.08  0", "0.08  12"), 8),
        (NEW[..NEW.find("107.37").unwrap()].to_owned(), 9),
    ] {
        let (runs, warnings) = read("out.log", &text);
        assert_eq!((runs[0].rows.len(), warnings.len()), (1, 1), "{text}");
        assert!(warnings[0].starts_with(&format!("out.log:{line}: ")), "{warnings:?}");
    }
    let shortened = NEW.lines().filter(|line| !line.contains(" on b ")).collect::<Vec<_>>();
    let (runs, warnings) = read("out.log", &shortened.join("\n"));
    assert_eq!((runs[0].ranks, runs[0].hosts, warnings.len()), (Some(4), None, 1));
    let error =
        nccl_tests::read(&Source::from_text("x", "#\n1024 256 float sum -1 20,0 0,05 0,08"));
    assert_eq!(error.unwrap_err().line, Some(2));
}
