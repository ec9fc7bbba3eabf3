//! `topology.yaml`, `Include` and `scontrol show topology` say what a plain `topology.conf` says.

use packetloom_formats::{
    Parsed, TopologyOptions, export, parse_topology, read_domains, read_topology,
};
use packetloom_topology::{Domains, Topology};

use crate::examples::{check_refused, source};

const TREE: &str =
    "SwitchName=a Nodes=n[0-2]\nSwitchName=b Nodes=n[3-4]\nSwitchName=top Switches=a,b\n";
const BLOCKS: &str =
    "BlockName=a Nodes=n[0-1]\nBlockName=gone\nBlockName=b Nodes=n[2-4]\nBlockSizes=2,8\n";
const YAML: &str = "---
- topology: nvlink
  block:
    block_sizes: [2, 8]
    blocks:
      - block: a
        nodes: n[0-1]
      - block: gone
      - block: b
        nodes: n[2-4]
- topology: none
  flat: true
- topology: fabric # the usual one
  cluster_default: true
  tree:
    switches:
      - switch: a
        nodes: n[0-2]
      - switch: b
        children: ''
        nodes: n[3-4]
      - switch: top
        children: a,b
";

fn read(text: &str) -> Parsed<Topology> {
    parse_topology(&source(text), &TopologyOptions::default()).unwrap()
}

/// Its cables and its domains.
fn content(topology: &Topology) -> (String, Domains) {
    let mut drawing = Vec::new();
    export::dot(topology, &mut drawing).unwrap();
    (String::from_utf8(drawing).unwrap(), topology.domains().clone())
}

#[track_caller]
fn assert_same(text: &str, plain: &str) {
    assert_eq!(content(&read(text).value), content(&read(plain).value));
}

#[test]
fn yaml_gives_its_default_topology_or_else_the_first() {
    assert_same(YAML, TREE);
    assert_same(&YAML.replace("default: true", "default: false"), BLOCKS);
    assert!(read(YAML).warnings[0].to_string().contains("of its 3 topologies only \"fabric\""));
    assert_same(
        "[{topology: t, tree: {switches: [{switch: 1, nodes: 'n[0-1]'}]}}]",
        "SwitchName=1 Nodes=n[0-1]",
    );
}

#[test]
fn errors_in_yaml_name_the_line() {
    check_refused(
        YAML,
        "children: a,b",
        "children: a,c",
        "f:22: expected a line that defines switch",
    );
    check_refused(
        YAML,
        "children: a,b",
        "child: a,b",
        "f:23: in Slurm's topology.yaml: unknown field",
    );
    check_refused(
        "- topology: t\n  flat: true",
        "t\n",
        "u\n",
        "f: expected a tree or a block topology",
    );
}

#[test]
fn scontrol_lists_more_than_the_cables() {
    let tree = "$ scontrol show topology
        SwitchName=a Level=0 LinkSpeed=1 Nodes=n[0-2]
        SwitchName=b Level=0 LinkSpeed=1 Nodes=n[3-4] Switches=(null)
        SwitchName=top Level=1 LinkSpeed=1 Nodes=n[0-4] Switches=a,b";
    assert_same(tree, TREE);
    check_refused(tree, " Switches=a,b", "", "f:4: expected Switches=");
    let blocks = "BlockName=a BlockIndex=0 Nodes=n[0-1] BlockSize=2
        BlockName=gone BlockIndex=1 BlockSize=2
        BlockName=b BlockIndex=2 Nodes=n[2-4] BlockSize=2
        AggregatedBlock=a,gone,b BlockIndex=3 Nodes=n[0-4] BlockSize=8";
    assert_same(blocks, BLOCKS);
}

#[test]
fn blocks_without_sizes_have_five_levels_from_the_first() {
    let unsized_blocks = BLOCKS.replace("BlockSizes=2,8", "");
    assert_same(&unsized_blocks, &BLOCKS.replace("2,8", "2,4,8,16,32"));
}

#[test]
fn included_files_are_found_beside_the_first() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let path = folder.path().join("topology.conf");
    let open = || read_topology(&path, &TopologyOptions::default());
    std::fs::create_dir(folder.path().join("racks")).unwrap();
    write("topology.conf", "include racks/all.conf # every rack\n");
    write(
        "racks/all.conf",
        "Include a.conf\nSwitchName=b Nodes=n[3-4]\nSwitchName=top Switches=a,b",
    );
    write("a.conf", "SwitchName=a Nodes=n[0-2]");
    let plain = read(TREE).value;
    assert_eq!(content(&open().unwrap().value), content(&plain));
    assert_eq!(&read_domains(&path, &plain).unwrap().value, plain.domains());

    write("topology.yaml", YAML);
    assert!(open().unwrap().warnings[0].to_string().contains("Slurm ignores this file"));
    assert_eq!(&read_domains(&path.with_extension("yaml"), &plain).unwrap().value, plain.domains());

    for (text, problem) in [
        ("Include topology.conf", "it has been read already"),
        ("Include absent.conf", "there is no file"),
        ("Include racks", "there is no file"),
        ("Include racks/*.conf", "neither * nor %c"),
        ("SwitchName=a Nodes=n[2-0]", "rising ranges"),
    ] {
        write("a.conf", &format!("\n{text}"));
        let error = open().unwrap_err().to_string();
        assert!(error.contains("a.conf:2: ") && error.contains(problem), "{error}");
    }
}

#[test]
fn an_export_keeps_separate_roots_apart() {
    let mut written = Vec::new();
    export::slurm(&read("SwitchName=a Nodes=n[0-1]\nSwitchName=b Nodes=n2").value, &mut written)
        .unwrap();
    assert_eq!(written, b"SwitchName=rack0 Nodes=n[0-1]\nSwitchName=rack1 Nodes=n2\n");
}
