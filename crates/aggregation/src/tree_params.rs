//! The windows and timers of one tree, which follow from its own links alone.

use packetloom_fabric::offload::OffloadContext;
use packetloom_topology::LinkId;
use packetloom_topology::reduction::Tree;
use packetloom_units::Time;

use crate::wire::{RecoveryParams, TreeParams};
use crate::{Style, directory::Directory, stride};

/// The default timeout, in round trips.
const TIMEOUT_ROUND_TRIPS: u64 = 3;
/// Steps of this share of a circle are spread the most evenly.
const GOLDEN_SECTION: f64 = 0.618;

impl TreeParams {
    pub fn new(
        id: u32,
        group: u32,
        tree: &Tree,
        directory: &Directory,
        host: &OffloadContext<'_>,
    ) -> Self {
        let (config, members) = (&directory.config, tree.leaves.len() as u32);
        // Under `atp` a sum goes round the tree twice, by way of an end host, and the window may
        // double again to make up for queues.
        let (laps, growth) = if config.style == Style::Atp { (2, 4) } else { (1, 1) };
        let round_trip = tree.round_trip * laps;
        let first_loss =
            tree.links.iter().filter_map(|&(link, _)| first_loss(link, directory, host));
        let losses =
            first_loss.min().map(|from| RecoveryParams::new(from, round_trip, tree, directory));
        Self {
            id,
            group,
            members,
            stride: stride::coprime_from((f64::from(members) * GOLDEN_SECTION) as u32, members),
            window: tree.pool * growth,
            round_trip,
            losses,
            holds_buffers: tree.climbs,
        }
    }
}

impl RecoveryParams {
    fn new(from: Time, round_trip: Time, tree: &Tree, directory: &Directory) -> Self {
        let (config, packet) = (&directory.config, directory.resources.packet);
        let (is_atp, members) = (config.style == Style::Atp, tree.leaves.len());
        let time_for = |link, packets: usize| {
            directory.topology.link(link).rate.time_to_send(packet) * packets as u64
        };
        let (mut packet_time, mut interval, mut streams) = (Time::ZERO, Time::ZERO, 1);
        for &(link, own) in &tree.links {
            packet_time = packet_time.max(time_for(link, 1));
            (interval, streams) = (interval.max(time_for(link, own as usize)), streams.max(own));
        }
        let trunks = tree.links[members..].iter().zip(&tree.switches[1..]);
        let unsummed = trunks.map(|(&(link, _), below)| time_for(link, below.places.len()));
        let summing = config.rate.map_or(Time::ZERO, |rate| rate.time_to_send(packet));
        let usual = (round_trip + interval + summing * members as u64) * TIMEOUT_ROUND_TRIPS;
        Self {
            from,
            timeout: config.timeout.unwrap_or(usual).max(round_trip),
            // Only under `atp` do results take different paths.
            reordering: if is_atp { round_trip } else { Time::ZERO },
            incast: if is_atp { members as u32 } else { streams },
            packet_time,
            interval,
            // A host then carries its own part, and on average one that it finishes.
            unsummed_interval: unsummed.fold(packet_time * 2, Time::max),
        }
    }
}

/// The first time from which the cable of `link` may lose a packet that is sent now or later.
fn first_loss(link: LinkId, directory: &Directory, host: &OffloadContext<'_>) -> Option<Time> {
    if host.can_lose(link) || host.can_lose(directory.topology.reverse(link)) {
        return Some(Time::ZERO);
    }
    let faults = host.faults_on(link).iter();
    let losing = faults.filter(|fault| fault.down || fault.loss > Some(0.0));
    losing.filter(|it| it.until.is_none_or(|until| until > host.now())).map(|it| it.at).min()
}
