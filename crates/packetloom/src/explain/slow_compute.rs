//! Compute that takes longer than its program says.

use packetloom_report::{Cause, human};
use packetloom_topology::GpuId;

use super::diagnosis::Diagnosis;
use super::evidence::JobView;

/// Names the slowest of the job's GPUs that were slow while it ran.
pub(super) fn slow_gpu(view: &JobView<'_>) -> Option<Diagnosis> {
    let (evidence, job) = (view.evidence, view.summary());
    let (topology, end) =
        (evidence.topology, job.finish_ns.unwrap_or(evidence.summary.sim_time_ns));
    view.workload().as_planned()?;
    let worst_of = |&gpu: &GpuId| {
        let slowdowns = evidence.scenario.compute.slowdowns.get(&gpu)?.iter();
        let met =
            slowdowns.filter(|it| it.factor > 1.0 && it.at < end.0 && it.until > job.start_ns.0);
        Some((gpu, met.map(|it| it.factor).reduce(f64::max)?))
    };
    let slow = Vec::from_iter(view.gpus().iter().filter_map(worst_of));
    let &(gpu, factor) = slow.iter().min_by(|a, b| b.1.total_cmp(&a.1))?;
    let host = topology.host_of_gpu(gpu);
    let mut others = Vec::from_iter(slow.iter().map(|&(gpu, _)| topology.host_of_gpu(gpu)));
    let is_alone = others.iter().filter(|&&other| other == host).count() == 1;
    others.retain(|&other| other != host);
    others.sort_unstable();
    others.dedup();
    let mut name = topology.host_name(host);
    if is_alone && topology.gpus_of(host).len() > 1 {
        name = format!("GPU {} of {name}", gpu.0 - topology.gpus_of(host).start);
    }
    let mut reason = format!("a straggler: compute on {name} takes {factor:.2}× as long");
    if !others.is_empty() {
        reason +=
            &format!(", and is slow on {}", human::counted(others.len() as u64, "other host"));
    }
    Some(Diagnosis { host: Some(host), ..Diagnosis::new(Cause::Straggler, reason) })
}

pub(super) fn jitter(view: &JobView<'_>) -> Option<Diagnosis> {
    let share = view.workload().as_planned().map(|_| view.evidence.scenario.compute.jitter)?;
    let reason = format!("jitter in its compute: server.compute_jitter is {share}");
    (share > 0.0).then(|| Diagnosis::new(Cause::Jitter, reason))
}
