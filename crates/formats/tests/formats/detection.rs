use packetloom_formats::{Format, Trace, TraceOptions};

use crate::examples::{ALL, CSV, source};

#[test]
fn each_format_is_known_by_its_content() {
    let others = [
        (Format::SimaiTopology, "18 8 1 1 16 H100\n8 9\n"),
        (Format::Ns3Topology, "2 0 1\n\n0 1 25Gbps 1us 0.0\n"),
        (Format::Ns3Config, "ENABLE_QCN 1\n"),
        (Format::SlurmTopology, "# racks\nswitchname=s0 nodes=n[0-3]\n"),
        (Format::JobCsv, "name;arrival_s;gpus;duration_s\n"),
        (Format::Sacct, "JobID|Submit|Start\n"),
        (Format::Swf, "; MaxNodes: 4\n1 0 0 9 1 -1 -1 1 9 -1 1 1 1 1 1 1 -1 -1\n"),
        (Format::FlowSizes, "150\n100 0.5\n200 1\n"),
        (Format::FlowSizes, "6 1 0\n13 1 0.2\n19 1 1\n"),
        (Format::FlowSizes, "6 1 0\n13 1 1\n"),
        (Format::Ns3Flows, "1\n0 1 3 1000 2.0\n"),
    ];
    for (format, text) in ALL.into_iter().chain(others) {
        assert_eq!(Format::of(&source(text)), Ok(format), "{text}");
    }
}

#[test]
fn names_read_back() {
    assert!(Format::all().all(|format| format.name().parse() == Ok(format)));
    assert!("htsim".parse::<Format>().unwrap_err().contains("htsim-cm"));
}

#[test]
fn a_named_format_overrides_the_content() {
    let mut options = TraceOptions::default();
    options.format = Some(Format::Goal);
    let error = Trace::parse(&source(CSV), &options).err().unwrap();
    assert!(error.to_string().starts_with("f:1: expected \"num_ranks N\""), "{error}");
}

#[test]
fn an_unknown_file_is_told_the_choices() {
    assert!(Format::of(&source("Dear all,\n")).unwrap_err().message.contains("--format"));
    assert_eq!(Format::of(&source(" \n")).unwrap_err().message, "the file is empty");
}

#[test]
fn a_near_miss_is_told_its_fix() {
    for (text, fix) in [
        ("0,1,4096\n1,0,4096", "add src,dst,bytes"),
        ("JobID  Submit\n------ ------", "sacct -P"),
        ("1 0 1 3 100 4096 2.0", "a line of its own"),
    ] {
        assert!(Format::of(&source(text)).unwrap_err().message.contains(fix), "{text}");
    }
}
