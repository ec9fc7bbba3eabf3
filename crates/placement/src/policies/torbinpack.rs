//! TorBinPack: online placement that keeps jobs off each other's uplinks.
//!
//! The name and the aim are from Chen et al. (SECON 2026). The rules are our own design.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use packetloom_topology::{Device, Domains, GpuId, HostId, NicId};
use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::optimal::reorder_for_hash;
use super::packing::{self, Share};
use super::room_index::RoomIndex;
use crate::{Allocation, Cluster, Decision, JobId, PlacementModel, Policy, Request};

const RACKS: usize = Domains::RACK_LEVEL;
/// Of a pod's shared racks with equal room, so many are compared by their load.
const SHARED_RACKS_COMPARED: u32 = 64;

/// Packs jobs into racks so that few racks carry the uplink traffic of more than one job.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TorBinPack {
    /// How many of a job's racks may already hold another job that uses their uplinks.
    pub max_shared_tors: u32,
    /// How long after its arrival a job waits for such a place, before it takes the best there is.
    pub max_wait: Time,
    /// Whether to share as few racks as can be, even at the price of a higher tier or one more
    /// rack, and to leave the least over in unshared ones. Otherwise the lowest and tightest place within `max_shared_tors` is taken.
    pub fewest_shared: bool,
    /// Whether to order each rack's servers so that the job's connections collide less under
    /// ECMP. It assumes that the scheduler can predict the hash, and takes milliseconds a job.
    pub hash_aware: bool,
}

impl Default for TorBinPack {
    fn default() -> Self {
        Self {
            max_shared_tors: 2,
            max_wait: Time::from_secs(300),
            fewest_shared: true,
            hash_aware: false,
        }
    }
}

impl PlacementModel for TorBinPack {
    fn policy(&self, cluster: &Cluster, _seed: u64) -> Box<dyn Policy> {
        let racks = cluster.domains().racks();
        let tors = (0..racks.count()).map(|rack| Tor::new(cluster, racks.hosts(rack)));
        let levels = cluster.domains().levels();
        let lowest = if cluster.topology().scale_up().hosts > 1 { 0 } else { RACKS };
        let pod_of = |rack| levels[RACKS + 1].domain_of(racks.hosts(rack)[0]);
        Box::new(Packer {
            config: self.clone(),
            tors: tors.collect(),
            by_sharing: (lowest..=RACKS)
                .map(|level| (level, RoomIndex::ungrouped(levels[level].count())))
                .collect(),
            by_pod: RoomIndex::new((0..racks.count()).map(|rack| (2 * pod_of(rack), rack))),
        })
    }
}

#[derive(Clone)]
struct Packer {
    config: TorBinPack,
    tors: Vec<Tor>,
    /// The scale-up domains of several hosts, and the racks. Group 1 is in shared racks.
    by_sharing: Vec<(usize, RoomIndex)>,
    /// The racks. Each pod has a group of unshared ones, and then one of shared ones.
    by_pod: RoomIndex,
}

#[derive(Clone)]
struct Tor {
    /// In units of one server's NICs, as are the demands.
    uplink_capacity: f64,
    /// The uplink demand of each job here that spans racks.
    crossing: BTreeMap<JobId, f64>,
}

impl Policy for Packer {
    fn place(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        let may_reorder =
            self.config.hash_aware && cluster.flow_model().conditions().routing.is_hashed();
        self.decide(request, cluster, may_reorder)
    }

    fn reserve(&mut self, request: &Request, cluster: &Cluster) -> Decision {
        self.decide(&Request { workload: None, ..request.clone() }, cluster, false)
    }

    fn on_started(&mut self, job: &Allocation, cluster: &Cluster) {
        let racks = cluster.racks_of(&job.gpus);
        if racks.len() > 1 {
            let reach = RateByDistance::of(&job.request, cluster);
            for (rack, hosts) in racks {
                self.tors[rack as usize].crossing.insert(job.request.id, reach.demand(hosts));
                self.regroup(rack, cluster);
            }
        }
    }

    fn on_finished(&mut self, job: &Allocation, cluster: &Cluster) {
        for (rack, _) in cluster.racks_of(&job.gpus) {
            if self.tors[rack as usize].crossing.remove(&job.request.id).is_some() {
                self.regroup(rack, cluster);
            }
        }
    }
}

impl Packer {
    fn decide(&mut self, request: &Request, cluster: &Cluster, may_reorder: bool) -> Decision {
        let gpus = request.gpus;
        if let Some(gpus) =
            packing::in_used_server(cluster, gpus).or_else(|| self.in_one_rack(cluster, gpus))
        {
            return Decision::Place(gpus);
        }
        self.by_pod.update(cluster.idle_gpus(RACKS));
        let Some(shares) = self.across_racks(request, cluster) else {
            return packing::whatever_is_left(cluster, gpus).into();
        };
        let patience =
            request.waited.map_or(Time::ZERO, |w| self.config.max_wait.saturating_sub(w));
        if self.shared(&shares) > self.config.max_shared_tors && patience > Time::ZERO {
            return Decision::Wait(patience);
        }
        let gpus = packing::assemble(cluster, RACKS, &shares);
        let reordered = gpus
            .as_ref()
            .filter(|_| may_reorder)
            .and_then(|gpus| reorder_for_hash(cluster, request, gpus));
        reordered.or(gpus).into()
    }

    fn regroup(&mut self, rack: u32, cluster: &Cluster) {
        let shared = u32::from(self.is_shared(rack));
        self.by_pod.set_group(rack, self.by_pod.group(rack) / 2 * 2 + shared);
        for (level, index) in &mut self.by_sharing {
            for domain in packing::descendants(cluster, RACKS, rack, *level) {
                index.set_group(domain, shared);
            }
        }
    }

    fn is_shared(&self, rack: u32) -> bool {
        !self.tors[rack as usize].crossing.is_empty()
    }

    fn shared(&self, shares: &[Share]) -> u32 {
        shares.iter().filter(|share| self.is_shared(share.domain)).count() as u32
    }

    /// Such a job loads no uplink, so it fills a rack whose uplinks are already taken. It stays
    /// inside one scale-up domain if any has room.
    fn in_one_rack(&mut self, cluster: &Cluster, gpus: u32) -> Option<Vec<GpuId>> {
        self.by_sharing.iter_mut().find_map(|(level, index)| {
            index.update(cluster.idle_gpus(*level));
            let domain = index.tightest(1, gpus).chain(index.tightest(0, gpus)).next()?;
            packing::assemble(cluster, *level, &[Share { domain, gpus }])
        })
    }

    /// The racks of a pod that a job of `gpus` might take, in order. Unshared racks of equal room
    /// are alike, so no more of them are needed than would hold it.
    fn candidates(&self, pod: u32, gpus: u32) -> Vec<u32> {
        let mut racks = Vec::new();
        for (group, more) in [(2 * pod, 2), (2 * pod + 1, SHARED_RACKS_COMPARED)] {
            for room in self.by_pod.sizes(group) {
                racks.extend(
                    self.by_pod.with_exactly(group, room).take((gpus / room + more) as usize),
                );
            }
        }
        racks.sort_unstable();
        racks
    }

    /// The lowest and tightest domain that shares few enough racks, or else the one nearest to it.
    fn across_racks(&self, request: &Request, cluster: &Cluster) -> Option<Vec<Share>> {
        let reach = RateByDistance::of(request, cluster);
        let enough = if self.config.fewest_shared { 0 } else { self.config.max_shared_tors };
        let mut best: Option<Vec<Share>> = None;
        for level in RACKS + 1..cluster.domains().levels().len() {
            for domain in packing::with_room(cluster, level, request.gpus) {
                let pods = packing::descendants(cluster, level, domain, RACKS + 1).into_iter();
                let racks = pods.flat_map(|pod| self.candidates(pod, request.gpus)).collect();
                let shares = self.pack(racks, request.gpus, &reach, cluster);
                let shared = self.shared(&shares);
                if shared <= enough {
                    return Some(shares);
                }
                if best.as_ref().is_none_or(|best| shared < self.shared(best)) {
                    best = Some(shares);
                }
            }
        }
        best
    }

    /// Unshared racks, the emptiest first, until one rack can take the rest.
    fn pack(
        &self,
        mut racks: Vec<u32>,
        gpus: u32,
        reach: &RateByDistance,
        cluster: &Cluster,
    ) -> Vec<Share> {
        let idle = |rack: u32| cluster.idle_gpus(RACKS)[rack as usize];
        let unshared: u32 =
            racks.iter().filter(|&&rack| !self.is_shared(rack)).map(|&rack| idle(rack)).sum();
        if self.config.fewest_shared && unshared >= gpus {
            racks.retain(|&rack| !self.is_shared(rack));
            return packing::snuggest(cluster, RACKS, racks, gpus);
        }
        racks.sort_by_cached_key(|&rack| (self.is_shared(rack), Reverse(idle(rack))));
        let roomiest = racks.iter().map(|&rack| idle(rack)).max().unwrap_or(0);
        let (mut shares, mut left) = (Vec::new(), gpus);
        for (at, &rack) in racks.iter().enumerate() {
            if left <= roomiest {
                let demand = reach.demand(left.div_ceil(cluster.server_gpus()));
                let cost = |&rack: &u32| {
                    let tor = &self.tors[rack as usize];
                    (tor.load_with(demand).to_bits(), tor.crossing.len(), idle(rack))
                };
                let roomy = racks[at..].iter().copied().filter(|&rack| idle(rack) >= left);
                if let Some(domain) = roomy.min_by_key(cost) {
                    shares.push(Share { domain, gpus: left });
                    break;
                }
            }
            shares.push(Share { domain: rack, gpus: idle(rack) });
            left -= idle(rack);
        }
        shares
    }
}

impl Tor {
    fn new(cluster: &Cluster, hosts: &[HostId]) -> Self {
        let topology = cluster.topology();
        let nics = topology.nics_of(hosts[0]).map(|nic| Device::Nic(NicId(nic)));
        let server_gbps: f64 =
            nics.flat_map(|nic| topology.ports(nic)).map(|p| p.rate.as_gbps_f64()).sum();
        let uplink_capacity = topology.uplink_rate(hosts).as_gbps_f64() / server_gbps.max(1e-9);
        Self { uplink_capacity: uplink_capacity.max(1e-9), crossing: BTreeMap::new() }
    }

    fn load_with(&self, demand: f64) -> f64 {
        (self.crossing.values().sum::<f64>() + demand) / self.uplink_capacity
    }
}

/// How far a job's traffic goes, judged by its first server: for each distance in servers along
/// the ranks, the rate sent that far, in units of one server's NICs.
struct RateByDistance {
    rate_at: BTreeMap<u32, f64>,
    servers: u32,
}

impl RateByDistance {
    fn of(request: &Request, cluster: &Cluster) -> Self {
        let server_gpus = cluster.server_gpus().max(1);
        let servers = request.gpus.div_ceil(server_gpus);
        let Some(workload) = &request.workload else {
            return Self { rate_at: BTreeMap::from([(1, 1.0)]), servers };
        };
        let (mut rate_at, mut busiest) = (BTreeMap::new(), 1.0f64);
        for rank in 0..server_gpus.min(workload.ranks()) {
            let mut sent = 0.0;
            workload.demands(rank, &mut |message| {
                let (distance, bytes) = (message.dst / server_gpus, message.bytes.get() as f64);
                if distance > 0 {
                    *rate_at.entry(distance).or_default() += bytes;
                    sent += bytes;
                }
            });
            busiest = busiest.max(sent);
        }
        rate_at.values_mut().for_each(|bytes| *bytes /= busiest * f64::from(server_gpus));
        Self { rate_at, servers }
    }

    /// What leaves a run of `hosts` consecutive servers, if all send as the first does.
    fn demand(&self, hosts: u32) -> f64 {
        let cut = |apart: u32, run: u32| apart.min(self.servers.saturating_sub(run)).min(run);
        let leaving = self.rate_at.iter().map(|(&distance, rate)| {
            let apart = distance.min(self.servers.saturating_sub(distance));
            rate * f64::from(cut(apart, hosts))
        });
        leaving.sum()
    }
}
