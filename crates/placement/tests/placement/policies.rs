use std::collections::BTreeSet;

use packetloom_collectives::Operation;
use packetloom_flow::{Demand, Routing};
use packetloom_placement::policies::*;
use packetloom_placement::{Cluster, Decision, JobId, PlacementModel, Placer, Policy, Request};
use packetloom_topology::kinds::FatTree;
use packetloom_topology::{Builder, GpuId, HostId, Settings};
use packetloom_units::{Purpose, Random, Time};

use crate::{assert_near, build, collective, conditions, leaf_spine, online_policies};

pub fn request(id: u32, gpus: u32) -> Request {
    Request::new(JobId(id), format!("job{id}"), gpus)
}

pub fn hosts(numbers: impl IntoIterator<Item = u32>) -> Vec<HostId> {
    numbers.into_iter().map(HostId).collect()
}

/// Racks of four single-GPU hosts.
fn placer(racks: u32, model: impl PlacementModel, occupied: &[u32]) -> Placer {
    let cluster = Cluster::new(leaf_spine(racks, 2, 4, 1));
    Placer::new(cluster.with_occupied(&hosts(occupied.iter().copied())), &model, 1)
}

pub fn place(placer: &mut Placer, id: u32, gpus: u32) -> Vec<u32> {
    placer.place(request(id, gpus)).unwrap().gpus.iter().map(|gpu| gpu.0).collect()
}

#[test]
fn no_gpu_is_given_twice_and_idle_hosts_are_always_usable() {
    let topologies = [leaf_spine(5, 2, 3, 4), build(FatTree::new(6), 1), build(FatTree::new(8), 2)];
    for (model, topology) in
        online_policies().iter().flat_map(|m| topologies.iter().map(move |t| (m, t)))
    {
        let cluster = Cluster::new(topology.clone()).with_occupied(&hosts([1, 7]));
        let all = cluster.free_gpus();
        let mut placer = Placer::new(cluster, model.as_ref(), 3);
        let mut random = Random::new(3, Purpose::Traffic, 0);
        let mut held: BTreeSet<u32> =
            [1, 7].into_iter().flat_map(|h| topology.gpus_of(HostId(h))).collect();
        let mut running = Vec::new();
        for id in 0..600 {
            let most = 1 << random.below(6);
            let (gpus, idle) = (1 + random.below(most) as u32, placer.cluster().all_idle_gpus());
            match placer.place(request(id, gpus)) {
                Ok(job) => {
                    assert!(job.gpus.iter().all(|gpu| held.insert(gpu.0)), "{model:?}");
                    let servers = gpus.div_ceil(placer.cluster().server_gpus()) as usize;
                    assert_eq!(placer.cluster().hosts_of(&job.gpus).len(), servers, "{model:?}");
                    running.push(JobId(id));
                }
                Err(error) => assert!(gpus > idle, "{model:?}: {error}"),
            }
            while !running.is_empty() && (id == 599 || random.chance(0.45)) {
                let id = running.swap_remove(random.below(running.len() as u64) as usize);
                assert!(placer.release(id).unwrap().gpus.iter().all(|gpu| held.remove(&gpu.0)));
            }
        }
        assert_eq!(placer.cluster().all_idle_gpus(), all);
    }
}

#[test]
fn simple_policies_take_the_hosts_they_name() {
    assert_eq!(place(&mut placer(3, FirstFit::default(), &[1]), 0, 4), [0, 2, 3, 4]);
    assert_eq!(place(&mut placer(3, Spread::default(), &[1]), 0, 4), [4, 8, 0, 5]);
    let random = |id| place(&mut placer(3, RandomFit::default(), &[]), id, 6);
    assert_eq!(random(0), random(0));
    assert_ne!(random(0), random(1));
}

#[test]
fn small_jobs_and_remainders_share_a_server() {
    for model in online_policies() {
        let mut placer = Placer::new(Cluster::new(leaf_spine(1, 1, 3, 8)), model.as_ref(), 1);
        for (id, gpus) in (0..).zip([12, 10, 1, 1]) {
            place(&mut placer, id, gpus);
        }
        assert_eq!(placer.cluster().free_gpus(), 0);
    }
}

#[test]
fn pinned_jobs_are_dealt_evenly_in_rank_order() {
    let mut placer = Placer::new(Cluster::new(leaf_spine(2, 1, 2, 2)), &FirstFit::default(), 1);
    let mut pin = |id, gpus, on: &[u32]| {
        let job = placer.pin(request(id, gpus), &hosts(on.iter().copied()));
        job.map(|job| Vec::from_iter(job.gpus.iter().map(|gpu| gpu.0))).map_err(|e| e.problem)
    };
    assert_eq!(pin(0, 4, &[2, 0, 2, 0]), Ok(vec![4, 0, 5, 1]));
    assert_eq!(pin(1, 2, &[3, 1]), Ok(vec![6, 2]));
    assert_eq!(pin(2, 2, &[3, 1]), Ok(vec![7, 3]));
    assert_eq!(pin(3, 1, &[3]).unwrap_err(), "needs 1 of the GPUs of host3, which has 0 free");
    assert_eq!(pin(3, 1, &[4]).unwrap_err(), "is pinned to host 4, but the hosts are 0 to 3");
    assert!(pin(3, 3, &[0]).unwrap_err().ends_with("pinned to have 2"));
}

#[test]
fn a_policy_cannot_give_away_a_busy_gpu() {
    #[derive(Clone, Debug)]
    struct Stubborn;
    impl PlacementModel for Stubborn {
        fn policy(&self, _: &Cluster, _: u64) -> Box<dyn Policy> {
            Box::new(Self)
        }
    }
    impl Policy for Stubborn {
        fn place(&mut self, _: &Request, _: &Cluster) -> Decision {
            Decision::Place(vec![GpuId(0)])
        }
    }
    let mut placer = placer(2, Stubborn, &[]);
    place(&mut placer, 0, 1);
    let error = placer.place(request(1, 1)).unwrap_err();
    assert_eq!(error.to_string(), "job \"job1\" was given GPU 0, which is not free");
}

#[test]
fn slurm_tree_starts_under_the_tightest_switch_and_ends_on_the_tightest_leaf() {
    let mut placer = placer(3, SlurmTree::default(), &[0, 8, 9]);
    assert_eq!(place(&mut placer, 0, 6), [4, 5, 6, 7, 10, 11]);
    assert_eq!(place(&mut placer, 1, 3), [1, 2, 3]);

    let pods = Cluster::new(build(FatTree::new(4), 1)).with_occupied(&hosts([0, 1, 8]));
    assert_eq!(place(&mut Placer::new(pods, &SlurmTree::default(), 1), 0, 3), [9, 10, 11]);
}

#[test]
fn slurm_block_keeps_to_aligned_blocks_and_waits_for_a_base_block() {
    let mut aligned = placer(4, SlurmBlock::default(), &[0, 1, 2, 12]);
    assert_eq!(place(&mut aligned, 0, 7), [8, 9, 10, 11, 13, 14, 15]);

    let mut split = placer(2, SlurmBlock::default(), &[]);
    split.pin(request(1, 4), &hosts([0, 1, 4, 5])).unwrap();
    let mut patient = request(0, 4);
    patient.waited = Some(Time::ZERO);
    assert_eq!(split.propose(&patient), Decision::NoRoom);
    assert_eq!(place(&mut split, 0, 4), [2, 3, 6, 7]);
}

#[test]
fn torbinpack_fills_shared_racks_with_small_jobs_and_keeps_large_ones_apart() {
    let mut placer = placer(5, TorBinPack::default(), &[16, 17]);
    placer.pin(request(0, 5), &hosts(0..5)).unwrap();
    assert_eq!(place(&mut placer, 1, 1), [5], "not the tighter rack 4, whose uplinks are free");
    assert_eq!(place(&mut placer, 2, 6), [8, 9, 10, 11, 18, 19], "not the rest of rack 1");
}

#[test]
fn torbinpack_waits_for_unshared_racks_but_not_for_ever() {
    let mut placer = placer(3, TorBinPack::default(), &[]);
    placer.pin(request(0, 3), &hosts([0, 4, 8])).unwrap();
    let mut large = request(1, 9);
    large.waited = Some(Time::from_secs(100));
    assert_eq!(placer.propose(&large), Decision::Wait(Time::from_secs(200)));
    large.waited = Some(Time::from_secs(300));
    assert!(matches!(placer.propose(&large), Decision::Place(_)));
}

#[test]
fn torbinpack_fills_racks_exactly_where_that_takes_no_more_of_them() {
    assert_eq!(place(&mut placer(3, TorBinPack::default(), &[4, 8]), 0, 6), [5, 6, 7, 9, 10, 11]);
}

#[test]
fn hash_aware_torbinpack_takes_the_same_racks_with_fewer_collisions() {
    let cluster = Cluster::new(leaf_spine(2, 2, 8, 1));
    let peak_sum = |hash_aware| {
        let mut policy = TorBinPack::default();
        policy.hash_aware = hash_aware;
        let peaks = (0..8).map(|seed| {
            let cluster = cluster.clone().with_conditions(conditions(Routing::Ecmp, seed));
            let mut placer = Placer::new(cluster, &policy, seed);
            let rings = [(0, 2), (1, 14)].map(|(id, gpus)| {
                let mut ring = request(id, gpus);
                ring.workload = Some(collective(Operation::Allreduce, gpus));
                let job =
                    if id == 0 { placer.pin(ring, &hosts([0, 8])) } else { placer.place(ring) };
                let demand = Demand::of(collective(Operation::Allreduce, gpus));
                placer.cluster().flow_model().traffic(&demand, &job.unwrap().gpus).unwrap()
            });
            placer.cluster().flow_model().loads(&Vec::from_iter(&rings)).max_load
        });
        peaks.sum::<f64>()
    };
    assert!(peak_sum(false) > 10.0);
    assert_near(peak_sum(true), 8.0);
}

#[test]
fn a_large_cluster_fills_with_small_jobs_under_every_policy() {
    for model in online_policies() {
        let mut placer = Placer::new(Cluster::new(leaf_spine(500, 2, 3, 1)), model.as_ref(), 1);
        (0..750).for_each(|id| _ = place(&mut placer, id, 2));
        assert_eq!(placer.cluster().free_gpus(), 0, "{model:?}");
    }
}

#[test]
fn random_draws_evenly_from_a_large_cluster() {
    let cluster = Cluster::new(leaf_spine(4, 1, 500, 1)).with_occupied(&hosts(0..500));
    let mut placer = Placer::new(cluster, &RandomFit::default(), 1);
    let mut by_rack = [0; 4];
    for gpu in (0..300).flat_map(|id| place(&mut placer, id, 2)) {
        by_rack[gpu as usize / 500] += 1;
    }
    assert!(by_rack[0] == 0 && by_rack[1..].iter().all(|n| (160..240).contains(n)), "{by_rack:?}");
}

#[test]
fn a_job_that_asks_for_hosts_gets_a_share_of_each_under_every_policy() {
    for model in online_policies() {
        let mut placer = Placer::new(Cluster::new(leaf_spine(2, 1, 2, 8)), model.as_ref(), 1);
        placer.pin(request(0, 7), &hosts([1])).unwrap();
        placer.pin(request(1, 3), &hosts([2])).unwrap();
        let mut shares = |id, gpus, count| {
            let mut thin = request(id, gpus);
            thin.hosts = Some(count);
            let job = placer.place(thin).ok()?;
            Some([0, 1, 2, 3].map(|host| job.gpus.iter().filter(|gpu| gpu.0 / 8 == host).count()))
        };
        assert_eq!(shares(2, 8, 4), None, "{model:?}");
        assert_eq!(shares(2, 6, 3), Some([2, 0, 2, 2]), "{model:?}");
        assert_eq!(shares(3, 4, 4), Some([1, 1, 1, 1]), "{model:?}");
    }
}

#[test]
fn no_policy_splits_a_job_between_networks() {
    let settings = Settings::default();
    let mut builder = Builder::new(&settings);
    let switches = ["east", "west"].map(|name| builder.add_switch(name));
    for host in builder.add_hosts(8) {
        let nic = builder.nic(HostId(host), 0);
        builder.connect(nic, switches[host as usize / 4], settings.host_cable());
    }
    let cluster = Cluster::new(builder.build().unwrap().into());
    for model in online_policies() {
        let mut placer = Placer::new(cluster.clone(), model.as_ref(), 1);
        for id in 0..2 {
            let gpus = place(&mut placer, id, 3);
            assert!(gpus.iter().all(|gpu| gpu / 4 == gpus[0] / 4), "{model:?}");
        }
        let error = placer.place(request(2, 2)).unwrap_err().problem;
        assert!(error.ends_with("at most 1 free ones lie under one root switch"), "{error}");
    }
}
