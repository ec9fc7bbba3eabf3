//! A command that is timed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{process::Command, time::Instant};

use serde_json::Value;

use crate::Result;

pub struct Contestant {
    pub name: String,
    /// The words before the program.
    launcher: Vec<OsString>,
    program: PathBuf,
    arguments: Vec<OsString>,
}

#[derive(Clone, Copy)]
pub struct Measurement {
    /// Of the whole process.
    pub seconds: f64,
    pub hops: f64,
    pub events: Option<f64>,
    pub mebibytes: Option<f64>,
    pub simulated_ms: Option<f64>,
}

impl Measurement {
    /// In millions.
    pub fn hops_per_s(&self) -> Option<f64> {
        Some(self.hops / self.seconds / 1e6)
    }

    /// In millions.
    pub fn events_per_s(&self) -> Option<f64> {
        Some(self.events? / self.seconds / 1e6)
    }
}

impl Contestant {
    pub fn new(name: &str, program: &Path, words: &str) -> Self {
        let arguments = words.split_whitespace().map(OsString::from).collect();
        Self { name: name.into(), launcher: Vec::new(), program: program.into(), arguments }
    }

    /// `run`, of some build of the command line.
    pub fn run_of(name: &str, program: &Path, scenario: &Path, flags: &str) -> Self {
        Self::new(name, program, &format!("run {flags}")).with("--json", scenario)
    }

    /// Adds a word and then a path, which may hold spaces.
    pub fn with(mut self, word: &str, path: &Path) -> Self {
        self.arguments.extend([word.into(), path.into()]);
        self
    }

    /// Has a `launcher`, such as `mpirun -np 2`, start it.
    pub fn under(self, launcher: &str) -> Self {
        Self { launcher: launcher.split_whitespace().map(OsString::from).collect(), ..self }
    }

    /// The seconds of its whole process, and the JSON that it printed, if any.
    pub fn summary(&self, folder: &Path) -> Result<(f64, Value)> {
        let cannot_run = |error| format!("cannot run {}: {error}", self.program.display());
        let program = self.program.canonicalize().map_err(cannot_run)?;
        let words = [&self.launcher[..], &[program.into()], &self.arguments].concat();
        let cannot_run = |error| format!("cannot run {}: {error}", words[0].display());
        let mut command = Command::new(&words[0]);
        let started = Instant::now();
        let output = command.args(&words[1..]).current_dir(folder).output().map_err(cannot_run)?;
        let seconds = started.elapsed().as_secs_f64();
        if !output.status.success() {
            return Err(
                format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into()
            );
        }
        Ok((seconds, serde_json::from_slice(&output.stdout).unwrap_or_default()))
    }

    /// A program that prints no count of its own, as htsim does not, is credited with `our_hops`.
    pub fn run(&self, folder: &Path, our_hops: Option<f64>) -> Result<Measurement> {
        let (seconds, json) = self.summary(folder)?;
        let number = |table: &str, key: &str| json[table][key].as_f64().or(json[key].as_f64());
        Ok(Measurement {
            seconds,
            hops: number("network", "data_packet_hops")
                .or(our_hops)
                .ok_or("no hops were counted")?,
            events: number("engine", "events"),
            mebibytes: number("engine", "peak_rss_bytes").map(|bytes| bytes / f64::from(1 << 20)),
            simulated_ms: json["sim_time_ns"].as_f64().map(|ns| ns / 1e6),
        })
    }
}
