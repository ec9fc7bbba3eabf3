//! The fabric against closed forms, invariants and the one-queue reference.

mod balancing;
mod bench;
mod bounds;
mod conformance;
mod crossbar;
mod detours;
mod faults;
mod floors;
mod links;
mod offloads;
mod pairings;
mod properties;
mod records;
mod recovery;
mod servers;
mod setup;
mod stages;
