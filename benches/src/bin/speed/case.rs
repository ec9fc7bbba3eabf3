//! The inputs.

use std::fs;
use std::path::{Path, PathBuf};

use packetloom_units::{Purpose, Random};

use crate::Result;

/// Every host of a three-tier fat tree sends one flow, and receives one.
pub struct Case {
    pub name: &'static str,
    pub radix: u32,
    pub flow_bytes: u64,
    pub scenario: PathBuf,
    pub trace: PathBuf,
}

impl Case {
    /// Writes to `scratch` what `traces` does not supply.
    pub fn all(scratch: &Path, traces: Option<&Path>) -> Result<Vec<Self>> {
        let scenario = scratch.join("permutation.toml");
        fs::write(&scenario, include_str!("../../../permutation.toml"))?;
        let case = |(name, radix, flow_bytes)| {
            let trace = std::path::absolute(traces.unwrap_or(scratch).join(format!("{name}.cm")))?;
            let case = Self { name, radix, flow_bytes, scenario: scenario.clone(), trace };
            if traces.is_none() {
                fs::write(&case.trace, case.permutation())?;
            }
            Ok(case)
        };
        [("perm_1024", 16, 2_000_000), ("perm_8192_200KB", 32, 200_000)]
            .map(case)
            .into_iter()
            .collect()
    }

    pub fn hosts(&self) -> u32 {
        self.radix.pow(3) / 4
    }

    fn permutation(&self) -> String {
        let mut hosts: Vec<u32> = (0..self.hosts()).collect();
        Random::new(1, Purpose::Traffic, 0).shuffle(&mut hosts);
        let pairs = hosts.iter().zip(hosts.iter().cycle().skip(1)).zip(1..);
        let line =
            |((src, dst), id)| format!("{src}->{dst} id {id} start 0 size {}\n", self.flow_bytes);
        format!("Nodes {0}\nConnections {0}\n", hosts.len()) + &pairs.map(line).collect::<String>()
    }
}
