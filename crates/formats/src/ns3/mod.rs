//! The files of the ns-3 RDMA model.

mod config;
pub(crate) mod edges;
mod fct;
pub(crate) mod flows;
mod idle;
mod keys;
mod quantity;

pub use config::config_as_scenario;
pub use fct::{Completion, fct_text};
