//! Slurm's backfill: each waiting job in turn either starts now, or has hosts reserved for the
//! earliest time at which it can have them, and later jobs keep off those.
//!
//! Reservations matter only to jobs that could start now, so they are made only when such a job
//! needs them. The same jobs start as if every reservation were made.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::queue::{Queue, after_wait};
use crate::reservations::{Need, Reservations};
use packetloom_placement::Decision;

pub(crate) fn start_jobs(queue: &mut Queue, now_s: f64) -> Result<()> {
    let depth = queue.settings.backfill_depth as usize;
    let free_gpus = queue.cluster().free_gpus();
    if !queue.waiting.iter().skip(1).take(depth).any(|job| job.request.gpus <= free_gpus) {
        return Ok(());
    }
    let mut pass = Pass {
        reservations: Reservations::new(queue.cluster(), now_s),
        now_s,
        last_s: now_s + queue.settings.backfill_window.as_secs_f64(),
        planned: 0,
        bounds: FxHashMap::default(),
        queue,
    };
    let mut place = 1;
    for _ in 0..depth.min(pass.queue.len() - 1) {
        place += usize::from(!pass.try_to_start(place)?);
    }
    Ok(())
}

/// One backfill pass over the queue. Jobs are known by their index in it.
struct Pass<'q, 'a> {
    queue: &'q mut Queue<'a>,
    reservations: Reservations,
    now_s: f64,
    /// The end of the window.
    last_s: f64,
    /// So many of the first jobs have had their turn to reserve.
    planned: usize,
    /// Pairs of a duration and a time: no job of that need and at least that long starts earlier.
    /// Reservations and starts only take room away, so these stay true.
    bounds: FxHashMap<Need, Vec<(f64, f64)>>,
}

impl Pass<'_, '_> {
    fn try_to_start(&mut self, place: usize) -> Result<bool> {
        let job = &self.queue.waiting[place];
        let (gpus, end_s) = (job.request.gpus, self.now_s + job.expected_s);
        if gpus > self.queue.cluster().free_gpus() || !self.may_start_by(place, self.now_s) {
            return Ok(false);
        }
        for earlier in self.planned..place {
            // A job that starts after this one's end matters only by way of one that does not.
            if self.may_start_by(earlier, end_s.next_down().min(self.last_s)) {
                while self.planned <= earlier {
                    self.reserve(self.planned);
                    self.planned += 1;
                }
                if !self.may_start_by(place, self.now_s) {
                    return Ok(false);
                }
            }
        }
        let (need, queue) = (self.need(place), &mut *self.queue);
        let job = &mut queue.waiting[place];
        let (cluster, releases) = (queue.placer.cluster(), &queue.releases);
        let free = self
            .reservations
            .search(&need, job.expected_s, self.now_s, cluster, releases)
            .available;
        let Decision::Place(gpus) = queue.placer.propose_among(job.at(self.now_s), &free) else {
            return Ok(false);
        };
        queue.start(place, gpus, self.now_s)?;
        Ok(true)
    }

    fn need(&self, place: usize) -> Need {
        let (request, placer) = (&self.queue.waiting[place].request, &self.queue.placer);
        Need::of(request, placer.cluster(), placer.keeps_logged_hosts())
    }

    fn bound(&self, need: &Need, duration_s: f64) -> f64 {
        let known = self.bounds.get(need).into_iter().flatten();
        known.filter(|known| known.0 <= duration_s).map(|known| known.1).fold(self.now_s, f64::max)
    }

    fn learn(&mut self, need: Need, duration_s: f64, time_s: f64) {
        let known = self.bounds.entry(need).or_default();
        known.retain(|known| known.0 < duration_s || known.1 > time_s);
        known.push((duration_s, time_s));
    }

    /// Whether the reservations so far leave a job enough GPUs to start by `last_s`.
    fn may_start_by(&mut self, place: usize, last_s: f64) -> bool {
        let (need, duration_s) = (self.need(place), self.queue.waiting[place].expected_s);
        let from_s = self.bound(&need, duration_s);
        if from_s > last_s {
            return false;
        }
        let (cluster, releases) = (self.queue.cluster(), &self.queue.releases);
        let mut search = self.reservations.search(&need, duration_s, from_s, cluster, releases);
        let (has_room, time_s) = (search.find_room(last_s), search.time_s);
        if time_s > from_s {
            self.learn(need, duration_s, time_s);
        }
        has_room
    }

    /// Holds the first place that the policy accepts, if there is one within the window.
    fn reserve(&mut self, place: usize) {
        let (need, duration_s) = (self.need(place), self.queue.waiting[place].expected_s);
        let from_s = self.bound(&need, duration_s);
        if from_s > self.last_s {
            return;
        }
        let Queue { placer, waiting, releases, .. } = &mut *self.queue;
        let mut search =
            self.reservations.search(&need, duration_s, from_s, placer.cluster(), releases);
        search.find_room(self.last_s);
        let (room_s, mut has_waited, mut found) = (search.time_s, false, None);
        while found.is_none() && search.find_room(self.last_s) {
            let request = waiting[place].at(search.time_s);
            request.waited.take_if(|_| has_waited);
            match placer.reserve_among(request, &search.available) {
                Decision::Place(gpus) => {
                    found = Some((placer.cluster().hosts_of(&gpus), search.time_s))
                }
                Decision::Wait(more) if !has_waited => {
                    has_waited = true;
                    search.go_to(after_wait(search.time_s, more));
                }
                _ => search.go_to(search.next_s()),
            }
        }
        if let Some((hosts, start_s)) = found {
            self.reservations.reserve(hosts, start_s, duration_s);
        }
        if room_s > from_s {
            self.learn(need, duration_s, room_s);
        }
    }
}
