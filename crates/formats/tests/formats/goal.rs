use packetloom_formats::goal;
use packetloom_units::{Bytes, Time};

use crate::examples::{GOAL, check_refused, source};

#[test]
fn every_statement_is_counted() {
    let counts = goal::read(&source(GOAL)).unwrap().value.counts();
    assert_eq!((counts.messages, counts.message_bytes), (4, Bytes::new(4_000_000)));
    assert_eq!((counts.receives, counts.computes, counts.compute_time), (4, 4, Time::from_us(100)));
    assert_eq!((counts.requires, counts.irequires), (6, 1));
}

#[test]
fn comments_and_braces_may_stand_anywhere() {
    let text = "/* two\n lines */ num_ranks 2 // not /* open\nrank 0{ a requires b\n\
        a:send 1b to 1 cpu 2 nic 1\n/* calc 9 */ b : calc 0 }\nrank 1\n{}";
    let counts = goal::read(&source(text)).unwrap().value.counts();
    assert_eq!((counts.messages, counts.computes, counts.requires), (1, 1, 1));
}

#[test]
fn a_broken_schedule_is_refused_at_its_line() {
    let check = |old, new, expected| check_refused(GOAL, old, new, expected);
    check("out1: send", "out1: put", "f:6: put belongs to LogGOPSim2's Portals dialect");
    check("tag 1", "tag 1 stream_id 0", "f:6: \"stream_id\" belongs to a fork");
    check("1000000b", "1000000", "f:6: expected a size such as 4096b");
    check("to 1", "to -1", "f:6: expected a rank and a tag");
    check("to 1", "to 3", "f:6: ");
    check("make2:", "make1:", "f:7: the label \"make1\" is used twice");
    check("requires make2", "requires make3", "f:11: expected a label of rank 0");
    check("rank 2", "rank 1", "f:27: rank 1 is described twice");
    check("-1\n}", "-1", "f:27: expected a }");
    check("\nrank 2", "/*", "f:26: expected a */");
}

#[test]
fn a_cycle_is_named() {
    let cyclic = GOAL.replacen("out1 requires make1", "make2 requires out2", 1);
    let error = goal::read(&source(&cyclic)).unwrap_err().message;
    assert!(error.contains("make2") && error.contains("out2"), "{error}");
}

#[test]
fn a_send_with_no_receive_is_warned_of() {
    let parsed = goal::read(&source(&GOAL.replacen("recv 1000000b from 1 tag -1", "", 1))).unwrap();
    assert_eq!(parsed.warnings[0].to_string(), "f: the schedule has 4 sends but 3 receives");
}
