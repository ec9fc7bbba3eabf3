//! Rank programs: what each GPU of a job sends, receives and computes, and in which order.
//!
//! A [`Workload`] makes one [`RankProgram`] per rank. A program is a state machine that acts
//! through a [`Transport`] and knows nothing of the network beneath it.

pub mod algorithms;
mod call;
mod collective_job;
mod config;
mod executor;
mod figures;
mod flows;
mod gpu;
mod layout;
mod message;
mod overhead;
mod plan;
mod program;
mod replica_groups;
mod schedule;
mod steering;
mod style;
pub mod training;

pub use call::{Call, Library, Operation, Protocol, Tuning};
pub use collective_job::CollectiveJob;
pub use config::LibraryConfig;
pub use executor::CallRunner;
pub use flows::{
    BetweenPoints, Flow, FlowError, FlowList, FlowSizes, OpenLoop, Pattern, Start, Trigger,
};
pub use gpu::{DataSheet, Generation, Gpu};
pub use layout::{Layout, RankLocation, Speeds};
pub use message::{Handshake, Message, Rank, Receivers, Slot, Sum};
pub use plan::{Algorithm, Piece, Pipeline, Plan, Step, Transfer};
pub use program::{
    Activity, ComputeBound, Milestone, Pass, RankProgram, Span, Transport, Workload,
};
pub use replica_groups::ReplicaGroups;
pub use schedule::{
    CommunicatorId, Counts, CriticalPath, GroupCall, IdleTiming, LoneCall, Op, OpId,
    PlannedSchedule, PortTime, Schedule, ScheduleBuilder, ScheduleError, Script,
};
pub use steering::{Boundary, Steering, Window};
pub use style::Choice;
