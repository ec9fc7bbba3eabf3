//! Adapters with several ports, and what a dump lists that carries no traffic.

use packetloom_formats::{HostMap, Parsed, TopologyOptions, parse_topology};
use packetloom_topology::Topology;

use crate::examples::source;

const FACTORY: &str = "MT25408 ConnectX Mellanox Technologies";

/// One switch in the layout of `-p`, with a cable to each description, port and GUID.
fn dump(ports: &[(&str, u16, u64)]) -> String {
    let rows = |(own, &(name, port, guid)): (usize, &(&str, u16, u64))| {
        let (switch, adapter) = (format!("SW 1 {own} 0xa1"), format!("CA 9 {port} {guid:#x}"));
        format!(
            "{switch} 4x FDR - {adapter} ( 'leaf' - '{name}' )\n\
             {adapter} 4x FDR - {switch} ( '{name}' - 'leaf' )\n"
        )
    };
    (1..).zip(ports).map(rows).collect()
}

fn read(text: &str, map: Option<&str>) -> Parsed<Topology> {
    let mut options = TopologyOptions::default();
    options.host_map = map.map(|map| HostMap::read(&source(map)).unwrap());
    parse_topology(&source(text), &options).unwrap()
}

/// Hosts, GPUs and NICs.
#[track_caller]
fn counts(ports: &[(&str, u16, u64)], map: Option<&str>) -> [u32; 3] {
    let Parsed { value: topology, warnings, .. } = read(&dump(ports), map);
    assert_eq!((warnings, topology.link_count() as usize), (vec![], 2 * ports.len()));
    [topology.host_count(), topology.gpu_count(), topology.nic_count()]
}

#[test]
fn the_ports_of_one_adapter_are_one_nic() {
    let named = [("n0 mlx4_0", 2, 0xb9f), ("n0 mlx4_0", 1, 0xb1), ("n0 mlx4_1", 1, 0xb2)];
    assert_eq!(counts(&named, None), [1, 2, 2]);
    for name in [FACTORY, "localhost HCA-1"] {
        let pairs = [(name, 1, 0xb1), (name, 2, 0xb2), (name, 2, 0xc8), (name, 1, 0xc0)];
        assert_eq!(counts(&pairs, None), [2, 2, 2]);
    }
    assert_eq!(counts(&[(FACTORY, 1, 0xb1), (FACTORY, 2, 0xb6)], None), [2, 2, 2]);
}

#[test]
fn a_host_map_may_name_any_port_of_an_adapter() {
    let ports = [(FACTORY, 1, 0xb1), (FACTORY, 2, 0xb2), ("n0 mlx4_0", 1, 0xc1)];
    for map in ["0xb1 n0", "0xb2 n0", "0xb1 n0\n0xb2 n0"] {
        assert_eq!(counts(&ports, Some(map)), [1, 2, 2], "{map}");
    }
}

#[test]
fn routers_and_loopback_cables_are_left_out_with_a_warning() {
    let more = "SW 1 8 0xa1 4x FDR - RT 5 1 0xe1 ( 'leaf' - 'r' )\n\
        SW 1 6 0xa1 4x FDR - SW 1 7 0xa1 ( 'leaf' - 'leaf' )";
    let parsed = read(&(dump(&[("n0 HCA-1", 1, 0xb1)]) + more), None);
    assert_eq!(parsed.value.link_count(), 2);
    assert_eq!(
        parsed.warnings[1].to_string(),
        "f: 1 router(s) and 1 loopback cable(s) are left out"
    );
}
