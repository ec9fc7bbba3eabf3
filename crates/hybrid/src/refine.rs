//! The hybrid level: passes over the whole run, with a round of measurements between each two.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use packetloom_fabric::Status;
use packetloom_kernel::par_map;

use crate::catalog::Catalog;
use crate::engine::{self, Pass};
use crate::group::Group;
use crate::measure::{EVENTS_PER_HOP, Experiment, Measurement};
use crate::rates::Rates;
use crate::selection::Selection;
use crate::{Error, Estimate, PacketLevel, Progress, Run};

/// Each round finds the situations that the last one's rates lead to. Few are new after this many.
const MOST_ROUNDS: u32 = 6;
/// The budget is the geometric mean of these packet-hops and those of one iteration of every job.
/// So it grows with the cluster, and not with how often jobs repeat.
const BUDGET_OF_A_SMALL_RUN: f64 = 8e6;
/// With the reserve it is so many times as much, but at most this share of the whole work, unless
/// that is less than a second or two of measuring.
const WITH_THE_RESERVE: f64 = 4.0;
const MOST_OF_THE_WORK: f64 = 0.2;
const ALWAYS_AFFORDABLE: f64 = 16e6;
const BETWEEN_REPORTS: Duration = Duration::from_millis(50);

pub(crate) fn run(
    run: &Run<'_>,
    catalog: &mut Catalog<'_>,
    packets: &dyn PacketLevel,
) -> Result<Estimate, Error> {
    let (mut rates, mut events, mut round) = (Rates::new(packets.reacts_to_congestion()), 0, 0);
    let mut pass_at = |catalog: &mut Catalog<'_>, rates: &Rates, round| {
        let pass =
            engine::run(run, catalog, rates, &|now| run.report(Progress::Passing { round, now }));
        events += pass.events;
        pass
    };
    let mut pass = pass_at(catalog, &rates, round);
    let (budget, reserve) = budget(&pass, catalog);
    let mut selection = Selection::new(budget, reserve, packets.reacts_to_congestion());
    let (mut measured, mut simulated) = (Vec::new(), 0);
    let mut is_interrupted = pass.status == Status::Interrupted;
    while round < MOST_ROUNDS && !is_interrupted {
        let (experiments, seconds): (Vec<_>, Vec<_>) =
            selection.choose(&pass, catalog, &rates).into_iter().unzip();
        if experiments.is_empty() {
            break;
        }
        round += 1;
        let results = measure_all(run, catalog, packets, (&experiments, round))?;
        simulated += results
            .iter()
            .flatten()
            .filter(|it| it.1)
            .map(|it| it.0.totals.data_packet_hops)
            .sum::<u64>();
        let Some(results) = results.into_iter().collect::<Option<Vec<_>>>() else {
            is_interrupted = true;
            break;
        };
        for ((experiment, (measurement, _)), seconds) in
            experiments.iter().zip(results).zip(seconds)
        {
            if std::env::var_os("HYBRID_DEBUG").is_some() {
                let group = Group::new(catalog, &experiment.transfers);
                let (before, fair) = (rates.time(&group).0, group.fair_seconds());
                eprintln!(
                    "round {round} n={} allow {:.2}M hops {:.2}M events {:.2}M sim {:.2}ms lasted {:.1}ms stall {:?}",
                    experiment.transfers.len(),
                    experiment.allowance / 1e6,
                    measurement.totals.data_packet_hops as f64 / 1e6,
                    measurement.events as f64 / 1e6,
                    measurement.seconds * 1e3,
                    seconds * 1e3,
                    experiment.outage.map(|_| measurement.stall)
                );
                for (i, t) in measurement.timings.iter().enumerate().take(12) {
                    let it = group.transfers[i];
                    eprintln!(
                        "    job {} #{} ranks {} lead {} scale {} alone {:.3} fair {:.3} pred {:.3} meas {:.3} u {:.3} ends {}",
                        it.key.job,
                        experiment.transfers[i],
                        it.ranks,
                        !it.leads.is_empty(),
                        experiment.scales[i],
                        it.alone * 1e3,
                        fair[i] * 1e3,
                        before[i].seconds * 1e3,
                        t.as_ref().map_or(0.0, |t| t.seconds * 1e3),
                        t.as_ref().map_or(0.0, |t| t.uncertainty),
                        t.as_ref().is_some_and(|t| t.ends.is_some())
                    );
                }
            }
            match experiment.outage {
                Some((period, _)) => {
                    rates.add_stall(catalog, (period, experiment.transfers[0]), measurement.stall)
                }
                None => {
                    rates.add(&Group::new(catalog, &experiment.transfers), &measurement.timings)
                }
            }
            // Within scale-up domains there are events, but no packets.
            let hops = measurement.totals.data_packet_hops.max(measurement.events / 3);
            selection.spend(hops as f64);
            measured.push((measurement, seconds));
        }
        let next = pass_at(catalog, &rates, round);
        if std::env::var_os("HYBRID_DEBUG").is_some() {
            eprintln!(
                "pass {round}: {:?} budget {:.1}M situations {}",
                next.jobs.iter().map(|j| j.finish).collect::<Vec<_>>(),
                0.0,
                next.situations.len()
            );
        }
        is_interrupted = next.status == Status::Interrupted;
        pass = if is_interrupted { pass } else { next };
    }

    rates.is_pessimistic = true;
    let slower = (!is_interrupted).then(|| pass_at(catalog, &rates, round + 1));
    let slower = slower.filter(|slower| slower.status != Status::Interrupted);
    let errors = slower.as_ref().map(|slower| errors(catalog, &pass, slower));
    let mut estimate = Estimate::of(pass, catalog);
    measured.iter().for_each(|(measurement, seconds)| estimate.add_signs(measurement, *seconds));
    estimate.events =
        events + measured.iter().map(|(measurement, _)| measurement.events).sum::<u64>();
    estimate.simulated_packet_hops = simulated;
    match errors {
        Some(errors) => estimate.errors = errors,
        None => estimate.status = Status::Interrupted,
    }
    Ok(estimate)
}

/// The packet-hops that may be measured, and the reserve for what is in much doubt.
fn budget(pass: &Pass, catalog: &Catalog<'_>) -> (f64, f64) {
    let (mut whole, mut one_iteration) = (0.0, 0.0);
    for (id, times) in (0..).zip(&pass.repeats) {
        let (cost, job) = (times * catalog[id].cost(), catalog[id].key.job);
        whole += cost;
        one_iteration += cost / pass.jobs[job as usize].iteration_ends.len().max(1) as f64;
    }
    let most = (MOST_OF_THE_WORK * whole).max(ALWAYS_AFFORDABLE.min(whole));
    let budget =
        (BUDGET_OF_A_SMALL_RUN * one_iteration).sqrt().max(ALWAYS_AFFORDABLE / 2.0).min(most);
    (budget, (WITH_THE_RESERVE * budget).min(most) - budget)
}

/// Each measurement, unless it was interrupted, and whether it was made now.
fn measure_all(
    run: &Run<'_>,
    catalog: &Catalog<'_>,
    packets: &dyn PacketLevel,
    (experiments, round): (&[Experiment], u32),
) -> Result<Vec<Option<(Measurement, bool)>>, Error> {
    let (events, interrupt, threads) = (&AtomicU64::new(0), run.interrupt, run.threads);
    let measure = |(place, experiment): (usize, &Experiment)| {
        let go_on = |more| {
            events.fetch_add(more, Relaxed);
            !interrupt.is_some_and(|flag| flag.load(Relaxed))
        };
        let key = experiment.key(catalog);
        let kept =
            packets.recall(key).filter(|kept| kept.timings.len() == experiment.transfers.len());
        if kept.is_some() || !go_on(0) {
            return (place, Ok(kept.map(|kept| (kept, false))));
        }
        let made = experiment.measure(catalog, packets, &go_on).map_err(Error::Measurement);
        made.iter().flatten().for_each(|measurement| packets.keep(key, measurement));
        (place, made.map(|made| made.map(|measurement| (measurement, true))))
    };
    // The longest go first, so that no thread is left with one at the end.
    let mut longest_first = Vec::from_iter(experiments.iter().enumerate());
    longest_first.sort_by(|a, b| b.1.allowance.total_cmp(&a.1.allowance));
    let allowed = EVENTS_PER_HOP * experiments.iter().map(|it| it.allowance).sum::<f64>();
    let mut results = std::thread::scope(|scope| {
        let (is_working, has_ended) = mpsc::channel::<()>();
        let work = scope.spawn(move || {
            let _until_the_end = is_working;
            par_map(threads, longest_first, measure)
        });
        while has_ended.recv_timeout(BETWEEN_REPORTS) == Err(mpsc::RecvTimeoutError::Timeout) {
            let share = (events.load(Relaxed) as f64 / allowed).min(1.0);
            run.report(Progress::Measuring { round, count: experiments.len(), share });
        }
        work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    results.sort_by_key(|&(place, _)| place);
    results.into_iter().map(|(_, result)| result).collect()
}

/// How far each job's duration moves when every transfer is slower by its uncertainty. Jobs that
/// drift against each other can come out the same by chance, so the uncertain time itself counts too.
fn errors(catalog: &Catalog<'_>, pass: &Pass, slower: &Pass) -> Vec<Option<f64>> {
    let rank_seconds = pass.rank_seconds(catalog);
    let mut uncertain = vec![0.0; rank_seconds.len()];
    for situation in &pass.situations {
        for ((job, share), timing) in
            situation.shares(catalog, &rank_seconds).zip(&situation.timings)
        {
            uncertain[job] += share * timing.uncertainty;
        }
    }
    let slowed = slower.rank_seconds(catalog);
    let error = |job: usize| {
        let moved = (slowed[job] / rank_seconds[job].max(f64::MIN_POSITIVE) - 1.0).abs();
        pass.jobs[job]
            .finish
            .map(|_| if slowed[job] > 0.0 { moved.max(uncertain[job]) } else { 0.0 })
    };
    (0..rank_seconds.len()).map(error).collect()
}
