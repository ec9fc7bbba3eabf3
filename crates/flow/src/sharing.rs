//! Max-min fair rates for jobs that share links.
//!
//! A job's connections advance in step, as a collective's do, so each job has one speed. Fairness
//! is among the jobs' heaviest connections: all speed up together, and a job stops rising when a
//! link that it uses is full.

use packetloom_topology::LinkId;
use rustc_hash::FxHashMap;

use super::{FlowModel, Footprint};

impl FlowModel {
    /// The seconds that each job would need for all its traffic, at the rate that it gets while
    /// all of `jobs` are sending.
    pub fn contended_seconds(&self, jobs: &[&Footprint]) -> Vec<f64> {
        let mut links = self.shared_links(jobs);
        let alone = |job: &Footprint| job.heaviest_bytes / job.alone_s;
        let mut seconds: Vec<f64> = jobs.iter().map(|job| job.alone_s).collect();
        let mut is_rising: Vec<bool> = jobs.iter().map(|job| job.heaviest_bytes > 0.0).collect();
        let mut by_own_limit: Vec<usize> = (0..jobs.len()).filter(|&job| is_rising[job]).collect();
        by_own_limit.sort_by(|&a, &b| alone(jobs[a]).total_cmp(&alone(jobs[b])));
        for next in by_own_limit {
            while is_rising[next] {
                let limits = links.iter().map(SharedLink::rate_limit);
                let rate = limits.fold(alone(jobs[next]), f64::min);
                let mut stopped = Vec::from_iter((rate == alone(jobs[next])).then_some(next));
                for link in links.iter().filter(|link| link.rate_limit() <= rate * (1.0 + 1e-9)) {
                    stopped.extend(link.users.iter().map(|user| user.0));
                }
                for job in stopped {
                    is_rising[job] = false;
                    seconds[job] = seconds[job].max(jobs[job].heaviest_bytes / rate);
                }
                links.retain_mut(|link| link.settle(&is_rising, rate));
            }
        }
        seconds
    }

    /// The links that would be overloaded if every job went as fast as it does alone.
    fn shared_links(&self, jobs: &[&Footprint]) -> Vec<SharedLink> {
        let mut offered: FxHashMap<LinkId, f64> = FxHashMap::default();
        for job in jobs {
            for &(link, bytes) in &job.links {
                *offered.entry(link).or_default() += bytes / job.alone_s;
            }
        }
        offered.retain(|&link, rate| *rate > self.capacity(link) * (1.0 + 1e-9));
        let mut uses = Vec::new();
        for (index, job) in jobs.iter().enumerate() {
            let overloaded = job.links.iter().filter(|(link, _)| offered.contains_key(link));
            uses.extend(overloaded.map(|&(link, bytes)| (link, index, bytes / job.heaviest_bytes)));
        }
        uses.sort_by_key(|&(link, ..)| link);
        let links = uses.chunk_by(|a, b| a.0 == b.0).map(|uses| SharedLink {
            spare: self.capacity(uses[0].0),
            users: uses.iter().map(|&(_, job, weight)| (job, weight)).collect(),
        });
        links.collect()
    }
}

struct SharedLink {
    /// Bytes per second that no stopped job has taken.
    spare: f64,
    /// Each rising job, with its bytes here as a multiple of its heaviest connection's.
    users: Vec<(usize, f64)>,
}

impl SharedLink {
    /// The rate per connection at which the link is full.
    fn rate_limit(&self) -> f64 {
        self.spare / self.users.iter().map(|user| user.1).sum::<f64>()
    }

    /// Takes out the jobs that have just stopped at `rate`, and tells whether any other is left.
    fn settle(&mut self, is_rising: &[bool], rate: f64) -> bool {
        let stopped = self.users.extract_if(.., |user| !is_rising[user.0]);
        self.spare -= rate * stopped.map(|user| user.1).sum::<f64>();
        !self.users.is_empty()
    }
}
