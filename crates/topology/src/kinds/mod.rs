//! The built-in kinds of topology.

mod clos;
mod covering;
mod dragonfly;
mod dragonfly_plus;
mod edge;
mod field;
mod grids;
mod groups;
mod limits;
mod ports;
mod rail;
mod shape;
mod slimfly;
mod trees;
mod zettafly;

pub use dragonfly::Dragonfly;
pub use dragonfly_plus::DragonflyPlus;
pub use grids::{HyperX, Torus};
pub use rail::Rail;
pub use shape::Shape;
pub use slimfly::SlimFly;
pub use trees::{FatTree, LeafSpine, Star};
pub use zettafly::Zettafly;
