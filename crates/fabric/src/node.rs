//! What switches and servers have in common.

use packetloom_kernel::Node;

use crate::context::Fabric;
use crate::link::Links;
use crate::stats::Stats;

/// A switch, or all the servers of one scale-up domain.
pub(crate) trait FabricNode: Node<Fabric> {
    /// Its ports.
    fn links(&self) -> &Links;

    /// Reports what the node has counted and what it still holds.
    fn retire(self: Box<Self>, stats: &mut Stats);
}
