//! The keys at the top level of a scenario.

use packetloom_collectives::LibraryConfig;
use packetloom_report::Fidelity;
use packetloom_units::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::document::{Table, suggestion};
use crate::error::{Error, Result};
use crate::registry::Role;
use crate::traffic::library;
use crate::{Document, Registry};

/// Rises when a key changes its meaning or goes away.
const FORMAT_VERSION: u32 = 1;

const PRESET: Role =
    Role { table: "", key: "preset", noun: "set of defaults for the tables", is_inline: true };

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct General {
    /// The version of the scenario format.
    format_version: u32,
    /// The seed of every random choice.
    pub(crate) seed: u64,
    /// The simulated time at which to stop, if work is still left.
    pub(crate) stop_at: Option<Time>,
    /// The level at which `run` simulates.
    pub(crate) fidelity: Fidelity,
    /// The hybrid level simulates a run of at most so many packet-hops whole. With 0 it samples any.
    pub(crate) sampled_above: u64,
    /// Multiplies every message size and compute time.
    pub(crate) scale: f64,
    /// How long a trace's trigger takes to reach another server; by default one link's latency.
    pub(crate) signal_delay: Option<Time>,
    #[serde(skip)]
    pub(crate) library: LibraryConfig,
}

impl Default for General {
    fn default() -> Self {
        Self {
            format_version: FORMAT_VERSION,
            seed: 1,
            stop_at: None,
            fidelity: Fidelity::Packet,
            sampled_above: packetloom_hybrid::SAMPLED_ABOVE,
            scale: 1.0,
            signal_delay: None,
            library: LibraryConfig::default(),
        }
    }
}

impl General {
    /// Also lays the preset beneath `root`, so it comes before any table is read.
    pub(super) fn read(root: &mut Table, registry: &Registry) -> Result<Self> {
        apply_preset(root, registry)?;
        let general: Self = root.take()?;
        if general.format_version > FORMAT_VERSION {
            let message = format!("this Packetloom reads scenarios up to version {FORMAT_VERSION}");
            return Err(root
                .origin("format_version")
                .error(message)
                .help("use a newer Packetloom"));
        }
        if general.scale <= 0.0 {
            return Err(root.origin("scale").error("`scale` must be above zero"));
        }
        Ok(Self { library: root.section("library", library::read_config)?, ..general })
    }
}

fn apply_preset(root: &mut Table, registry: &Registry) -> Result<()> {
    let Some(name) = root.take_key::<String>(PRESET.key)? else { return Ok(()) };
    let Some((_, text)) = registry.presets.iter().find(|preset| preset.0 == name) else {
        let error = Error::unknown("preset", &name, "").at(&root.origin(PRESET.key));
        return Err(error.help(suggestion(&name, &preset_names(registry))));
    };
    root.fill_from(Document::parse(&format!("preset {name}"), text)?);
    // Its values are written out, so that a later change to the preset cannot reach a stored run.
    root.forget(PRESET.key);
    Ok(())
}

fn preset_names(registry: &Registry) -> Vec<&'static str> {
    registry.presets.iter().map(|preset| preset.0).collect()
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<General>("");
    catalog.choice(PRESET, &preset_names(registry));
}
