use packetloom_placement::PlacementModel;
use packetloom_placement::policies::FirstFit;
use packetloom_replay::log::JobLog;
use packetloom_replay::{Outage, Replay, Scheduler};
use packetloom_topology::HostId;
use packetloom_units::{Purpose, Random, Time};

use crate::replay::{NoPackets, log, replay, spans};
use crate::{assert_near, online_policies};

/// Eight hosts and jobs that send nothing. A checkpoint costs 10 s, and is made every 100 s.
fn quiet(policy: &dyn PlacementModel) -> Replay<'_> {
    let mut replay = replay(2, policy);
    replay.traffic.clear();
    replay.settings.checkpoint_cost = Time::from_secs(10);
    replay.settings.checkpoint_interval = Time::from_secs(100);
    replay
}

fn with_priorities(mut log: JobLog, priorities: &[i64]) -> JobLog {
    log.jobs.iter_mut().zip(priorities).for_each(|(job, &priority)| job.priority = priority);
    log
}

#[test]
fn a_higher_priority_goes_first_and_preempts_only_if_asked() {
    let log = with_priorities(log(&[(0.0, 8, 100.0), (1.0, 8, 20.0), (30.0, 8, 5.0)]), &[0, 0, 1]);
    let policy = FirstFit::default();
    let mut replay = quiet(&policy);
    assert_eq!(spans(&replay, &log), [(0.0, 100.0), (105.0, 125.0), (100.0, 105.0)]);
    replay.settings.preempt = true;
    assert_eq!(spans(&replay, &log), [(0.0, 115.0), (115.0, 135.0), (30.0, 35.0)]);
    let summary = replay.run(&log, &NoPackets).unwrap().summary;
    assert_eq!((summary.preemptions, summary.mean_network_slowdown), (1, 1.0));
    assert_eq!(summary.jobs[0].wait_s(), Some(5.0));
    assert_near(summary.gpu_hours_restarting, 8.0 * 10.0 / 3600.0);
}

#[test]
fn preemption_takes_the_lowest_and_latest_and_nothing_in_vain() {
    let policy = FirstFit::default();
    let mut replay = quiet(&policy);
    replay.settings.preempt = true;
    let restarts = |gpus| {
        let jobs =
            [(0.0, 2, 99.0), (1.0, 2, 99.0), (2.0, 2, 99.0), (3.0, 2, 99.0), (9.0, gpus, 1.0)];
        let outcome = replay.run(&with_priorities(log(&jobs), &[0, 0, 1, 5, 5]), &NoPackets);
        Vec::from_iter(outcome.unwrap().summary.jobs.iter().map(|job| job.restarts))
    };
    assert_eq!(restarts(2), [0, 1, 0, 0, 0]);
    assert_eq!(restarts(5), [1, 1, 1, 0, 0]);
    assert_eq!(restarts(8), [0; 5]);
}

#[test]
fn a_job_that_loses_a_host_goes_on_from_its_last_checkpoint() {
    let policy = FirstFit::default();
    let mut replay = quiet(&policy);
    replay.outages = vec![
        Outage::new(HostId(1), 250.0, Some(300.0)),
        Outage::new(HostId(1), 280.0, Some(400.0)),
    ];
    replay.outages.push(Outage::new(HostId(2), 9000.0, Some(9999.0)));
    assert_eq!(spans(&replay, &log(&[(0.0, 4, 500.0)])), [(0.0, 560.0)]);
    let summary = replay.run(&log(&[(0.0, 8, 500.0)]), &NoPackets).unwrap().summary;
    assert_eq!((summary.makespan_s, summary.job_failures), (710.0, 1));
    assert_near(summary.gpu_utilization, 560.0 / 710.0);

    replay.outages = vec![Outage::new(HostId(1), 50.0, None)];
    let summary = replay.run(&log(&[(0.0, 8, 500.0), (1.0, 7, 5.0)]), &NoPackets).unwrap().summary;
    assert_eq!((summary.job_count, summary.skipped, summary.makespan_s), (1, 1, 55.0));
}

#[test]
fn all_gpu_time_is_accounted_for_and_no_job_ends_on_a_host_that_is_down() {
    let mut random = Random::new(3, Purpose::Traffic, 0);
    let schedulers = [Scheduler::Fifo, Scheduler::Backfill, Scheduler::Easy];
    for (policy, scheduler) in online_policies().iter().flat_map(|p| schedulers.map(|s| (p, s))) {
        let mut below = |bound| random.below(bound) as u32;
        let jobs =
            (0..80).map(|_| (f64::from(below(3000)), 1 + below(10), f64::from(1 + below(200))));
        let log = log(&Vec::from_iter(jobs));
        let log = with_priorities(log, &Vec::from_iter((0..80).map(|_| below(3) as i64)));
        let mut replay = replay(3, policy.as_ref());
        (replay.settings.scheduler, replay.settings.preempt) = (scheduler, true);
        for _ in 0..10 {
            let at_s = f64::from(below(3000));
            replay.outages.push(Outage::new(
                HostId(below(12)),
                at_s,
                Some(at_s + f64::from(1 + below(300))),
            ));
        }
        let outcome = replay.run(&log, &NoPackets).unwrap();
        let summary = &outcome.summary;
        assert!(summary.job_count == 80 && summary.preemptions > 0 && summary.job_failures > 0);
        let held_s = 12.0 * summary.gpu_utilization * summary.makespan_s;
        let lost_s = 3600.0 * (summary.gpu_hours_lost + summary.gpu_hours_restarting);
        assert_near(held_s, log.resource_seconds() + lost_s);
        for (job, gpus) in summary.jobs.iter().zip(&outcome.gpus) {
            let is_down = |it: &Outage| Some(it.at_s) < job.finish_s && job.finish_s <= it.until_s;
            let mut down = replay.outages.iter().filter(|it| is_down(it));
            assert!(down.all(|outage| gpus.iter().all(|gpu| gpu.0 != outage.host.0)));
        }
    }
}
