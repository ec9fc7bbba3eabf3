//! The replaceable parts of a run.

use std::sync::Arc;

use crate::balance::{BalancerModel, Ecmp};
use crate::config::{Setup, SetupError};
use crate::congestion::{CongestionModel, LineRate};
use crate::network::ModelNeeds;
use crate::offload::OffloadModel;
use crate::supervisor::SupervisorModel;
use crate::switch::{SharedBuffer, StageModel, SwitchModel};

/// The parts of a fabric that can be replaced.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Models {
    /// By default [`SharedBuffer`].
    pub switch: Arc<dyn SwitchModel>,
    /// By default [`LineRate`].
    pub congestion: Arc<dyn CongestionModel>,
    /// By default [`Ecmp`].
    pub balancer: Arc<dyn BalancerModel>,
    /// By default none.
    pub stage: Option<Arc<dyn StageModel>>,
    /// By default none.
    pub supervisor: Option<Arc<dyn SupervisorModel>>,
    /// By default none.
    pub offload: Option<Arc<dyn OffloadModel>>,
}

impl Default for Models {
    fn default() -> Self {
        Self {
            switch: Arc::new(SharedBuffer::default()),
            congestion: Arc::new(LineRate::default()),
            balancer: Arc::new(Ecmp::default()),
            stage: None,
            supervisor: None,
            offload: None,
        }
    }
}

impl Models {
    /// Lets each model refuse its parameters, or a run in which it makes no sense.
    pub(crate) fn check(&self, setup: &Setup) -> Result<(), SetupError> {
        let Self { switch, congestion, balancer, .. } = self;
        let at = |key| move |message| SetupError::new(key, message);
        switch.check(setup).map_err(at("switch.model"))?;
        if balancer.reorders() {
            congestion.check_reordering().map_err(at("nic.congestion_control"))?;
        }
        congestion.check(setup).map_err(at("nic.congestion_control"))?;
        balancer.check(setup).map_err(at("routing.balance"))
    }

    pub(crate) fn needs(&self) -> ModelNeeds {
        ModelNeeds {
            reorders: self.balancer.reorders(),
            reads_marks: self.balancer.reads_marks(),
            queue_pairs: self.balancer.queue_pairs(),
            signals: self.stage.is_some() || self.offload.is_some() || self.supervisor.is_some(),
        }
    }
}
