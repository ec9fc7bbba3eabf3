//! A scenario, checked and with every default filled in.

mod general;
mod host_faults;
mod hosts;
mod ignored;
mod inputs;
mod job;
mod mccs;
mod placement;
mod prices;
mod replay;
mod supervisor;
mod topology;
mod watch;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use packetloom_aggregation::{Aggregation, AggregationModel};
use packetloom_collectives::Gpu;
use packetloom_fabric::config::{ComputeDelays, Fault, NicConfig, RoutingConfig, SwitchConfig};
use packetloom_fabric::{balance::BalancerModel, congestion::CongestionModel};
use packetloom_fabric::{switch::SwitchModel, watch::Watch};
use packetloom_formats::record_inputs;
use packetloom_placement::mccs::Mccs;
use packetloom_report::{Digest, Fidelity, OutputFolder, Scale};
use packetloom_topology::{Topology, facts::PriceList};

use crate::catalog::Catalog;
use crate::document::{Finished, Resolved};
use crate::error::Result;
use crate::registry::Chosen;
use crate::traffic::Context;
use crate::{Document, Registry};

pub(crate) use general::General;
pub(crate) use hosts::HostList;
use inputs::Inputs;
pub(crate) use inputs::short_name;
pub(crate) use job::Job;
pub(crate) use placement::Placement;
pub(crate) use prices::{bill, price_list};
pub(crate) use replay::{Class, Log, Replay};
pub(crate) use supervisor::MccsFactory;
pub use supervisor::SupervisorFactory;

/// The default of `aggregation.style`.
pub(crate) const DEFAULT_STYLE: &str = "sharp";

/// Everything that a run needs, with its topology built and its traces read.
#[derive(Clone)]
pub struct Scenario {
    pub(crate) general: General,
    pub(crate) gpu: Gpu,
    pub(crate) topology: Arc<Topology>,
    prices: PriceList,
    pub(crate) switch: SwitchConfig,
    pub(crate) switch_model: Arc<dyn SwitchModel>,
    pub(crate) routing: RoutingConfig,
    pub(crate) balance: Chosen<dyn BalancerModel>,
    pub(crate) nic: NicConfig,
    pub(crate) congestion_control: Chosen<dyn CongestionModel>,
    pub(crate) placement: Placement,
    pub(crate) mccs: Mccs,
    pub(crate) aggregation: Aggregation,
    pub(crate) aggregation_style: Arc<dyn AggregationModel>,
    pub(crate) supervisor: Arc<dyn SupervisorFactory>,
    pub(crate) jobs: Vec<Job>,
    pub(crate) replay: Option<Replay>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) compute: ComputeDelays,
    /// The hosts that go down, which only a scheduler heeds.
    pub(crate) outages: Vec<packetloom_replay::Outage>,
    /// The place of each of the other `faults` among all that were written.
    pub(crate) fault_tables: Vec<usize>,
    pub(crate) watch: Watch,
    pub(crate) warnings: Vec<String>,
    pub(crate) resolved: Resolved,
    /// Kept to point at a key that proves wrong later.
    pub(crate) document: Document,
    pub(crate) inputs: Arc<Inputs>,
    /// A sentence for each model that has a table and is not selected.
    unselected: Vec<String>,
}

impl Scenario {
    /// What a folder of results calls its scenario.
    pub(crate) const FILE: &str = "scenario.toml";

    /// Checks `document` against the models in `registry`, and reads the files that it names.
    pub fn resolve(document: &Document, registry: &Registry) -> Result<Self> {
        let advise = |key: &str, table: &str| Catalog::of(registry).home_of(key, table);
        let (scenario, read) = record_inputs(|| Self::read(document, registry));
        let mut scenario = scenario.map_err(|error| error.redirect(advise))?;
        scenario.inputs.add(read);
        scenario.warnings.iter_mut().for_each(|text| *text = scenario.inputs.shorten(text));
        Ok(scenario)
    }

    fn read(document: &Document, registry: &Registry) -> Result<Self> {
        let mut root = document.to_table();
        let general = General::read(&mut root, registry)?;
        let prices = prices::read(&mut root)?;
        let mut warnings = document.warnings.clone();
        let servers = topology::Servers::read(&mut root)?;
        let stated = servers.stated_topology(&mut root, registry, &mut warnings)?;
        let mut context = Context {
            registry,
            general: &general,
            gpu: servers.gpu,
            gpu_memory: servers.gpu_memory,
            topology: stated.as_ref(),
            warnings: &mut warnings,
        };
        let jobs =
            root.sections("job", |table, index| job::JobTable::read(table, index, &mut context))?;
        let replay = Replay::read(&mut root, &mut context)?;
        let mut topology = match stated {
            Some(topology) => topology,
            None => servers.fitted_topology(&mut root, registry, &jobs, &mut warnings)?,
        };
        let (switch_model, switch) = registry.switches.section(&mut root, "shared-buffer")?;
        let (balance, routing) = registry.balancers.section(&mut root, "ecmp")?;
        let (congestion_control, nic) = registry.congestion_controls.section(&mut root, "none")?;
        let (style, aggregation) = registry.aggregations.section(&mut root, DEFAULT_STYLE)?;
        let (mut faults, mut fault_tables, mut outages) = (Vec::new(), Vec::new(), Vec::new());
        let mut compute = ComputeDelays::default();
        compute.jitter = servers.compute_jitter;
        root.sections("fault", |table, index| {
            if host_faults::is_one(table) {
                outages.extend(host_faults::read(table, &topology, &mut compute)?);
            } else {
                faults.push(table.take()?);
                fault_tables.push(index);
            }
            Ok(())
        })?;
        let placement = root.section("placement", |table| {
            topology::replace_domains(table, &mut topology, &mut warnings)?;
            Placement::read(table, registry, &topology)
        })?;
        let watch =
            root.section("watch", |table| watch::read(table, &topology, general.fidelity))?;
        let mccs = root.section("mccs", |table| mccs::read(table, general.scale))?;
        let supervisor = root.section("supervisor", |table| supervisor::read(table, registry))?;
        let Finished { resolved, inputs, ignored } = root.finish()?;
        let jobs = job::expand(&jobs, &topology)?;
        Ok(Self {
            general,
            gpu: servers.gpu,
            topology,
            prices,
            placement,
            mccs,
            aggregation,
            aggregation_style: style.model,
            supervisor,
            jobs,
            warnings,
            resolved,
            switch,
            switch_model: switch_model.model,
            routing,
            balance,
            nic,
            congestion_control,
            replay,
            faults,
            compute,
            outages,
            fault_tables,
            watch,
            document: document.clone(),
            inputs: Arc::new(Inputs::new(inputs)),
            unselected: ignored,
        })
    }

    /// The seed of every random choice.
    pub fn seed(&self) -> u64 {
        self.general.seed
    }

    /// What its message sizes and compute times are multiplied by.
    pub fn scale(&self) -> Scale {
        Scale(self.general.scale)
    }

    /// The level at which it is run.
    pub fn fidelity(&self) -> Fidelity {
        self.general.fidelity
    }

    /// Whether a run of it is scaled, or does not simulate every packet.
    pub(crate) fn is_approximate(&self) -> bool {
        self.scale().is_scaled() || !self.fidelity().is_exact()
    }

    /// The fabric.
    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    /// What the user should know about the inputs, a sentence each.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The scenario with every value written out. It gives the same result from any folder.
    pub fn to_toml(&self) -> String {
        as_toml(self.resolved.clone())
    }

    /// The same for a folder of results, in which it names the copies of its files.
    fn to_stored_toml(&self) -> String {
        as_toml(self.inputs.relative(&self.resolved))
    }

    /// Its fabric, transport, jobs and faults in words, for a result that stores no scenario.
    pub(crate) fn description(&self, is_replay: bool) -> packetloom_report::Description {
        packetloom_report::html::describe(&self.to_stored_toml(), is_replay)
    }

    /// Prepares it in `folder`, with copies of its files.
    pub(crate) fn store(&self, folder: &mut OutputFolder) -> io::Result<()> {
        folder.protect(&self.input_files());
        self.inputs.store(folder)?;
        folder.write(Self::FILE, |file| file.write_all(self.to_stored_toml().as_bytes()))
    }

    /// Adds its keys and the content of its files to `digest`, but not where they lie.
    pub(crate) fn digest(&self, digest: Digest) -> io::Result<Digest> {
        self.inputs.digest(digest.and(self.to_stored_toml().as_bytes()), |_| true)
    }

    /// Its own file, those that it names, and those that they name.
    pub(crate) fn input_files(&self) -> Vec<PathBuf> {
        [self.document.files(), &self.inputs.paths()].concat()
    }
}

fn as_toml(mut resolved: Resolved) -> String {
    if let Some(jobs) = resolved.shift_remove("job") {
        resolved.insert("job".to_owned(), jobs);
    }
    let keys = toml::to_string(&resolved).expect("what was read from TOML can be written as TOML");
    format!("# Resolved by Packetloom {}.\n\n{keys}", env!("CARGO_PKG_VERSION"))
}

/// Lists the keys of every table.
pub(crate) fn describe(catalog: &mut Catalog, registry: &Registry) {
    general::describe(catalog, registry);
    prices::describe(catalog);
    topology::describe(catalog, registry);
    catalog.keys::<SwitchConfig>("switch");
    catalog.family(&registry.switches);
    catalog.keys::<RoutingConfig>("routing");
    catalog.family(&registry.balancers);
    catalog.keys::<NicConfig>("nic");
    catalog.family(&registry.congestion_controls);
    catalog.keys::<Aggregation>("aggregation");
    catalog.family(&registry.aggregations);
    placement::describe(catalog, registry);
    catalog.keys::<Mccs>("mccs");
    catalog.family(&registry.supervisors);
    job::describe(catalog, registry);
    replay::describe(catalog, registry);
    catalog.keys::<Fault>("fault");
    host_faults::describe(catalog);
    watch::describe(catalog);
}
