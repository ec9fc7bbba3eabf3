//! The runs of some logs, and what they show of their cluster.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use packetloom_collectives::{Gpu, Operation, Protocol};
use packetloom_formats::{Source, nccl_tests};
use packetloom_units::{Bytes, Rate, Time};
use serde_json::json;

use crate::{Document, Error, Result};

/// More sizes than this would take long, and add nothing.
const MOST_ROWS: usize = 2_000;
/// The rates in which NICs are sold, in Gb/s.
const NIC_RATES: [u64; 9] = [1, 10, 25, 50, 100, 200, 400, 800, 1600];
/// A smaller call takes mostly latency, which a slow NIC would explain as well.
const SHOWS_A_RATE: Bytes = Bytes::from_mib(16);
/// A fabric that is only assumed has room for so many servers, so that larger jobs can be tried on it.
const SERVERS: u32 = 1024;

/// All runs of one collective among the same ranks, with the same settings.
pub(super) struct Run {
    /// The file and the line of the first.
    pub origin: String,
    pub shape: Shape,
    logged: nccl_tests::Run,
    /// From the smallest size up, each with its median time.
    pub rows: Vec<(Bytes, Time)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub operation: Operation,
    pub ranks: u32,
    /// How many, and the most ranks on one.
    pub hosts: Option<(u32, u32)>,
    pub algorithm: Option<&'static str>,
    pub protocol: Option<Protocol>,
}

/// Reads `logs`. The `operation` holds for every run, and `ranks` for those that do not show theirs.
pub(super) fn read(
    logs: &[PathBuf],
    (operation, ranks): (Option<Operation>, Option<NonZeroU32>),
    warnings: &mut Vec<String>,
) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for path in logs {
        let parsed = Source::open(path).and_then(|source| nccl_tests::read(&source));
        let parsed = parsed.map_err(Error::input)?;
        warnings.extend(parsed.warnings.iter().map(ToString::to_string));
        for logged in parsed.value {
            let origin = format!("{}:{}", path.display(), logged.line);
            let lacks = |what, option| {
                Error::input(format!("{origin}: the log does not show this run's {what}"))
                    .help(format!("give {option}"))
            };
            let shape = Shape {
                operation: operation
                    .or(logged.operation)
                    .ok_or_else(|| lacks("collective", "--collective"))?,
                ranks: logged
                    .ranks
                    .or(ranks.map(NonZeroU32::get))
                    .ok_or_else(|| lacks("ranks", "--gpus"))?,
                hosts: logged.hosts,
                algorithm: logged.algorithm,
                protocol: logged.protocol,
            };
            match runs.iter_mut().find(|run| run.shape == shape) {
                _ if shape.ranks < 2 => {
                    warnings.push(format!(
                        "{origin}: a run of one rank sends nothing, and is left out"
                    ));
                }
                Some(run) => run.rows.extend(logged.rows),
                None => runs.push(Run { origin, shape, rows: logged.rows.clone(), logged }),
            }
        }
    }
    for run in &mut runs {
        let mut times = BTreeMap::<Bytes, Vec<Time>>::new();
        run.rows.sort_unstable();
        run.rows.drain(..).for_each(|(size, time)| times.entry(size).or_default().push(time));
        run.rows
            .extend(times.into_iter().map(|(size, times)| (size, times[(times.len() - 1) / 2])));
    }
    match runs.iter().map(|run| run.rows.len()).sum() {
        0 => Err(Error::input("there is no run of two ranks or more to fit")),
        1..=MOST_ROWS => Ok(runs),
        rows => Err(Error::input(format!(
            "the logs have {rows} sizes, and at most {MOST_ROWS} are fitted"
        ))),
    }
}

/// Fills in what `document` leaves open about the servers and the fabric. Returns the rates that
/// the NICs may have, the likeliest first, if it states none and has no fabric that might.
pub(super) fn complete(
    document: &mut Document,
    runs: &[Run],
    warnings: &mut Vec<String>,
) -> Result<Vec<Rate>> {
    let default_to = |document: &mut Document, key: &str, value: String| {
        let is_open = !document.has(key);
        if is_open { document.set_as("the log", &format!("{key}={value}")) } else { Ok(()) }
    };
    let devices = Vec::from_iter(runs.iter().filter(|run| run.logged.device.is_some()));
    if let Some(first) = devices.first() {
        let name =
            |run: &Run| run.logged.device.clone().unwrap_or_default().escape_debug().to_string();
        if let Some(other) = devices.iter().find(|run| run.logged.gpu() != first.logged.gpu()) {
            let (origin, a, b) = (&other.origin, name(other), name(first));
            let error = format!("{origin}: this run is on {a}, and {} on {b}", first.origin);
            return Err(Error::input(error).help("calibrate each cluster by itself"));
        }
        match first.logged.gpu() {
            Some(gpu) => {
                if let Some(size) =
                    first.logged.gpu_memory().filter(|_| !document.has("server.gpu"))
                {
                    default_to(document, "server.gpu_memory", size.to_string())?;
                }
                default_to(document, "server.gpu", json!(gpu).to_string())?;
            }
            None if document.has("server.gpu") => {}
            None => warnings.push(format!(
                "there are no figures for {}, so it is taken for an H100",
                name(first)
            )),
        }
    }
    let hosts = runs.iter().filter_map(|run| run.shape.hosts);
    let per_host = hosts.clone().map(|(_, ranks)| ranks).max();
    if let Some(gpus) = per_host.filter(|_| !document.has("topology.file")) {
        default_to(document, "server.gpus", gpus.to_string())?;
    }
    if ["file", "kind", "radix"].iter().any(|key| document.has(&format!("topology.{key}"))) {
        return Ok(Vec::new());
    }
    if !document.has("server.gpus") {
        let error = format!("{}: the log does not list this run's devices", runs[0].origin);
        return Err(Error::input(error).help("give --scenario, or --set server.gpus=N"));
    }
    let servers = hosts.map(|(hosts, _)| hosts).fold(SERVERS, u32::max);
    default_to(document, "topology.kind", "rail".into())?;
    default_to(document, "topology.servers", servers.to_string())?;
    default_to(document, "topology.link_latency", "500ns".into())?;
    default_to(document, "preset", "infiniband".into())?;
    default_to(document, "routing.balance", "adaptive".into())?;
    warnings.push(format!(
        "no topology was given, so this assumes {servers} servers on rails, with adaptive routing and no \
         oversubscription; give your own with --scenario"
    ));
    let least = runs.iter().filter_map(Run::least_nic_rate).max();
    let least =
        least.filter(|_| !document.has("topology.link_rate") && !document.has("server.nics"));
    let shows_rate = |run: &Run| {
        run.least_nic_rate().is_some() && run.rows.iter().any(|row| row.0 >= SHOWS_A_RATE)
    };
    if least.is_some() && !runs.iter().any(shows_rate) {
        warnings.push(format!("the logs do not show the NICs' rate, as no run on several servers reaches {SHOWS_A_RATE}; set `topology.link_rate`, which is left at its default"));
        return Ok(Vec::new());
    }
    let rates = NIC_RATES.into_iter().map(Rate::from_gbps);
    Ok(rates.filter(|&rate| least.is_some_and(|least| rate >= least)).take(2).collect())
}

impl Run {
    /// A warning, if it shows that it was not on `gpu`.
    pub fn contradicts(&self, gpu: Gpu) -> Option<String> {
        let (origin, own) = (&self.origin, self.logged.gpu().filter(|&own| own != gpu)?);
        let [own, stated] = [own, gpu].map(|it| json!(it));
        Some(format!(
            "{origin}: this run is on {own}, but `server.gpu` is {stated}, and the fit is for that"
        ))
    }

    /// What each GPU's NIC must have carried in its fastest row, whatever the algorithm.
    fn least_nic_rate(&self) -> Option<Rate> {
        let (hosts, per_host) = self.shape.hosts.filter(|&(hosts, _)| hosts > 1)?;
        let senders = if self.shape.operation == Operation::Alltoall { 1 } else { per_host };
        let share = self.shape.operation.bus_factor(hosts) / f64::from(senders);
        let rate =
            |&(size, time): &(Bytes, Time)| 8.0 * share * size.get() as f64 / time.as_secs_f64();
        Some(Rate::from_bps(self.rows.iter().map(rate).fold(0.0, f64::max) as u64))
    }
}
