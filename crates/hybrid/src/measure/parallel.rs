//! Makes a round's measurements on all threads, but for those that were kept.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use packetloom_kernel::par_map;

use super::{EVENTS_PER_HOP, Experiment, Measurement};
use crate::catalog::Catalog;
use crate::{Error, PacketLevel, Progress, Run};

const BETWEEN_REPORTS: Duration = Duration::from_millis(50);

/// Each measurement, unless it was interrupted, and whether it was made now.
pub(crate) fn all(
    run: &Run<'_>,
    catalog: &Catalog<'_>,
    packets: &dyn PacketLevel,
    (experiments, round): (&[Experiment], u32),
) -> Result<Vec<Option<(Measurement, bool)>>, Error> {
    let (events, interrupt, threads) = (&AtomicU64::new(0), run.interrupt, run.threads);
    let measure = |(place, experiment): (usize, &Experiment)| {
        let go_on = |more| {
            events.fetch_add(more, Relaxed);
            !interrupt.is_some_and(|flag| flag.load(Relaxed))
        };
        let key = experiment.key(catalog);
        let kept =
            packets.recall(key).filter(|kept| kept.timings.len() == experiment.transfers.len());
        if kept.is_some() || !go_on(0) {
            return (place, Ok(kept.map(|kept| (kept, false))));
        }
        let made = experiment.measure(catalog, packets, &go_on).map_err(Error::Measurement);
        made.iter().flatten().for_each(|measurement| packets.keep(key, measurement));
        (place, made.map(|made| made.map(|measurement| (measurement, true))))
    };
    // The longest go first, so that no thread is left with one at the end.
    let mut longest_first = Vec::from_iter(experiments.iter().enumerate());
    longest_first.sort_by(|a, b| b.1.allowance.total_cmp(&a.1.allowance));
    let allowed = EVENTS_PER_HOP * experiments.iter().map(|it| it.allowance).sum::<f64>();
    // Only this thread may report, so it does not measure.
    let mut results = std::thread::scope(|scope| {
        let (is_working, has_ended) = mpsc::channel::<()>();
        let work = scope.spawn(move || {
            let _until_the_end = is_working;
            par_map(threads, longest_first, measure)
        });
        while has_ended.recv_timeout(BETWEEN_REPORTS) == Err(RecvTimeoutError::Timeout) {
            let share = (events.load(Relaxed) as f64 / allowed).min(1.0);
            run.report(Progress::Measuring { round, count: experiments.len(), share });
        }
        work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    results.sort_by_key(|&(place, _)| place);
    results.into_iter().map(|(_, result)| result).collect()
}
