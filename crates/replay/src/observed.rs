//! Takes out of logged durations the slowdown that the logged placements already put in them.

use crate::admission::Admitted;
use crate::contention::Contention;
use crate::measurer::Measurer;
use crate::traffic::TrafficModel;
use crate::{ReplayError, Result};
use packetloom_placement::policies::AsLogged;
use packetloom_placement::{Decision, JobId, Placer};

/// Walks the logged starts and ends, and sums each job's progress at the speed that it then had.
pub(crate) fn divide_out(
    admitted: &mut Admitted,
    traffic_model: &TrafficModel,
    measurer: &mut Measurer,
) -> Result<()> {
    let mut placer = Placer::new(traffic_model.cluster.clone(), &AsLogged::default(), 0);
    let mut contention = Contention::new(traffic_model.cluster.topology().link_count());
    let mut lost = vec![LostTime { since_s: 0.0, slowdown: 1.0, lost_s: 0.0 }; admitted.jobs.len()];
    let mut overlaps = 0;
    for instant in timeline(admitted)?.chunk_by(|a, b| a.0 == b.0) {
        let now_s = instant[0].0;
        for &(_, is_start, id) in instant {
            let index = id.0 as usize;
            if !is_start {
                lost[index].change(now_s, 1.0);
                placer.release(id);
                contention.remove(id);
                continue;
            }
            let request = traffic_model.request(id, &admitted.jobs[index])?;
            if let Decision::Place(gpus) = placer.propose(&request) {
                traffic_model
                    .route(&request, &admitted.jobs[index], &gpus, now_s)?
                    .into_iter()
                    .for_each(|job| contention.add(job));
                placer.start(request, gpus)?;
            } else {
                overlaps += 1;
            }
        }
        contention.settle(traffic_model);
        let sets = contention.take_changed();
        for (set, slowdowns) in sets.iter().zip(measurer.slowdowns(&sets, None)?) {
            for (job, slowdown) in set.iter().zip(slowdowns) {
                lost[job.id.0 as usize].change(now_s, slowdown);
            }
        }
    }
    admitted.jobs.iter_mut().zip(lost).for_each(|(job, pace)| job.ideal_s -= pace.lost_s);
    if overlaps > 0 {
        admitted.warnings.push(format!(
            "{overlaps} jobs did not fit on their logged hosts at their logged start, and keep \
             their logged duration"
        ));
    }
    Ok(())
}

/// Each start (true) and end (false) in order. At one instant the ends come first.
fn timeline(admitted: &Admitted) -> Result<Vec<(f64, bool, JobId)>> {
    let mut events = Vec::new();
    for (id, job) in (0..).map(JobId).zip(&admitted.jobs) {
        let start_s = job.logged_start_s.ok_or_else(|| {
            let name = &job.name;
            ReplayError::Input(format!(
                "`durations = \"observed\"` needs start times, and job \"{name}\" has none"
            ))
        })?;
        events.extend([
            (start_s, true, id),
            ((start_s + job.ideal_s).max(start_s.next_up()), false, id),
        ]);
    }
    events.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    Ok(events)
}

#[derive(Clone)]
struct LostTime {
    since_s: f64,
    slowdown: f64,
    /// The time lost to the network so far.
    lost_s: f64,
}

impl LostTime {
    fn change(&mut self, now_s: f64, slowdown: f64) {
        self.lost_s += (now_s - self.since_s) * (1.0 - 1.0 / self.slowdown);
        (self.since_s, self.slowdown) = (now_s, slowdown);
    }
}
