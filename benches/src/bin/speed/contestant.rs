//! The commands that are timed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{process::Command, time::Instant};

use serde_json::Value;

use crate::{Arguments, Result, case::Case};

/// What makes htsim run the set-up of `permutation.toml`.
const HTSIM_FLAGS: &str = "-linkspeed 100000 -hop_latency 1 -switch_latency 0 -mtu 4096 -q 2000 \
    -queue_type lossless_input -pfc_thresholds 12 15 -strat ecmp_host -paths 1 -end 3000";

pub struct Contestant {
    pub name: String,
    program: PathBuf,
    arguments: Vec<OsString>,
}

#[derive(Clone, Copy)]
pub struct Measurement {
    /// Of the whole process.
    pub seconds: f64,
    pub hops: f64,
    pub events: Option<f64>,
    pub memory: Option<f64>,
}

impl Measurement {
    pub fn hops_per_s(&self) -> f64 {
        self.hops / self.seconds
    }
}

impl Contestant {
    fn new(name: &str, program: &Path, words: &str, paths: &[(&str, &Path)]) -> Self {
        let paths = paths.iter().flat_map(|&(flag, path)| [flag.into(), path.into()]);
        let arguments = words.split_whitespace().map(OsString::from).chain(paths).collect();
        Self { name: name.into(), program: program.into(), arguments }
    }

    /// The plain run on one thread comes first.
    pub fn ours(arguments: &Arguments, case: &Case) -> Vec<Self> {
        let run = |name, program: &Path, flags: &str| {
            let words = format!("run --json --set topology.radix={} {flags}", case.radix);
            Self::new(name, program, &words, &[("--trace", &case.trace), ("--", &case.scenario)])
        };
        let ours = &arguments.packetloom;
        let mut all = vec![
            run("one thread", ours, "--threads 1"),
            run("two threads", ours, "--threads 2"),
            run("DCQCN, one thread", ours, "--threads 1 --set nic.congestion_control=dcqcn"),
        ];
        if let [program, model] = &arguments.custom_switch[..] {
            let flags = format!("--threads 1 --set switch.model={model}");
            all.push(run("custom switch, one thread", Path::new(program), &flags));
        }
        all
    }

    pub fn baseline(arguments: &Arguments, case: &Case) -> Option<Self> {
        let yardstick = arguments.yardstick.as_ref().map(|program| {
            let words = format!("window {} {} 100", case.radix, case.flow_bytes);
            Self::new("yardstick", program, &words, &[])
        });
        yardstick.or_else(|| {
            let words = format!("-nodes {} {HTSIM_FLAGS}", case.hosts());
            Some(Self::new("htsim", arguments.htsim.as_ref()?, &words, &[("-tm", &case.trace)]))
        })
    }

    /// A program that prints no count of its own, as htsim does not, is credited with `our_hops`.
    pub fn run(&self, folder: &Path, our_hops: Option<f64>) -> Result<Measurement> {
        let cannot_run = |error| format!("cannot run {}: {error}", self.program.display());
        let mut command = Command::new(self.program.canonicalize().map_err(cannot_run)?);
        let started = Instant::now();
        let output =
            command.args(&self.arguments).current_dir(folder).output().map_err(cannot_run)?;
        let seconds = started.elapsed().as_secs_f64();
        if !output.status.success() {
            return Err(
                format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into()
            );
        }
        let json: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let number = |table: &str, key: &str| json[table][key].as_f64().or(json[key].as_f64());
        Ok(Measurement {
            seconds,
            hops: number("network", "data_packet_hops")
                .or(our_hops)
                .ok_or("no hops were counted")?,
            events: number("engine", "events"),
            memory: number("engine", "peak_rss_bytes"),
        })
    }
}
