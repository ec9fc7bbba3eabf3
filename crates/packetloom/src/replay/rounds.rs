//! A pattern or a list of flows as a job that iterates, which a replay needs and they do not.

use std::sync::Arc;

use packetloom_collectives::{Library, Op, ScheduleBuilder, Script, Workload};
use packetloom_flow::sum_demands;
use packetloom_units::{Bytes, Time};

use crate::error::{Error, Result};
use crate::traffic::{JobSite, Traffic};

/// In each round a rank computes, and then sends and receives its part of the messages.
pub(super) struct Rounds {
    pub messages: Arc<dyn Traffic>,
    /// What the busiest rank sends or receives in a round. The others keep their proportions.
    pub busiest: Bytes,
    pub compute: Time,
    pub iterations: u32,
}

impl Traffic for Rounds {
    fn workload(&self, site: &JobSite<'_>) -> Result<Arc<dyn Workload>> {
        let (workload, ranks) = (self.messages.workload(site)?, site.gpus.len());
        let sums = (0..ranks as u32).flat_map(|src| sum_demands(&*workload, src, |it| it.dst));
        let messages = Vec::from_iter(sums.filter(|message| message.src != message.dst));
        let mut totals = vec![[0.0; 2]; ranks];
        for message in &messages {
            totals[message.src as usize][0] += message.bytes.get() as f64;
            totals[message.dst as usize][1] += message.bytes.get() as f64;
        }
        let scale = self.busiest.get() as f64 / totals.into_iter().flatten().fold(1.0, f64::max);

        let mut scripts = Vec::from_iter((0..ranks).map(|_| {
            let mut script = Script::default();
            (script.add(Op::compute(self.compute)), script)
        }));
        for message in &messages {
            let (src, dst, bytes) = (message.src, message.dst, message.bytes.scaled(scale));
            for (rank, op) in
                [(src, Op::send(dst, bytes, 0)), (dst, Op::receive(Some(src), bytes, Some(0)))]
            {
                let (compute, script) = &mut scripts[rank as usize];
                script.add_after([*compute], op);
            }
        }
        let mut builder = ScheduleBuilder::new(ranks as u32);
        for (rank, (_, script)) in (0..).zip(scripts) {
            builder.assign(&[rank], script).map_err(Error::input)?;
        }
        let mut library = Library::default();
        library.tuning.step_latency = Some(Time::ZERO);
        site.plan(&builder.build().map_err(Error::input)?.repeated(self.iterations), &library)
    }
}
