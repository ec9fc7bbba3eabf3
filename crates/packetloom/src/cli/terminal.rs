//! Results go to stdout; warnings and progress go to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use packetloom_report::Status;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Exit, SUCCESS};
use crate::command::{Environment, Monitor, Output};
use crate::{Error, Registry, Result};

/// Work that ends sooner shows no progress bar.
const BAR_DELAY: Duration = Duration::from_millis(500);
const BAR_STEPS: u64 = 10_000;

/// The environment of a command that prints its warnings, its progress and its result.
pub(super) fn environment(registry: Registry, json: bool) -> Environment {
    let terminal = Terminal { json, ..Terminal::default() };
    Environment {
        registry: Arc::new(registry),
        cancel: Arc::clone(&terminal.cancel),
        monitor: Some(Arc::new(terminal)),
        ..Environment::default()
    }
}

#[derive(Default)]
struct Terminal {
    json: bool,
    cancel: Arc<AtomicBool>,
    /// When the work began. It is set only if stderr is a terminal.
    start: OnceLock<Instant>,
    bar: Mutex<Option<ProgressBar>>,
}

impl Terminal {
    /// Taking the bar clears its line.
    fn bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Monitor for Terminal {
    /// Ctrl-C or a batch system's SIGTERM now cancels. A second Ctrl-C ends the process at once.
    fn started(&self) -> Result<()> {
        let (status, flag) = (Status::Interrupted.exit_status().into(), || self.cancel.clone());
        signal_hook::flag::register_conditional_shutdown(SIGINT, status, flag())
            .and_then(|_| signal_hook::flag::register(SIGINT, flag()))
            .and_then(|_| signal_hook::flag::register(SIGTERM, flag()))
            .map_err(|error| Error::failure(format!("cannot catch interrupts: {error}")))?;
        if io::stderr().is_terminal() {
            self.start.get_or_init(Instant::now);
        }
        Ok(())
    }

    fn progress(&self, share: f64, detail: &dyn Display) {
        let elapsed = self.start.get().map_or(Duration::ZERO, Instant::elapsed);
        if elapsed > BAR_DELAY {
            let mut bar = self.bar();
            let bar = bar.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{elapsed:>4} {bar:24} {wide_msg}");
                ProgressBar::new(BAR_STEPS)
                    .with_style(style.expect("the template is valid"))
                    .with_elapsed(elapsed)
                    .with_finish(ProgressFinish::AndClear)
            });
            bar.set_position((share.min(1.0) * BAR_STEPS as f64) as u64);
            bar.set_message(detail.to_string());
        }
    }

    fn warning(&self, text: &str) {
        self.bar().take();
        warn(text);
    }

    fn unfinished(&self, text: &str) {
        self.bar().take();
        note(text);
    }

    fn result(&self, result: &dyn Output) -> Result<()> {
        self.bar().take();
        print_as(self.json, result).map(drop)
    }
}

/// Prints a result. A reader that has seen enough, such as `head`, is no failure.
pub(super) fn print(result: impl Display) -> Result<Exit> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    match write!(stdout, "{result}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failure(format!("cannot print the results: {error}")))
        }
        _ => Ok(SUCCESS),
    }
}

pub(super) fn print_as(json: bool, result: &dyn Output) -> Result<Exit> {
    if json { print(result.to_json()?) } else { print(result) }
}

/// Writes a line to stderr. If that is closed, nobody is left to tell.
pub(super) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(super) fn warn(warning: &str) {
    note(format_args!("warning: {warning}"));
}
