//! The hybrid level: passes over the whole run, with a round of measurements between each two.

use packetloom_fabric::Status;

use crate::catalog::Catalog;
use crate::engine::{self, Pass};
use crate::group::Group;
use crate::measure::{self, Experiment, Measurement};
use crate::rates::Rates;
use crate::selection::Selection;
use crate::{Error, Estimate, PacketLevel, Progress, Run};

/// Samples of a run with no more packet-hops than this would cost about as much as all of it. They
/// would also end before they had seen pauses spread.
pub const SAMPLED_ABOVE: u64 = 8_000_000;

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
/// A pass of more events takes seconds. Another is made only while so much of some job's time is uncertain.
const LONG_PASS: u64 = 5_000_000;
const WORTH_A_LONG_PASS: f64 = 0.01;
/// Senders that recover slowly carry their rates from burst to burst, which no measurement sees.
/// Over generated scenarios their jobs are about so many times as far off as the timings suggest.
const OF_SLOW_RECOVERY: f64 = 2.0;

/// The state between two passes.
struct Refinement<'a, 'b> {
    run: &'a Run<'a>,
    catalog: &'a mut Catalog<'b>,
    packets: &'a dyn PacketLevel,
    rates: Rates,
    round: u32,
    /// Each with the seconds for which a pass was in its situation.
    measurements: Vec<(Measurement, f64)>,
    events: u64,
    simulated_packet_hops: u64,
}

/// The packet-hops that the hybrid level sets out to simulate, for work of so many in all and in one
/// iteration of every job. It takes fewer where rates settle early, and more where they do not.
pub fn budget(whole: f64, one_iteration: f64) -> f64 {
    (BUDGET_OF_A_SMALL_RUN * one_iteration).sqrt().max(SAMPLED_ABOVE as f64).min(most_of(whole))
}

fn most_of(whole: f64) -> f64 {
    (MOST_OF_THE_WORK * whole).max(ALWAYS_AFFORDABLE.min(whole))
}

pub(crate) fn run(
    run: &Run<'_>,
    catalog: &mut Catalog<'_>,
    packets: &dyn PacketLevel,
) -> Result<Option<Estimate>, Error> {
    let (rates, measurements) = (Rates::new(packets.congestion()), Vec::new());
    let mut state = Refinement {
        run,
        catalog,
        packets,
        rates,
        round: 0,
        measurements,
        events: 0,
        simulated_packet_hops: 0,
    };
    let mut pass = state.pass();
    let goes_on = pass.status != Status::Interrupted;
    if goes_on && run.sampled_above > 0 && state.work(&pass).0 <= run.sampled_above as f64 {
        return Ok(None);
    }
    let is_whole = goes_on && state.refine(&mut pass)?;
    let errors = is_whole.then(|| state.errors(&pass)).flatten();
    let mut estimate = Estimate::of(pass, state.catalog);
    state
        .measurements
        .iter()
        .for_each(|(measurement, seconds)| estimate.add_signs(measurement, *seconds));
    (estimate.events, estimate.simulated_packet_hops) = (state.events, state.simulated_packet_hops);
    match errors {
        Some(errors) => estimate.errors = errors,
        None => estimate.status = Status::Interrupted,
    }
    Ok(Some(estimate))
}

impl Refinement<'_, '_> {
    fn pass(&mut self) -> Pass {
        let (run, round) = (self.run, self.round);
        let look = |now| run.report(Progress::Passing { round, now });
        let pass = engine::run(run, self.catalog, &self.rates, &look);
        self.events += pass.events;
        pass
    }

    /// Replaces `pass` with better ones. Returns false if it is interrupted.
    fn refine(&mut self, pass: &mut Pass) -> Result<bool, Error> {
        let mut selection = self.selection(pass);
        while self.round < MOST_ROUNDS && (self.round == 0 || self.is_worth_another(pass)) {
            let (experiments, seconds): (Vec<_>, Vec<_>) =
                selection.choose(pass, self.catalog, &self.rates).into_iter().unzip();
            if experiments.is_empty() {
                break;
            }
            self.round += 1;
            let results =
                measure::all(self.run, self.catalog, self.packets, (&experiments, self.round))?;
            let made = results.iter().flatten().filter(|(_, is_new)| *is_new);
            self.simulated_packet_hops += made.map(|it| it.0.totals.data_packet_hops).sum::<u64>();
            let Some(results) = results.into_iter().collect::<Option<Vec<_>>>() else {
                return Ok(false);
            };
            for ((experiment, (measurement, _)), seconds) in
                experiments.iter().zip(results).zip(seconds)
            {
                selection.spend(measurement.cost());
                self.learn(experiment, &measurement);
                self.measurements.push((measurement, seconds));
            }
            match self.pass() {
                next if next.status == Status::Interrupted => return Ok(false),
                next => *pass = next,
            }
        }
        Ok(true)
    }

    /// The packet-hops of the whole run, and of one iteration of every job.
    fn work(&self, pass: &Pass) -> (f64, f64) {
        let (mut whole, mut one_iteration) = (0.0, 0.0);
        for (id, times) in (0..).zip(&pass.repeats) {
            let (cost, job) = (times * self.catalog[id].cost(), self.catalog[id].key.job);
            whole += cost;
            one_iteration += cost / pass.jobs[job as usize].iteration_ends.len().max(1) as f64;
        }
        (whole, one_iteration)
    }

    fn selection(&self, pass: &Pass) -> Selection {
        let (whole, one_iteration) = self.work(pass);
        let budget = budget(whole, one_iteration);
        let reserve = (WITH_THE_RESERVE * budget).min(most_of(whole)) - budget;
        Selection::new(budget, reserve)
    }

    fn learn(&mut self, experiment: &Experiment, measurement: &Measurement) {
        self.events += measurement.events;
        let transfers = &experiment.transfers;
        match experiment.outage {
            Some((period, _)) => {
                self.rates.add_stall(self.catalog, (period, transfers[0]), measurement.stall)
            }
            None => self.rates.add(
                &Group::new(self.catalog, transfers),
                &measurement.timings,
                measurement.stall.is_none(),
            ),
        }
    }

    fn is_worth_another(&self, pass: &Pass) -> bool {
        let is_uncertain =
            || self.uncertain_shares(pass).iter().any(|&share| share > WORTH_A_LONG_PASS);
        pass.events <= LONG_PASS || !pass.outages.is_empty() || is_uncertain()
    }

    /// For each job: the time that its ranks spent in transfers, times the uncertainty of those, as a share.
    fn uncertain_shares(&self, pass: &Pass) -> Vec<f64> {
        let rank_seconds = pass.rank_seconds(self.catalog);
        let mut shares = vec![0.0; rank_seconds.len()];
        for situation in &pass.situations {
            for ((job, share), timing) in
                situation.shares(self.catalog, &rank_seconds).zip(&situation.timings)
            {
                shares[job] += share * timing.uncertainty;
            }
        }
        shares
    }

    /// How far each job's duration moves when every transfer is slower by its uncertainty. Jobs that
    /// drift against each other can come out the same by chance, so it is at least their uncertain
    /// share. Where that is small and passes are long, twice that share stands for it.
    fn errors(&mut self, pass: &Pass) -> Option<Vec<Option<f64>>> {
        let mut errors = self.uncertain_shares(pass);
        if self.is_worth_another(pass) {
            (self.rates.is_pessimistic, self.round) = (true, self.round + 1);
            let slower = Some(self.pass()).filter(|slower| slower.status != Status::Interrupted)?;
            let times =
                pass.rank_seconds(self.catalog).into_iter().zip(slower.rank_seconds(self.catalog));
            for (error, (expected, slowed)) in
                errors.iter_mut().zip(times).filter(|(_, times)| times.0 > 0.0)
            {
                *error = error.max((slowed / expected - 1.0).abs());
            }
        } else {
            errors.iter_mut().for_each(|error| *error *= 2.0);
        }
        if self.packets.congestion().bytes_to_recover().get() > 0 {
            errors.iter_mut().for_each(|error| *error *= OF_SLOW_RECOVERY);
        }
        Some(
            errors
                .into_iter()
                .zip(&pass.jobs)
                .map(|(error, job)| job.finish.map(|_| error))
                .collect(),
        )
    }
}
