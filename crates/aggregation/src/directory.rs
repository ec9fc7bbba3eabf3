//! Read-only data that all parts share: the settings, and the groups of ranks that sum together.

use std::collections::BTreeMap;
use std::sync::Arc;

use packetloom_collectives::algorithms::Auto;
use packetloom_collectives::{
    Call, CollectiveJob, Layout, Library, Message, Operation, Protocol, Rank, Receivers, Speeds,
    Tuning, Workload,
};
use packetloom_fabric::{Job, Setup};
use packetloom_topology::reduction::Resources;
use packetloom_topology::{NicId, Topology};
use packetloom_units::{Bytes, Time};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::wire::Member;
use crate::{Aggregation, ConfigError};

/// A block of a sum on the hosts has so many chunks for each member. Two are under way, which
/// makes the eight that a ring has anyway.
const CHUNKS_PER_BLOCK: u64 = 4;

pub(crate) struct Directory {
    pub config: Aggregation,
    pub topology: Arc<Topology>,
    pub resources: Arc<Resources>,
    /// Of a full packet.
    pub payload: u64,
    /// In the order in which they get their trees: by start, and then by job.
    pub groups: Vec<Group>,
    /// By job and rank.
    memberships: FxHashMap<(u32, Rank), Vec<Member>>,
}

/// The ranks of one job that sum together, over one tree.
pub(crate) struct Group {
    pub job: u32,
    pub start: Time,
    pub class: u8,
    pub connection: u32,
    /// By member. The first is the leader.
    pub ranks: Vec<Rank>,
    pub nics: Vec<NicId>,
    /// The most packets that the hosts sum in one collective.
    pub block: u64,
    tuning: Tuning,
    speeds: Speeds,
    /// A plan is the same whoever makes it first, so this is only a cache.
    host_plans: Mutex<BTreeMap<SizeAndReceivers, Arc<dyn Workload>>>,
}

type SizeAndReceivers = (Bytes, Receivers);

impl Directory {
    pub fn new(config: &Aggregation, setup: &Setup) -> Result<Self, ConfigError> {
        let resources = config.resources(&setup.topology, &setup.switch, &setup.nic)?;
        let payload = config.payload(&setup.nic).get();
        let jobs = (0..).zip(&setup.jobs).filter(|(_, job)| job.workload.has_sums());
        let mut groups: Vec<Group> =
            jobs.flat_map(|(index, job)| groups_of(index, job, &setup.topology, payload)).collect();
        groups.sort_by_key(|group| group.start);
        let mut memberships: FxHashMap<_, Vec<Member>> = FxHashMap::default();
        for (number, group) in (0..).zip(&groups) {
            for (index, &rank) in (0..).zip(&group.ranks) {
                let member = Member { group: number, index };
                memberships.entry((group.job, rank)).or_default().push(member);
            }
        }
        Ok(Self {
            config: config.clone(),
            topology: setup.topology.clone(),
            resources: Arc::new(resources),
            payload,
            groups,
            memberships,
        })
    }

    pub fn group(&self, member: Member) -> &Group {
        &self.groups[member.group as usize]
    }

    pub fn memberships(&self, job: u32, rank: Rank) -> &[Member] {
        self.memberships.get(&(job, rank)).map_or(&[], Vec::as_slice)
    }

    /// Who sends `message`, which is part of a sum.
    pub fn sender(&self, job: u32, message: &Message) -> Option<Member> {
        let key = (message.sum?.leader, message.connection);
        self.memberships(job, message.src)
            .iter()
            .copied()
            .find(|&member| (self.group(member).ranks[0], self.group(member).connection) == key)
    }

    /// The manager lives with a rank, in a server that is busy anyway.
    pub fn manager(&self) -> NicId {
        self.groups.first().map_or(NicId(0), |group| group.nics[0])
    }

    pub fn manager_domain(&self) -> u32 {
        self.topology.scale_up_of(self.topology.host_of_nic(self.manager()))
    }
}

impl Group {
    /// One sum as the hosts carry it out by themselves. Its ranks are the group's members.
    pub fn on_hosts(&self, size: Bytes, receivers: Receivers) -> Arc<dyn Workload> {
        let plan = || {
            let (operation, root) = match receivers {
                Receivers::Root(root) => (Operation::Reduce, Some(root)),
                Receivers::Shards => (Operation::ReduceScatter, None),
                _ => (Operation::Allreduce, None),
            };
            let mut call = Call::new(operation, size);
            call.root = self.ranks.iter().position(|&rank| Some(rank) == root).unwrap_or(0) as u32;
            let members = self.ranks.len() as u32;
            let layout = Layout::one_per_host(members).with_speeds(self.speeds);
            let library = Library::new(Arc::new(Auto::default()), self.tuning);
            let schedule = CollectiveJob::new(call).schedule(members);
            let workload = schedule.and_then(|schedule| schedule.workload(&layout, &library));
            workload.expect("a group that can sum to be able to call a collective")
        };
        self.host_plans.lock().entry((size, receivers)).or_insert_with(plan).clone()
    }
}

/// A sum's demands go round its group, so each group is one ring among them.
fn groups_of(index: u32, job: &Job, topology: &Topology, payload: u64) -> Vec<Group> {
    let mut rings: BTreeMap<(u32, Rank), BTreeMap<Rank, Rank>> = BTreeMap::new();
    for rank in 0..job.workload.ranks() {
        job.workload.demands(rank, &mut |message| {
            if let Some(sum) = message.sum {
                let ring = rings.entry((message.connection, sum.leader)).or_default();
                ring.insert(rank, message.dst);
            }
        });
    }
    let planned = job.workload.as_planned();
    let mut tuning = planned.map(|planned| *planned.tuning()).unwrap_or_default();
    // The collective has been launched already, and this is one channel of it.
    (tuning.launch_latency, tuning.channels) = (Some(Time::ZERO), Some(1));
    if tuning.protocol == Protocol::Auto {
        tuning.protocol = Protocol::Simple;
    }
    let group = |((connection, leader), ring): ((u32, Rank), BTreeMap<Rank, Rank>)| {
        let around = std::iter::successors(Some(leader), |rank| ring.get(rank).copied());
        let ranks: Vec<Rank> = around.take(ring.len()).collect();
        // The fabric refuses a job that lacks a GPU.
        let gpu = |&rank: &Rank| job.gpus.get(rank as usize).filter(|g| g.0 < topology.gpu_count());
        let round = tuning.chunk.saturating_mul(CHUNKS_PER_BLOCK * ranks.len() as u64);
        Some(Group {
            job: index,
            start: job.start,
            class: job.class,
            connection,
            nics: ranks.iter().map(|r| Some(topology.nic_of(*gpu(r)?))).collect::<Option<_>>()?,
            block: (round.get() / payload.max(1)).max(1),
            ranks,
            tuning,
            speeds: planned.map(|planned| planned.layout().speeds()).unwrap_or_default(),
            host_plans: Mutex::default(),
        })
    };
    rings.into_iter().filter_map(group).collect()
}
