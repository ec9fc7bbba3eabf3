//! The last resort for a command that outgrows its memory: it ends with a message and status 2.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{panic, thread};

use packetloom_memory as memory;
use packetloom_units::Bytes;
use signal_hook::consts::SIGABRT;

use super::terminal;

const STATUS: i32 = 2;
/// What the standard library panics with when it cannot map a thread's stacks.
const NO_STACK: [&str; 2] = ["failed to spawn thread", "failed to allocate an alternative stack"];
/// No process takes memory faster than this in a second.
const FASTEST_GROWTH: Bytes = Bytes::from_mib(4096);

pub(super) fn guard() {
    catch_failed_allocations();
    // Without the thread, only this protection is lost.
    let _ = thread::Builder::new().stack_size(1 << 17).spawn(watch);
}

/// The standard library says "memory allocation of N bytes failed" and aborts, and has no stable
/// hook for that. So an abort that no panic came before is taken to be that one.
fn catch_failed_allocations() {
    let is_sound = Arc::new(AtomicBool::new(true));
    let _ = signal_hook::flag::register_conditional_shutdown(SIGABRT, STATUS, is_sound.clone());
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        if NO_STACK.iter().any(|start| message.starts_with(start)) {
            give_up("the system has no room for another thread", "use fewer --threads");
        }
        is_sound.store(false, SeqCst);
        report(panic);
    }));
}

/// Where memory itself runs out no allocation fails: the kernel kills the process without a word.
fn watch() {
    let mut pause = Duration::from_millis(20);
    loop {
        thread::sleep(pause);
        let Some((left, held)) = memory::physically_available().zip(memory::resident()) else {
            return;
        };
        // A small process is not what has filled the machine.
        if held > memory::TRIVIAL && left < held / 64 {
            let [held, left] = [held, left].map(memory::in_mebibytes);
            give_up(
                &format!("this process holds {held}, and {left} is left"),
                "`run --dry-run` estimates what a run needs",
            );
        }
        let safe_s = left.get() as f64 / FASTEST_GROWTH.get() as f64;
        pause = Duration::from_secs_f64(safe_s.clamp(0.01, 1.0));
    }
}

fn give_up(cause: &str, help: &str) -> ! {
    terminal::note(format_args!("error: out of memory: {cause}\n  = help: {help}"));
    signal_hook::low_level::exit(STATUS)
}
