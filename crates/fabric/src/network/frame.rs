//! What a model is told of the switch that it is made for.

use std::sync::Arc;

use packetloom_topology::{SwitchId, Topology};
use packetloom_units::{Purpose, Random};

use super::Network;

/// One switch of the fabric, waiting for its model.
pub struct Frame {
    pub(crate) network: Arc<Network>,
    id: SwitchId,
}

impl Frame {
    pub(crate) fn new(network: Arc<Network>, id: SwitchId) -> Self {
        Self { network, id }
    }

    /// Which switch this is.
    pub fn id(&self) -> SwitchId {
        self.id
    }

    /// The whole fabric.
    pub fn topology(&self) -> &Topology {
        &self.network.topology
    }

    /// How many ports it has.
    pub fn ports(&self) -> usize {
        self.topology().port_count(self.id.into())
    }

    /// Lanes are numbered below this: a power of two, and at most 16.
    pub fn lanes(&self) -> usize {
        1 << self.network.sizing.lane_bits
    }

    /// Each traffic class has this many consecutive lanes: a power of two.
    pub fn lanes_per_class(&self) -> usize {
        1 << self.network.sizing.virtual_lane_bits
    }

    /// A random stream of this switch's own. Give each user of one its own `stream`: 0 for the
    /// switch model, 1 for the balancer and 2 for the stage.
    pub fn random(&self, stream: u8) -> Random {
        let index = (1 + u64::from(stream)) << 40 | u64::from(self.id.0);
        Random::new(self.network.seed, Purpose::Node, index)
    }
}
