//! The built-in collective algorithms.

mod auto;
mod chunks;
mod direct;
mod domains;
mod estimate;
mod halving_doubling;
mod hierarchical;
mod in_network;
mod nvls;
mod pat;
mod ring;
mod tree;

pub use auto::Auto;
pub use direct::Direct;
pub(crate) use domains::Domains;
pub use halving_doubling::HalvingDoubling;
pub use hierarchical::Hierarchical;
pub use in_network::InNetwork;
pub use nvls::Nvls;
pub use pat::Pat;
pub use ring::Ring;
pub use tree::Tree;

/// Pieces under way on a channel whose ranks all send in every step. While one is on the wire,
/// the other covers the latency of the link and of the step. NCCL too sends a step in two slices
/// (`include/collectives.h`).
const USUAL_DEPTH: u32 = 2;

/// Pieces for each hop of a chain or tree. Filling it then adds an eighth to the time at most.
const PIECES_PER_HOP: u32 = 8;
