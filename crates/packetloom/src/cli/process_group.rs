//! The processes that a launcher has started on one command, and how they end together.
//!
//! **Invariant:** a process that fails meets the others at their next [`Peers::agree`], or as they
//! [`ProcessGroup::finish`]. So whatever can fail in one process alone is followed by one of those before
//! anything is simulated.

use std::cell::OnceCell;

use packetloom_fabric::Processes;
use serde::{Deserialize, Serialize};

use super::launcher::{Launch, SWITCH};
use super::{Exit, SUCCESS, terminal};
use crate::command::run::Peers;
use crate::error::{Error, Result};

pub(super) struct ProcessGroup {
    launch: Launch,
    /// If there are several, and MPI has joined them.
    processes: Option<Box<dyn Processes>>,
    /// The first failure, once all know of it.
    failure: OnceCell<Failure>,
}

/// An error, in a form that passes between processes.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) status: Exit,
    pub(super) text: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: error.exit_status(), text: error.to_string() }
    }
}

impl ProcessGroup {
    pub(super) fn join() -> Self {
        let launch = Launch::detect();
        let processes = (launch.count > 1).then(connect).flatten();
        // Under another MPI's launcher, each process finds itself alone.
        let processes = processes.filter(|processes| processes.count() == launch.count);
        let rank = processes.as_ref().map_or(launch.rank, |processes| processes.rank());
        Self { launch: Launch { rank, ..launch }, processes, failure: OnceCell::new() }
    }

    pub(super) fn is_joined(&self) -> bool {
        self.processes.is_some()
    }

    /// Whether this process has a part in a command. If the command does not `span` processes, or
    /// they are not joined, only the first has.
    pub(super) fn takes_part(&mut self, spans: bool) -> Result<bool> {
        self.agree(&|| spans.into())?;
        if !spans {
            self.processes = None;
            if self.is_first() && self.launch.count > 1 {
                terminal::warn("only `run` spans processes: the first does this alone");
            }
        }
        Ok(self.is_first() || self.is_joined())
    }

    /// Waits for the others, tells of any failure once, and returns the exit status.
    pub(super) fn finish(self, result: Result<Exit, Failure>) -> Exit {
        match self.all_gather(result.map(u64::from)) {
            Ok(statuses) => statuses[0] as Exit,
            Err(failure) if self.is_first() => {
                terminal::note(failure.text);
                failure.status
            }
            // A launcher may end the first process at another's failure, before it has spoken.
            Err(_) => SUCCESS,
        }
    }

    /// Every process's value, or else the failure of the first that has failed.
    fn all_gather(&self, own: Result<u64, Failure>) -> Result<Vec<u64>, Failure> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let Some(processes) = &self.processes else { return own.map(|own| vec![own]) };
        let all = processes.share(own);
        let failed = Vec::from_iter((0..).zip(&all).filter(|(_, result)| result.is_err()));
        let place = failed.first().filter(|_| failed.len() < all.len());
        let place =
            place.map(|(rank, _)| format!("\n  = note: in process {rank} of {}", all.len()));
        Result::from_iter(all).map_err(|mut failure: Failure| {
            failure.text.extend(place);
            self.failure.get_or_init(|| failure).clone()
        })
    }
}

impl Peers for ProcessGroup {
    fn is_first(&self) -> bool {
        self.launch.rank == 0
    }

    /// Fails if there are others that are not joined, as each would make the whole run.
    fn processes(&self) -> Result<Option<&dyn Processes>> {
        if self.launch.count == 1 || self.is_joined() {
            return Ok(self.processes.as_deref());
        }
        let (problem, fix) = if cfg!(feature = "mpi") {
            ("MPI did not join them", "use the launcher of the MPI that it was built with")
        } else {
            ("it was built without MPI", "build it with `cargo build --release --features mpi`")
        };
        let count = self.launch.count;
        let message = format!("packetloom was started as {count} processes, but {problem}");
        Err(Error::input(message).help(format!("{fix}, or set {SWITCH}=off for separate runs")))
    }

    fn agree(&self, digest: &dyn Fn() -> u64) -> Result<()> {
        if !self.is_joined() {
            return Ok(());
        }
        let digests = self.all_gather(Ok(digest()));
        let digests = digests.map_err(|_| Error::failure("another process has failed"))?;
        let Some(odd) = digests.iter().position(|&digest| digest != digests[0]) else {
            return Ok(());
        };
        let error = Error::input(format!("processes 0 and {odd} were given different inputs"))
            .help("all need the same version, the same options and the same files");
        self.failure.get_or_init(|| error.clone().into());
        Err(error)
    }

    fn is_killed_after_interrupt(&self) -> bool {
        Launch::is_by_launcher()
    }
}

#[cfg(feature = "mpi")]
fn connect() -> Option<Box<dyn Processes>> {
    Some(Box::new(super::mpi::Mpi::join()?))
}

#[cfg(not(feature = "mpi"))]
fn connect() -> Option<Box<dyn Processes>> {
    None
}
