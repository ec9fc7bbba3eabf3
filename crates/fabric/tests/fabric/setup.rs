//! What a test builds up before it runs.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use packetloom_fabric::{Models, SetupError, Simulation};
use packetloom_topology::Topology;

/// A set-up with its models, for a test to change either.
#[derive(Clone)]
pub struct Setup {
    pub settings: packetloom_fabric::Setup,
    pub models: Models,
}

impl Setup {
    pub fn new(topology: Arc<Topology>) -> Self {
        Self { settings: packetloom_fabric::Setup::new(topology), models: Models::default() }
    }

    pub fn checked(self) -> Result<Simulation, SetupError> {
        Simulation::new(self.settings, self.models)
    }
}

impl Deref for Setup {
    type Target = packetloom_fabric::Setup;

    fn deref(&self) -> &Self::Target {
        &self.settings
    }
}

impl DerefMut for Setup {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.settings
    }
}
