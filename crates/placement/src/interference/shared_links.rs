//! The few links that decide the speeds of a set of jobs, and max-min fair shares of them.
//!
//! The shares are those of [`FlowModel::contended_seconds`], but a set needs them hundreds of times.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use packetloom_flow::FlowModel;
use packetloom_topology::LinkId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Sender;

/// How many of its most loaded links each job keeps, beside the worst that it has with each other.
const MOST_LOADED: usize = 4;
const FULL: f64 = 1.0 + 1e-9;

pub(super) struct SharedLinks {
    /// The jobs on each link, with the load that each puts there at full speed.
    links: Vec<Vec<(usize, f64)>>,
    /// The rate of each job's heaviest connection at full speed. Fairness is among those.
    full_rates: Vec<f64>,
    /// Kept between calls only for their memory: the links that are still to fill, each with the
    /// rate at which it would; the rate that each job can reach; whether it has yet to; and
    /// the jobs that just have.
    open: Vec<(usize, f64)>,
    limits: Vec<f64>,
    is_rising: Vec<bool>,
    stopping: Vec<usize>,
}

impl SharedLinks {
    /// `None` if no link is overloaded even while all `jobs` send.
    pub fn of(model: &FlowModel, jobs: &[Sender]) -> Option<Self> {
        let links =
            deciding(if jobs.len() > 1 { overloaded(model, jobs) } else { Vec::new() }, jobs.len());
        let full_rate = |job: &Sender| job.footprint.heaviest_bytes / job.footprint.alone_s;
        (!links.is_empty()).then(|| Self {
            links,
            full_rates: jobs.iter().map(full_rate).collect(),
            open: Vec::new(),
            limits: Vec::new(),
            is_rising: Vec::new(),
            stopping: Vec::new(),
        })
    }

    /// Sets each job's speed, as a share of its speed alone.
    pub fn share(&mut self, is_sending: &[bool], speeds: &mut [f64]) {
        let Self { links, full_rates, open, limits, is_rising, stopping } = self;
        speeds.iter_mut().zip(is_sending).for_each(|(speed, &sends)| *speed = f64::from(sends));
        let load = |users: &[(usize, f64)]| {
            users.iter().map(|&(job, load)| load * speeds[job]).sum::<f64>()
        };
        open.extend(
            (0..links.len()).filter(|&link| load(&links[link]) > FULL).map(|link| (link, 0.0)),
        );
        is_sending.clone_into(is_rising);
        while !open.is_empty() {
            limits.clone_from(full_rates);
            for (link, rate) in open.iter_mut() {
                let (mut spare, mut weight) = (1.0, 0.0);
                for &(job, load) in &links[*link] {
                    match is_rising[job] {
                        true => weight += load / full_rates[job],
                        false => spare -= load * speeds[job],
                    }
                }
                *rate = spare / weight;
                links[*link].iter().for_each(|&(job, _)| limits[job] = limits[job].min(*rate));
            }
            // Limits only rise, so a link that is the limit of all its jobs fills as it is.
            let fills = |&(link, rate): &(usize, f64)| {
                links[link].iter().all(|&(job, _)| !is_rising[job] || limits[job] * FULL >= rate)
            };
            stopping.extend(
                open.iter().filter(|it| fills(it)).flat_map(|it| &links[it.0]).map(|user| user.0),
            );
            for job in stopping.drain(..) {
                if std::mem::take(&mut is_rising[job]) {
                    speeds[job] = limits[job] / full_rates[job];
                }
            }
            (0..limits.len()).for_each(|job| is_rising[job] &= limits[job] < full_rates[job]);
            open.retain(|&(link, _)| links[link].iter().any(|&(job, _)| is_rising[job]));
        }
    }
}

/// The links that `jobs` overload together, the most loaded first, and only one of those alike.
fn overloaded(model: &FlowModel, jobs: &[Sender]) -> Vec<Vec<(usize, f64)>> {
    let uses = || {
        jobs.iter().enumerate().flat_map(|(index, job)| {
            let load = |link, bytes| bytes / job.footprint.alone_s / model.capacity(link);
            job.footprint.links.iter().map(move |&(link, bytes)| (link, index, load(link, bytes)))
        })
    };
    let mut totals: FxHashMap<LinkId, f64> = FxHashMap::default();
    uses().for_each(|(link, _, load)| *totals.entry(link).or_default() += load);
    totals.retain(|_, total| *total > FULL);
    let mut uses = Vec::from_iter(uses().filter_map(|(link, job, load)| {
        Some((Reverse(totals.get(&link)?.to_bits()), link, job, load.to_bits()))
    }));
    uses.sort_unstable();
    let mut seen = FxHashSet::default();
    let links = uses.chunk_by(|a, b| a.1 == b.1);
    let links = links.map(|uses| Vec::from_iter(uses.iter().map(|&(.., job, load)| (job, load))));
    let unpacked = |users: Vec<(usize, u64)>| {
        users.iter().map(|&(job, load)| (job, f64::from_bits(load))).collect()
    };
    links
        .filter(|users| !seen.contains(users) && seen.insert(users.clone()))
        .map(unpacked)
        .collect()
}

/// Large jobs share thousands of `links`. Keeping the worst of each pair is exact while two send.
fn deciding(mut links: Vec<Vec<(usize, f64)>>, jobs: usize) -> Vec<Vec<(usize, f64)>> {
    let (mut kept, mut counts) = (BTreeSet::new(), vec![0; jobs]);
    let mut worst_of_pair: FxHashMap<(usize, usize), (f64, usize)> = FxHashMap::default();
    for (link, users) in links.iter().enumerate() {
        for (place, &(job, load)) in users.iter().enumerate() {
            counts[job] += 1;
            kept.extend((counts[job] <= MOST_LOADED).then_some(link));
            for &(other, more) in users[..place].iter().filter(|user| load + user.1 > FULL) {
                let worst = worst_of_pair.entry((job, other)).or_insert((0.0, link));
                *worst = if load + more > worst.0 * FULL { (load + more, link) } else { *worst };
            }
        }
    }
    kept.extend(worst_of_pair.into_values().map(|(_, link)| link));
    kept.into_iter().map(|link| std::mem::take(&mut links[link])).collect()
}
