//! Network graphs: their generators, their routes, and the domains that placement packs jobs into.
//!
//! A [`Topology`] comes from a [`TopologyModel`], such as those in [`kinds`], or from a
//! [`Builder`]. [`Routes`] gives the ports that lead to a destination and leaves the choice among
//! them to its caller.
//!
//! ```
//! use std::sync::Arc;
//! use packetloom_topology::{NicId, Routes, Settings, TopologyModel, kinds::FatTree};
//!
//! let topology = Arc::new(FatTree::new(8).build(&Settings::default())?);
//! assert_eq!(topology.host_count(), 128);
//!
//! let mut links = 0;
//! Routes::new(&topology, &[]).trace(1, NicId(0), NicId(127), 0, |_| links += 1);
//! assert_eq!(links, 6);
//! # Ok::<(), packetloom_topology::TopologyError>(())
//! ```

mod builder;
mod divisor;
mod domains;
pub mod ecmp;
pub mod facts;
mod graph;
mod ids;
pub mod kinds;
mod model;
mod names;
pub mod reduction;
mod routing;
mod sites;
mod slots;
mod structure;
mod topology;

pub use builder::Builder;
pub use domains::{Domains, Level, SwitchTable};
pub use graph::{Cable, Port};
pub use ids::{Device, GpuId, HostId, LinkId, NicId, PortId, SwitchId};
pub use model::{Attach, Links, ScaleUp, Server, Settings, TopologyError, TopologyModel};
pub use routing::{Formula, Forwarding, PortClass, Routes, RoutingScheme, Rules};
pub use sites::Sites;
pub use slots::Slots;
pub use topology::Topology;
