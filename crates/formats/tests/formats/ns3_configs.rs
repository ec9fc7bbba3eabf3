use std::path::Path;
use std::sync::Arc;

use packetloom_formats::{
    Parsed, Result, Source, TopologyOptions, Trace, TraceOptions, ns3, parse_topology,
};
use packetloom_topology::GpuId;
use packetloom_units::{Bytes, Time};

use crate::examples::{EDGES, NS3_CONFIG, NS3_FLOWS, check_refused, source};

pub fn translate(config: &Source) -> Result<Parsed<String>> {
    ns3::config_as_scenario(config, &Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scenarios"))
}

#[track_caller]
fn check_has(more_keys: &str, lines: &[&str]) {
    let scenario = translate(&source(&format!("{NS3_CONFIG}{more_keys}"))).unwrap().value;
    for line in lines {
        assert!(scenario.lines().any(|found| found == *line), "no {line} in\n{scenario}");
    }
}

#[test]
fn files_are_found_from_the_folder_that_ns3_would_run_in() {
    check_has("", &["file = \"../topologies/dumbbell.txt\"", "stop_at = \"2.1s\""]);
}

#[test]
fn the_window_follows_from_the_longest_route() {
    // 2 × 4 µs, and 1,000 bytes over three links.
    check_has("", &["round_trip = \"8.24us\"", "window = \"103KB\"", "window = \"scaled\""]);
    check_has("CC_MODE 0", &["congestion_control = \"none\"", "window = \"103KB\""]);
}

#[test]
fn each_mode_has_its_headers_and_the_last_value_of_a_key_wins() {
    check_has("", &["header = \"90B\"", "max_stage = 0"]);
    check_has(
        "CC_MODE 1 {DCQCN, see X_Y} \nRP_TIMER\n900 HAS_WIN 0",
        &["header = \"48B\"", "increase_interval = \"900us\"", "window = \"none\""],
    );
}

#[test]
fn a_bare_rate_is_bits_per_second_and_a_forks_algorithm_is_named() {
    check_has("RATE_AI 5000000", &["additive_increase = \"5Mbps\""]);
    let fork = translate(&source(&format!("{NS3_CONFIG}CC_MODE 9"))).unwrap();
    assert!(fork.warnings[0].to_string().contains("CC_MODE 9 is no algorithm"));
}

#[test]
fn a_cut_link_and_a_loss_rate_become_faults() {
    check_has(
        "LINK_DOWN 30 0 1\nERROR_RATE_PER_LINK 0.001",
        &["at = \"2.00003s\"", "link = [\"0\", \"1\"]", "loss = 0.001"],
    );
}

#[test]
fn keys_that_are_not_honoured_are_listed() {
    assert_eq!(translate(&source(NS3_CONFIG)).unwrap().warnings, []);
    let config =
        format!("{NS3_CONFIG}ENABLE_TRACE 1\nRATE_BOUND 1\nLB_MODE 9\nPAUSE_TIME 5\nMULTI_RATE 1");
    let warnings = translate(&source(&config)).unwrap().warnings;
    assert_eq!(
        warnings[0].to_string(),
        "f: these keys are not honoured: ENABLE_TRACE, LB_MODE, MULTI_RATE"
    );
}

#[test]
fn a_broken_config_is_refused_at_its_line() {
    let check = |old, new, expected| check_refused(NS3_CONFIG, old, new, expected);
    check("dumbbell.txt", "absent.txt", "f:2: expected a file in this one's folder");
    check("CC_MODE 3", "CC_MODE 10", "f:9: HPCC-PINT is not modelled");
    check("0.95", "95", "f:10: expected a number from 0 to 1 after U_TARGET");
    check(
        "MI_THRESH 0",
        "MI_THRESH",
        "f:11: expected a whole number after MI_THRESH, found nothing",
    );
    check("KMAX_MAP 1", "KMAX_MAP 2", "f:18: expected 2 pairs");
}

#[test]
fn fct_lists_finished_flows_in_the_order_of_finishing() {
    let topology =
        Arc::new(parse_topology(&source(EDGES), &TopologyOptions::default()).unwrap().value);
    let mut options = TraceOptions::default();
    options.topology = Some(topology.clone());
    let trace = Trace::parse(&source(&NS3_FLOWS.replace("2 7 3 100", "2 5 3 200")), &options)
        .unwrap()
        .value;
    let span = |start, end| Some((Time::from_us(start), Time::from_us(end)));
    let (gpus, completions) =
        ([0, 1, 2, 3, 4, 5].map(GpuId), [span(0, 500), None, None, span(100, 120)]);
    assert_eq!(
        ns3::fct_text(&trace, &topology, &gpus, Bytes::new(1000), &completions),
        "0b000201 0b000501 10001 200 10000 100000 20000 9078\n\
         0b000201 0b000501 10000 100 2000000 0 500000 175920\n"
    );
}
