//! The hosts that backfill has reserved, and what they leave for another job at each later time.

use packetloom_topology::HostId;

use crate::queue::Release;
use packetloom_placement::{Cluster, Request};

/// A job that has outrun its expected end is taken to end this soon.
const OVERRUN_S: f64 = 1.0;

/// Backfill's table of reservations, made anew at each instant.
pub(crate) struct Reservations {
    now_s: f64,
    /// The GPUs of each host.
    sizes: Vec<u32>,
    /// The hosts that had a GPU free at `now_s`.
    open: Vec<HostId>,
    reservations: Vec<Reservation>,
    /// Places in `reservations`.
    by_start: Vec<usize>,
    by_end: Vec<usize>,
}

/// Whole hosts, however few GPUs the job has on them.
struct Reservation {
    start_s: f64,
    end_s: f64,
    hosts: Vec<HostId>,
}

/// What a job can use of a host. It cannot start before that adds up to its size.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Need {
    gpus: u32,
    /// A partly used host is of use if it has `least` GPUs free, and gives at most `most`.
    least: u32,
    most: u32,
    /// The hosts that it is tied to, if it is, in order.
    only: Vec<HostId>,
}

impl Need {
    pub fn of(request: &Request, cluster: &Cluster, keeps_logged_hosts: bool) -> Self {
        let (gpus, server_gpus) = (request.gpus, cluster.server_gpus());
        let mut only = if keeps_logged_hosts { request.logged_hosts.clone() } else { Vec::new() };
        only.sort_unstable();
        let (least, most) = match request.hosts {
            _ if keeps_logged_hosts => (1, gpus),
            Some(hosts) => (gpus.div_ceil(hosts), gpus.div_ceil(hosts)),
            None => ((gpus - 1) % server_gpus + 1, gpus),
        };
        Self { gpus, least, most, only }
    }

    fn of_host(&self, host: HostId, free: u32, size: u32) -> u32 {
        let is_allowed = || self.only.is_empty() || self.only.binary_search(&host).is_ok();
        if (free >= self.least || free == size) && is_allowed() { free.min(self.most) } else { 0 }
    }
}

impl Reservations {
    pub fn new(cluster: &Cluster, now_s: f64) -> Self {
        Self {
            now_s,
            sizes: cluster.sizes().to_vec(),
            open: cluster.idle_hosts().chain(cluster.used_hosts(1)).collect(),
            reservations: Vec::new(),
            by_start: Vec::new(),
            by_end: Vec::new(),
        }
    }

    pub fn reserve(&mut self, hosts: Vec<HostId>, start_s: f64, duration_s: f64) {
        let (all, end_s) = (&self.reservations, (start_s + duration_s).max(start_s.next_up()));
        let at = self.by_start.partition_point(|&other| all[other].start_s <= start_s);
        self.by_start.insert(at, all.len());
        let at = self.by_end.partition_point(|&other| all[other].end_s <= end_s);
        self.by_end.insert(at, all.len());
        self.reservations.push(Reservation { start_s, end_s, hosts });
    }

    /// What a job with `need` could have for `duration_s`, from `from_s` and then from later times.
    pub fn search<'a>(
        &'a self,
        need: &'a Need,
        duration_s: f64,
        from_s: f64,
        cluster: &Cluster,
        releases: &'a [Release],
    ) -> Search<'a> {
        let free = cluster.free_on_hosts().to_vec();
        let usable =
            |host: &HostId| need.of_host(*host, free[host.index()], self.sizes[host.index()]);
        let past = self.by_end.partition_point(|&at| self.reservations[at].end_s <= from_s);
        let mut search = Search {
            table: self,
            need,
            duration_s,
            time_s: from_s,
            first_s: from_s,
            releases,
            starts: &self.by_start,
            ends: &self.by_end[past..],
            usable: self.open.iter().map(usable).sum(),
            reserved: vec![0; free.len()],
            available: free.clone(),
            free,
        };
        search.go_to(from_s);
        search
    }
}

/// Goes through the times at which a job's chances improve: a running job or a reservation ends.
pub(crate) struct Search<'a> {
    table: &'a Reservations,
    need: &'a Need,
    duration_s: f64,
    /// When the job would start.
    pub time_s: f64,
    first_s: f64,
    /// What is yet to come.
    releases: &'a [Release],
    starts: &'a [usize],
    ends: &'a [usize],
    /// By host: the GPUs that no running job has by then, and the reservations that the job would meet.
    free: Vec<u32>,
    reserved: Vec<u32>,
    /// By host: the free GPUs, unless it is reserved.
    pub available: Vec<u32>,
    usable: u32,
}

impl Search<'_> {
    /// Moves on until enough GPUs are available. False if that is after `last_s`, or never.
    pub fn find_room(&mut self, last_s: f64) -> bool {
        while self.time_s <= last_s && self.usable < self.need.gpus {
            let next_s = self.next_s();
            if next_s > last_s {
                self.time_s = next_s;
                return false;
            }
            self.go_to(next_s);
        }
        self.time_s <= last_s
    }

    /// Infinite if nothing more ends.
    pub fn next_s(&self) -> f64 {
        let release = self.releases.first().map_or(f64::INFINITY, |it| self.release_s(it));
        self.ends.first().map_or(release, |&at| self.table.reservations[at].end_s.min(release))
    }

    pub fn go_to(&mut self, time_s: f64) {
        let reservations = &self.table.reservations;
        self.time_s = time_s;
        while let [release, later @ ..] = self.releases
            && self.release_s(release) <= time_s
        {
            self.releases = later;
            self.free[release.host.index()] += release.gpus;
            self.recount(release.host);
        }
        while let [at, later @ ..] = self.starts
            && reservations[*at].start_s < (time_s + self.duration_s).max(time_s.next_up())
        {
            self.starts = later;
            if reservations[*at].end_s > self.first_s {
                self.count(&reservations[*at].hosts, 1);
            }
        }
        while let [at, later @ ..] = self.ends
            && reservations[*at].end_s <= time_s
        {
            self.ends = later;
            self.count(&reservations[*at].hosts, -1);
        }
    }

    fn release_s(&self, release: &Release) -> f64 {
        if release.time_s > self.table.now_s {
            release.time_s
        } else {
            self.table.now_s + OVERRUN_S
        }
    }

    fn count(&mut self, hosts: &[HostId], change: i32) {
        for &host in hosts {
            let reserved = &mut self.reserved[host.index()];
            *reserved = reserved.wrapping_add_signed(change);
            self.recount(host);
        }
    }

    #[inline]
    fn recount(&mut self, host: HostId) {
        let at = host.index();
        let after = if self.reserved[at] == 0 { self.free[at] } else { 0 };
        let before = std::mem::replace(&mut self.available[at], after);
        if after != before {
            let usable = |free| self.need.of_host(host, free, self.table.sizes[at]);
            self.usable = self.usable + usable(after) - usable(before);
        }
    }
}
