//! The built-in placement policies.

mod across_sites;
mod as_logged;
mod dps;
mod least_slowdown;
mod optimal;
mod packing;
mod room_index;
mod simple;
mod slurm;
mod torbinpack;

pub use across_sites::AcrossSites;
pub use as_logged::AsLogged;
pub use dps::Dps;
pub use least_slowdown::LeastSlowdown;
pub use optimal::Optimal;
pub use packing::FewestRacks;
pub use simple::{FirstFit, RandomFit, Spread};
pub use slurm::{SlurmBlock, SlurmTree};
pub use torbinpack::TorBinPack;
