//! Conservative parallel discrete-event execution: one node at a time, not one event at a time.
//!
//! A message takes at least the lookahead of its [`Delays`] to reach another node, so within one window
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

mod active;
mod balance;
mod batch;
mod calendar;
mod channels;
mod context;
mod delays;
mod directory;
pub mod encoding;
mod event;
mod event_loop;
mod exchange;
mod key;
mod loads;
mod mailbox;
mod meter;
mod migration;
mod model;
mod order;
mod par_map;
mod pool;
mod prefetch;
mod processes;
mod profile;
mod projection;
mod reference;
mod rounds;
mod run;
mod scheduler;
mod shard;
mod sort;
mod timers;
mod visit;
mod wide;
mod window;
mod workers;

pub use channels::imitate_processes;
pub use context::Context;
pub use delays::Delays;
pub use event::Control;
#[doc(hidden)]
pub use event_loop::{EventLoop, Work};
pub use model::{Factory, Message, Model, Node, NodeId, Waiting};
pub use par_map::{par_map, runs_of};
pub use prefetch::{prefetch, prefetch_line, prefetch_lines};
pub use processes::{Alone, Processes, cores};
pub use profile::Profile;
pub use reference::run_reference;
pub use run::{END_OF_TIME, Ending, Finished, Options, Progress, run, run_across};
