//! The files of the ns-3 RDMA model.

pub(crate) mod edges;
pub(crate) mod flows;
