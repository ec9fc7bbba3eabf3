//! Packets, ports, switches, NICs and servers on the kernel, and the traits that extend them.
//!
//! Describe a run in a [`Setup`], check it with [`Simulation::new`], and [`Simulation::run`] it.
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

pub mod balance;
pub mod config;
pub mod conformance;
pub mod congestion;
mod counters;
mod link;
mod nic;
mod node;
mod note;
pub mod offload;
mod packet;
mod run;
mod server;
mod short_queue;
mod spares;
pub mod supervisor;
pub mod switch;
mod timer;
pub mod watch;
mod world;

pub use counters::Counters;
pub use note::Note;
pub use packet::{Header, HopRecord, Kind, Packet};
use packetloom_kernel::encoding;
pub use packetloom_kernel::{Effort, Processes};
pub use run::{
    Distribution, FlowRecord, Flows, Job, JobOutcome, LinkRecord, Models, Outcome, Progress,
    RunOptions, Scratch, Setup, SetupError, Simulation, Status, Totals, Violation,
};
