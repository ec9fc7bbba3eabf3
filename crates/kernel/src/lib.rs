//! Conservative parallel discrete-event execution: one node at a time, not one event at a time.
//!
//! A message takes at least the [`Plan`]'s lookahead to reach another node, so within one window
//! of that length no node can affect another. There is therefore no global event queue. In each
//! window, each node that has work sorts its own inbox and runs all its events while its state is
//! in cache, and processes and their threads share the nodes out.
//!
//! This crate is internal to Packetloom, and its interface may change with any version.
//!
//! **Invariant:** a node sees its events in one total order, whatever the threads. At one instant:
//! controls, signals sent ahead, its own timers in the order set, arrivals by link and then in the
//! order sent, and last other signals, by sender and then in the order sent.
//! [`run_reference`] is that order written as one queue.

mod balance;
mod batch;
mod calendar;
mod channels;
mod conductor;
mod context;
mod crew;
mod directory;
mod effort;
pub mod encoding;
mod event;
mod exchange;
mod key;
mod loads;
mod meter;
mod model;
mod moving;
mod order;
mod parcel;
mod plan;
mod post;
mod prefetch;
mod processes;
mod projection;
mod reference;
mod roster;
mod rounds;
mod run;
mod shard;
mod sort;
mod spread;
mod tasks;
mod timers;
mod visit;
mod wide;
mod window;

pub use channels::imitate_processes;
pub use context::Context;
pub use effort::Effort;
pub use event::Control;
pub use model::{Message, Model, Node, NodeId, Waiting};
pub use plan::Plan;
pub use prefetch::{prefetch, prefetch_line, prefetch_lines};
pub use processes::{Alone, Processes, cores};
pub use reference::run_reference;
pub use run::{END_OF_TIME, Ending, Finished, Options, Progress, run, run_across};
pub use spread::{runs_of, spread};
