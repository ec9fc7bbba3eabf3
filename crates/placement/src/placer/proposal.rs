//! Asking a policy for a place under limits that it need not know of. It is shown a cluster in
//! which only the permitted hosts are free.

use packetloom_topology::GpuId;

use super::Placer;
use crate::{Cluster, Decision, Policy, Request};

/// [`Policy::place`] or [`Policy::reserve`].
type Query = fn(&mut dyn Policy, &Request, &Cluster) -> Decision;

const PLACE: Query = |policy, request, cluster| policy.place(request, cluster);
const RESERVE: Query = |policy, request, cluster| policy.reserve(request, cluster);

impl Placer {
    /// Asks the policy, and changes nothing.
    pub fn propose(&mut self, request: &Request) -> Decision {
        if request.gpus > self.cluster.free_gpus() {
            return Decision::NoRoom;
        }
        if self.shared_hosts(request).is_none() {
            let decision = self.policy.place(request, &self.cluster);
            if self.straddled_network(&decision).is_none() {
                return decision;
            }
        }
        let free = self.cluster.free_on_hosts().to_vec();
        self.propose_among(request, &free)
    }

    /// As [`propose`](Self::propose), where the job may have `free[host]` of each host's free GPUs.
    pub fn propose_among(&mut self, request: &Request, free: &[u32]) -> Decision {
        let decision = self.in_one_network(request, free, PLACE);
        let Decision::Place(gpus) = decision else { return decision };
        self.as_free_gpus(&gpus).into()
    }

    /// The GPUs that those of a [reservation](Self::reserve_among) stand for, if enough are free.
    pub fn as_free_gpus(&self, reserved: &[GpuId]) -> Option<Vec<GpuId>> {
        let (cluster, topology) = (&self.cluster, self.cluster.topology());
        let real = |&gpu: &GpuId| {
            let host = topology.host_of_gpu(gpu);
            cluster.free_gpus_of(host).nth((gpu.0 - topology.gpus_of(host).start) as usize)
        };
        reserved.iter().map(real).collect()
    }

    /// A place for a time when each host has `free[host]` GPUs. Only its hosts mean anything.
    pub fn reserve_among(&mut self, request: &Request, free: &[u32]) -> Decision {
        self.in_one_network(request, free, RESERVE)
    }

    fn in_one_network(&mut self, request: &Request, free: &[u32], query: Query) -> Decision {
        let decision = self.on_its_hosts(request, free, query);
        let Some(first) = self.straddled_network(&decision) else { return decision };
        let networks = self.cluster.networks().unwrap_or_default().to_vec();
        let mut sizes = vec![0; self.free_by_network().len()];
        for (size, &network) in self.cluster.sizes().iter().zip(&networks) {
            sizes[network as usize] += size;
        }
        // A job that no network can hold may still send nothing between them.
        if sizes.iter().all(|&size| size < request.gpus) {
            return decision;
        }
        let mut best = Decision::NoRoom;
        for network in (first..sizes.len() as u32).chain(0..first) {
            let inside = |(&free, &own)| if own == network { free } else { 0 };
            let free: Vec<u32> = free.iter().zip(&networks).map(inside).collect();
            match self.on_its_hosts(request, &free, query) {
                Decision::NoRoom => {}
                Decision::Wait(time) => best = Decision::Wait(time),
                place => return place,
            }
        }
        best
    }

    /// The network of the first rank, if others lie in another.
    fn straddled_network(&self, decision: &Decision) -> Option<u32> {
        let Decision::Place(gpus) = decision else { return None };
        let (networks, topology) = (self.cluster.networks()?, self.cluster.topology());
        let known = gpus.iter().filter(|gpu| gpu.0 < topology.gpu_count());
        let mut of_ranks = known.map(|&gpu| networks[topology.host_of_gpu(gpu).index()]);
        let first = of_ranks.next().filter(|_| !self.keeps_logged_hosts())?;
        of_ranks.any(|network| network != first).then_some(first)
    }

    fn shared_hosts(&self, request: &Request) -> Option<u32> {
        let hosts = request.hosts.map(|hosts| hosts.min(request.gpus));
        hosts.filter(|&hosts| hosts > 1 && !self.keeps_logged_hosts())
    }

    fn on_its_hosts(&mut self, request: &Request, free: &[u32], query: Query) -> Decision {
        let Some(hosts) = self.shared_hosts(request) else {
            return self.ask(request, free, query);
        };
        let (topology, share) = (self.cluster.topology().clone(), request.gpus.div_ceil(hosts));
        let as_idle = |(&size, &free)| if free >= share { size } else { 0 };
        let idle: Vec<u32> = self.cluster.sizes().iter().zip(free).map(as_idle).collect();
        if idle.iter().filter(|&&gpus| gpus > 0).count() < hosts as usize {
            return Decision::NoRoom;
        }
        // Where servers differ, this may give more hosts than are needed, but never fewer.
        let gpus = hosts.saturating_mul(self.cluster.server_gpus()).min(idle.iter().sum());
        let whole = Request { gpus, hosts: None, workload: None, ..request.clone() };
        let decision = self.ask(&whole, &idle, query);
        let Decision::Place(gpus) = decision else { return decision };
        let dealt = (0..hosts).zip(self.cluster.hosts_of(&gpus)).flat_map(|(index, host)| {
            let share = request.gpus / hosts + u32::from(index < request.gpus % hosts);
            topology.gpus_of(host).take(share as usize).map(GpuId)
        });
        Decision::Place(dealt.collect())
    }

    /// The GPUs of the answer stand for the first free ones of their hosts.
    fn ask(&mut self, request: &Request, free: &[u32], query: Query) -> Decision {
        let restricted = self.restricted.get_or_insert_with(|| {
            let mut full = self.cluster.clone();
            full.set_free_counts(&vec![0; free.len()]);
            full
        });
        restricted.set_free_counts(free);
        if request.gpus > restricted.free_gpus() {
            return Decision::NoRoom;
        }
        match query(&mut *self.policy, request, restricted) {
            Decision::Place(gpus) if !gpus.iter().all(|&gpu| restricted.is_free(gpu)) => {
                Decision::NoRoom
            }
            decision => decision,
        }
    }
}
