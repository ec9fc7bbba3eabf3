//! The contract between what a job does and the network that carries it.

use std::sync::Arc;

use packetloom_units::Time;
use serde::{Deserialize, Serialize};

use crate::{Boundary, CommunicatorId, Handshake, Message, PlannedSchedule, Rank, Steering};

/// What one placed job does. Any rank's program can be made alone, on any thread.
pub trait Workload: Send + Sync {
    /// How many ranks take part.
    fn ranks(&self) -> u32;

    /// The program of `rank`, not yet started.
    fn program(&self, rank: Rank) -> Box<dyn RankProgram>;

    /// The traffic that `src` sends over the whole job, without running it. Calls may merge the
    /// messages of one connection; only the ends, `connection`, `rail`, `path` and `bytes` have
    /// meaning, and whether there is a `slot`.
    fn demands(&self, src: Rank, visit: &mut dyn FnMut(&Message));

    /// Every message that has a `row`, in that order, so that one never sent is still reported.
    fn listed_flows(&self, _visit: &mut dyn FnMut(&Message)) {}

    /// Those of them that are reported for a run that ends `elapsed` after the job's start, or
    /// with `None` before it. A workload that draws its flows as they fall due may leave out those that never did.
    fn listed_flows_by(&self, _elapsed: Option<Time>, visit: &mut dyn FnMut(&Message)) {
        self.listed_flows(visit);
    }

    /// What the compute of `rank` contributes to a lower bound on the job's duration.
    fn compute_bound(&self, _rank: Rank) -> ComputeBound {
        ComputeBound::default()
    }

    /// Whether any of its messages is part of a [`Sum`](crate::Sum).
    fn has_sums(&self) -> bool {
        false
    }

    /// Whether any of its ranks may [notify](Transport::notify) another. A run is faster if none does.
    fn notifies(&self) -> bool {
        true
    }

    /// Itself, if it is a schedule, whose collectives can be steered.
    fn as_planned(&self) -> Option<&PlannedSchedule> {
        None
    }
}

/// A rank's compute over the whole job. The job lasts at least `critical_path`, and at least
/// `silent` plus the time that the rank's own demands take to leave it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ComputeBound {
    /// How long the rank would take if communication were free.
    pub critical_path: Time,
    /// The part of that during which none of its messages can be under way.
    pub silent: Time,
}

impl ComputeBound {
    /// From its parts.
    pub fn new(critical_path: Time, silent: Time) -> Self {
        Self { critical_path, silent }
    }
}

/// One rank's state machine. No callback is ever made from inside a [`Transport`] call.
pub trait RankProgram: Send {
    /// The job has started.
    fn on_start(&mut self, transport: &mut dyn Transport);

    /// The last byte of `message` has reached this rank. Never called before `on_start`.
    fn on_received(&mut self, message: &Message, transport: &mut dyn Transport);

    /// The message sent with `token` has been acknowledged in full.
    fn on_acked(&mut self, token: u64, transport: &mut dyn Transport);

    /// The time asked for with `token` has come.
    fn on_wake(&mut self, token: u64, transport: &mut dyn Transport);

    /// Another rank, or this one, has called [`Transport::notify`] with `token`.
    fn on_notified(&mut self, _token: u64, _transport: &mut dyn Transport) {}

    /// Another rank has sent this one a [handshake](Transport::handshake).
    fn on_handshake(&mut self, _handshake: Handshake, _transport: &mut dyn Transport) {}

    /// This rank's part in the collective that was [carried](Transport::carry) with `token` is over.
    fn on_carried(&mut self, _token: u64, _transport: &mut dyn Transport) {}

    /// Many calls are about to come. It may read what they will need, so that the cache misses
    /// overlap. It changes nothing but speed.
    fn warm_up(&self) {}

    /// Whether nothing is left to start, to compute or to receive. Sends may be unacknowledged.
    fn is_finished(&self) -> bool;

    /// For a stuck run: the operation that cannot go on and whom it waits for, as a phrase that
    /// follows "rank 3", such as "waits in `l2: recv 4096b` for rank 0".
    fn waiting_for(&self) -> String;

    /// Starts no further collective until [`RankProgram::steer`], and tells how far it has come.
    /// It may be called before `on_start`.
    fn hold(&mut self) -> Boundary {
        Boundary::default()
    }

    /// Ends a hold. The collectives from `boundary` on follow `steering`. Every rank of the job
    /// gets the same two, and the boundary is past the answers of them all.
    fn steer(
        &mut self,
        _steering: &Arc<Steering>,
        _boundary: &Boundary,
        _transport: &mut dyn Transport,
    ) {
    }
}

/// What a rank program can ask of the machine that it runs on.
pub trait Transport {
    /// The simulated time.
    fn now(&self) -> Time;

    /// Starts sending `message`, whose `src` is this rank.
    fn send(&mut self, message: Message, token: u64);

    /// Asks for [`RankProgram::on_wake`] at `time`, or at once if that has passed.
    fn wake_at(&mut self, time: Time, token: u64);

    /// Asks for [`RankProgram::on_wake`] once this rank's GPU has done work that usually takes
    /// `duration`. The `token` also picks its jitter, so each operation should have its own.
    fn compute(&mut self, duration: Time, token: u64) {
        self.wake_at(self.now().saturating_add(duration), token);
    }

    /// Tells `rank` something that a trace treats as instant. It uses no link: it takes no time
    /// within a scale-up domain, and the run's signal delay between two.
    fn notify(&mut self, rank: Rank, token: u64);

    /// Carries `handshake` to its rank, as fast as an empty message on idle links. Returns false if
    /// it carries none, and the sender then waits for no answer.
    fn handshake(&mut self, _handshake: Handshake) -> bool {
        false
    }

    /// Offers it a collective whole: the communicator's distinct call numbered `kind`. Returns false
    /// if it carries only messages, and the program then sends those.
    fn carry(&mut self, _communicator: CommunicatorId, _kind: u32, _token: u64) -> bool {
        false
    }

    /// Records progress at the present time.
    fn reach(&mut self, milestone: Milestone);

    /// For whoever watches this rank: the operation with this number `begins`, or else has ended.
    fn note(&mut self, _operation: u32, _begins: Option<&dyn std::fmt::Display>) {}

    /// For whoever watches pipelines: a stretch of the first iteration of a stage's first rank.
    fn spend(&mut self, _span: Span) {}
}

/// A time during which a pipeline stage did one thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// The stage's number.
    pub stage: u32,
    /// When it began.
    pub start: Time,
    /// When it ended.
    pub end: Time,
    /// What the time counts as.
    pub activity: Activity,
    /// For compute: the pass that it belongs to, if any.
    pub pass: Option<Pass>,
}

/// One way through a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Pass {
    /// From the inputs to the loss.
    Forward,
    /// Back from it, with the gradients.
    Backward,
}

/// Progress that the results report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Milestone {
    /// Some compute has ended. A job finishes with its last compute or its last delivered byte.
    ComputeEnded,
    /// This rank has ended the iteration with this index, from 0.
    IterationEnded(u32),
    /// This rank spent so much of the iteration that is ending on an activity.
    Spent(Activity, Time),
}

/// What a rank of a training job spends time on. Communication counts only while it is exposed,
/// that is, while the rank computes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Activity {
    /// Computing.
    Compute,
    /// Tensor-parallel collectives.
    Tensor,
    /// Waiting for another pipeline stage: the transfers and the bubble.
    Pipeline,
    /// Data-parallel collectives.
    Data,
    /// Expert-parallel collectives.
    Expert,
    /// Context-parallel exchanges.
    Context,
    /// Communication of a kind that a trace does not state, or waiting for the host.
    Other,
}
