//! The `packetloom` command with a switch model that goes wrong, for tests of how a run then ends.

use packetloom::fabric::Packet;
use packetloom::fabric::switch::{BuiltSwitch, Chassis, Frame, Switch, SwitchModel};
use packetloom::topology::PortId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A switch that loses every packet without a word.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Faulty {
    /// Panics instead.
    panics: bool,
}

impl SwitchModel for Faulty {
    fn build(&self, frame: Frame) -> BuiltSwitch {
        frame.fit(self.clone())
    }
}

impl Switch for Faulty {
    fn on_packet(&mut self, _: Packet, _: PortId, _: &mut Chassis<'_>) {
        assert!(!self.panics, "the switch has broken down");
    }

    fn on_port_ready(&mut self, _: PortId, _: &mut Chassis<'_>) {}

    fn for_each_queued(&self, _: &mut dyn FnMut(PortId, &Packet)) {}
}

fn main() -> std::process::ExitCode {
    packetloom::main(packetloom::Registry::default().with_switch::<Faulty>("faulty"))
}
