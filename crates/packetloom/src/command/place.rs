//! `packetloom place`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use packetloom_report::Advice;

use super::Environment;
use super::replay::MOMENT_FILE;
use crate::replay::advice::{DEFAULT_POLICY, Question};
use crate::scenario::HostList;
use crate::{Document, Error, ReplayControl, Result, Scenario};

/// What to [`place()`]. It needs `gpus` or `nodes`.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), group(skip))]
#[non_exhaustive]
pub struct PlaceOptions {
    /// The GPUs that the job needs.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub gpus: Option<NonZeroU32>,
    /// The whole servers that it needs.
    #[cfg_attr(feature = "cli", arg(long, value_name = "N", conflicts_with = "gpus"))]
    pub nodes: Option<NonZeroU32>,
    /// The running jobs: from squeue -o '%i %N', or a CSV with name, hosts and any traffic keys.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath))]
    pub running: Option<PathBuf>,
    /// Hosts that may take no new job, besides those of placement.occupied.
    #[cfg_attr(feature = "cli", arg(long, value_name = "HOSTLIST"))]
    pub drained: Option<String>,
    /// How the choices are timed: `flow`, `hybrid` or `packet`.
    #[cfg_attr(feature = "cli", arg(help = "How the choices are timed [default: flow]"))]
    #[cfg_attr(feature = "cli", arg(long, value_parser = ["flow", "hybrid", "packet"]))]
    pub fidelity: Option<String>,
}

/// Says where one more job should go, and what that does to it and to its neighbours.
pub fn place(mut document: Document, options: PlaceOptions, env: &Environment) -> Result<Advice> {
    if !document.has("placement.policy") {
        document.set(&format!("placement.policy={DEFAULT_POLICY}"))?;
    }
    // A replay's own fidelity could make this take hours.
    let fidelity = options.fidelity.as_deref().unwrap_or("flow");
    document.set_as("--fidelity", &format!("replay.fidelity={fidelity}"))?;
    let mut scenario = Scenario::resolve(&document, &env.registry)?;
    if let Some(list) = &options.drained {
        let names = packetloom_formats::hostlist::expand(list);
        let hosts = names.and_then(|names| HostList::named(&names).find_in(&scenario.topology));
        scenario
            .placement
            .occupied
            .extend(hosts.map_err(|why| Error::input(format!("--drained: {why}")))?);
    }
    let gpus = match (options.gpus, options.nodes) {
        (Some(gpus), None) => gpus.get(),
        (None, Some(nodes)) => nodes.get().saturating_mul(scenario.cluster()?.server_gpus()),
        _ => return Err(Error::input("the job needs a size: --gpus or --nodes")),
    };
    let question = Question::new(&scenario, options.running.as_deref(), gpus)?;
    let folder = env.folder_with(&scenario, &[MOMENT_FILE])?;
    env.warn(scenario.ignored_by("replay", false));
    let control = ReplayControl { threads: env.threads_or_all(), ..ReplayControl::default() };
    let (advice, moment) = question.answer(&control)?;
    env.warn(&advice.warnings);
    env.deliver(&advice, folder, |folder| {
        moment
            .iter()
            .try_for_each(|it| folder.write(MOMENT_FILE, |file| file.write_all(it.as_bytes())))
    })?;
    Ok(advice)
}
