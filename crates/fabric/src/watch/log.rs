//! What the probes of one thread have gathered, and the observations that all of it makes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use packetloom_collectives::{Rank, Span};
use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use super::track::{Grid, Track};
use super::{Gauge, Hop, Observations, Operation, Series};
use crate::config::{Setup, Watch};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Log {
    chosen: BTreeMap<Gauge, Track>,
    /// The highest area first.
    hottest: BTreeMap<(Reverse<u128>, Gauge), Track>,
    /// The coarsest that any probe has come to.
    interval: Time,
    pub(crate) hops: Vec<Hop>,
    pub(crate) spans: Vec<(u32, Span)>,
    notes: Vec<((u32, Rank), Time, OperationEdge)>,
}

/// A rank's operation has begun, with this name, or has ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct OperationEdge {
    pub(crate) operation: u32,
    pub(crate) name: Option<String>,
    /// Orders the notes of one rank, whose node may have moved between threads.
    pub(crate) ordinal: u64,
}

impl Log {
    pub(crate) fn add_tracks(
        &mut self,
        tracks: impl Iterator<Item = (Gauge, Track)>,
        grid: Grid,
        watch: &Watch,
    ) {
        self.interval = self.interval.max(grid.interval);
        for (gauge, track) in tracks {
            if !matches!(gauge, Gauge::Queued(link) if !watch.links.contains(&link)) {
                self.chosen.insert(gauge, track);
            } else if let area @ 1.. = track.area(grid.interval) {
                self.hottest.insert((Reverse(area), gauge), track);
                if self.hottest.len() > watch.hottest {
                    self.hottest.pop_last();
                }
            }
        }
    }

    pub(crate) fn add_note(&mut self, rank: (u32, Rank), now: Time, note: OperationEdge) {
        self.notes.push((rank, now, note));
    }

    pub(crate) fn merge(&mut self, mut other: Self) {
        self.chosen.append(&mut other.chosen);
        self.hottest.append(&mut other.hottest);
        self.interval = self.interval.max(other.interval);
        self.hops.append(&mut other.hops);
        self.spans.append(&mut other.spans);
        self.notes.append(&mut other.notes);
    }

    pub(crate) fn into_observations(mut self, setup: &Setup, end: Time) -> Observations {
        let watch = &setup.watch;
        let of_links =
            watch.links.iter().flat_map(|&link| [Gauge::Queued(link), Gauge::Sent(link)]);
        let gauges = of_links.chain((0..watch.flows.len()).map(Gauge::Arrived));
        let chosen = gauges.map(|gauge| (gauge, self.chosen.remove(&gauge).unwrap_or_default()));
        let hottest = self.hottest.into_iter().take(watch.hottest);
        let tracks: Vec<_> =
            chosen.chain(hottest.map(|((_, gauge), track)| (gauge, track))).collect();

        let mut grid = Grid::finest(setup);
        while grid.interval < self.interval || grid.steps_to(end) > grid.most_samples {
            grid = grid.coarser();
        }
        let steps = (0..=grid.steps_to(end)).filter(|_| !tracks.is_empty());
        let times: Vec<Time> = steps.map(|step| grid.instant(step)).collect();
        let sampled = |(gauge, track): (Gauge, Track)| Series {
            gauge,
            values: times.iter().map(|&time| track.at(time)).collect(),
        };
        let series = tracks.into_iter().map(sampled).collect();
        self.hops.sort_unstable();
        self.spans.sort_unstable();
        Observations {
            times,
            series,
            hops: self.hops,
            spans: self.spans,
            operations: operations(self.notes),
        }
    }
}

fn operations(mut notes: Vec<((u32, Rank), Time, OperationEdge)>) -> Vec<Operation> {
    notes.sort_unstable_by_key(|(rank, _, note)| (*rank, note.ordinal));
    let (mut operations, mut open) = (Vec::<Operation>::new(), BTreeMap::new());
    for ((job, rank), time, note) in notes {
        let key = (job, rank, note.operation);
        if let Some(name) = note.name {
            open.insert(key, operations.len());
            operations.push(Operation { job, rank, start: time, end: None, name });
        } else if let Some(index) = open.remove(&key) {
            operations[index].end = Some(time);
        }
    }
    operations
}
