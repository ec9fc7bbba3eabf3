//! A transport at the NIC other than reliable connections.
//!
//! An [`Offload`] is given each message that is part of a [`Sum`](packetloom_collectives::Sum). It
//! sends *datagrams*: data packets that belong to no connection, and that nothing acknowledges or
//! sends again. They take turns at a port with the queue pairs, and obey flow control like them.

use std::fmt::Debug;

use packetloom_collectives::{Message, Rank};
use packetloom_topology::{Device, LinkId, NicId, PortId};
use packetloom_units::{Bytes, Time};

use crate::config::{Fault, FlowControl};
use crate::context::Signal;
use crate::nic::{Nic, NicContext};
use crate::packet::{Header, Note, Packet};
use crate::stats::Counters;
use crate::tasks::Task;
use crate::timer::{LazyTimer, Timer};

pub use crate::envelope::Posted;

/// Makes the offload of each scale-up domain.
pub trait OffloadModel: Debug + Send + Sync {
    /// The offload that serves all NICs of the scale-up domain with this number.
    fn at_domain(&self, domain: u32) -> Box<dyn Offload>;

    /// When the offloads of some domains are woken without having asked. At one instant, this is
    /// after faults and after the start of jobs.
    fn alarms(&self) -> Vec<(u32, Time)> {
        Vec::new()
    }
}

/// The state machine of one scale-up domain. No callback is made from inside a context's method.
pub trait Offload: Send {
    /// A rank has sent a part of a sum. It waits until that is [completed](OffloadContext::complete).
    fn on_posted(&mut self, posted: Posted, host: &mut OffloadContext<'_>);

    /// A turn that `stream` [asked for](OffloadContext::ask_for_turn) has come. Returns the
    /// datagram to send, if there still is one.
    fn on_turn(&mut self, stream: u32, host: &mut OffloadContext<'_>) -> Option<Packet>;

    /// A datagram has reached one of the NICs.
    fn on_datagram(&mut self, packet: Packet, host: &mut OffloadContext<'_>);

    /// A message [sent reliably](OffloadContext::send) has reached a rank of this domain.
    fn on_received(&mut self, _job: u32, _message: &Message, _host: &mut OffloadContext<'_>) {}

    /// The message sent reliably with `token` has been acknowledged.
    fn on_acked(&mut self, _token: u64, _host: &mut OffloadContext<'_>) {}

    /// The program of a rank has finished. This may be said more than once.
    fn on_finished(&mut self, _job: u32, _rank: Rank, _host: &mut OffloadContext<'_>) {}

    /// A time that was [asked for](OffloadContext::wake_by) has come, or an alarm of the model's.
    fn on_wake(&mut self, _host: &mut OffloadContext<'_>) {}

    /// An offload or a stage has signalled this one.
    fn on_note(&mut self, _note: &Note, _host: &mut OffloadContext<'_>) {}

    /// Adds the offload's own statistics, at the end of the run.
    fn report(&self, _counters: &mut Counters) {}
}

/// What an offload can do.
pub struct OffloadContext<'a> {
    pub(crate) io: NicContext<'a>,
    pub(crate) nics: &'a mut [Nic],
    pub(crate) first_nic: u32,
    pub(crate) alarm: &'a mut LazyTimer,
}

impl OffloadContext<'_> {
    /// The simulated time.
    pub fn now(&self) -> Time {
        self.io.context.now()
    }

    /// Joins the line at a port of one of this domain's NICs, for one [`Offload::on_turn`].
    ///
    /// # Panics
    /// If `stream` is 2³⁰ or more.
    #[inline]
    pub fn ask_for_turn(&mut self, stream: u32, nic: NicId, port: PortId, class: u8) {
        let lane = self.io.network.lane_of_class(class);
        let nic = &mut self.nics[(nic.0 - self.first_nic) as usize];
        nic.line_up_stream(stream, port.index(), lane, &mut self.io);
    }

    /// A datagram for [`Offload::on_turn`] to return. Unless a stage takes it, it is routed to `dst`.
    ///
    /// # Panics
    /// If `payload` is more than the MTU.
    pub fn datagram(&self, dst: NicId, payload: Bytes) -> Packet {
        self.io.network.datagram(dst, payload, 0)
    }

    /// Counts a datagram that is sent again among the retransmissions of `job`.
    pub fn count_retransmission(&mut self, job: u32) {
        self.io.context.stats().note_resent(job);
    }

    /// Hands the sum to the rank that posted a part of it. `delivered` is the payload that
    /// datagrams brought it.
    pub fn complete(&mut self, posted: Posted, delivered: Bytes) {
        self.io.tasks.add_now(Task::Summed(posted.into(), delivered), self.io.context);
    }

    /// Gives up, for a reason that the run will end with.
    pub fn fail(&mut self, posted: Posted, cause: &str) {
        let now = self.now();
        self.io.context.stats().note_failed(&posted.envelope(), now, cause);
    }

    /// Sends a message over a reliable connection, from a rank of this domain to the offload of
    /// another rank of `job`.
    ///
    /// # Panics
    /// If the message has no `sum`, which is what marks it as an offload's.
    pub fn send(&mut self, job: u32, message: Message, token: u64) {
        assert!(message.sum.is_some(), "an offload's message must be part of a sum");
        let posted = Posted { job, message, token, started: self.now() };
        self.io.tasks.add_now(Task::SendForOffload(posted.into()), self.io.context);
    }

    /// Sees that [`Offload::on_wake`] is called by `time`. After each call, ask again for what is left.
    pub fn wake_by(&mut self, time: Time) {
        self.alarm.fire_by(time.max(self.now()), Timer::Offload, self.io.context);
    }

    /// Tells the stage of a switch, or the offload of a NIC, something after the run's signal delay.
    pub fn signal(&mut self, to: Device, note: &impl Header) {
        self.io.context.signal(self.io.network.nodes.node_of(to), Signal::Note(Note::new(note)));
    }

    /// Whether a packet can be lost on `link` with no fault: to noise, or for want of room.
    pub fn can_lose(&self, link: LinkId) -> bool {
        let (topology, sizing) = (&self.io.network.topology, &self.io.network.sizing);
        let (cable, back) = (topology.link(link), topology.link(topology.reverse(link)));
        let lacks_headroom = || {
            let needed = sizing.least_headroom(sizing.round_trip_bytes(cable.peer, &back));
            let buffer = sizing.buffer_of(cable.peer);
            sizing.headroom(cable.peer, &back) < needed || buffer.needed > buffer.total
        };
        let flow_control = sizing.switch.flow_control;
        cable.loss > 0.0
            || !flow_control.is_lossless()
            || (flow_control == FlowControl::Pfc && lacks_headroom())
    }

    /// The faults that `link` has at any time of the run.
    pub fn faults_on(&self, link: LinkId) -> &[Fault] {
        self.io.network.faults.on(link)
    }

    /// The links that routes avoid at present, and when that next changes.
    pub fn links_down(&self) -> (&[LinkId], Option<Time>) {
        self.io.network.routes.down_at(self.now())
    }
}
