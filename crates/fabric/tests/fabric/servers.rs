//! Servers with several GPUs and NICs.

use std::sync::Arc;

use packetloom_fabric::balance::Spray;
use packetloom_topology::kinds::Star;
use packetloom_topology::{Builder, Server, Settings, TopologyModel};
use packetloom_units::{Bytes, Rate, Time};

use crate::bench::*;

/// Four servers of four GPUs.
fn servers(nics: u32, per_domain: u32) -> Setup {
    let mut settings = Settings::default();
    (settings.server, settings.scale_up.hosts) = (Server::new(4, nics), per_domain);
    (settings.scale_up.rate, settings.scale_up.latency) =
        (Rate::from_gbps(3200), Time::from_ns(50));
    ideal(Star::new(4).build(&settings).unwrap())
}

fn over_scale_up(bytes: u64) -> Time {
    Rate::from_gbps(3200).time_to_send(Bytes::new(bytes)) + Time::from_ns(50)
}

#[test]
fn gpus_of_one_domain_use_no_fabric_link() {
    for (setup, dst) in [(servers(4, 1), 3), (servers(4, 2), 7)] {
        let simulation = simulation(&setup, [flow(0, dst, 8 * MIB)]);
        assert!(simulation.warnings()[0].contains("nothing of job \"flows\" crosses the fabric"));
        let outcome = simulation.run(&on_threads(1)).unwrap();
        assert_eq!(
            (finish(&outcome), outcome.totals.data_packet_hops),
            (over_scale_up(8 * MIB), 0)
        );
    }
}

#[test]
fn a_gpu_has_one_scale_up_port_each_way() {
    let fan_out = complete(&servers(4, 1), (1..4).map(|dst| flow(0, dst, 8 * MIB)));
    let fan_in = complete(&servers(4, 1), (1..4).map(|src| flow(src, 0, 8 * MIB)));
    assert_eq!([finish(&fan_out), finish(&fan_in)], [over_scale_up(24 * MIB); 2]);
    assert_eq!(fan_out.flows.to_vec().unwrap()[0].delivered, Some(over_scale_up(22 * MIB)));
}

#[test]
fn gpus_share_their_servers_nics() {
    for nics in [4, 2, 1] {
        let outcome = complete(&servers(nics, 1), (0..4).map(|src| flow(src, src + 4, MIB)));
        assert_eq!(finish(&outcome), closed_form(256 * 4 / u64::from(nics), 2), "{nics} NICs");
    }
}

#[test]
fn a_sprayed_connection_uses_both_ports_of_its_nic() {
    let mut builder = Builder::new(&Settings::default());
    let hosts = ["a", "b"].map(|name| builder.add_host(name, 1, 1));
    for plane in ["left", "right"].map(|name| builder.add_switch(name)) {
        hosts
            .into_iter()
            .for_each(|host| builder.connect(builder.nic(host, 0), plane, cable(MICROSECOND)));
    }
    let mut setup = ideal(builder.build().unwrap());
    assert_eq!(finish(&complete(&setup, [flow(0, 1, MIB)])), closed_form(256, 2));
    setup.models.balancer = Arc::new(Spray::default());
    assert_eq!(finish(&complete(&setup, [flow(0, 1, MIB)])), closed_form(128, 2));
}
