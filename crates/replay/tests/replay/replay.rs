use std::sync::Arc;

use packetloom_collectives::Operation;
use packetloom_placement::policies::{AsLogged, FirstFit, Spread, TorBinPack};
use packetloom_placement::{Cluster, PlacementModel};
use packetloom_replay::log::{JobLog, LoggedJob, Predecessor, Resource};
use packetloom_replay::*;
use packetloom_topology::GpuId;
use packetloom_units::{Purpose, Random, Time};

use crate::{assert_near, collective, leaf_spine, online_policies};

pub struct NoPackets;

impl Backend for NoPackets {
    fn run(&self, _: &Trial, _: Fidelity) -> Result<Vec<Vec<Time>>, ReplayError> {
        panic!("the flow level needs no packets")
    }
}

/// Racks of four single-GPU hosts with one uplink each, and jobs that spend all their time in a ring.
pub fn replay(racks: u32, policy: &dyn PlacementModel) -> Replay<'_> {
    let ring = |gpus: &[GpuId]| Ok(collective(Operation::Allreduce, gpus.len() as u32));
    let traffic = vec![TrafficClass::new(2, Some(1.0), Arc::new(ring))];
    let mut replay = Replay::new(Cluster::new(leaf_spine(racks, 1, 4, 1)), policy, traffic);
    replay.settings.fidelity = Fidelity::Flow;
    replay
}

/// From each job's arrival, GPUs and duration.
pub fn log(jobs: &[(f64, u32, f64)]) -> JobLog {
    let job = |(index, &(arrival, gpus, duration))| {
        LoggedJob::new(format!("j{index}"), arrival, gpus, duration)
    };
    JobLog::new(jobs.iter().enumerate().map(job).collect(), Resource::Gpu)
}

pub fn spans(replay: &Replay, log: &JobLog) -> Vec<(f64, f64)> {
    let rounded = |time: Option<f64>| (time.unwrap() * 1e6).round() / 1e6;
    let jobs = replay.run(log, &NoPackets).unwrap().summary.jobs;
    jobs.iter().map(|job| (rounded(job.start_s), rounded(job.finish_s))).collect()
}

#[test]
fn contention_moves_finishes_and_so_the_queue() {
    // The first two share both uplinks from 40 s, so their communication takes twice as long.
    let log = log(&[(0.0, 2, 100.0), (40.0, 2, 20.0), (50.0, 8, 10.0)]);
    assert_eq!(spans(&replay(2, &Spread::default()), &log)[..2], [(0.0, 120.0), (40.0, 80.0)]);
    assert_eq!(spans(&replay(2, &Spread::default()), &log)[2], (120.0, 160.0));
    assert_eq!(
        spans(&replay(2, &FirstFit::default()), &log),
        [(0.0, 100.0), (40.0, 60.0), (100.0, 110.0)]
    );
}

#[test]
fn the_outcome_describes_the_cluster_over_time() {
    let log = log(&[(0.0, 2, 100.0), (40.0, 2, 20.0), (45.0, 9, 1.0)]);
    let summary = replay(2, &Spread::default()).run(&log, &NoPackets).unwrap().summary;
    assert_eq!(summary.skipped_by_reason["larger than the cluster"], 1);
    assert_eq!((summary.jobs[1].racks, summary.jobs[1].shared_racks), (2, 2));
    assert_near(summary.jobs[1].network_slowdown.unwrap(), 2.0);
    assert_near(summary.gpu_utilization, 2.0 * (120.0 + 40.0) / (8.0 * 120.0));
    assert_near(summary.mean_shared_racks, 2.0 * 40.0 / 120.0);
    assert_near(summary.fragmentation, 1.0);
    assert_near(summary.timeline[50].peak_uplink_load, 2.0);
    assert_near(summary.timeline[90].mean_uplink_load, 1.0);
}

#[test]
fn easy_starts_only_jobs_that_cannot_delay_the_first() {
    let mut log =
        log(&[(0.0, 5, 100.0), (1.0, 7, 10.0), (2.0, 2, 500.0), (3.0, 2, 50.0), (4.0, 1, 500.0)]);
    let policy = FirstFit::default();
    let mut replay = replay(2, &policy);
    replay.traffic.clear();
    let starts = |replay: &Replay, log: &JobLog| {
        Vec::from_iter(spans(replay, log).iter().map(|span| span.0))
    };
    assert_eq!(starts(&replay, &log), [0.0, 100.0, 110.0, 110.0, 110.0]);
    replay.settings.scheduler = Scheduler::Easy;
    assert_eq!(starts(&replay, &log), [0.0, 100.0, 110.0, 3.0, 4.0]);
    log.jobs[3].time_limit_s = Some(200.0);
    assert_eq!(starts(&replay, &log), [0.0, 100.0, 110.0, 110.0, 4.0]);
}

#[test]
fn a_waiting_policy_is_asked_again_when_its_patience_ends() {
    let mut policy = TorBinPack::default();
    (policy.max_shared_tors, policy.max_wait) = (0, Time::from_secs(30));
    let log = log(&[(0.0, 6, 1000.0), (10.0, 6, 10.0)]);
    assert_eq!(spans(&replay(3, &policy), &log)[1].0, 40.0);
}

#[test]
fn load_rescales_arrivals() {
    let policy = FirstFit::default();
    let mut replay = replay(2, &policy);
    replay.settings.load = Some(0.5);
    let summary = replay.run(&log(&[(5.0, 4, 10.0), (6.0, 4, 10.0)]), &NoPackets).unwrap().summary;
    assert_near(summary.jobs[1].arrival_s, 20.0);
    assert_near(summary.offered_load.unwrap(), 0.5);
}

#[test]
fn jitter_delays_each_arrival_within_its_limits_and_the_queue_follows() {
    let policy = FirstFit::default();
    let mut replay = replay(2, &policy);
    replay.settings.jitter = Some(Time::from_secs(30));
    let log = log(&[[(0.0, 8, 1000.0), (0.0, 8, 50.0)]; 20].concat());
    let mut jobs = replay.run(&log, &NoPackets).unwrap().summary.jobs;
    assert!(jobs.iter().all(|job| job.arrival_s <= (job.duration_s / 10.0).min(30.0)));
    assert!(jobs.iter().any(|job| job.arrival_s > 20.0));
    jobs.sort_by(|a, b| a.arrival_s.total_cmp(&b.arrival_s));
    assert!(jobs.is_sorted_by_key(|job| job.start_s));
}

#[test]
fn observed_durations_replay_as_logged_and_shrink_when_placed_better() {
    let mut log = log(&[(0.0, 2, 120.0), (40.0, 2, 40.0)]);
    for (job, hosts) in log.jobs.iter_mut().zip([["host0", "host4"], ["host1", "host5"]]) {
        (job.hosts, job.wait_s) = (hosts.map(String::from).to_vec(), Some(0.0));
    }
    let observed = |policy: &dyn PlacementModel, log: &JobLog| {
        let mut replay = replay(2, policy);
        replay.settings.durations = Durations::Observed;
        replay.run(log, &NoPackets).map(|_| spans(&replay, log))
    };
    assert_eq!(observed(&AsLogged::default(), &log), Ok(vec![(0.0, 120.0), (40.0, 80.0)]));
    assert_eq!(observed(&TorBinPack::default(), &log), Ok(vec![(0.0, 100.0), (40.0, 60.0)]));
    log.jobs[1].hosts[0] = "gone".into();
    let error = observed(&AsLogged::default(), &log).unwrap_err().to_string();
    assert_eq!(error, "job \"j1\" ran on \"gone\", which is not a host of the topology");
}

#[test]
fn every_job_that_fits_runs_in_the_end_and_no_gpu_has_two_at_once() {
    let mut random = Random::new(11, Purpose::Traffic, 0);
    let schedulers = [Scheduler::Fifo, Scheduler::Backfill, Scheduler::Easy];
    for (policy, scheduler) in online_policies().iter().flat_map(|p| schedulers.map(|s| (p, s))) {
        for server_gpus in [1, 4] {
            let mut job = || {
                let most = (3 * server_gpus) << random.below(3);
                (
                    random.below(2000) as f64,
                    1 + random.below(most) as u32,
                    1.0 + random.below(200) as f64,
                )
            };
            let mut log = log(&Vec::from_iter((0..150).map(|_| job())));
            log.jobs.iter_mut().step_by(7).for_each(|job| job.host_count = Some(5));
            let mut replay = replay(3, policy.as_ref());
            (replay.cluster, replay.settings.scheduler) =
                (Cluster::new(leaf_spine(3, 1, 4, server_gpus as u32)), scheduler);
            let outcome = replay.run(&log, &NoPackets).unwrap();
            let mut jobs = Vec::from_iter(outcome.summary.jobs.into_iter().zip(outcome.gpus));
            assert_eq!(jobs.len(), 150);
            jobs.sort_by(|(a, _), (b, _)| a.start_s.unwrap().total_cmp(&b.start_s.unwrap()));
            let mut free_from = vec![0.0; 48];
            for (job, gpus) in jobs {
                let (start, finish) = (job.start_s.unwrap(), job.finish_s.unwrap());
                assert!(start >= job.arrival_s && finish - start >= job.duration_s - 1e-6);
                assert_eq!(gpus.len() as u32, job.gpus);
                for gpu in gpus {
                    assert!(
                        std::mem::replace(&mut free_from[gpu.index()], finish) <= start,
                        "{policy:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_follower_arrives_once_its_predecessor_has_ended_in_the_replay() {
    let mut log = log(&[
        (0.0, 8, 50.0),
        (1.0, 1, 100.0),
        (2.0, 99, 5.0),
        (3.0, 1, 10.0),
        (4.0, 1, 10.0),
        (500.0, 1, 10.0),
    ]);
    for (job, after, delay_s) in [(2, 1, 3.0), (3, 2, 4.0), (5, 1, 0.0)] {
        log.jobs[job].after = Some(Predecessor::new(after, delay_s));
    }
    let policy = FirstFit::default();
    let mut replay = replay(2, &policy);
    replay.traffic.clear();
    let jobs = replay.run(&log, &NoPackets).unwrap().summary.jobs;
    let times = jobs.iter().map(|job| (job.arrival_s, job.start_s.unwrap()));
    assert!(times.eq([(0.0, 0.0), (1.0, 50.0), (157.0, 157.0), (4.0, 50.0), (500.0, 500.0)]));
}

#[test]
fn a_job_that_was_spread_over_hosts_is_ideal_when_it_is_again() {
    let mut log = log(&[(0.0, 4, 100.0)]);
    log.jobs[0].host_count = Some(4);
    let policy = FirstFit::default();
    let mut replay = replay(2, &policy);
    replay.cluster = Cluster::new(leaf_spine(2, 1, 4, 8));
    let ReplayOutcome { summary, gpus, .. } = replay.run(&log, &NoPackets).unwrap();
    assert_eq!(
        (&gpus[0][..], summary.jobs[0].finish_s),
        (&[0, 8, 16, 24].map(GpuId)[..], Some(100.0))
    );
}
