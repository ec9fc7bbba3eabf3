//! The scenarios, and the folder that they are run in.

use std::fs;
use std::path::{Path, PathBuf, absolute};

use tempfile::TempDir;

use crate::{Arguments, Result, contestant::Contestant};

macro_rules! scenarios {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../scenarios/", $name, ".toml")))),*]
    };
}

const SCENARIOS: &[(&str, &str)] = scenarios!(
    "alltoall" "collisions-2048" "datacenter" "hierarchical" "idle" "in-network" "incast" "permutation" "ring"
    "training" "victim" "zettafly"
);

/// What every suite works with.
pub struct Bench {
    pub arguments: Arguments,
    scratch: TempDir,
}

impl Bench {
    pub fn new(mut arguments: Arguments) -> Result<Self> {
        arguments.keep = arguments.keep.map(absolute).transpose()?;
        let bench = Self { arguments, scratch: tempfile::tempdir()? };
        fs::create_dir_all(bench.folder())?;
        SCENARIOS.iter().try_for_each(|(name, text)| fs::write(bench.scenario(name), text))?;
        Ok(bench)
    }

    pub fn folder(&self) -> &Path {
        self.arguments.keep.as_deref().unwrap_or(self.scratch.path())
    }

    /// The copy of `scenarios/NAME.toml`.
    pub fn scenario(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}.toml"))
    }

    /// `packetloom run` on one of the benchmark's own scenarios.
    pub fn run_of(&self, name: &str, flags: &str) -> Contestant {
        Contestant::run_of(name, &self.arguments.packetloom, &self.scenario(name), flags)
    }

    pub fn wants(&self, name: &str) -> bool {
        self.arguments.only.is_empty() || self.arguments.only.iter().any(|only| only == name)
    }
}
