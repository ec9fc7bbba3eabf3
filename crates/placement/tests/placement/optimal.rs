use packetloom_collectives::Operation;
use packetloom_flow::{Demand, Routing};
use packetloom_placement::policies::{FirstFit, Optimal};
use packetloom_placement::{Cluster, JobId, PlacementModel, Placer, Request};
use packetloom_topology::kinds::{FatTree, SlimFly};
use packetloom_topology::{GpuId, HostId};
use packetloom_units::{Purpose, Random};

use crate::{assert_near, build, collective, conditions, leaf_spine};

type Jobs = [(Operation, u32)];

/// The highest load with the jobs' ranks on `gpus`, one job after another.
fn max_load(cluster: &Cluster, demands: &[Demand], jobs: &Jobs, mut gpus: &[GpuId]) -> f64 {
    let model = cluster.flow_model();
    let mut own = |ranks: u32| gpus.split_off(..ranks as usize).unwrap();
    let traffic: Vec<_> = demands
        .iter()
        .zip(jobs)
        .map(|(demand, job)| model.traffic(demand, own(job.1)).unwrap())
        .collect();
    model.loads(&Vec::from_iter(&traffic)).max_load
}

fn demands(jobs: &Jobs) -> Vec<Demand> {
    jobs.iter().map(|&(operation, ranks)| Demand::of(collective(operation, ranks))).collect()
}

/// The highest load under `model`, and the lower bound that it claims.
fn solve(cluster: &Cluster, model: &dyn PlacementModel, jobs: &Jobs) -> (f64, Option<f64>) {
    let requests = (0..).zip(jobs).map(|(id, &(operation, ranks))| {
        let mut request = Request::new(JobId(id), "job", ranks);
        request.workload = Some(collective(operation, ranks));
        request
    });
    let mut placer = Placer::new(cluster.clone(), model, 1);
    let placed = placer.place_all(requests.collect()).unwrap();
    let gpus: Vec<GpuId> = placed.iter().flat_map(|job| job.gpus.clone()).collect();
    (max_load(cluster, &demands(jobs), jobs, &gpus), placer.lower_bound())
}

fn least_over_orders(
    gpus: &mut [GpuId],
    fixed: usize,
    ranks: usize,
    score: &dyn Fn(&[GpuId]) -> f64,
) -> f64 {
    if fixed == ranks {
        return score(gpus);
    }
    let with_next = |next| {
        gpus.swap(fixed, next);
        let least = least_over_orders(gpus, fixed + 1, ranks, score);
        gpus.swap(fixed, next);
        least
    };
    (fixed..6).map(with_next).fold(f64::INFINITY, f64::min)
}

#[test]
fn exact_placement_equals_brute_force() {
    let mut random = Random::new(5, Purpose::Placement, 0);
    let mut tapered = FatTree::new(4);
    tapered.oversubscription = 2.0;
    let topologies = [leaf_spine(3, 1, 4, 1), leaf_spine(3, 2, 3, 1), build(tapered, 1)];
    let mut above_line_rate = 0;
    for case in 0..45 {
        let routing = [Routing::Ecmp, Routing::EvenSplit, Routing::Optimal][case / 3 % 3];
        let cluster = Cluster::new(topologies[case % 3].clone())
            .with_conditions(conditions(routing, case as u64));
        let mut hosts: Vec<HostId> = cluster.hosts().collect();
        random.shuffle(&mut hosts);
        let cluster = cluster.with_occupied(&hosts[6..]);
        let sizes = [&[6][..], &[5], &[3, 3], &[4, 2]][random.below(4) as usize];
        let mut operation =
            || if random.chance(0.75) { Operation::Alltoall } else { Operation::Allreduce };
        let jobs: Vec<_> = sizes.iter().map(|&ranks| (operation(), ranks)).collect();

        let (demands, ranks) = (demands(&jobs), sizes.iter().sum::<u32>() as usize);
        let mut gpus: Vec<GpuId> = hosts[..6].iter().map(|host| GpuId(host.0)).collect();
        let least = least_over_orders(&mut gpus, 0, ranks, &|gpus| {
            max_load(&cluster, &demands, &jobs, gpus)
        });
        let (found, bound) = solve(&cluster, &Optimal::default(), &jobs);
        assert_near(found, least);
        assert_near(bound.unwrap(), least);
        above_line_rate += usize::from(least > 1.01);

        let mut hurried = Optimal::default();
        hurried.effort = 0;
        assert!(solve(&cluster, &hurried, &jobs).1.unwrap() <= least + 1e-6, "case {case}");
    }
    assert!(above_line_rate >= 10, "only {above_line_rate} cases were hard");
}

#[test]
fn on_a_large_case_local_search_beats_first_fit_and_has_a_bound() {
    let mut kind = SlimFly::default();
    (kind.q, kind.hosts_per_router) = (5, 4.into());
    let cluster = Cluster::new(build(kind, 1)).with_conditions(conditions(Routing::Ecmp, 1));
    let jobs = [(Operation::Alltoall, 8); 20];
    let mut optimal = Optimal::default();
    optimal.effort = 3;
    let (found, bound) = solve(&cluster, &optimal, &jobs);
    assert!(found < 0.7 * solve(&cluster, &FirstFit::default(), &jobs).0, "{found}");
    assert!((1.0 - 1e-6..=found).contains(&bound.unwrap()));
}
