//! Saying why a run that is not stuck takes far longer than it should.

use packetloom_units::{Bytes, Time};

use super::{JobOutcome, Outcome, Progress, Simulation};
use crate::config::{FlowControl, Job};

/// A job crawls if it takes so many times its bound, and recovery from loss accounts for that.
const TIMES_ITS_BOUND: u64 = 2;
/// A run that is under way crawls if it has resent so many packets for each that it delivered, and
/// so many in all. Trimming alone, at full goodput, can resend about ten.
const RESENT_FOR_EACH: u64 = 20;
const LEAST_RESENT: u64 = 1_000_000;
/// More jobs than this are only counted.
const JOBS_NAMED: usize = 4;

impl Simulation {
    /// Why a run that has come so far crawls, if it does.
    pub fn crawl_so_far(&self, at: &Progress) -> Option<String> {
        let delivered = at.delivered.get().div_ceil(self.nodes.network.sizing.mtu.into());
        let resent = at.retransmitted_packets;
        (resent >= least_resent(delivered)).then(|| {
            let (now, cause) = (at.now, self.cause_of_resends());
            format!(
                "the run crawls: by {now} it has sent {resent} packets again to deliver \
                 {delivered}, {cause}"
            )
        })
    }

    /// A warning for each of the first jobs that crawled, with the cause.
    pub fn crawls(&self, outcome: &Outcome) -> Vec<String> {
        let jobs = self.nodes.network.setup.jobs.iter().zip(&outcome.jobs).zip(&self.bounds);
        let mut warnings = jobs.filter_map(|((job, result), &bound)| {
            let time = result.finish.unwrap_or(outcome.end).saturating_sub(job.start);
            let cause = self.cause_of_crawl(job, result, time, bound)?;
            let (name, took) = (&job.name, if result.finish.is_some() { "took" } else { "ran" });
            Some(format!(
                "job \"{name}\" crawled: it {took} {time} for a bound of {bound}; {cause}"
            ))
        });
        let mut named = Vec::from_iter(warnings.by_ref().take(JOBS_NAMED));
        let more = warnings.count();
        named.extend((more > 0).then(|| format!("{more} more jobs crawled")));
        named
    }

    fn cause_of_crawl(
        &self,
        job: &Job,
        result: &JobOutcome,
        time: Time,
        bound: Time,
    ) -> Option<String> {
        let (network, timeouts) = (&self.nodes.network, result.timeouts);
        let summed = result.summed.get().div_ceil(network.sizing.mtu.into());
        let (resent, delivered) = (result.retransmitted_packets, result.latency.count() + summed);
        let is_late = time >= bound.saturating_mul(TIMES_ITS_BOUND);
        // Many queue pairs can resend or wait at once, so these sums only bound what the job lost.
        let explains = |cost: Time| cost >= time.saturating_sub(bound) / 2;
        let resending = || {
            let bytes = Bytes::new(resent).saturating_mul(network.sizing.largest_packet().into());
            network.rate_of(network.topology.nic_of(job.gpus[0])).time_to_send(bytes)
        };
        let is_hopeless = result.finish.is_none() && resent >= least_resent(delivered);
        if resent > delivered && (is_late || is_hopeless) && explains(resending()) {
            let cause = self.cause_of_resends();
            Some(format!("it sent {resent} packets again to deliver {delivered}, {cause}"))
        } else if timeouts > 0 && is_late && explains(result.timed_out_for) {
            let mean = result.timed_out_for / timeouts;
            Some(format!(
                "its senders had no ACK and waited for `nic.timeout` (timeouts: {timeouts}, of \
                 {mean} on average)"
            ))
        } else {
            None
        }
    }

    fn cause_of_resends(&self) -> String {
        let network = &self.nodes.network;
        let loss = match network.sizing.switch.flow_control {
            FlowControl::Lossy => "as full queues drop them",
            FlowControl::Trim => "as full queues trim them",
            _ => "as they are lost or out of order",
        };
        let recovery = if network.transport.is_selective || self.nodes.models.offload.is_some() {
            ""
        } else {
            " and go-back-N resends all that follow"
        };
        format!("{loss}{recovery}")
    }
}

fn least_resent(delivered: u64) -> u64 {
    LEAST_RESENT.max(delivered.saturating_mul(RESENT_FOR_EACH))
}
