//! The distinct transfers of a run, each worked out when it first starts and kept for every pass.

mod footprint;

use std::sync::Arc;

use packetloom_collectives::{
    GroupCall, Message, Operation, PlannedSchedule, Rank, Steering, Tuning,
};
use packetloom_units::{Bytes, Time};
use rustc_hash::FxHashMap;

use crate::fingerprint::fingerprint;
use crate::network::{Network, Resource};
pub(crate) use footprint::Footprint;

pub(crate) type TransferId = u32;

/// A member's lead over the last to call is counted in so many parts of the collective's time alone.
pub(crate) const LEAD_STEPS: u8 = 16;
/// One all-to-all is kept with at most so many patterns of leads. Others take the nearest.
const MOST_PATTERNS: usize = 12;

/// One collective of one group, or one point-to-point message, in one state of the links.
pub(crate) struct Transfer {
    pub key: Key,
    /// For an all-to-all that some members call early: by how much each does. Otherwise empty.
    pub leads: Box<[u8]>,
    /// The same with no leads.
    pub base: TransferId,
    pub ranks: u32,
    /// In the order in which its members first use them.
    pub loads: Box<[Load]>,
    /// The bytes of its largest connection, among which links are shared fairly.
    pub heaviest: f64,
    /// Its seconds alone, at fair rates.
    pub alone: f64,
    /// The same, if only its NICs and GPUs held it back.
    pub uncongested: f64,
    /// The part of those in which its links are idle.
    pub fill: f64,
    /// For a message: from its last byte's leaving to its arrival. This is no part of its seconds.
    pub latency: Time,
    pub volume: Volume,
    /// The fewest messages on any of the connections that set its pace.
    pub messages_in_series: u64,
    /// See [`IdleTiming`](packetloom_collectives::IdleTiming).
    pub is_ring: bool,
    pub steps: u32,
    pub channels: u32,
    pub rounds: u32,
    /// Whether a rank is done with it only once its own sends are acknowledged.
    pub drains: bool,
    /// Whether some of its ranks have no route.
    pub is_cut: bool,
    pub likeness: Likeness,
}

/// For how long a transfer keeps a resource busy.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub resource: Resource,
    /// The resource's number among those in use. Only transfers with the same one share it.
    pub slot: u32,
    pub seconds: f64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Volume {
    pub messages: f64,
    pub payload: f64,
    pub packets: f64,
    pub packet_hops: f64,
    pub scale_up_bytes: f64,
    pub summed_bytes: f64,
}

/// Fingerprints by which a measurement of one transfer serves for another.
#[derive(Clone, Copy, Default)]
pub(crate) struct Likeness {
    /// All that decides its packets: the ranks, their GPUs and connections, and the shape.
    pub address: u64,
    /// The algorithm, the sizes, the links' rates, and which of its connections share which link.
    pub shape: u64,
    /// The shape that it would have with no leads.
    pub base_shape: u64,
    /// The resources that it uses, whatever it sends.
    pub route: u64,
    /// The operation, the number of ranks and roughly the size.
    pub class: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub job: u32,
    pub work: Work,
    pub state: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Work {
    /// `plan` indexes the job's plans, and `holders` the sets of jobs that hold reduction trees.
    Call { call: GroupCall, plan: u32, holders: u32 },
    /// It stands for all sizes up to a quarter larger.
    Message {
        src: Rank,
        dst: Rank,
        bytes: Bytes,
        /// The bits of an `f32`: its data for each of its bytes, some of which may be flags.
        data: u32,
        rail: Option<u16>,
        window: u32,
        connection: u32,
        path: Option<u16>,
    },
    /// All the traffic of a job that is no schedule.
    Whole,
}

pub(crate) struct Catalog<'a> {
    pub network: &'a Network<'a>,
    transfers: Vec<Transfer>,
    ids: FxHashMap<Key, TransferId>,
    patterns: FxHashMap<TransferId, Vec<TransferId>>,
    /// By job: its schedule as planned, and then under each steering that it has had.
    plans: Vec<Vec<PlannedSchedule>>,
    /// By job.
    libraries: Vec<u64>,
    holders: Vec<Vec<u32>>,
    /// By resource and, if each job has the fabric to itself, by job.
    slots: FxHashMap<(Resource, u32), u32>,
    keeps_jobs_apart: bool,
}

impl<'a> Catalog<'a> {
    pub fn new(network: &'a Network<'a>, keeps_jobs_apart: bool) -> Self {
        let planned = network.setup.jobs.iter().map(|job| job.workload.as_planned());
        let library = |planned: &PlannedSchedule| {
            // The seed only deals out an all-to-all's shares, which the sizes show.
            let mut tuning: Tuning = *planned.tuning();
            tuning.seed = 0;
            fingerprint(format!("{:?} {tuning:?}", planned.library().algorithm))
        };
        Self {
            network,
            transfers: Vec::new(),
            ids: FxHashMap::default(),
            patterns: FxHashMap::default(),
            plans: planned.clone().map(|it| Vec::from_iter(it.cloned())).collect(),
            libraries: planned.map(|it| it.map_or(0, library)).collect(),
            holders: vec![Vec::new()],
            slots: FxHashMap::default(),
            keeps_jobs_apart,
        }
    }

    pub fn len(&self) -> usize {
        self.transfers.len()
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn find(&mut self, key: Key) -> TransferId {
        if let Some(&id) = self.ids.get(&key) {
            return id;
        }
        let id = self.add(key, Box::default(), None);
        self.ids.insert(key, id);
        id
    }

    /// The transfer `base` when its members have called at `arrivals`, the last of them `now`. Only
    /// in an all-to-all can early members get far without the last.
    pub fn with_arrivals(&mut self, base: TransferId, arrivals: &[Time], now: Time) -> TransferId {
        let Transfer { key, alone, .. } = self[base];
        let step = alone / f64::from(LEAD_STEPS);
        let lead = |&at: &Time| (((now - at).as_secs_f64() / step).round() as u8).min(LEAD_STEPS);
        let is_all_to_all = || {
            self.call(key)
                .is_some_and(|(plan, call)| plan.call_of(call).operation == Operation::Alltoall)
        };
        if arrivals.iter().min().is_none_or(|first| lead(first) == 0) || !is_all_to_all() {
            return base;
        }
        let leads: Box<[u8]> = arrivals.iter().map(lead).collect();
        let distance = |&id: &TransferId| {
            let known = self[id].leads.iter().chain(std::iter::repeat(&0));
            leads.iter().zip(known).map(|(&a, &b)| usize::from(a.abs_diff(b))).sum::<usize>()
        };
        let known = self.patterns.get(&base).map_or(&[][..], Vec::as_slice);
        let nearest = [base].iter().chain(known).copied().min_by_key(distance).unwrap_or(base);
        if distance(&nearest) <= leads.len() / 2 || known.len() >= MOST_PATTERNS {
            return nearest;
        }
        let id = self.add(key, leads, Some(base));
        self.patterns.entry(base).or_default().push(id);
        id
    }

    fn add(&mut self, key: Key, leads: Box<[u8]>, base: Option<TransferId>) -> TransferId {
        let id = self.transfers.len() as TransferId;
        let mut transfer = footprint::transfer(self, key, leads, base.unwrap_or(id));
        let owner = if self.keeps_jobs_apart { key.job } else { 0 };
        for load in &mut transfer.loads {
            let next = self.slots.len() as u32;
            load.slot = *self.slots.entry((load.resource, owner)).or_insert(next);
        }
        self.transfers.push(transfer);
        id
    }

    /// The index of a job's plan under `steering`.
    pub fn steer(&mut self, job: usize, steering: Arc<Steering>) -> u32 {
        let plans = &mut self.plans[job];
        let known = plans.iter().position(|plan| *plan.steering() == *steering);
        let add = || {
            plans.extend(plans.first().map(|plan| plan.steered(steering)));
            plans.len().saturating_sub(1)
        };
        known.unwrap_or_else(add) as u32
    }

    pub fn plan(&self, job: u32, index: u32) -> &PlannedSchedule {
        &self.plans[job as usize][index as usize]
    }

    pub fn call(&self, key: Key) -> Option<(&PlannedSchedule, GroupCall)> {
        let Work::Call { call, plan, .. } = key.work else { return None };
        Some((self.plan(key.job, plan), call))
    }

    /// The index of a set of jobs that hold reduction trees.
    pub fn index_holders(&mut self, jobs: Vec<u32>) -> u32 {
        let known = self.holders.iter().position(|known| *known == jobs);
        known.unwrap_or_else(|| {
            self.holders.push(jobs);
            self.holders.len() - 1
        }) as u32
    }

    /// The jobs that hold reduction trees while a transfer runs, if its own job is one.
    pub fn holders(&self, key: Key) -> &[u32] {
        let Work::Call { holders, .. } = key.work else { return &[] };
        &self.holders[holders as usize]
    }

    /// The ranks that take part. For a message, the sender and the receiver.
    pub fn members(&self, key: Key) -> Vec<Rank> {
        match (key.work, self.call(key)) {
            (_, Some((plan, call))) => plan.members(call.communicator, call.group).to_vec(),
            (Work::Message { src, dst, .. }, _) => vec![src, dst],
            _ => (0..self.network.setup.jobs[key.job as usize].workload.ranks()).collect(),
        }
    }

    /// Visits what `rank` sends in a transfer, with the number of messages that each stands for.
    pub fn messages(&self, key: Key, rank: Rank, visit: &mut dyn FnMut(Message, u64)) {
        match (key.work.message(), self.call(key)) {
            (_, Some((plan, call))) => plan.messages_of(call, rank, visit),
            (Some(message), _) if rank == message.src => visit(message, 1),
            (Some(_), _) => {}
            _ => {
                let workload = &self.network.setup.jobs[key.job as usize].workload;
                workload.demands(rank, &mut |message| visit(*message, 1));
            }
        }
    }
}

impl std::ops::Index<TransferId> for Catalog<'_> {
    type Output = Transfer;

    fn index(&self, id: TransferId) -> &Transfer {
        &self.transfers[id as usize]
    }
}

impl Work {
    /// The work that stands for `message`: the same with its size cut to three binary digits.
    pub fn of_message(message: &Message) -> Self {
        let (Message { src, dst, rail, connection, path, .. }, size) =
            (*message, message.bytes.get());
        let dropped = size.checked_ilog2().unwrap_or(0).saturating_sub(2);
        let (bytes, window) =
            (Bytes::new(size >> dropped << dropped), message.window.map_or(0, u32::from));
        let data = ((message.data().get().max(1) as f64 / size.max(1) as f64) as f32).to_bits();
        Self::Message { src, dst, bytes, data, rail, window, connection, path }
    }

    /// The data for each byte of its messages, beyond what their own padding says.
    pub fn data_per_byte(self) -> f64 {
        if let Self::Message { data, .. } = self { f32::from_bits(data).into() } else { 1.0 }
    }

    pub fn message(self) -> Option<Message> {
        let Self::Message { src, dst, bytes, rail, window, connection, path, .. } = self else {
            return None;
        };
        let mut message = Message::new(src, dst, bytes);
        (message.rail, message.window) = (rail, window.try_into().ok());
        (message.connection, message.path) = (connection, path);
        Some(message)
    }
}

impl Transfer {
    pub fn crosses_fabric(&self) -> bool {
        self.volume.packets > 0.0
    }

    /// What it takes to simulate, in packet-hops. A message costs about as much as two.
    pub fn cost(&self) -> f64 {
        self.volume.packet_hops + 2.0 * self.volume.messages
    }
}
