//! Packets, ports, switches, NICs and servers on the kernel, and the traits that extend them.
//!
//! Describe a run in a [`Setup`] and its [`Models`], check it with [`Simulation::new`], and [`Simulation::run`] it.
//!
//! | To change | Implement |
//! |---|---|
//! | how a switch queues and schedules | [`switch::SwitchModel`] and [`switch::Switch`] |
//! | what a switch does to packets before it routes them | [`switch::StageModel`] and [`switch::Stage`] |
//! | how NICs carry sums, with datagrams in place of connections | [`offload::OffloadModel`] |
//! | how fast a connection sends | [`congestion::CongestionModel`] |
//! | which of several paths a packet takes | [`balance::BalancerModel`] |
//! | the rings, paths and timing of running collectives | [`supervisor::SupervisorModel`] |
//!
//! **Invariant:** a node reads only itself and immutable data, and no model sees a thread, a
//! window or the wall clock.
//!
//! **Invariant:** a module imports only those that are listed before it here. A test checks that.

// Floor 1: plain data.
mod collections;

mod packet;

mod timer;

pub mod config;

mod envelope;

pub mod watch;

mod stats;

// Floor 2: what never changes in a run, and the kernel's view of the fabric.
pub mod congestion;

pub mod supervisor;

mod network;

mod context;

// Floor 3: links, and the choice among them.
mod link;

mod node;

pub mod balance;

mod router;

mod tasks;

// Floor 4: the two devices.
pub mod switch;

mod nic;

// Floor 5: servers.
pub mod offload;

mod models;

mod server;

// Floor 6: a whole run.
mod run;

pub mod conformance;

pub use config::{Job, Scratch, Setup, SetupError};
pub use models::Models;
pub use network::Period;
pub use packet::{Header, HopRecord, Kind, Note, Packet};
pub use packetloom_kernel::{Processes, Profile};
pub use run::{
    FlowRecord, Flows, JobOutcome, LinkEstimate, Outcome, Progress, Records, RunOptions,
    Simulation, Status,
};
pub use stats::{Counters, Distribution, LinkRecord, Totals, Violation};
