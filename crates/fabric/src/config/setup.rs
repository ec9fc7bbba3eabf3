//! All that decides a run's result but its models, and the checks on it.

use std::{io, sync::Arc};

use packetloom_collectives::{Message, Workload};
use packetloom_kernel::END_OF_TIME;
use packetloom_topology::{GpuId, Topology};
use packetloom_units::{Bytes, Rate, Time};

use super::{ComputeDelays, Fault, FlowControl, NicConfig, RoutingConfig, SwitchConfig, Watch};
use crate::packet::MOST_LANES;

/// A byte's time must fit 32 bits of picoseconds.
pub(crate) const SLOWEST_RATE: Rate = Rate::from_bps(10_000);
/// A packet's stamp wraps after 4.29 s.
pub(crate) const LONGEST_LATENCY: Time = Time::from_secs(1);

/// A fabric, its settings and its jobs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setup {
    /// The network.
    pub topology: Arc<Topology>,
    /// Of every random stream.
    pub seed: u64,
    /// What all switches share.
    pub switch: SwitchConfig,
    /// What all NICs share.
    pub nic: NicConfig,
    /// How routes are kept.
    pub routing: RoutingConfig,
    /// What runs.
    pub jobs: Vec<Job>,
    /// What goes wrong.
    pub faults: Vec<Fault>,
    /// Slow GPUs, and jitter.
    pub compute: ComputeDelays,
    /// How long a trigger takes between two scale-up domains. By default the delay of the shortest
    /// link that leaves a NIC of a job. A shorter time slows the run.
    pub signal_delay: Option<Time>,
    /// Whether the outcome has a record for each link.
    pub records_links: bool,
    /// Whether to look for routes that can deadlock. Many runs on one fabric need do so only once.
    pub checks_routes: bool,
    /// What else the outcome tells of.
    pub watch: Watch,
    /// Where the records of flows wait for the end of the run. By default in memory.
    pub scratch: Option<Arc<dyn Scratch>>,
    /// How many threads check a large set-up, and work out its records. By default 1.
    pub threads: usize,
}

/// Room outside memory, such as a temporary file, for records that grow with the simulated time.
pub trait Scratch: Send + Sync {
    /// Adds bytes at the end, and says where they start. If it fails, the records stay in memory.
    fn append(&self, bytes: &[u8]) -> io::Result<u64>;

    /// Fills `bytes` with what was put at `offset`.
    fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}

/// A workload, placed.
#[derive(Clone)]
#[non_exhaustive]
pub struct Job {
    /// For messages.
    pub name: String,
    /// The GPU of each rank.
    pub gpus: Vec<GpuId>,
    /// What the ranks do.
    pub workload: Arc<dyn Workload>,
    /// When they start.
    pub start: Time,
    /// Its traffic class.
    pub class: u8,
    /// How many classes above that its messages use.
    pub extra_classes: u8,
    /// Messages that start this soon after the job are left out of its completion times.
    pub warmup: Time,
    /// Whether the outcome has a record for each of its messages.
    pub records_flows: bool,
}

impl Job {
    /// A job that starts at time 0, in class 0.
    pub fn new(name: impl Into<String>, gpus: Vec<GpuId>, workload: Arc<dyn Workload>) -> Self {
        Self {
            name: name.into(),
            gpus,
            workload,
            start: Time::ZERO,
            class: 0,
            extra_classes: 0,
            warmup: Time::ZERO,
            records_flows: false,
        }
    }

    pub(crate) fn is_warm_at(&self, time: Time) -> bool {
        time - self.start >= self.warmup
    }

    /// Its listed flows, in a run that ended at `end`.
    pub(crate) fn listed_flows(&self, end: Time, visit: &mut dyn FnMut(&Message)) {
        self.workload.listed_flows_by((end >= self.start).then(|| end - self.start), visit);
    }

    pub(crate) fn ends_of(&self, message: &Message) -> (GpuId, GpuId) {
        (self.gpus[message.src as usize], self.gpus[message.dst as usize])
    }
}

/// Why a set-up cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct SetupError {
    /// The scenario key at fault, such as `nic.mtu`. Jobs and faults go by index: `fault.0.link`.
    pub key: String,
    /// What is wrong, and what was expected.
    pub message: String,
    /// If one of a job's listed flows is at fault, its row.
    pub row: Option<u64>,
}

impl SetupError {
    pub(crate) fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into(), row: None }
    }
}

fn require(holds: bool, key: &str, expected: impl std::fmt::Display) -> Result<(), SetupError> {
    if holds { Ok(()) } else { Err(SetupError::new(key, format!("{key} must be {expected}"))) }
}

impl Setup {
    /// A fabric with default settings and no jobs.
    pub fn new(topology: Arc<Topology>) -> Self {
        Self {
            topology,
            seed: 1,
            switch: SwitchConfig::default(),
            nic: NicConfig::default(),
            routing: RoutingConfig::default(),
            jobs: Vec::new(),
            faults: Vec::new(),
            compute: ComputeDelays::default(),
            signal_delay: None,
            records_links: true,
            checks_routes: true,
            watch: Watch::default(),
            scratch: None,
            threads: 1,
        }
    }

    pub(crate) fn check(&self) -> Result<(), SetupError> {
        self.check_nic()?;
        self.check_switch()?;
        let is_timely = |delay| Time::ZERO < delay && delay <= LONGEST_LATENCY;
        require(self.signal_delay.is_none_or(is_timely), "signal_delay", "from 1ps to 1s")?;
        require(
            (0.01..=100.0).contains(&self.routing.ugal.weight),
            "routing.ugal.weight",
            "from 0.01 to 100",
        )?;
        let interval = self.routing.ugal.report_interval;
        let is_sensible = (Time::from_ns(10)..=Time::from_ms(1)).contains(&interval);
        require(is_sensible, "routing.ugal.report_interval", "from 10ns to 1ms")?;
        self.jobs.iter().enumerate().try_for_each(|(index, job)| self.check_job(index, job))
    }

    fn check_nic(&self) -> Result<(), SetupError> {
        let NicConfig { mtu, header, ack_size, ack_every, latency, timeout, .. } = self.nic;
        let largest = Bytes::new(u16::MAX.into());
        require(header < largest, "nic.header", format_args!("less than {largest}"))?;
        let room = largest - header;
        require(Bytes::ZERO < mtu && mtu <= room, "nic.mtu", format_args!("from 1B to {room}"))?;
        let fits = |size| size <= mtu + header;
        require(ack_size.is_none_or(fits), "nic.ack_size", "no larger than a full packet")?;
        require(ack_every != Some(0), "nic.ack_every", "at least 1")?;
        require(latency <= LONGEST_LATENCY, "nic.latency", "at most 1s")?;
        require(
            timeout.is_none_or(|timeout| timeout >= Time::from_ns(1)),
            "nic.timeout",
            "at least 1ns",
        )?;
        let probes_in_time =
            self.nic.probe_round_trips.is_none_or(|it| (1.0..=1000.0).contains(&it));
        require(probes_in_time, "nic.probe_round_trips", "from 1 to 1000")?;
        require(self.nic.retries <= 1000, "nic.retries", "at most 1000")
    }

    fn check_switch(&self) -> Result<(), SetupError> {
        let SwitchConfig { pfc, credit, lossy, trim, ecn, .. } = &self.switch;
        let packet = self.nic.mtu + self.nic.header;
        let a_packet = format!("at least one packet, {packet}");
        let holds_packet = |size: Option<Bytes>| size.is_none_or(|size| size >= packet);
        require(self.switch.latency <= LONGEST_LATENCY, "switch.latency", "at most 1s")?;
        require(holds_packet(self.switch.buffer), "switch.buffer", &a_packet)?;
        require(holds_packet(credit.buffer), "switch.credit.buffer", &a_packet)?;
        require(holds_packet(lossy.queue), "switch.lossy.queue", &a_packet)?;
        require(holds_packet(trim.queue), "switch.trim.queue", &a_packet)?;
        let is_express =
            self.switch.ack_priority || self.switch.flow_control != FlowControl::Credit;
        require(is_express, "switch.ack_priority", "true under credit flow control")?;
        let resumes_lower = pfc.resume_below <= pfc.pause_above;
        require(
            resumes_lower,
            "switch.pfc.resume_below",
            "given with pause_above, and at most that",
        )?;
        let round_trips = (0.0..=100.0).contains(&pfc.headroom_round_trips);
        require(round_trips, "switch.pfc.headroom_round_trips", "from 0 to 100")?;
        for (table, alpha) in [("pfc", pfc.alpha), ("lossy", lossy.alpha), ("trim", trim.alpha)] {
            require(
                (0.001..=64.0).contains(&alpha),
                &format!("switch.{table}.alpha"),
                "from 0.001 to 64",
            )?;
        }
        for (table, limit) in [("lossy", lossy), ("trim", trim)] {
            let is_sane = limit.round_trips.is_none_or(|count| count > 0.0 && count <= 1000.0);
            require(is_sane, &format!("switch.{table}.round_trips"), "above 0 and at most 1000")?;
        }
        for curve in ecn.by_rate.iter().copied().chain([ecn.curve(Rate::ZERO, None)]) {
            require(
                curve.min <= curve.max,
                "switch.ecn.max",
                format_args!("at least min, {}", curve.min),
            )?;
            require(
                (0.0..=1.0).contains(&curve.probability),
                "switch.ecn.probability",
                "from 0 to 1",
            )?;
        }
        Ok(())
    }

    fn check_job(&self, index: usize, job: &Job) -> Result<(), SetupError> {
        let refuse = |key, what: String| {
            Err(SetupError::new(
                format!("job.{index}.{key}"),
                format!("job \"{}\" {what}", job.name),
            ))
        };
        let (ranks, gpus) = (job.workload.ranks(), self.topology.gpu_count());
        if job.gpus.len() != ranks as usize {
            refuse("gpus", format!("has {ranks} ranks but {} GPUs", job.gpus.len()))
        } else if let Some(gpu) = job.gpus.iter().find(|gpu| gpu.0 >= gpus) {
            refuse("gpus", format!("is on GPU {}, but the topology has only {gpus}", gpu.0))
        } else if job.start >= END_OF_TIME {
            refuse("start", "starts after simulated time ends, at 200 days".into())
        } else if let Some(classes) = self.switch.classes.filter(|&classes| job.class >= classes) {
            refuse("class", format!("is in class {}, but switch.classes is {classes}", job.class))
        } else {
            Ok(())
        }
    }

    /// How many traffic classes there are, if each can have its `virtual_lanes`.
    pub(crate) fn classes(&self, virtual_lanes: u8) -> Result<u8, SetupError> {
        let used = self
            .jobs
            .iter()
            .map(|job| job.class.saturating_add(job.extra_classes).saturating_add(1))
            .max()
            .unwrap_or(1);
        let classes = self.switch.classes.unwrap_or(used);
        let most = MOST_LANES / usize::from(virtual_lanes).next_power_of_two();
        let expected =
            format!("from 1 to {most}, with {virtual_lanes} virtual lanes in each class");
        require((1..=most).contains(&classes.into()), "switch.classes", expected).map(|()| classes)
    }
}
