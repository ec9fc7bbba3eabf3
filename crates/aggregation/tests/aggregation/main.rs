//! Aggregation against closed forms, real sums and the one-queue reference.

mod chaos;
mod faults;
mod queues;
mod rig;
#[path = "../../../fabric/tests/fabric/setup.rs"]
mod setup;
mod sharing;
mod sums;
mod throughput;
mod trees;
mod unrelated;
