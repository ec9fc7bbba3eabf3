//! The `packetloom` command, with the built-in models.

fn main() -> std::process::ExitCode {
    packetloom::main(packetloom::Registry::default())
}
