//! The outcome of a run that was worked out by other means than packets.

use std::sync::Arc;

use packetloom_collectives::Message;
use packetloom_topology::LinkId;
use packetloom_units::{Bytes, Time};

use super::outcome::link_records;
use super::{Flows, Outcome, Simulation, Status};
use crate::envelope::Envelope;
use crate::network::Network;
use crate::stats::LinkCount;
use crate::stats::flow_log::{FlowLog, Step};

/// Gathers the records of links and flows for an [`Outcome`].
pub struct Records {
    network: Arc<Network>,
    links: Vec<LinkCount>,
    flows: FlowLog,
    flow_count: u64,
}

/// What crossed a link, and what that met there.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkEstimate {
    /// The payload.
    pub payload: Bytes,
    /// The most that waited for it.
    pub longest_queue: Bytes,
    /// How long it was paused or out of credit.
    pub paused: Time,
}

impl Simulation {
    /// Empty records of its run.
    pub fn records(&self) -> Records {
        let network = Arc::clone(&self.nodes.network);
        Records { network, links: Vec::new(), flows: FlowLog::default(), flow_count: 0 }
    }
}

impl Records {
    /// Adds a link, once. Its packets are taken to be full.
    pub fn add_link(&mut self, link: LinkId, estimate: LinkEstimate) {
        let (sizing, payload_bytes) = (&self.network.sizing, estimate.payload.get());
        let headers = payload_bytes.div_ceil(sizing.mtu.into()) * u64::from(sizing.header);
        self.links.push(LinkCount {
            link,
            payload_bytes,
            wire_bytes: payload_bytes.saturating_add(headers),
            longest_queue: estimate.longest_queue.get(),
            blocked_for: estimate.paused,
            blocked_since: None,
        });
    }

    /// Adds a message of a job that records its flows, and when it was delivered and acknowledged.
    pub fn add_flow(&mut self, job: u32, message: Message, started: Time, ends: [Option<Time>; 2]) {
        let envelope = Envelope { job, message, ordinal: self.flow_count, started, parts: 1 };
        self.flow_count += 1;
        let sent = Step::Sent { dst: message.dst, bytes: message.bytes, rail: message.rail };
        let steps = [(sent, Some(started)), (Step::Delivered, ends[0]), (Step::Acked, ends[1])];
        for (step, time) in steps.into_iter().filter_map(|(step, time)| Some((step, time?))) {
            self.flows.note(&envelope, step, time, self.network.setup.scratch.as_ref());
        }
    }

    /// The outcome of a run that ended at `end`. Its jobs and counts are left for the caller.
    pub fn into_outcome(self, status: Status, end: Time) -> Outcome {
        Outcome {
            status,
            end,
            totals: Default::default(),
            counters: Default::default(),
            jobs: Vec::new(),
            links: link_records(&self.network, &self.links, end),
            flows: Flows::new(&self.network, self.flows, end),
            watched: Default::default(),
            events: 0,
            threads: 1,
            profile: Default::default(),
        }
    }
}
