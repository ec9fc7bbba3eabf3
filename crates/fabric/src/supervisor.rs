//! A provider's service that steers the collectives of running jobs, such as MCCS.

use std::fmt::Debug;
use std::sync::Arc;

use packetloom_collectives::{Boundary, Steering};
use packetloom_topology::LinkId;
use packetloom_units::Rate;
use serde::{Deserialize, Serialize};

/// Makes a [`Supervisor`] for each run.
pub trait SupervisorModel: Debug + Send + Sync {
    /// What its counters are listed under.
    fn name(&self) -> &'static str;

    /// A supervisor that has seen no job yet.
    fn build(&self) -> Box<dyn Supervisor>;
}

/// Decides how jobs run. It lives in one server, and reaches the others by signals.
pub trait Supervisor: Send {
    /// A job has started or finished, or a link has changed. Returns the jobs to steer, by index.
    ///
    /// A job's collectives wait for the review that follows its start. One that is running
    /// changes over at a collective boundary.
    fn review(&mut self, situation: &Situation) -> Vec<(usize, Arc<Steering>)>;
}

/// What a [`Supervisor`] is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Situation {
    /// The jobs that have started and not finished, by index, in order.
    pub running: Vec<usize>,
    /// The links that are slower than usual, in order. Those that routes avoid have rate zero.
    pub link_rates: Vec<(LinkId, Rate)>,
}

impl Situation {
    /// From its parts.
    pub fn new(running: Vec<usize>, link_rates: Vec<(LinkId, Rate)>) -> Self {
        Self { running, link_rates }
    }
}

/// The first three go to the supervisor, the others to a job's servers.
#[derive(Serialize, Deserialize)]
pub(crate) enum SupervisorMessage {
    Review,
    RankFinished { job: u32 },
    Held { job: u32, boundary: Boundary },
    Hold { job: u32 },
    Steer { job: u32, steering: Arc<Steering>, boundary: Boundary },
}
