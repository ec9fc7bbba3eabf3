//! The whole product, used as a person or a script would use it.

mod aggregation;
mod calibrate;
mod collapse;
mod collectives;
mod compare;
mod cost;
mod defaults;
mod distance;
mod engine_and_links;
mod explain;
mod fidelity;
mod goal;
mod hybrid;
mod ignored;
#[cfg(not(feature = "mpi"))]
mod launchers;
mod library;
mod loads;
mod manual;
mod mccs;
#[cfg(target_os = "linux")]
mod memory;
mod moved_results;
#[cfg(feature = "mpi")]
mod mpi;
mod mrc;
mod output;
mod pcie_servers;
mod place;
mod planted_causes;
mod reference;
mod replay;
mod report;
mod sandbox;
mod scenario_fuzz;
mod scenarios;
mod search;
mod sites;
mod slow_gpus;
mod study;
mod topologies;
mod training;
mod transports;
mod users_files;
mod watch;
