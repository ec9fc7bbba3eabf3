//! SimAI, InfiniBand, Slurm and host-location files, and the exports.

use std::io::{self, Write};

use packetloom_formats::{Cabling, HostMap, Parsed, TopologyOptions, export, parse_topology};
use packetloom_topology::facts::Facts;
use packetloom_topology::kinds::Zettafly;
use packetloom_topology::{Attach, HostId, NicId, Server, Settings, Topology, TopologyModel};
use packetloom_units::{Rate, Time};

use crate::examples::*;

fn read_with(text: &str, change: impl FnOnce(&mut TopologyOptions)) -> Parsed<Topology> {
    let mut options = TopologyOptions::default();
    change(&mut options);
    parse_topology(&source(text), &options).unwrap()
}

fn read(text: &str) -> Topology {
    read_with(text, |_| {}).value
}

/// Hosts, GPUs, NICs, switches and cables.
fn counts(topology: &Topology) -> [u32; 5] {
    let facts = Facts::of(topology);
    [facts.hosts, facts.gpus, facts.nics, facts.switches, facts.cables]
}

fn host_names(topology: &Topology) -> Vec<String> {
    (0..topology.host_count()).map(|host| topology.host_name(HostId(host))).collect()
}

/// The hosts in each domain, for every level between the scale-up domains and the cluster.
fn domain_sizes(topology: &Topology) -> Vec<Vec<usize>> {
    let [_, levels @ .., _] = topology.domains().levels() else { panic!("too few levels") };
    levels.iter().map(|level| (0..level.count()).map(|d| level.hosts(d).len()).collect()).collect()
}

fn written(write: fn(&Topology, &mut dyn Write) -> io::Result<()>, topology: &Topology) -> String {
    let mut bytes = Vec::new();
    write(topology, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn nvswitches_become_the_scale_up_domains() {
    let topology = read(SIMAI_EDGES);
    assert_eq!(counts(&topology), [3, 12, 12, 5, 16]);
    let scale_up = topology.scale_up();
    assert_eq!(
        (scale_up.rate, scale_up.latency, scale_up.hosts),
        (Rate::from_gbps(3600), Time::from_ns(50), 1)
    );
    assert_eq!(topology.find("7"), Some(NicId(7).into()));

    let rack = SIMAI_EDGES.replace(" 13 3600", " 12 3600").replace(" 14 3600", " 12 3600");
    assert_eq!(read(&rack).scale_up().hosts, 3);
    let uneven = read_with(&SIMAI_EDGES.replacen("3600Gbps", "1800Gbps", 1), |_| {});
    assert!(uneven.warnings[0].to_string().contains("not alike"));
    check_refused(SIMAI_EDGES, "20 4", "20 5", "f:1: expected whole servers of 5 GPUs");
}

#[test]
fn both_layouts_of_a_dump_give_the_same_fabric() {
    for (text, stray) in
        [(INFINIBAND, "H-00000000000000b5"), (INFINIBAND_PORTS, "0x00000000000000b5")]
    {
        let parsed = read_with(text, |_| {});
        let topology = parsed.value;
        assert_eq!(parsed.warnings, []);
        assert_eq!(counts(&topology), [3, 5, 5, 3, 8]);
        assert_eq!(host_names(&topology), ["gpu01", "gpu02", stray]);
        let slow = topology.ports(topology.find("gpu02 mlx5_1").unwrap()).next().unwrap();
        assert_eq!((slow.rate, topology.name(slow.peer)), (Rate::from_gbps(200), "leaf2".into()));
        assert!(topology.assumptions().iter().any(|text| text.starts_with("1 adapter(s) do not")));
    }
}

#[test]
fn a_key_that_the_file_overrides_gets_a_warning() {
    let warnings = |text| {
        let parsed = read_with(text, |options| {
            options.settings.links.link_rate = Rate::from_gbps(800);
            options.settings.scale_up.hosts = 2;
        });
        parsed.warnings.iter().map(ToString::to_string).collect::<String>()
    };
    assert!(warnings(SIMAI_EDGES).ends_with("wins over `link_rate`, [scale_up]"));
    assert!(warnings(INFINIBAND).ends_with("wins over `link_rate`"));
    assert_eq!(warnings(SLURM_TREE), "");
}

#[test]
fn machines_that_share_a_name_are_not_one_host() {
    assert_eq!(read(&INFINIBAND.replace("gpu02", "gpu01")).host_count(), 5);
}

#[test]
fn a_cut_dump_is_read_with_a_warning_and_a_contradictory_one_refused() {
    let cut = read_with(&INFINIBAND[..INFINIBAND.find("caguid").unwrap()], |_| {});
    assert_eq!(counts(&cut.value), [3, 5, 5, 3, 8]);
    assert!(cut.warnings[0].to_string().contains("6 cable(s) are listed from one end"));
    check_refused(INFINIBAND, "[34]\t", "[33]\t", "f:9: expected one cable in port 33");
    check_refused(INFINIBAND, "[1]\t", "[one]\t", "f:6: expected a port");
    check_refused(INFINIBAND_PORTS, "0x00000000000000b1", "b1", "f:1: expected a GUID");
}

#[test]
fn a_host_map_names_adapters_in_either_form() {
    let mapped = |text: &str, map: &str| {
        read_with(text, |options| options.host_map = Some(HostMap::read(&source(map)).unwrap()))
    };
    for map in ["0xb5 \"gpu02 mlx5_2\"", "GUID;Host\nH-00000000000000B5;gpu02\n"] {
        for dump in [INFINIBAND, INFINIBAND_PORTS] {
            assert_eq!(counts(&mapped(dump, map).value), [2, 5, 5, 3, 8]);
        }
    }
    let renamed = mapped(SIMAI_EDGES, "adapter,host\n4,middle\n99,absent");
    assert_eq!(host_names(&renamed.value), ["host0", "middle", "host2"]);
    assert!(renamed.warnings[0].to_string().contains("1 of its 2 entries match nothing"));
}

#[test]
fn a_slurm_tree_takes_its_cables_from_the_scenario() {
    let topology = read(SLURM_TREE);
    assert_eq!(counts(&topology), [28, 28, 28, 7, 34]);
    assert_eq!(domain_sizes(&topology), [vec![8, 8, 8, 4], vec![16, 12]]);
    assert!(topology.assumptions()[1].contains("a switch has 1 to each switch above"));

    let cabled = |cabling| read_with(SLURM_TREE, |options| options.cabling = Some(cabling)).value;
    assert_eq!(counts(&cabled(Cabling::Uplinks(3)))[4], 28 + 3 * 6);
    let tiers = Facts::of(&cabled(Cabling::Oversubscription(2.0))).tiers;
    assert!(tiers.iter().map(|tier| tier.oversubscription).eq([Some(2.0), Some(1.0), None]));

    let railed = read_with(SLURM_TREE, |options| {
        options.settings.server = Server::new(2, 2);
        options.settings.links.attach = Some(Attach::Rail);
    });
    assert_eq!(counts(&railed.value), [28, 56, 56, 11, 66]);
}

#[test]
fn slurm_files_may_be_untidy_but_not_circular() {
    let untidy = "switchname = top SWITCHES=a,\\\n b LinkSpeed=9\nSwitchName=a\\\nNodes=\"n[1-2]\"\n\
                  SwitchName=b Nodes=n[2-3] # n2 twice\nSwitchName=island Nodes=n4";
    let topology = read(untidy);
    assert_eq!((counts(&topology), Facts::of(&topology).networks), ([4, 4, 4, 4, 7], 2));
    check_refused(SLURM_TREE, "rack[3-4]", "rack[3-5]", "f:7: expected a line that defines switch");
    check_refused(SLURM_TREE, "rack[1-2]", "rack[1-2],top", "f:6: expected a tree");
    check_refused(SLURM_TREE, "=rack2", "=rack1", "f:3: ");
    check_refused(SLURM_TREE, "Nodes=gpu[09", "Node=gpu[09", "f:3: expected one of SwitchName");
}

#[test]
fn slurm_blocks_pair_up_in_order() {
    let blocks: String =
        (0..5).map(|block| format!("BlockName=b{block} Nodes=n{block}[1-2]\n")).collect();
    let text = blocks + "BlockSizes=2,4,8";
    assert_eq!(domain_sizes(&read(&text)), [vec![2; 5], vec![4, 4, 2], vec![8, 2]]);
    check_refused(&text, "2,4,8", "2,6", "f:6: expected sizes that each are a power of two");
}

#[test]
fn a_rack_is_its_whole_path() {
    let topology = read(LOCATIONS);
    assert_eq!(counts(&topology), [6, 6, 6, 6, 11]);
    assert_eq!(host_names(&topology), ["gpu01", "gpu02", "gpu03", "gpu04", "gpu05", "gpu06"]);
    assert_eq!(domain_sizes(&topology), [vec![2, 2, 2], vec![4, 2]]);
    assert!(topology.find("west/r1").is_some());
    for slip in ["West", "ｗest"] {
        let parsed = read_with(&LOCATIONS.replacen("west", slip, 1), |_| {});
        assert!(parsed.warnings[0].to_string().contains("look alike"));
    }
    check_refused(LOCATIONS, "gpu06,west", "gpu05,east", "f:6: expected one place for this host");
    check_refused(LOCATIONS, "gpu03,east", "gpu03,", "f:5: expected a name");
}

#[test]
fn exports_read_back_as_the_same_fabric() {
    let mut settings = Settings::default();
    settings.links.uplink_rate = Some("1.6005Tbps".parse().unwrap());
    settings.links.link_latency = Time::from_ps(12_345);
    let topology = Zettafly::new(4, 3).build(&settings).unwrap();
    let cables = |topology: &Topology| {
        let ends = topology
            .devices()
            .flat_map(|at| topology.ports(at).map(move |p| (at, p.peer, p.rate, p.latency)));
        ends.collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(cables(&read(&written(export::ns3, &topology))), cables(&topology));
    let hierarchy = read(&written(export::slurm, &topology));
    assert_eq!(host_names(&hierarchy), host_names(&topology));
    assert_eq!(domain_sizes(&hierarchy), domain_sizes(&topology));
    assert_eq!(written(export::dot, &topology).matches(" -- ").count(), 72);
    assert_eq!(written(export::svg, &topology).matches("<path").count(), 72);
}

#[test]
fn names_stay_text_in_exports() {
    let topology = read(&INFINIBAND.replace("spine1", "<b>\\\"&").replace("gpu01", "a,b[1]"));
    assert!(written(export::svg, &topology).contains("<title>&lt;b&gt;\\&quot;&amp;</title>"));
    assert!(written(export::dot, &topology).contains(r#"label="<b>\\\"&amp;""#));
    assert!(written(export::slurm, &topology).contains("Nodes=a_b_1_,gpu02"));
}
