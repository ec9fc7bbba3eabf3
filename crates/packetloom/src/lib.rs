//! Packetloom simulates the network of an AI supercluster, packet by packet.
//!
//! A run goes one way: a [`Document`] holds what was written, a [`Scenario`] is that checked and
//! with every default filled in, a [`Plan`] has its jobs placed, and running it gives [`Results`].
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
//! To add a model, put it in a [`Registry`] and hand that to [`main`].

mod catalog;
mod cli;
mod cluster;
mod compare;
mod document;
mod error;
mod examples;
mod explain;
mod launcher;
mod loads;
mod memory;
mod plan;
mod registry;
pub mod replay;
mod run;
mod scenario;
mod traffic;
mod unused;

pub use cli::main;
pub use document::Document;
pub use error::{Error, Result};
pub use loads::LoadsResults;
pub use plan::Plan;
pub use registry::{Config, Registry};
pub use replay::{ReplayControl, ReplayPlan, ReplayResults};
pub use run::{Control, Results};
pub use scenario::Scenario;
pub use {
    packetloom_aggregation as aggregation, packetloom_collectives as collectives,
    packetloom_fabric as fabric, packetloom_flow as flow, packetloom_formats as formats,
    packetloom_placement as placement, packetloom_report as report,
    packetloom_topology as topology, packetloom_units as units,
};

/// Faster than the system's at making and freeing many small nodes, and it asks for huge pages.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
