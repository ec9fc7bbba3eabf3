//! The library's own overheads, against the closed forms of NCCL's tuning model.

use std::sync::Arc;

use packetloom_collectives::algorithms::Ring;
use packetloom_collectives::{Call, CollectiveJob, Layout, Library, Operation, Protocol, Tuning};
use packetloom_units::{Bytes, Time};

use crate::network::Network;

/// A ring allreduce on links that take no time.
fn time(layout: &Layout, size: Bytes, protocol: Protocol) -> Time {
    let mut library = Library::new(Arc::new(Ring::default()), Tuning::default());
    library.tuning.protocol = protocol;
    let job = CollectiveJob::new(Call::new(Operation::Allreduce, size));
    let workload = job.schedule(layout.members()).unwrap().workload(layout, &library).unwrap();
    Network::FREE.run(&*workload).completed()
}

#[test]
fn only_the_hops_between_servers_take_the_latency_of_the_network() {
    let empty = |layout, protocol| time(&layout, Bytes::ZERO, protocol);
    assert_eq!(empty(Layout::packed(8, 8), Protocol::Simple), Time::from_ns(8_400 + 14 * 3_400));
    assert_eq!(empty(Layout::one_per_host(8), Protocol::Ll), Time::from_ns(6_600 + 14 * 5_000));
    // Some blocks pass between the two servers four times in their 30 hops.
    assert_eq!(
        empty(Layout::packed(16, 8), Protocol::Simple),
        Time::from_ns(8_400 + 26 * 3_400 + 4 * 14_000)
    );
}

#[test]
fn a_large_ring_runs_at_the_rate_of_its_protocol() {
    let size = Bytes::from_mib(1024);
    for (protocol, expected) in
        [(Protocol::Simple, 360.0), (Protocol::Ll128, 0.92 * 360.0), (Protocol::Ll, 141.0)]
    {
        let seconds = time(&Layout::packed(8, 8), size, protocol).as_secs_f64();
        let bus_bandwidth = 1.75 * size.get() as f64 / seconds / 1e9;
        assert!(
            (0.98..=1.0).contains(&(bus_bandwidth / expected)),
            "{protocol:?}: {bus_bandwidth}"
        );
    }
}

#[test]
fn the_automatic_protocol_follows_the_size() {
    let layout = Layout::packed(16, 8);
    for (kib, expected) in
        [(1, Protocol::Ll), (4 << 10, Protocol::Ll128), (1 << 19, Protocol::Simple)]
    {
        let [found, expected] = [Protocol::Auto, expected]
            .map(|protocol| time(&layout, Bytes::from_kib(kib), protocol));
        assert_eq!(found, expected, "{kib} KiB");
    }
}
