use packetloom_formats::{TopologyOptions, parse_topology};
use packetloom_topology::{Server, SwitchId, Topology};
use packetloom_units::{Rate, Time};

use crate::examples::{EDGES, FAT_TREE, check_refused, source};

fn read(text: &str) -> Topology {
    parse_topology(&source(text), &TopologyOptions::default()).unwrap().value
}

/// Hosts, switches, cables and the diameter.
fn facts(topology: &Topology) -> [u32; 4] {
    [topology.host_count(), topology.switch_count(), topology.link_count() / 2, topology.diameter()]
}

#[test]
fn an_edge_list_keeps_its_ids_and_ends_at_its_declared_count() {
    let topology = read(&format!("{EDGES}0 7 1Gbps 1us 0\nThe first line has three counts."));
    assert_eq!(facts(&topology), [6, 2, 7, 3]);
    let trunk = topology.ports(topology.find("0").unwrap()).next().unwrap();
    assert_eq!(topology.name(trunk.peer), "1");
    assert_eq!((trunk.rate, trunk.latency), (Rate::from_gbps(100), Time::from_us(2)));
    assert_eq!(
        facts(&read("3 0 3\n\n0 1 1Gbps 1us 0\n1 2 1Gbps 1us 0\n2 0 1Gbps 1us 0")),
        [3, 0, 3, 1]
    );
}

#[test]
fn every_dialect_of_an_edge_list_gives_the_same_fabric() {
    let links = "0 2 RATE 0\n1 3 RATE 0\n2 4 RATE 0\n3 4 RATE 0";
    for header in ["5 3 4", "5 3 2 4", "5 3 2 4 25000000000 25000000000"] {
        for link in ["25Gbps 1us", "25000000000 1us", "25000000000.0 0.000001", "25Gb/s 1e-6"] {
            let topology = read(&format!("{header}\n2 3 4\n{}", links.replace("RATE", link)));
            let port = topology.ports(topology.find("0").unwrap()).next().unwrap();
            assert_eq!(facts(&topology), [2, 3, 4, 4]);
            assert_eq!((port.rate, port.latency), (Rate::from_gbps(25), Time::from_us(1)));
        }
    }
    // Five ids of switches could be taken for a link.
    assert_eq!(facts(&read("7 5 2\n4 3 2 1 0\n5 0 1000 1 0\n6 0 1000 1 0")), [2, 5, 2, 2]);
}

#[test]
fn a_broken_edge_list_is_refused_at_its_line() {
    let check = |old, new, expected| check_refused(EDGES, old, new, expected);
    check("8 2 7", "8 2 9", "f:1: expected 9 links as declared here, found 7");
    check("8 2 7", "8 3 7", "f:1: expected 3 switch ids as declared here, found 2");
    check("1 7 ", "1 8 ", "f:9: expected a node id below 8");
    check("2us", "2um", "f:3: \"um\" is not a unit of time");
    check("2us 0", "2us 7", "f:3: expected a loss probability from 0 to 1");
}

#[test]
fn a_fat_tree_follows_from_its_radixes() {
    let topology = read(FAT_TREE);
    assert_eq!(facts(&topology), [64, 16 + 8 + 8, 64 + 64 + 32, 6]);
    assert_eq!(topology.switch_latency(SwitchId(0)), Some(Time::from_ns(300)));
    assert_eq!(facts(&read(&FAT_TREE.to_uppercase())), facts(&topology));
}

#[test]
fn a_fat_tree_that_does_not_add_up_is_refused() {
    let check = |old, new, expected| check_refused(FAT_TREE, old, new, expected);
    check("Podsize 16", "Podsize 24", "f:4: expected a whole number of pods");
    check("Radix_Up 4", "Radix_Up 3", "f:11: expected Radix_Up 4");
    check("Radix_Down 8", "Radix_Down 0", "f:17: expected Radix_Down above zero");
    check("Tier 2", "Tier 1", "f:22: expected Tier 2");
    check("Bundle", "Bundel", "f:19: expected Tier, Downlink_speed_Gbps");
}

#[test]
fn each_nic_of_a_server_takes_one_endpoint() {
    let mut options = TopologyOptions::default();
    options.settings.server = Server::new(4, 2);
    for (text, hosts) in [(EDGES, 3), (FAT_TREE, 32)] {
        let topology = parse_topology(&source(text), &options).unwrap().value;
        assert_eq!((topology.host_count(), topology.gpu_count()), (hosts, 4 * hosts));
    }
}
