//! The program of each job of a replay, as the keys of a `[[job]]`.
//!
//! A trial reads those keys as `run` would, and a stored moment holds the same ones.

use std::sync::Arc;

use packetloom_collectives::{Gpu, Operation};
use packetloom_placement::mccs::Mccs;
use packetloom_replay::{TrafficClass, TrialJob};
use packetloom_report::Digest;
use packetloom_topology::{GpuId, NicId, Topology};
use packetloom_units::{Bytes, Rate, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rounds::Rounds;
use crate::document::Resolved;
use crate::error::{Error, Result};
use crate::scenario::{self, General};
use crate::traffic::{self, Context, JobSite, Traffic};
use crate::unused::Samples;
use crate::{Document, Registry, Scenario};

/// What each pair of an all-to-all sends at the least, so that its packets are full.
const LEAST_BLOCK: Bytes = Bytes::from_kib(16);

pub(super) struct Programs {
    pub classes: Vec<Class>,
    registry: Registry,
    general: General,
    gpu: Gpu,
    topology: Arc<Topology>,
    mccs: Mccs,
    iteration_time: Time,
}

pub(super) struct Class {
    pub read: scenario::Class,
    /// The jobs that it is for, if their log says what they send.
    pub logged: Option<usize>,
    /// Those of its resolved keys that a job has too.
    pub keys: Resolved,
}

impl Programs {
    /// The random stream of every job's traffic, so that jobs of one shape share their demands.
    pub const STREAM: u64 = 0;

    pub fn new(scenario: &Scenario, table: &scenario::Replay) -> Self {
        let resolved = scenario.resolved["replay"]["traffic"].as_array().into_iter().flatten();
        let classes = table.classes.iter().zip(resolved.filter_map(Value::as_object));
        Self {
            classes: classes
                .map(|(read, keys)| Class::new(read.clone(), None, keys.clone()))
                .collect(),
            registry: table.registry.clone(),
            general: scenario.general.clone(),
            gpu: scenario.gpu,
            topology: Arc::clone(&scenario.topology),
            mccs: scenario.mccs.clone(),
            iteration_time: table.settings.iteration_time,
        }
    }

    /// The classes as the replay takes them. They show `samples` what they make.
    pub fn classes(self: &Arc<Self>, samples: &Samples) -> Vec<TrafficClass> {
        let class = |(index, class): (usize, &Class)| {
            let (programs, samples, keys) = (Arc::clone(self), samples.clone(), &class.read.keys);
            let source = move |gpus: &[GpuId]| {
                let class = &programs.classes[index];
                let site =
                    JobSite::new(&programs.topology, gpus, programs.general.seed, Self::STREAM)
                        .with_library(programs.gpu, programs.general.library);
                let workload = programs.paced(class, gpus.len() as u32, 1.0, None, 1);
                let workload =
                    workload.and_then(|traffic| site.workload(&*traffic, &programs.mccs));
                let workload = workload.map_err(|error| error.message().to_owned())?;
                samples.add(class.read.keys.min_gpus, &workload);
                Ok(workload)
            };
            let mut made = TrafficClass::new(keys.min_gpus, keys.comm_fraction, Arc::new(source));
            let mut text = class.keys.clone();
            // The cache knows files by their content, wherever they lie.
            text.retain(|key, _| !["trace", "sizes"].contains(&key.as_str()));
            let text = format!("{} {}", keys.min_gpus, json!(text));
            (made.logged, made.digest) =
                (class.logged, Digest::default().and(text.as_bytes()).get());
            made
        };
        self.classes.iter().enumerate().map(class).collect()
    }

    /// What `job` runs.
    pub fn traffic(&self, job: &TrialJob) -> Result<Arc<dyn Traffic>> {
        let class = &self.classes[job.class];
        self.paced(class, job.gpus.len() as u32, job.stretch, job.compute, job.iterations)
    }

    /// The same as keys. Those of a pattern or a list of flows send its messages only once.
    pub fn keys(&self, job: &TrialJob) -> Resolved {
        let class = &self.classes[job.class];
        self.paced_keys(class, job.gpus.len() as u32, job.stretch, job.compute, job.iterations)
    }

    fn paced(
        &self,
        class: &Class,
        gpus: u32,
        stretch: f64,
        compute: Option<Time>,
        iterations: u32,
    ) -> Result<Arc<dyn Traffic>> {
        let ranks = class.read.traffic.trace().map(|trace| trace.workload.ranks());
        if let Some(ranks) = ranks.filter(|&ranks| ranks != gpus) {
            return Err(Error::input(format!("its trace has {ranks} ranks")));
        }
        if !class.iterates() {
            let (messages, compute) =
                (Arc::clone(&class.read.traffic), compute.unwrap_or_default());
            let busiest = self.nic_rate().bytes_in(self.iteration_time).scaled(stretch);
            return Ok(Arc::new(Rounds { messages, busiest, compute, iterations }));
        }
        let keys = self.paced_keys(class, gpus, stretch, compute, iterations);
        let text = toml::to_string(&keys).map_err(Error::failure)?;
        let mut table = Document::parse("a job of the replay", &text)?.to_table();
        traffic::read(&mut table, Some(gpus), &mut self.context(&mut Vec::new()))
    }

    fn paced_keys(
        &self,
        class: &Class,
        gpus: u32,
        stretch: f64,
        compute: Option<Time>,
        iterations: u32,
    ) -> Resolved {
        let mut keys = class.keys.clone();
        if class.iterates() {
            keys.insert("iterations".into(), iterations.into());
        }
        if let Some((operation, size)) =
            class.collective().filter(|_| !class.read.traffic.has_period())
        {
            // `scale` will be applied to the keys, and these two are meant as they are.
            let unscaled = 1.0 / self.general.scale;
            let size = size.max(self.least_size(operation, gpus).scaled(unscaled)).scaled(stretch);
            let compute = compute.unwrap_or_default().scaled(unscaled);
            keys.extend([("size".into(), json!(size)), ("compute".into(), json!(compute))]);
            keys.entry("step_latency").or_insert(json!(Time::ZERO));
        }
        keys
    }

    /// A job that is known only by its `comm_fraction` stands for one whose time goes on bandwidth.
    /// This is about the smallest call of which that holds, once the library's latencies are gone.
    fn least_size(&self, operation: Operation, gpus: u32) -> Bytes {
        let topology = &self.topology;
        if operation == Operation::Alltoall {
            return self
                .nic_rate()
                .bytes_in(self.iteration_time)
                .max(LEAST_BLOCK * u64::from(gpus));
        }
        let shares_domain = |&gpu: &u32| topology.share_scale_up(GpuId(0), GpuId(gpu));
        let in_domain = (0..topology.gpu_count()).take_while(shares_domain).count().max(1) as u32;
        let laps = if operation == Operation::Allreduce { 2 } else { 1 };
        let latency =
            topology.ports(NicId(0).into()).next().map_or(Time::ZERO, |port| port.latency);
        let round_trips = u64::from(laps * (gpus.div_ceil(in_domain) - 1));
        let steps = latency.saturating_mul(2 * u64::from(topology.max_hops()) * round_trips);
        let senders = in_domain.min(gpus.div_ceil(2));
        self.nic_rate()
            .bytes_in(self.iteration_time.max(steps))
            .scaled(f64::from(senders) / f64::from(laps))
    }

    /// What a GPU has of its server's NICs.
    fn nic_rate(&self) -> Rate {
        traffic::line_rate(&JobSite::new(&self.topology, &[GpuId(0)], 0, 0))
    }

    pub fn context<'a>(&'a self, warnings: &'a mut Vec<String>) -> Context<'a> {
        let Self { registry, general, topology, .. } = self;
        Context {
            registry,
            general,
            gpu: self.gpu,
            gpu_memory: None,
            topology: Some(topology),
            warnings,
        }
    }
}

impl Class {
    pub fn new(read: scenario::Class, logged: Option<usize>, mut keys: Resolved) -> Self {
        keys.retain(|key, _| !["min_gpus", "comm_fraction"].contains(&key.as_str()));
        Self { read, logged, keys }
    }

    fn iterates(&self) -> bool {
        self.read.traffic.has_period() || self.keys.contains_key("collective")
    }

    fn collective(&self) -> Option<(Operation, Bytes)> {
        let operation = Operation::deserialize(self.keys.get("collective")?).ok()?;
        Some((operation, Bytes::deserialize(self.keys.get("size")?).ok()?))
    }
}
