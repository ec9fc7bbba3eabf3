//! The `packetloom` command, with one more switch model.

fn main() -> std::process::ExitCode {
    packetloom::main(packetloom::Registry::default().with_switch::<custom_switch::Fair>("fair"))
}
