//! An experiment as a run of the packet level: its jobs, its faults, and what is noted of each transfer.

use std::sync::Arc;

use packetloom_collectives::{Message, Steering};
use packetloom_fabric::config::Fault;
use packetloom_fabric::{Job, Setup};
use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Time};

use super::Experiment;
use super::log::Track;
use super::probe::{Log, Part, PartWork, Portion, Probe};
use crate::catalog::{Catalog, Footprint, LEAD_STEPS, Load, Transfer};
use crate::group::Group;

/// A warm-up is meant to take about this long.
pub(crate) const WARM_UP: Time = Time::from_ms(2);
/// Reduction trees are set up by then.
const FIRST_START: Time = Time::from_us(100);
/// A transfer that an outage struck is started at most this long before it.
const BEFORE_AN_OUTAGE: Time = Time::from_us(200);

impl Transfer {
    /// A share of it: as few of its rounds as hold that much, with smaller messages for the rest.
    fn portion(&self, share: f64) -> Portion {
        let all = f64::from(self.rounds.max(1));
        let rounds = if self.is_pipelined() { (share * all - 1e-6).ceil().max(1.0) } else { all };
        Portion { rounds: rounds as u32, scale: (share * all / rounds).min(1.0) }
    }
}

impl Experiment {
    /// When the last member of each transfer starts. Idle time costs nothing, so an outage keeps its own.
    pub(super) fn start(&self, catalog: &Catalog<'_>) -> Time {
        let leads = self.transfers.iter().filter(|&&id| !catalog[id].leads.is_empty());
        let longest_lead = leads.map(|&id| catalog[catalog[id].base].alone).fold(0.0, f64::max);
        match self.outage {
            Some((period, started)) => started.max(
                catalog.network.periods[period as usize].0.start.saturating_sub(BEFORE_AN_OUTAGE),
            ),
            None => {
                let warming =
                    self.warm_up.as_ref().map_or(Time::ZERO, |(_, pause)| WARM_UP * 2 + *pause);
                (FIRST_START + warming).saturating_add(Time::from_secs_f64(longest_lead))
            }
        }
    }

    /// An outage is met as it happened. Otherwise the links stay in the transfers' state throughout.
    pub(super) fn faults(&self, catalog: &Catalog<'_>) -> Vec<Fault> {
        let network = catalog.network;
        if self.outage.is_some() {
            return network.setup.faults.clone();
        }
        let state = &network.states[catalog[self.transfers[0]].key.state as usize];
        let on = |link| Fault::on_cable(network.topology(), link);
        // A fault acts on both directions of its cable.
        let is_first = |link: LinkId| link < network.topology().reverse(link);
        let rates = state.model.conditions().link_rates.iter().filter(|it| is_first(it.0)).map(
            |&(link, rate)| {
                let mut fault = on(link);
                (fault.down, fault.rate) =
                    (rate.as_bps() == 0, Some(rate).filter(|rate| rate.as_bps() > 0));
                fault
            },
        );
        let losses = state.losses.iter().filter(|it| is_first(it.0)).map(|&(link, loss)| {
            let mut fault = on(link);
            fault.loss = Some(loss);
            fault
        });
        rates.chain(losses).collect()
    }

    pub(super) fn tracks(&self, catalog: &Catalog<'_>) -> Vec<Track> {
        let track = |(number, fair): (usize, f64)| {
            let (id, scale) = (self.transfers[number], self.scales[number]);
            let (transfer, mut connections) = (&catalog[id], Vec::new());
            let members = catalog.members(transfer.key);
            if transfer.is_pipelined() && scale == 1.0 {
                let mut footprint = Footprint::new(catalog, transfer.key, &members);
                let all = (0..members.len())
                    .flat_map(|member| footprint.of_each(catalog, transfer.key, member));
                let crosses = |loads: &[Load]| {
                    loads.iter().any(|it| catalog.network.link_of(it.resource).is_some())
                };
                let paced = all.filter(|(_, loads)| crosses(loads) == transfer.crosses_fabric());
                connections.extend(paced.map(|(connection, loads)| (connection.total, loads)));
            }
            let mut track =
                Track::new(catalog.call(transfer.key).map_or(1, |_| members.len()), connections);
            (track.scale, track.latency) = (scale, transfer.latency.as_secs_f64());
            (track.fair, track.fill) = (fair, transfer.fill + track.latency);
            // What the pipeline takes to fill with empty messages does not shrink.
            let gpus = &catalog.network.setup.jobs[transfer.key.job as usize].gpus;
            let delay = |it: &Message| {
                catalog.network.idle_time(catalog.network.way(gpus, it), Bytes::ZERO)
            };
            let empty =
                catalog.call(transfer.key).map(|(plan, call)| plan.empty_fill(call, &delay));
            let empty = empty.map_or(track.latency, Time::as_secs_f64).min(track.fill);
            track.shrunken_fill = empty + transfer.portion(scale).scale * (track.fill - empty);
            let most = self.uses[number].map(|uses| (f64::from(uses) / scale).ceil() as usize);
            track.most_repeats = if self.is_repeatable() { 1 } else { most.unwrap_or(usize::MAX) };
            track
        };
        let fair = Group::new(catalog, &self.transfers).fair_seconds();
        fair.into_iter().enumerate().map(track).collect()
    }

    /// Whether a second repeat would only show the first again.
    fn is_repeatable(&self) -> bool {
        self.outage.is_some() || (self.scales == [1.0] && self.uses[0].is_none_or(|uses| uses == 1))
    }

    /// The run, and the index in the whole run of each of its jobs.
    pub(super) fn setup(&self, catalog: &Catalog<'_>, log: &Log) -> (Setup, Vec<u32>) {
        let whole = catalog.network.setup;
        let keys = self.transfers.iter().map(|&id| catalog[id].key);
        let mut indices =
            Vec::from_iter(keys.flat_map(|key| [catalog.holders(key), &[key.job]].concat()));
        // Trees go to jobs in the order of their starts.
        indices.sort_by_key(|&job| (whole.jobs[job as usize].start, job));
        indices.dedup();
        let job = |&index: &u32| {
            let own = (0..).zip(&self.transfers).filter(|(_, id)| catalog[**id].key.job == index);
            let parts =
                own.map(|(number, _)| (number, self.part(catalog, number as usize))).collect();
            let probe = Probe::new(catalog.plan(index, 0), parts, sums_of(catalog, index), log);
            let original = &whole.jobs[index as usize];
            let mut job = Job::new(&original.name, original.gpus.clone(), Arc::new(probe));
            job.class = original.class;
            job
        };
        let mut setup = Setup::new(Arc::clone(&whole.topology));
        (setup.seed, setup.signal_delay, setup.checks_routes) =
            (whole.seed, whole.signal_delay, false);
        (setup.switch, setup.nic, setup.routing) =
            (whole.switch.clone(), whole.nic.clone(), whole.routing.clone());
        setup.switch.classes = classes_of(whole);
        (setup.jobs, setup.faults) = (indices.iter().map(job).collect(), self.faults(catalog));
        (setup, indices)
    }

    fn part(&self, catalog: &Catalog<'_>, number: usize) -> Part {
        let (transfer, scale) = (&catalog[self.transfers[number]], self.scales[number]);
        let work = match (catalog.call(transfer.key), transfer.key.work.message()) {
            (Some((plan, call)), _) => {
                // The engine itself stops a transfer while its window is closed.
                let mut steering: Steering = plan.steering().clone();
                steering.window = None;
                PartWork::Call(plan.steered(Arc::new(steering)), call)
            }
            (_, message) => PartWork::Message(message.expect("only schedules are measured")),
        };
        let step = scale * catalog[transfer.base].alone / f64::from(LEAD_STEPS);
        let lead = |&lead: &u8| Time::from_secs_f64(f64::from(lead) * step);
        Part {
            work,
            members: catalog.members(transfer.key),
            warm_up: self
                .warm_up
                .as_ref()
                .map(|(shares, _)| (FIRST_START, transfer.portion(shares[number]))),
            start: self.start(catalog),
            leads: transfer.leads.iter().map(lead).collect(),
            portion: transfer.portion(scale),
            period: self.periods[number],
            drains: transfer.drains,
            repeats: !self.is_repeatable(),
        }
    }
}

/// All of a job's sums, in the order of their senders.
pub(super) fn sums_of(catalog: &Catalog<'_>, job: u32) -> Arc<Vec<Message>> {
    let (workload, mut sums) = (&catalog.network.setup.jobs[job as usize].workload, Vec::new());
    for rank in 0..if workload.has_sums() { workload.ranks() } else { 0 } {
        workload.demands(rank, &mut |message| sums.extend(message.sum.map(|_| *message)));
    }
    Arc::new(sums)
}

/// A measurement has only some of the jobs, but its switches have the classes of them all.
pub(super) fn classes_of(whole: &Setup) -> Option<u8> {
    let of_job = |job: &Job| job.class.saturating_add(job.extra_classes).saturating_add(1);
    whole.switch.classes.or(whole.jobs.iter().map(of_job).max())
}
