//! What a job sends. Each kind of traffic has a file here, and a line in [`KINDS`].

mod collective;
pub(crate) mod library;
mod pattern;
mod trace;
mod training;

use std::sync::Arc;

use packetloom_collectives::{
    Gpu, Layout, Library, LibraryConfig, RankLocation, Schedule, Speeds, Workload,
};
use packetloom_formats::Trace;
use packetloom_placement::mccs::Mccs;
use packetloom_report::TrainingFigures;
use packetloom_topology::{GpuId, Topology};
use packetloom_units::{Bytes, Purpose, Random, Time};

use crate::Registry;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::{Error, Result};
use crate::scenario::General;

pub(crate) use pattern::line_rate;

const KINDS: &[Kind] = &[collective::KIND, pattern::KIND, trace::KIND, training::KIND];

/// The traffic of a job, before it is placed.
pub(crate) trait Traffic: Send + Sync {
    /// How many ranks it has, unless it suits any number.
    fn ranks(&self) -> Option<u32> {
        None
    }

    /// The programs of its ranks, once they have their GPUs.
    fn workload(&self, site: &JobSite<'_>) -> Result<Arc<dyn Workload>>;

    /// For how long after its start its messages are left out of its completion times.
    fn warmup(&self) -> Time {
        Time::ZERO
    }

    /// Whether it has no collectives, whose messages are too many to list unasked.
    fn is_point_to_point(&self) -> bool {
        self.trace().is_some_and(|trace| trace.collectives == 0)
    }

    /// Whether it iterates with compute of its own, and so has a period.
    fn has_period(&self) -> bool {
        false
    }

    /// What it achieves on so many GPUs if it takes `duration`, if it trains a model.
    fn training(&self, _gpus: u32, _duration: Option<Time>) -> Option<TrainingFigures> {
        None
    }

    /// What deserves a warning on so many GPUs, as phrases that follow the job's name.
    fn problems(&self, _gpus: u32) -> Vec<String> {
        Vec::new()
    }

    /// The file that it replays.
    fn trace(&self) -> Option<&Trace> {
        None
    }
}

/// One kind of traffic.
struct Kind {
    /// The key that makes a job one of this kind.
    key: &'static str,
    read: Reader,
    describe: fn(&mut Catalog),
}

/// Reads a kind's keys from a job's table. It is given the job's `gpus`, if that is set.
type Reader = fn(&mut Table, Option<u32>, &mut Context<'_>) -> Result<Arc<dyn Traffic>>;

/// What is known when a job's table is read.
pub(crate) struct Context<'a> {
    pub(crate) registry: &'a Registry,
    pub(crate) general: &'a General,
    pub(crate) gpu: Gpu,
    pub(crate) gpu_memory: Option<Bytes>,
    /// Absent if it is still to be fitted to the jobs.
    pub(crate) topology: Option<&'a Arc<Topology>>,
    pub(crate) warnings: &'a mut Vec<String>,
}

/// Where a job has been placed.
pub(crate) struct JobSite<'a> {
    pub(crate) topology: &'a Topology,
    /// The GPU of each rank.
    pub(crate) gpus: &'a [GpuId],
    /// Made from the run's seed, and different for each job.
    pub(crate) seed: u64,
    gpu: Gpu,
    config: LibraryConfig,
}

impl<'a> JobSite<'a> {
    /// For the job whose `index` picks its random stream of the run's `seed`.
    pub(crate) fn new(topology: &'a Topology, gpus: &'a [GpuId], seed: u64, index: u64) -> Self {
        let seed = Random::new(seed, Purpose::Traffic, index).next_u64();
        Self { topology, gpus, seed, gpu: Gpu::default(), config: LibraryConfig::default() }
    }

    /// The same on servers that hold `gpu`, and on which the collective library costs `config`.
    pub(crate) fn with_library(self, gpu: Gpu, config: LibraryConfig) -> Self {
        Self { gpu, config, ..self }
    }

    /// The programs of `traffic` on these GPUs, with its rings in the order that `mccs` gives them.
    pub(crate) fn workload(&self, traffic: &dyn Traffic, mccs: &Mccs) -> Result<Arc<dyn Workload>> {
        let workload = traffic.workload(self)?;
        let ordered = workload.as_planned().and_then(|plan| mccs.ordered(plan, self.topology));
        Ok(ordered.map_or(workload, |ordered| Arc::new(ordered)))
    }

    /// Plans the collectives of `schedule` for these GPUs.
    pub(crate) fn plan(&self, schedule: &Schedule, library: &Library) -> Result<Arc<dyn Workload>> {
        let mut library = library.clone();
        let tuning = &mut library.tuning;
        (tuning.seed, tuning.gpu, tuning.config) = (self.seed, self.gpu, self.config);
        schedule.workload(&self.layout(), &library).map_err(Error::input)
    }

    /// The ranks as a collective algorithm sees them.
    pub(crate) fn layout(&self) -> Layout {
        let topology = self.topology;
        let seat = |(rank, &gpu): (u32, &GpuId)| {
            let host = topology.host_of_gpu(gpu);
            RankLocation::new(rank, host.0)
                .in_domain(topology.scale_up_of_gpu(gpu))
                .on_rail((topology.nic_of(gpu).0 - topology.rails_of(gpu).start) as u16)
                .with_links(
                    topology.nics_of_gpu(gpu).len() as u16,
                    if topology.nics_forward() {
                        1
                    } else {
                        topology.port_count(topology.nic_of(gpu).into()) as u16
                    },
                )
                .in_rack(topology.domains().racks().domain_of(host))
        };
        let layout = Layout::new((0..).zip(self.gpus).map(seat).collect());
        let first_nic = self.gpus.first().map(|&gpu| topology.nic_of(gpu));
        match first_nic.and_then(|nic| topology.ports(nic.into()).next()) {
            Some(port) => {
                let latency = port.latency.saturating_mul(topology.max_hops().into());
                layout.with_speeds(Speeds::new(port.rate, topology.scale_up().rate, latency))
            }
            None => layout,
        }
    }
}

/// Whether `table` has the key of some kind of traffic.
pub(crate) fn is_stated(table: &Table) -> bool {
    KINDS.iter().any(|kind| table.has(kind.key))
}

/// Reads the traffic keys of a job's `table`, of whichever kind they are.
pub(crate) fn read(
    table: &mut Table,
    gpus: Option<u32>,
    context: &mut Context<'_>,
) -> Result<Arc<dyn Traffic>> {
    let mut kinds = KINDS.iter().filter(|kind| table.has(kind.key));
    match (kinds.next(), kinds.next()) {
        (Some(kind), None) => (kind.read)(table, gpus, context),
        (Some(first), Some(second)) => {
            let message = format!("a job has `{}` or `{}`, not both", first.key, second.key);
            Err(table.origin(second.key).error(message))
        }
        (None, _) => {
            let keys: Vec<&str> = KINDS.iter().map(|kind| kind.key).collect();
            Err(table
                .missing(&keys, &format!("a job needs one of these keys: {}", keys.join(", "))))
        }
    }
}

pub(crate) fn describe(catalog: &mut Catalog, registry: &Registry) {
    KINDS.iter().for_each(|kind| (kind.describe)(catalog));
    library::describe(catalog, registry);
}
