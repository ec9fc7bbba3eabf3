//! Packetloom simulates the network of an AI supercluster, packet by packet.
//!
//! A run goes one way: a [`Document`] holds what was written, a [`Scenario`] is that checked and
//! with every default filled in, a [`Plan`] has its jobs placed, and that is run.
//!
//! To add a model, put it in a [`Registry`] and hand that to [`main`].

#![allow(dead_code, unused_imports)]

mod catalog;
mod cli;
mod compare;
mod document;
mod error;
mod examples;
mod plan;
mod registry;
mod scenario;
mod traffic;

pub use cli::main;
pub use document::Document;
pub use error::{Error, Result};
pub use plan::Plan;
pub use registry::{Config, Registry};
pub use scenario::Scenario;
pub use {
    packetloom_collectives as collectives, packetloom_formats as formats,
    packetloom_placement as placement, packetloom_report as report,
    packetloom_topology as topology, packetloom_units as units,
};
