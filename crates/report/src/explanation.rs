//! Why a job took as long as it did.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Nanos;

/// What held a job back most.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Limit {
    /// The mechanism.
    pub cause: Cause,
    /// How much sooner the job would be done without it.
    #[serde(default)]
    pub gain_ns: Option<Nanos>,
    /// Where it acted on the job: the names of the link's sender and receiver; null if at no
    /// link.
    pub link: Option<[String; 2]>,
    /// The other jobs that had a part in it, the largest first. Empty if the job is within 2% of
    /// its time alone.
    pub shared_with: Vec<String>,
    /// For back-pressure: the congested link that it spread from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub began_at: Option<[String; 2]>,
    /// For a straggler: the name of its host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

impl Limit {
    /// A cause that involves no link and no other job.
    pub fn new(cause: Cause) -> Self {
        Self {
            cause,
            gain_ns: None,
            link: None,
            shared_with: Vec::new(),
            began_at: None,
            host: None,
        }
    }
}

/// A mechanism that can hold a job back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The job's own traffic fills a link.
    Link,
    /// It fills a link together with other jobs.
    SharedLink,
    /// A link is slower than its like.
    SlowLink,
    /// ECMP put too much on one link while an equal one had room.
    HashCollision,
    /// A link waited for credits.
    Credits,
    /// A link was paused by PFC.
    Pauses,
    /// Senders slowed down although the links had room.
    CongestionControl,
    /// Packets were lost and sent again.
    Loss,
    /// The switches had too little room to aggregate.
    AggregationSlots,
    /// A switch's aggregation unit could not take its packets any faster.
    AggregationRate,
    /// One rank computes for much longer than the others, or its GPU is slow.
    Straggler,
    /// Compute takes longer at random, and ranks wait for the last.
    Jitter,
    /// Its ranks compute for most of the time.
    Compute,
    /// Its traffic stays in scale-up domains.
    ScaleUp,
    /// No resource is full: it waits for messages that depend on each other, or for their start.
    Latency,
    /// The stages of a pipeline wait for each other's compute.
    PipelineBubble,
    /// `nic.window` is too small for the round trip.
    Window,
    /// A link was down.
    Fault,
}
