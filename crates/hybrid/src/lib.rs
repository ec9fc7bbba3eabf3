//! Rank programs advanced a transfer at a time: whole iterations on whole clusters, approximately.
//!
//! A *transfer* is one collective of one group of ranks, or one point-to-point message. A *group* is
//! the running transfers that shared links or scale-up ports join. The programs run as they are,
//! and each transfer advances at a rate that depends on its group:
//!
//! | Level | Rates |
//! |---|---|
//! | flow, [`Run::at_fair_rates`] | max-min fair |
//! | hybrid, [`Run::at_measured_rates`] | those, corrected by short runs of packets |
//!
//! **Invariant:** a result depends on neither the threads nor the cache. Passes run on one thread,
//! as does each measurement, and what is measured is decided between passes.

mod bundles;
mod catalog;
mod design;
mod engine;
mod estimate;
mod fingerprint;
mod folding;
mod group;
mod measure;
mod network;
mod rates;
mod refine;
mod selection;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use packetloom_fabric::congestion::CongestionModel;
use packetloom_fabric::supervisor::SupervisorModel;
use packetloom_fabric::{Models, Setup, SetupError};
use packetloom_flow::Conditions;
use packetloom_units::Time;

pub use engine::SentMessage;
pub use estimate::Estimate;
pub use measure::Measurement;
pub use refine::{SAMPLED_ABOVE, budget};

use catalog::Catalog;
use network::Network;
use rates::Rates;

/// Placed jobs on a fabric, and how to follow their run.
#[non_exhaustive]
pub struct Run<'a> {
    /// The fabric, its faults and its jobs. Every pair of ranks that talk must have a route.
    pub setup: &'a Setup,
    /// How flows are routed. The links' rates come from the set-up's faults.
    pub conditions: Conditions,
    /// What steers the jobs' collectives.
    pub supervisor: Option<Arc<dyn SupervisorModel>>,
    /// Nothing after this time is simulated.
    pub stop_at: Option<Time>,
    /// Whether each job runs as if it had the fabric to itself.
    pub keeps_jobs_apart: bool,
    /// Whether the flow level shares links among senders, and not among their connections. Back-pressure
    /// does, where no congestion control acts.
    pub shares_by_sender: bool,
    /// Whether a long run may end, as at a time limit, once every job has shown its iterations.
    pub is_a_sample: bool,
    /// The hybrid level leaves a run of at most so many packet-hops to the packet level.
    pub sampled_above: u64,
    /// How many measurements are made at once.
    pub threads: usize,
    /// Ends the run early once it is set.
    pub interrupt: Option<&'a AtomicBool>,
    /// Called every few milliseconds.
    pub on_progress: Option<&'a dyn Fn(Progress)>,
}

/// What the hybrid level needs in order to run packets, and a place to keep what they showed.
pub trait PacketLevel: Sync {
    /// The models for a measurement's set-up.
    fn models(&self, setup: &Setup) -> Result<Models, String>;

    /// The congestion control among them.
    fn congestion(&self) -> &dyn CongestionModel;

    /// What was [kept](Self::keep) under `key` for the same fabric and models, if anything.
    fn recall(&self, key: u64) -> Option<Measurement>;

    /// May keep a measurement for later runs.
    fn keep(&self, key: u64, measurement: &Measurement);
}

/// What a run is doing. A round is some measurements, and then a pass; round 0 has none.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// Running the programs.
    Passing {
        /// From 0.
        round: u32,
        /// The simulated time.
        now: Time,
    },
    /// Running packets.
    Measuring {
        /// From 1.
        round: u32,
        /// How many measurements the round has.
        count: usize,
        /// Of the packets that they may take. Most end sooner.
        share: f64,
    },
}

/// Why a run gave no estimate.
#[derive(Debug)]
pub enum Error {
    /// A fault is wrong.
    Setup(SetupError),
    /// A model refused a measurement, or broke the fabric's rules in one.
    Measurement(String),
}

impl<'a> Run<'a> {
    /// To its end, on one thread.
    pub fn new(setup: &'a Setup, conditions: Conditions) -> Self {
        Self {
            setup,
            conditions,
            supervisor: None,
            stop_at: None,
            keeps_jobs_apart: false,
            shares_by_sender: false,
            is_a_sample: false,
            sampled_above: SAMPLED_ABOVE,
            threads: 1,
            interrupt: None,
            on_progress: None,
        }
    }

    /// The flow level. A job that is no schedule is one transfer of all its traffic.
    pub fn at_fair_rates(&self) -> Result<Estimate, Error> {
        let mut network =
            Network::new(self.setup, &self.conditions, false).map_err(Error::Setup)?;
        network.shares_by_sender = self.shares_by_sender;
        let mut catalog = Catalog::new(&network, self.keeps_jobs_apart);
        let look = |now| self.report(Progress::Passing { round: 0, now });
        let pass = engine::run(self, &mut catalog, &Rates::default(), &look);
        Ok(Estimate::of(pass, &catalog))
    }

    /// The hybrid level. If it is interrupted, the estimate is that of its last whole pass.
    /// `None` for a run that is [too small to sample](Self::sampled_above).
    ///
    /// # Panics
    /// If a job is no schedule.
    pub fn at_measured_rates(&self, packets: &dyn PacketLevel) -> Result<Option<Estimate>, Error> {
        let network = Network::new(self.setup, &self.conditions, true).map_err(Error::Setup)?;
        refine::run(self, &mut Catalog::new(&network, self.keeps_jobs_apart), packets)
    }

    /// Returns whether to go on.
    fn report(&self, progress: Progress) -> bool {
        self.on_progress.iter().for_each(|show| show(progress));
        !self.interrupt.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}
