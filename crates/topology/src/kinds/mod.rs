//! The built-in kinds of topology.

mod clos;
mod edge;
mod limits;
mod trees;

pub use trees::{FatTree, LeafSpine, Star};
