//! Results go to stdout; warnings and progress go to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use packetloom_report::Status;
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Exit, SUCCESS};
use crate::error::{Error, Result};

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

pub(super) fn print_json(result: &impl Serialize) -> Result<Exit> {
    print(to_json(result)?)
}

pub(super) fn to_json(result: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(result).map_err(Error::failure)? + "\n")
}

/// Writes a line to stderr. If that is closed, nobody is left to tell.
pub(super) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(super) fn warn(warnings: impl IntoIterator<Item = impl Display>) {
    warnings.into_iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

/// A flag that Ctrl-C or a batch system's SIGTERM sets. A second Ctrl-C ends the process at once.
pub(super) fn catch_interrupts() -> Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    let status = Status::Interrupted.exit_status().into();
    signal_hook::flag::register_conditional_shutdown(SIGINT, status, Arc::clone(&flag))
        .and_then(|_| signal_hook::flag::register(SIGINT, Arc::clone(&flag)))
        .and_then(|_| signal_hook::flag::register(SIGTERM, Arc::clone(&flag)))
        .map_err(|error| Error::failure(format!("cannot catch interrupts: {error}")))?;
    Ok(flag)
}

/// A bar on stderr, which appears only on a terminal, and only once the work proves slow.
pub(super) struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    const PATIENCE: Duration = Duration::from_millis(500);
    const STEPS: u64 = 10_000;

    pub(super) fn new() -> Option<Self> {
        let style = ProgressStyle::with_template("{elapsed:>4} {bar:24} {wide_msg}").ok()?;
        io::stderr().is_terminal().then(|| Self {
            bar: ProgressBar::new(Self::STEPS)
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
            started: Instant::now(),
        })
    }

    /// Shows that `share` of the work is done, from 0 to 1.
    pub(super) fn show(&self, share: f64, message: impl Display) {
        if self.started.elapsed() > Self::PATIENCE {
            self.bar.set_position((share.min(1.0) * Self::STEPS as f64) as u64);
            self.bar.set_message(message.to_string());
        }
    }
}
