//! Packetloom simulates the network of an AI supercluster, packet by packet.
//!
//! Each command of the program is a function in [`command`]:
//!
//! ```
//! use packetloom::command::{self, Environment, RunOptions};
//!
//! let mut scenario = command::open("example:incast")?;
//! scenario.set("scale=0.01")?;
//! let summary = command::run(scenario, RunOptions::default(), &Environment::default())?;
//! assert_eq!(summary.status, packetloom::report::Status::Complete);
//! # Ok::<(), packetloom::Error>(())
//! ```
//!
//! The steps of a run are public too: a [`Document`] holds what was written, a [`Scenario`] is that
//! checked and with every default filled in, a [`Plan`] has its jobs placed, and running it gives
//! [`Results`].
//!
//! ```
//! use packetloom::{Control, Document, Plan, Registry, Scenario};
//!
//! let mut document = Document::parse("example", "[[job]]\ncollective = 'allreduce'\ngpus = 4")?;
//! document.set("job.size=1MiB")?;
//! let scenario = Scenario::resolve(&document, &Registry::default())?;
//! let results = Plan::new(&scenario)?.run(&Control::default())?;
//! println!("{}", results.summary);
//! # Ok::<(), packetloom::Error>(())
//! ```
//!
//! To add a model, put it in a [`Registry`] and hand that to `main`, or to a command.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `cli` | yes | `main`: arguments, the terminal and signals |
//! | `mimalloc` | yes | `cli`, and mimalloc as the global allocator |
//! | `mpi` | no | `cli`, and runs that span the processes of `mpirun` |

pub mod command;

mod calibrate;
mod catalog;
#[cfg(feature = "cli")]
mod cli;
mod cluster;
mod compare;
mod document;
mod error;
mod explain;
mod loads;
mod memory;
mod plan;
mod registry;
pub mod replay;
mod run;
mod scenario;
mod search;
mod study;
mod traffic;
mod unused;

#[cfg(feature = "cli")]
pub use cli::{main, main_with_arguments};
pub use document::Document;
pub use error::{Error, Result};
pub use loads::LoadsResults;
pub use plan::Plan;
pub use registry::{Config, Registry};
pub use replay::{ReplayControl, ReplayPlan, ReplayResults};
pub use run::{Control, Results};
pub use scenario::{Scenario, SupervisorFactory};
pub use {
    packetloom_aggregation as aggregation, packetloom_collectives as collectives,
    packetloom_fabric as fabric, packetloom_flow as flow, packetloom_formats as formats,
    packetloom_placement as placement, packetloom_report as report,
    packetloom_topology as topology, packetloom_units as units,
};
