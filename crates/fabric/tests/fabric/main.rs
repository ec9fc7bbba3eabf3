//! The fabric against closed forms, invariants and the one-queue reference.

mod balancing;
mod bench;
mod faults;
mod links;
mod properties;
mod recovery;
mod servers;
mod stages;
