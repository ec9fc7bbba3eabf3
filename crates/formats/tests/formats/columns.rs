//! No column that could matter is passed over in silence.

use packetloom_formats::{Trace, TraceOptions};

use crate::examples::source;
use crate::flow_lists::starts;

/// The two ends of each flow, and the warnings.
fn read(text: &str) -> (Vec<[u32; 2]>, String) {
    let parsed = Trace::parse(&source(text), &TraceOptions::default()).unwrap();
    let mut ends = Vec::new();
    parsed.value.workload.listed_flows(&mut |flow| ends.push([flow.src, flow.dst]));
    (ends, parsed.warnings.iter().map(ToString::to_string).collect())
}

#[test]
fn a_start_time_by_another_name_is_used_and_named() {
    let table = |name| format!("src,dst,bytes,{name}\n1,0,9,0\n2,0,9,500\n");
    for name in ["t_us", "arrival_us", "start_time_us", "timestamp_us"] {
        assert_eq!(starts(&table(name)), starts(&table("start_us")));
        assert_eq!(
            read(&table(name)).1,
            format!("f:1: the column {name} is taken as the start time")
        );
    }
    for name in ["t", "ts", "time_us"] {
        let refusal = Trace::parse(&source(&table(name)), &TraceOptions::default()).err().unwrap();
        assert!(refusal.message.ends_with(&format!("found {name}")));
    }
}

#[test]
fn unused_columns_are_named_but_for_labels() {
    let warning = |header: &str| read(&format!("{header}\n0,1,2,3,4,5\n")).1;
    assert_eq!(warning(",src,dst,bytes,Flow ID,note"), "");
    assert_eq!(
        warning("src,dst,bytes,start_ns,start_ns_2,id"),
        "f:1: the column start_ns_2 is not used"
    );
    assert_eq!(
        warning("src,dst,bytes,Priority,size_bytes,"),
        "f:1: the columns priority, size_bytes, number 6 (no name) are not used"
    );
}

#[test]
fn the_jobs_of_a_stored_flow_list_do_not_share_ranks() {
    let table = |places: &str, a, b| format!("job,src,dst,bytes{places}\na,0,1,9{a}\nb,1,0,9{b}\n");
    let by_gpu = table(",src_gpu,dst_gpu", ",6,2", ",0,7");
    assert_eq!(read(&by_gpu), (vec![[6, 2], [0, 7]], String::new()));
    assert_eq!(read(&table(",src_host,dst_host", ",6,2", ",0,7")), read(&by_gpu));
    assert_eq!(read(&table(",src_host,dst_host", ",0,1", ",1,0")).0, [[0, 2], [3, 1]]);
    let (ends, warning) = read(&table("", "", ""));
    assert_eq!(ends, [[0, 1], [3, 2]]);
    assert!(warning.contains("rename the column job"));
    assert_eq!(
        read("job,src,dst,bytes\na,2,3,9\nb,0,1,9\n"),
        (vec![[2, 3], [0, 1]], String::new())
    );

    let summed = source(&format!("{by_gpu}Total,1,1,18,9,9\n"));
    let refusal = Trace::parse(&summed, &TraceOptions::default()).err().unwrap();
    assert!(refusal.to_string().starts_with("f:4: expected a flow, found a row of totals"));

    let edited = source(&format!("{by_gpu}a,1,0,9,6,2\n"));
    let refusal = Trace::parse(&edited, &TraceOptions::default()).err().unwrap();
    assert!(refusal.to_string().starts_with("f:4: expected 2, as above for rank 1"), "{refusal}");
}

#[test]
fn a_flow_that_never_started_in_its_run_is_left_out() {
    let header = "src,dst,bytes,start_ns,delivered_ns,acked_ns,ideal_ns";
    let (ends, warning) = read(&format!("{header}\n0,1,9,0,,,5\n1,2,9,,,,5\n"));
    assert_eq!(ends, [[0, 1]]);
    assert!(warning.contains("1 flows never started"));
}
