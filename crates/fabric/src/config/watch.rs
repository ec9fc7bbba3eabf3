use packetloom_topology::{LinkId, NicId};
use packetloom_units::Time;

/// What to watch. The default is nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Watch {
    /// Links whose queue and sent bytes are sampled.
    pub links: Vec<LinkId>,
    /// How many of the switch queues that held most, for longest, are sampled too.
    pub hottest: usize,
    /// Senders and receivers between which the data is followed.
    pub flows: Vec<(NicId, NicId)>,
    /// How many of the first packets of those flows' connections have their hops recorded.
    pub packets: u32,
    /// The time between samples. It doubles as often as is needed to bound their number. By
    /// default there are a few hundred.
    pub interval: Option<Time>,
    /// How many of each job's first ranks have their operations recorded.
    pub ranks: u32,
    /// Whether the first iteration of each pipeline stage is recorded.
    pub stages: bool,
}
