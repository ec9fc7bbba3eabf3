//! Shortens the programs of large jobs for the flow level.

use std::sync::Arc;

use packetloom_collectives::Workload;
use packetloom_units::Time;

use crate::catalog::{Catalog, Key, Work};
use crate::network::Network;
use crate::{Error, Run};

impl Run<'_> {
    /// For each job with more than so many `operations` in an iteration: its programs, with what
    /// stays within a scale-up domain [folded](packetloom_collectives::PlannedSchedule::folded).
    pub fn folded(&self, operations: u64) -> Result<Vec<Option<Arc<dyn Workload>>>, Error> {
        let plans = self.setup.jobs.iter().map(|job| {
            job.workload.as_planned().filter(|it| it.schedule().counts().operations() > operations)
        });
        let plans = Vec::from_iter(plans);
        // A supervisor counts a job's collectives, and may hold any of them back.
        // Slow GPUs and jitter would stretch the collectives that are folded into a compute.
        let is_steady = self.setup.compute.is_empty();
        if self.supervisor.is_some() || !is_steady || plans.iter().all(Option::is_none) {
            return Ok(vec![None; plans.len()]);
        }
        let network = Network::new(self.setup, &self.conditions, false).map_err(Error::Setup)?;
        let mut catalog = Catalog::new(&network, true);
        let folded = (0..).zip(plans).map(|(job, plan)| {
            let folded = plan?.folded(|call| {
                let work = Work::Call { call, plan: 0, holders: 0 };
                let id = catalog.find(Key { job, work, state: 0 });
                Time::from_secs_f64(catalog[id].alone)
            });
            Some(Arc::new(folded.ok()?) as Arc<dyn Workload>)
        });
        Ok(folded.collect())
    }
}
