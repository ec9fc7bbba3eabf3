use packetloom_formats::workload::Operations;
use packetloom_units::{Bytes, Time};

use crate::examples::{WORKLOAD, check_refused, trace};

#[test]
fn a_rank_waits_only_for_its_own_part_of_an_operation() {
    let counts = trace(WORKLOAD).schedule.unwrap().counts();
    assert_eq!((counts.messages, counts.receives, counts.collectives), (4, 4, 4));
    assert_eq!(
        (counts.message_bytes, counts.compute_time),
        (Bytes::from_mib(4), Time::from_us(240))
    );
    // One for each rank of each line with `after`, but for the receives.
    assert_eq!(counts.requires, 12);
}

#[test]
fn a_broken_workload_is_refused_at_its_line() {
    let check = |old, new, expected| check_refused(WORKLOAD, old, new, expected);
    check("of 4", "of 0", "f:2: expected at least one rank");
    check("20us", "20", "f:4: ");
    check("on 0-1", "on 1-0", "f:4: expected a range that ascends");
    check("on 0-1", "on 0-1,1", "f:4: rank 1 is named twice");
    check("on 0-1", "on 0-4", "f:4: expected a rank from 0 to 3, found \"4\"");
    check("on 0-1", "on 0 on 1", "f:4: on is given twice");
    check("to 2", "to 0", "f:5: rank 0 is named twice");
    check("to 2 ", "", "f:5: a send needs from and to");
    check("after forward0", "after backward0", "f:5: expected the label of an earlier line");
    check("activation1:", "activation0:", "f:6: the label \"activation0\" is used twice");
    check("after activation0,", "after forward0,", "f:7: it shares no rank with \"forward0\"");
    check("allreduce 4MiB", "allredux 4MiB", "f:10: expected compute, send or a collective");
    check("allreduce 4MiB", "allreduce 4MiB root 2", "f:10: expected on or stream or after");
    check("allreduce 4MiB", "reduce 4MiB root 0", "f:10: expected a root among its ranks");
}

#[test]
fn a_line_that_is_refused_leaves_its_label_free() {
    let mut operations = Operations::new("workload of 2 ranks").unwrap();
    assert!(operations.add("a: compute 1ms on 2").is_err());
    operations.add("a: compute 1ms on 1").unwrap();
    operations.add("allgather 1MiB on 1, 0 after a").unwrap();
}
