use packetloom_placement::policies::{AsLogged, FirstFit, SlurmBlock, TorBinPack};
use packetloom_placement::{Cluster, PlacementModel};
use packetloom_replay::log::JobLog;
use packetloom_replay::{Replay, Scheduler};
use packetloom_units::{Purpose, Random, Time};

use crate::leaf_spine;
use crate::replay::{log, replay, spans};

/// Racks of four single-GPU hosts, and jobs that send nothing.
fn backfill(racks: u32, policy: &dyn PlacementModel) -> Replay<'_> {
    let mut replay = replay(racks, policy);
    replay.traffic.clear();
    replay.settings.scheduler = Scheduler::Backfill;
    replay
}

fn starts(replay: &Replay, log: &JobLog) -> Vec<f64> {
    spans(replay, log).iter().map(|span| span.0).collect()
}

#[test]
fn every_waiting_job_within_the_window_has_a_reservation() {
    let log = log(&[(0.0, 3, 600.0), (1.0, 2, 600.0), (2.0, 4, 600.0), (3.0, 1, 6000.0)]);
    let policy = FirstFit::default();
    let mut replay = backfill(1, &policy);
    assert_eq!(starts(&replay, &log), [0.0, 600.0, 1200.0, 1800.0]);
    replay.settings.backfill_window = Time::from_secs(1000);
    assert_eq!(starts(&replay, &log), [0.0, 600.0, 6003.0, 3.0]);
    replay.settings.scheduler = Scheduler::Easy;
    assert_eq!(starts(&replay, &log), [0.0, 600.0, 6003.0, 3.0]);
}

#[test]
fn a_reservation_is_of_the_hosts_that_the_policy_would_take() {
    // The third waits for all of the rack that empties first. A count would leave the last job room.
    let log = log(&[(0.0, 4, 900.0), (0.0, 3, 100.0), (1.0, 4, 10.0), (2.0, 1, 500.0)]);
    assert_eq!(starts(&backfill(2, &SlurmBlock::default()), &log), [0.0, 0.0, 100.0, 110.0]);

    let mut log =
        crate::replay::log(&[(0.0, 1, 100.0), (1.0, 2, 10.0), (2.0, 1, 500.0), (3.0, 1, 500.0)]);
    for (job, hosts) in log.jobs.iter_mut().zip([&[2][..], &[2, 3], &[3], &[0]]) {
        job.hosts = hosts.iter().map(|host| format!("host{host}")).collect();
    }
    assert_eq!(starts(&backfill(1, &AsLogged::default()), &log), [0.0, 100.0, 110.0, 3.0]);
}

#[test]
fn a_job_that_holds_out_for_a_better_place_keeps_what_it_would_settle_for() {
    let mut policy = TorBinPack::default();
    (policy.max_shared_tors, policy.max_wait) = (0, Time::from_secs(30));
    let log = log(&[(0.0, 6, 1000.0), (10.0, 6, 10.0), (11.0, 1, 100.0), (12.0, 1, 20.0)]);
    assert_eq!(starts(&backfill(3, &policy), &log), [0.0, 40.0, 50.0, 12.0]);
}

#[test]
fn the_same_jobs_start_as_if_every_reservation_were_made() {
    let policy = FirstFit::default();
    for seed in 0..60 {
        let mut random = Random::new(seed, Purpose::Traffic, 0);
        let (server_gpus, window) = ([1, 4][seed as usize % 2], [150, 9000][seed as usize / 2 % 2]);
        let mut below = |bound: u32| random.below(bound.into()) as u32;
        let job = |_| {
            let gpus =
                if below(3) == 0 { 1 + below(server_gpus) } else { (1 + below(6)) * server_gpus };
            (f64::from(below(600)), gpus, f64::from(1 + below(100)))
        };
        let mut log = log(&Vec::from_iter((0..40).map(job)));
        for job in &mut log.jobs {
            job.time_limit_s = Some((job.duration_s + f64::from(below(120)) - 20.0).max(1.0));
        }
        let mut replay = backfill(2, &policy);
        replay.cluster = Cluster::new(leaf_spine(2, 1, 4, server_gpus));
        replay.settings.backfill_window = Time::from_secs(window);
        assert_eq!(starts(&replay, &log), plainly(&log, server_gpus, window as f64), "seed {seed}");
    }
}

/// Hosts, each with so many GPUs, from one time to another.
struct Booking {
    hosts: Vec<usize>,
    gpus: u32,
    from_s: f64,
    until_s: f64,
}

/// The starts on eight hosts under `first-fit`, with every reservation made at every event.
fn plainly(log: &JobLog, server_gpus: u32, window_s: f64) -> Vec<f64> {
    let (jobs, mut now_s) = (&log.jobs, 0.0);
    let mut starts = vec![None; jobs.len()];
    // Each with its real end.
    let mut running: Vec<(Booking, f64)> = Vec::new();
    while starts.contains(&None) {
        running.retain(|job| job.1 > now_s);
        running
            .iter_mut()
            .filter(|job| job.0.until_s <= now_s)
            .for_each(|job| job.0.until_s = -1.0);
        let end_of = |job: &Booking| if job.until_s < 0.0 { now_s + 1.0 } else { job.until_s };
        let mut reserved: Vec<Booking> = Vec::new();
        for (job, start) in jobs.iter().zip(&mut starts) {
            if start.is_some() || job.arrival_s > now_s {
                continue;
            }
            let (gpus, count) =
                (job.size.min(server_gpus), job.size.div_ceil(server_gpus) as usize);
            let booked = || running.iter().map(|job| &job.0);
            let mut times = Vec::from_iter(booked().chain(&reserved).map(end_of).chain([now_s]));
            times.sort_by(f64::total_cmp);
            let found = times.into_iter().filter(|&at| at <= now_s + window_s).find_map(|from_s| {
                let until_s = from_s + job.time_limit_s.unwrap();
                let suits = |host: &usize| {
                    let there =
                        booked().filter(|it| it.hosts.contains(host) && end_of(it) > from_s);
                    let mut held = reserved.iter().filter(|it| it.hosts.contains(host));
                    there.map(|it| it.gpus).sum::<u32>() + gpus <= server_gpus
                        && !held.any(|it| it.from_s < until_s && it.until_s > from_s)
                };
                let hosts = Vec::from_iter((0..8).filter(suits).take(count));
                (hosts.len() == count).then_some(Booking { hosts, gpus, from_s, until_s })
            });
            match found {
                Some(booking) if booking.from_s == now_s => {
                    *start = Some(now_s);
                    running.push((booking, now_s + job.duration_s));
                }
                later => reserved.extend(later),
            }
        }
        let events = jobs.iter().map(|job| job.arrival_s).chain(running.iter().map(|job| job.1));
        now_s = events.filter(|&at| at > now_s).fold(f64::MAX, f64::min);
    }
    starts.into_iter().flatten().collect()
}
