//! Which running jobs share links, directly or through others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::traffic::{RoutedJob, TrafficModel};
use packetloom_placement::JobId;

/// Jobs that can affect each other and no other job, in order of their first GPU.
pub(crate) type JobSet = Arc<[Arc<RoutedJob>]>;

#[derive(Clone)]
pub(crate) struct Contention {
    /// The jobs on each link.
    users: Vec<Vec<JobId>>,
    jobs: BTreeMap<JobId, (Arc<RoutedJob>, BTreeSet<JobId>)>,
    /// Jobs that have gained or lost a neighbour since the sets were last taken.
    touched: BTreeSet<JobId>,
    /// Since the last settling.
    added: BTreeSet<JobId>,
    has_changed: bool,
}

impl Contention {
    pub fn new(links: u32) -> Self {
        Self {
            users: vec![Vec::new(); links as usize],
            jobs: BTreeMap::new(),
            touched: BTreeSet::new(),
            added: BTreeSet::new(),
            has_changed: false,
        }
    }

    pub fn add(&mut self, job: Arc<RoutedJob>) {
        let mut neighbours = BTreeSet::new();
        for (link, _) in &job.footprint.links {
            neighbours.extend(&self.users[link.index()]);
            self.users[link.index()].push(job.id);
        }
        for &neighbour in &neighbours {
            self.jobs.entry(neighbour).and_modify(|(_, theirs)| _ = theirs.insert(job.id));
        }
        self.touched.insert(job.id);
        self.added.insert(job.id);
        self.has_changed = true;
        self.jobs.insert(job.id, (job, neighbours));
    }

    pub fn remove(&mut self, id: JobId) {
        let Some((job, neighbours)) = self.jobs.remove(&id) else { return };
        for (link, _) in &job.footprint.links {
            self.users[link.index()].retain(|&user| user != id);
        }
        for neighbour in neighbours {
            self.jobs.entry(neighbour).and_modify(|(_, theirs)| _ = theirs.remove(&id));
            self.touched.insert(neighbour);
        }
        self.touched.remove(&id);
        self.has_changed = true;
    }

    /// The jobs that share a link with this one.
    pub fn neighbours(&self, id: JobId) -> BTreeSet<JobId> {
        self.jobs.get(&id).map(|(_, neighbours)| neighbours.clone()).unwrap_or_default()
    }

    /// Lets the provider move jobs to other paths, if any has come or gone since the last
    /// call. Returns the jobs that are new or have moved.
    pub fn settle(&mut self, traffic_model: &TrafficModel) -> Vec<Arc<RoutedJob>> {
        if std::mem::take(&mut self.has_changed) {
            for moved in traffic_model.steer(self.jobs.values().map(|(job, _)| job)) {
                self.remove(moved.id);
                self.add(moved);
            }
            self.has_changed = false;
        }
        let added = std::mem::take(&mut self.added);
        added.iter().filter_map(|id| Some(Arc::clone(&self.jobs.get(id)?.0))).collect()
    }

    /// The sets that differ from what they were at the last call.
    pub fn take_changed(&mut self) -> Vec<JobSet> {
        let mut sets = Vec::new();
        while let Some(first) = self.touched.pop_first() {
            let (mut reached, mut open) = (BTreeSet::from([first]), vec![first]);
            while let Some(id) = open.pop() {
                open.extend(self.jobs[&id].1.iter().filter(|&&other| reached.insert(other)));
                self.touched.remove(&id);
            }
            let mut set: Vec<_> = reached.iter().map(|id| Arc::clone(&self.jobs[id].0)).collect();
            set.sort_by_key(|job| job.gpus[0]);
            sets.push(set.into());
        }
        sets
    }
}
