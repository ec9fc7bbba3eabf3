//! Where a job runs.
//!
//! A [`Placer`] hands out a cluster's GPUs as a [`Policy`] decides. The built-in [`policies`] use
//! only this crate's public API.
//!
//! ```
//! use std::sync::Arc;
//! use packetloom_placement::{Cluster, JobId, Placer, Request, policies::TorBinPack};
//! use packetloom_topology::{Settings, TopologyModel, kinds::LeafSpine};
//!
//! let topology = Arc::new(LeafSpine::new(4, 2, 8).build(&Settings::default())?);
//! let mut placer = Placer::new(Cluster::new(topology), &TorBinPack::default(), 1);
//! placer.place(Request::new(JobId(0), "a", 6))?;
//! let b = placer.place(Request::new(JobId(1), "b", 8))?;
//! assert_eq!(placer.cluster().racks_of(&b.gpus), [(1, 8)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod interference;
pub mod mccs;
pub mod policies;

mod bit_set;
mod cluster;
mod damage;
mod networks;
mod placer;
mod policy;

pub use cluster::Cluster;
pub use placer::{PlacementError, Placer};
pub use policy::{Allocation, Decision, JobId, JointPlacement, PlacementModel, Policy, Request};
