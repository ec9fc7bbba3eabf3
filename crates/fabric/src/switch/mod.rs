//! Switches. A model decides how packets wait and which leaves next; its [`Chassis`] does the rest:
//! routing, flow control, the buffer's accounts, ECN, telemetry and faults.
//!
//! [`SharedBuffer`] is a whole model in under a hundred lines, and uses only what is public here.

mod chassis;
mod detours;
mod input_queued;
mod islip;
mod node;
mod queue_reports;
mod shared_buffer;
mod stage;

use std::fmt::Debug;

use packetloom_topology::PortId;

use crate::config::Setup;
use crate::packet::Packet;
use crate::stats::Counters;

pub use crate::network::Frame;
pub use crate::packet::Queues;
pub use chassis::Chassis;
pub use input_queued::InputQueued;
pub use node::BuiltSwitch;
pub use shared_buffer::{Scheduling, SharedBuffer};
pub use stage::{Held, Stage, StageContext, StageModel};

/// A kind of switch with its parameters. It makes each switch of the fabric.
pub trait SwitchModel: Debug + Send + Sync {
    /// Makes one switch: `frame.fit(YourSwitch::new(…))`.
    fn build(&self, frame: Frame) -> BuiltSwitch;

    /// Refuses bad parameters, or a run in which this model makes no sense, saying why.
    fn check(&self, _setup: &Setup) -> Result<(), String> {
        Ok(())
    }
}

/// The queues and the scheduler of one switch.
///
/// It sees data packets, already routed. ACKs and other control frames go round it, unless
/// `ack_priority` is off.
pub trait Switch: Send + 'static {
    /// Whether all that [`Self::on_packet`] does with a packet whose port is
    /// [clear](Chassis::is_clear) is to pass it on. If so, the chassis may do that itself, faster.
    const PASSES_WHEN_CLEAR: bool = false;

    /// A packet has arrived for `egress`. Either [`Chassis::pass`] it on at once, or
    /// [`Chassis::admit`] it and keep it.
    fn on_packet(&mut self, packet: Packet, egress: PortId, chassis: &mut Chassis<'_>);

    /// `port` is free, and one of its [`Chassis::ready_lanes`] has admitted packets. Give it one
    /// with [`Chassis::send`]; or none, and call [`Chassis::wake`] when there is one to give.
    fn on_port_ready(&mut self, port: PortId, chassis: &mut Chassis<'_>);

    /// A timer set with [`Chassis::set_timer`] is due.
    fn on_timer(&mut self, _token: u32, _chassis: &mut Chassis<'_>) {}

    /// Shows every packet that is being kept, with its egress. Each run ends by checking these
    /// against what went in and out, and looks among them for deadlock.
    fn for_each_queued(&self, visit: &mut dyn FnMut(PortId, &Packet));

    /// The switch is about to be busy: a chance to call [`Queues::prefetch`]. It affects only speed.
    fn warm_up(&self) {}

    /// Adds the model's own statistics, at the end of the run.
    fn report(&self, _counters: &mut Counters) {}
}
