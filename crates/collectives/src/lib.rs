//! Rank programs: what each GPU of a job sends, receives and computes, and in which order.
//!
//! A [`Workload`] makes one [`RankProgram`] per rank. A program is a state machine that acts
//! through a [`Transport`] and knows nothing of the network beneath it.

mod flows;
mod message;
mod program;

pub use flows::{
    BetweenPoints, Flow, FlowError, FlowList, FlowSizes, Pattern, Start, Traffic, Trigger,
};
pub use message::{Message, Rank};
pub use program::{Milestone, RankProgram, Transport, Workload};
