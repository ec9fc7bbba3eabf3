//! A run from end to end: checking its set-up, running it, and gathering what came of it.

mod bound;
mod crawling;
mod expected;
mod flows;
mod nodes;
mod outcome;
mod probe;
mod records;
mod stuck;

use std::{num::NonZeroUsize, ops::ControlFlow, sync::Arc};

use packetloom_kernel::{
    Alone, Control, END_OF_TIME, Options, Processes, run_across, run_reference,
};
use packetloom_units::{Bytes, Time};

use crate::config::{Setup, SetupError};
use crate::context::Signal;
use crate::models::Models;
use crate::network::Network;
use crate::server::reviews;
use crate::stats::Violation;

pub use flows::{FlowRecord, Flows};
pub use outcome::{JobOutcome, Outcome, Status};
pub use records::{LinkEstimate, Records};

use nodes::Nodes;

/// With fewer nodes than this for each, more threads only wait for each other.
const NODES_PER_THREAD: usize = 64;

/// A checked set-up, ready to run any number of times.
pub struct Simulation {
    nodes: Nodes,
    bounds: Vec<Time>,
    warnings: Vec<String>,
}

/// How to run. Only `stop_at` changes a result.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// By default as many as the machine has and the fabric can keep busy.
    pub threads: Option<NonZeroUsize>,
    /// Nothing after this time is simulated.
    pub stop_at: Option<Time>,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The simulated time.
    pub now: Time,
    /// Events handled so far, by this process.
    pub events: u64,
    /// The payload delivered so far, likewise.
    pub delivered: Bytes,
    /// Data packets sent again so far, likewise.
    pub retransmitted_packets: u64,
}

impl Simulation {
    /// Checks a set-up, and refuses it if it cannot run.
    pub fn new(setup: Setup, models: Models) -> Result<Self, SetupError> {
        setup.check()?;
        models.check(&setup)?;
        let (network, mut warnings) =
            Network::new(setup, models.congestion.clone(), models.needs())?;
        let bounds = bound::of_jobs(&network, models.offload.is_some(), &mut warnings)?;
        Ok(Self { nodes: Nodes { network: Arc::new(network), models }, bounds, warnings })
    }

    /// What it runs.
    pub fn setup(&self) -> &Setup {
        &self.nodes.network.setup
    }

    /// What looks wrong with the set-up, though it can run.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The NICs' timeout, stated or by default, unless it follows each connection's route.
    pub fn timeout(&self) -> Option<Time> {
        self.nodes.network.transport.timeout
    }

    /// For each job, a duration that it cannot beat even alone: its critical path, or the time that
    /// its busiest NIC or scale-up port needs.
    pub fn bounds(&self) -> &[Time] {
        &self.bounds
    }

    /// The time that a signal takes from one scale-up domain to another.
    pub fn signal_delay(&self) -> Time {
        self.nodes.network.nodes.delays.signal_delay()
    }

    /// Runs until the work ends, or `stop_at`, or nothing more can happen.
    ///
    /// # Errors
    /// If bytes or credits were not conserved, which is a fault in a model.
    pub fn run(&self, options: &RunOptions) -> Result<Outcome, Violation> {
        self.run_watched(options, &mut |_| ControlFlow::Continue(()))
    }

    /// Like [`Self::run`], but calls `watch` every few milliseconds, which may interrupt the run.
    pub fn run_watched(
        &self,
        options: &RunOptions,
        watch: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Outcome, Violation> {
        self.run_across(&Alone, options, watch)
    }

    /// Does this process's part of [`Self::run_watched`]. All `processes` must call it, with the
    /// same set-up and `stop_at`. All get the same outcome, but that only the first has its
    /// `links`, `flows` and `watched`.
    pub fn run_across(
        &self,
        processes: &dyn Processes,
        options: &RunOptions,
        watch: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Outcome, Violation> {
        let network = &self.nodes.network;
        let mut kernel = Options::default();
        let useful = || self.useful_threads(processes);
        kernel.threads = options.threads.map_or_else(useful, NonZeroUsize::get);
        kernel.stop_at = options.stop_at.unwrap_or(END_OF_TIME);
        if processes.count() > 1 {
            kernel.expected_loads = expected::loads(network);
        }
        let watch = &mut |at: &packetloom_kernel::Progress| {
            let [delivered, retransmitted_packets] = at.totals;
            let (now, events, delivered) = (at.now, at.events, Bytes::new(delivered));
            watch(Progress { now, events, delivered, retransmitted_packets })
        };
        let (delays, controls) = (&network.nodes.delays, self.controls());
        let finished = run_across(processes, &self.nodes, delays, controls, &kernel, watch);
        Outcome::gather(network, finished, processes)
    }

    /// Runs slowly, from one queue of events with no windows and no threads, and panics if any
    /// packet breaks the lookahead. Every other way of running must give this outcome.
    pub fn run_reference(&self, options: &RunOptions) -> Result<Outcome, Violation> {
        let (network, stop_at) = (&self.nodes.network, options.stop_at.unwrap_or(END_OF_TIME));
        let finished = run_reference(&self.nodes, &network.nodes.delays, self.controls(), stop_at);
        Outcome::gather(network, finished, &Alone)
    }

    fn useful_threads(&self, processes: &dyn Processes) -> usize {
        let topology = &self.nodes.network.topology;
        let nodes = topology.nic_count() as usize + topology.switch_count() as usize;
        (nodes / processes.count() / NODES_PER_THREAD).clamp(1, processes.cores())
    }

    /// Faults come first, so that a job meets any that begin as it starts.
    fn controls(&self) -> Vec<Control<Signal>> {
        let Network { topology, nodes, faults, setup: Setup { jobs, .. }, ranks, .. } =
            &*self.nodes.network;
        let faults = faults.changes(topology).into_iter().map(|(link, time, condition)| {
            let (device, port) = topology.link_source(link);
            let port = usize::from(nodes.first_port(device)) + port.index();
            Control { node: nodes.node_of(device), time, signal: Signal::Link { port, condition } }
        });
        let starts = ranks.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(|ranks| {
            let (domain, job, _) = ranks[0];
            let (node, time) = (nodes.node_of_domain(domain), jobs[job as usize].start);
            Control { node, time, signal: Signal::StartJob(job) }
        });
        let alarms = self.nodes.models.offload.iter().flat_map(|model| model.alarms());
        let alarms = alarms.map(|(domain, time)| Control {
            node: nodes.node_of_domain(domain),
            time,
            signal: Signal::WakeOffload,
        });
        let reviews =
            self.nodes.models.supervisor.iter().flat_map(|_| reviews(&self.nodes.network));
        faults.chain(starts).chain(alarms).chain(reviews).collect()
    }
}
