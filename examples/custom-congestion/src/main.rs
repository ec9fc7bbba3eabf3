//! The `packetloom` command, with a switch model and the congestion control that listens to it.

fn main() -> std::process::ExitCode {
    let registry = packetloom::Registry::default().with_switch::<custom_switch::Fair>("fair");
    packetloom::main(registry.with_congestion_control::<custom_congestion::Drain>("drain"))
}
