//! htsim's connection matrices and fat-tree descriptions.

mod failure;
pub(crate) mod fat_tree;
pub(crate) mod matrix;

pub use failure::FailedUplink;
pub use matrix::StartUnit;
