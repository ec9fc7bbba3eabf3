//! Measurements in a folder, a file for each, so that any number of runs can share it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use packetloom_hybrid::Measurement;
use packetloom_report::Digest;
use packetloom_topology::{HostId, SwitchId};

use crate::Scenario;
use crate::error::{Error, Result};

pub(super) struct Cache {
    folder: PathBuf,
    fabric: Digest,
    /// The first failure to write. The run goes on without keeping its measurements.
    failure: OnceLock<io::Error>,
}

impl Cache {
    pub(super) fn open(folder: &Path, scenario: &Scenario) -> Result<Self> {
        let refuse = |error| Error::input(cannot_keep(folder, &error));
        fs::create_dir_all(folder).map_err(refuse)?;
        Ok(Self {
            folder: folder.to_owned(),
            fabric: fabric_digest(scenario),
            failure: OnceLock::new(),
        })
    }

    /// A file that is damaged is measured again.
    pub(super) fn recall(&self, key: u64) -> Option<Measurement> {
        let text = fs::read_to_string(self.path(key)).ok()?;
        let (digest, json) = text.split_once('\n')?;
        (digest == self.seal(key, json)).then(|| serde_json::from_str(json).ok())?
    }

    pub(super) fn keep(&self, key: u64, measurement: &Measurement) {
        let write = || {
            let json = serde_json::to_string(measurement)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            write!(file, "{}\n{json}", self.seal(key, &json))?;
            Ok(_ = file.persist(self.path(key))?)
        };
        if let Err(error) = write() {
            self.failure.get_or_init(|| error);
        }
    }

    pub(super) fn into_warning(self) -> Option<String> {
        self.failure.get().map(|error| cannot_keep(&self.folder, error))
    }

    fn path(&self, key: u64) -> PathBuf {
        self.folder.join(self.fabric.and(&key.to_le_bytes()).to_string())
    }

    fn seal(&self, key: u64, json: &str) -> String {
        self.fabric.and(&key.to_le_bytes()).and(json.as_bytes()).to_string()
    }
}

fn cannot_keep(folder: &Path, error: &io::Error) -> String {
    format!("cannot keep measurements in {}: {error}", folder.display())
}

/// Of all that bears on a measurement but its jobs and faults. The program's own file stands for
/// the code of its models, which a user who writes one changes without changing any version.
fn fabric_digest(scenario: &Scenario) -> Digest {
    let program = env::current_exe().and_then(fs::metadata).ok();
    let program = program.map(|file| (file.len(), file.modified().ok()));
    let Scenario { topology, switch, switch_model, routing, nic, aggregation, .. } = scenario;
    let settings = format!(
        "{} {program:?} {:?}",
        env!("CARGO_PKG_VERSION"),
        (
            (scenario.seed(), scenario.general.signal_delay, topology.scale_up()),
            (switch, switch_model, routing, nic, aggregation, &scenario.aggregation_style),
            (&scenario.balance.model, &scenario.congestion_control.model),
        )
    );
    let mut numbers = Vec::new();
    for port in topology.devices().flat_map(|device| topology.ports(device)) {
        let back = topology.reverse(port.link).0.into();
        numbers.extend([
            back,
            port.peer_port.0.into(),
            port.rate.as_bps(),
            port.latency.as_ps(),
            port.loss.to_bits(),
        ]);
    }
    for host in (0..topology.host_count()).map(HostId) {
        numbers.extend([topology.gpus_of(host).end, topology.nics_of(host).end].map(u64::from));
    }
    for switch in (0..topology.switch_count()).map(SwitchId) {
        numbers.push(topology.switch_latency(switch).map_or(u64::MAX, |time| time.as_ps()));
        numbers.push(topology.switch_buffer(switch).map_or(u64::MAX, |size| size.get()));
    }
    let bytes = Vec::from_iter(numbers.into_iter().flat_map(u64::to_le_bytes));
    Digest::default().and(settings.as_bytes()).and(&bytes)
}
